"""Arithmetic, elementwise functions and reductions, as in `paddle.tensor.math`."""
