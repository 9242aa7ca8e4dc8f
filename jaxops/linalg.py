"""Linear algebra, with the names, arguments and defaults of `paddle.linalg`."""
