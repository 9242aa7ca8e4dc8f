"""Public names."""

# ruff: noqa: F401
from jaxops._ops.tensor.conversion import assign, cast, clone, detach, is_empty, numel, rank, shape, to_tensor
from jaxops._ops.tensor.counting import bincount, histogram, unique, unique_consecutive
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
from jaxops._ops.tensor.pieces import (
    as_strided,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    column_stack,
    dstack,
    hstack,
    narrow,
    select_scatter,
    slice_scatter,
    tensor_split,
    unfold,
    view,
    view_as,
    vstack,
)
from jaxops._ops.tensor.random import (
    bernoulli,
    multinomial,
    normal,
    poisson,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
    standard_normal,
    uniform,
)
from jaxops._ops.tensor.ranges import arange, linspace, logspace
from jaxops._ops.tensor.ranking import bucketize, kthvalue, median, mode, nanmedian, nanquantile, quantile, searchsorted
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
from jaxops._ops.tensor.scattering import (
    index_add,
    index_fill,
    index_put,
    put_along_axis,
    scatter,
    scatter_nd,
    scatter_nd_add,
)
from jaxops._ops.tensor.selecting import argwhere, masked_fill, masked_scatter, masked_select, nonzero, where
from jaxops._ops.tensor.shapes import flatten, flip, moveaxis, reshape, rot90, squeeze, t, transpose, unflatten
from jaxops._ops.tensor.slicing import crop, slice, strided_slice
from jaxops._ops.tensor.sorting import argmax, argmin, argsort, sort, topk
