"""Public names."""

# ruff: noqa: F401
from jaxops._ops.tensor.conversion import assign, cast, clone, detach, is_empty, numel, rank, shape, to_tensor
from jaxops._ops.tensor.creation import empty, empty_like, full, full_like, ones, ones_like, zeros, zeros_like
from jaxops._ops.tensor.indexing import gather, gather_nd, index_sample, index_select, multiplex, take, take_along_axis
from jaxops._ops.tensor.joining import cat, chunk, concat, split, unbind, unstack
from jaxops._ops.tensor.matrices import (
    diag,
    diag_embed,
    diagflat,
    diagonal,
    diagonal_scatter,
    eye,
    fill_diagonal_tensor,
    tril,
    tril_indices,
    triu,
    triu_indices,
)
from jaxops._ops.tensor.ranges import arange, linspace, logspace
from jaxops._ops.tensor.repeating import (
    broadcast_shape,
    broadcast_tensors,
    broadcast_to,
    expand,
    expand_as,
    meshgrid,
    repeat_interleave,
    tile,
)
from jaxops._ops.tensor.shapes import flatten, flip, moveaxis, reshape, rot90, squeeze, t, transpose, unflatten
from jaxops._ops.tensor.slicing import crop, slice, strided_slice
from jaxops._ops.tensor.sorting import argmax, argmin, argsort, sort, topk
