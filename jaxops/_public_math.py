"""Public names."""

# ruff: noqa: F401
from jaxops._ops.math.arithmetic import scale
from jaxops._ops.math.products import matmul
