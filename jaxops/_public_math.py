"""Public names."""

# ruff: noqa: F401
from jaxops._ops.math.arithmetic import matmul, scale
