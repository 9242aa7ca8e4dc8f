"""Ops that sort and select, as in `paddle.tensor.search`."""
