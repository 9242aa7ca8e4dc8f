"""Ops that make arrays, as in `paddle.tensor.creation`."""
