"""The tensor ops are declared in `_ops/tensor`."""

from jaxops._ops.tensor.creation import fill_value as fill_value
