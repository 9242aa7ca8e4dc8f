"""Ops that reshape, join, split, slice and index arrays, as in `paddle.tensor.manipulation`."""
