"""Public names."""

# ruff: noqa: F401
from jaxops._ops.tensor.indexing import gather, gather_nd, index_select, topk
from jaxops._ops.tensor.shapes import expand, flatten, reshape, split, squeeze, unstack
from jaxops._ops.tensor.slicing import slice, strided_slice
