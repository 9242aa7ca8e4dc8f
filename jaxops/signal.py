"""Short-time transforms, with the names, arguments and defaults of `paddle.signal`."""
