"""PaddlePaddle's operators as pure JAX functions."""

import importlib as _importlib
import math as _math
import typing as _typing

import jax.numpy as _jnp

from jaxops import errors as errors, nn
from jaxops._api.advice import missing_attribute as _missing_attribute
from jaxops._api.mixed_precision import auto_cast
from jaxops._api.models import from_layer, load, load_checkpoint, save_checkpoint
from jaxops._api.publishing import publish as _publish
from jaxops._base.plain import plain
from jaxops._kernels.cpu_lapack import mend_cpu_lapack as _mend_cpu_lapack
from jaxops._kernels.cpu_reductions import mend_cpu_reductions as _mend_cpu_reductions
from jaxops._ops.attribute import (
    broadcast_shapes,
    finfo,
    get_default_dtype,
    iinfo,
    is_complex,
    is_empty,
    is_floating_point,
    is_integer,
    is_tensor,
    numel,
    rank,
    shape,
)
from jaxops._ops.core.complex_views import as_complex, as_real
from jaxops._ops.core.roll import roll, roll_grad
from jaxops._ops.core.stack import stack, stack_grad
from jaxops._ops.core.transpose_flatten_concat import fusion_transpose_flatten_concat
from jaxops._ops.core.unsqueeze import unsqueeze, unsqueeze_grad
from jaxops._ops.creation.conversion import assign, cast, clone, detach, detach_all, to_tensor, tolist
from jaxops._ops.creation.filling import empty, empty_like, full, full_like, ones, ones_like, zeros, zeros_like
from jaxops._ops.creation.inclusive_range import range as range
from jaxops._ops.creation.matrices import (
    block_diag,
    cartesian_prod,
    combinations,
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
    vander,
)
from jaxops._ops.creation.ranges import arange, linspace, logspace
from jaxops._ops.linalg.decompositions import cholesky, eigvalsh
from jaxops._ops.linalg.norms import cdist, dist, norm, pdist, renorm
from jaxops._ops.linalg.products import (
    addmm,
    baddbmm,
    bmm,
    cross,
    dot,
    einsum,
    inner,
    kron,
    matmul,
    mm,
    mv,
    outer,
    tensordot,
    trace,
    vecdot,
)
from jaxops._ops.linalg.solvers import inverse
from jaxops._ops.logic import (
    allclose,
    bitwise_and,
    bitwise_left_shift,
    bitwise_not,
    bitwise_not as bitwise_invert,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    equal,
    equal_all,
    greater_equal,
    greater_than,
    isclose,
    less_equal,
    less_than,
    less_than as less,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    not_equal,
)
from jaxops._ops.manipulation.gathering import (
    gather,
    gather_nd,
    index_sample,
    index_select,
    multiplex,
    take,
    take_along_axis,
)
from jaxops._ops.manipulation.item_access import at
from jaxops._ops.manipulation.joining import cat, column_stack, concat, dstack, hstack, vstack, vstack as row_stack
from jaxops._ops.manipulation.repeating import (
    broadcast_shape,
    broadcast_tensors,
    broadcast_to,
    expand,
    expand_as,
    meshgrid,
    repeat_interleave,
    tile,
)
from jaxops._ops.manipulation.scattering import (
    index_add,
    index_fill,
    index_put,
    put_along_axis,
    scatter,
    scatter_add,
    scatter_nd,
    scatter_nd_add,
    scatter_reduce,
)
from jaxops._ops.manipulation.shapes import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    flatten,
    flip,
    flip as reverse,
    matrix_transpose,
    moveaxis,
    ravel,
    reshape,
    rot90,
    squeeze,
    t,
    transpose,
    unflatten,
)
from jaxops._ops.manipulation.slicing import crop, narrow, select_scatter, slice, slice_scatter, strided_slice
from jaxops._ops.manipulation.splitting import chunk, dsplit, hsplit, split, tensor_split, unbind, unstack, vsplit
from jaxops._ops.manipulation.unique import unique, unique_consecutive
from jaxops._ops.manipulation.views import as_strided, unfold, view, view_as
from jaxops._ops.math.arithmetic import (
    add,
    add_n,
    divide,
    floor_divide,
    maximum,
    minimum,
    multiply,
    pow as pow,
    remainder,
    remainder as floor_mod,
    remainder as mod,
    subtract,
)
from jaxops._ops.math.complex_parts import angle, complex as complex, conj, imag, polar, real
from jaxops._ops.math.cumulative import (
    cummax,
    cummin,
    cumprod,
    cumsum,
    cumulative_trapezoid,
    diff,
    logcumsumexp,
    trapezoid,
)
from jaxops._ops.math.reductions import (
    all as all,
    any as any,
    count_nonzero,
    logsumexp,
    max as amax,
    max as max,
    mean,
    min as amin,
    min as min,
    nanmean,
    nansum,
    prod,
    reduce_as,
    std,
    sum as sum,
    var,
)
from jaxops._ops.math.scaling import clip, increment, scale
from jaxops._ops.math.special import (
    atan2,
    copysign,
    deg2rad,
    digamma,
    erfinv,
    fmax,
    fmin,
    frac,
    frexp,
    gammainc,
    gammaincc,
    gammaln,
    gcd,
    heaviside,
    hypot,
    i0,
    i0e,
    i1,
    i1e,
    isneginf,
    isposinf,
    isreal,
    lcm,
    ldexp,
    lerp,
    lgamma,
    logaddexp,
    logit,
    multigammaln,
    nan_to_num,
    neg,
    neg as negative,
    nextafter,
    polygamma,
    rad2deg,
    sgn,
    signbit,
    sinc,
)
from jaxops._ops.math.unary import (
    abs as abs,
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    ceil,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    floor,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    log2,
    log10,
    positive,
    reciprocal,
    round as round,
    rsqrt,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    tan,
    tanh,
    trunc,
)
from jaxops._ops.nn.activation import sigmoid, stanh
from jaxops._ops.nn.sequences import viterbi_decode
from jaxops._ops.random import (
    bernoulli,
    binomial,
    log_normal,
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
    standard_gamma,
    standard_normal,
    uniform,
)
from jaxops._ops.search.bisection import bucketize, searchsorted
from jaxops._ops.search.membership import isin, shard_index
from jaxops._ops.search.selecting import argwhere, masked_fill, masked_scatter, masked_select, nonzero, where
from jaxops._ops.search.sorting import argmax, argmin, argsort, msort, sort, topk
from jaxops._ops.search.top_p_sampling import top_p_sampling
from jaxops._ops.stat.histograms import bincount, histogram, histogram_bin_edges, histogramdd
from jaxops._ops.stat.quantiles import kthvalue, median, mode, nanmedian, nanquantile, quantile
from jaxops._version import __version__ as __version__

bool = _jnp.dtype("bool")
int8 = _jnp.dtype("int8")
int16 = short = _jnp.dtype("int16")
int32 = int = _jnp.dtype("int32")
int64 = long = _jnp.dtype("int64")
uint8 = _jnp.dtype("uint8")
uint16 = _jnp.dtype("uint16")
uint32 = _jnp.dtype("uint32")
uint64 = _jnp.dtype("uint64")
float8_e4m3fn = _jnp.dtype("float8_e4m3fn")
float8_e5m2 = _jnp.dtype("float8_e5m2")
bfloat16 = _jnp.dtype("bfloat16")
float16 = half = _jnp.dtype("float16")
float32 = float = _jnp.dtype("float32")
float64 = double = _jnp.dtype("float64")
complex64 = cfloat = _jnp.dtype("complex64")
complex128 = cdouble = _jnp.dtype("complex128")

e, inf, nan, pi = _math.e, _math.inf, _math.nan, _math.pi
newaxis = None

# A star import leaves alone Python's `sum`, `range` and other builtins, and a program's own dtypes and constants.
__all__ = [
    "roll", "unsqueeze", "stack", "as_complex", "as_real", "fusion_transpose_flatten_concat", "roll_grad",
    "unsqueeze_grad", "stack_grad",
    "nn", "plain", "auto_cast", "load", "load_checkpoint", "save_checkpoint", "from_layer", "at", "detach_all",
    "acos", "acosh", "add", "add_n", "addmm", "allclose", "amax", "amin", "angle", "arange", "argmax", "argmin",
    "argsort", "argwhere", "as_strided", "asin", "asinh", "assign", "atan", "atan2", "atanh", "atleast_1d",
    "atleast_2d", "atleast_3d", "baddbmm", "bernoulli", "bincount", "binomial", "bitwise_and", "bitwise_invert",
    "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "block_diag", "bmm",
    "broadcast_shape", "broadcast_shapes", "broadcast_tensors", "broadcast_to", "bucketize", "cartesian_prod", "cast",
    "cat", "cdist", "ceil", "cholesky", "chunk", "clip", "clone", "column_stack", "combinations", "concat", "conj",
    "copysign", "cos", "cosh", "count_nonzero", "crop", "cross", "cummax", "cummin", "cumprod", "cumsum",
    "cumulative_trapezoid", "deg2rad", "detach", "diag", "diag_embed", "diagflat", "diagonal", "diagonal_scatter",
    "diff", "digamma", "dist", "divide", "dot", "dsplit", "dstack", "eigvalsh", "einsum", "empty", "empty_like",
    "equal", "equal_all", "erf", "erfinv", "exp", "expand", "expand_as", "expm1", "eye", "fill_diagonal_tensor",
    "finfo", "flatten", "flip", "floor", "floor_divide", "floor_mod", "fmax", "fmin", "frac", "frexp", "full",
    "full_like", "gammainc", "gammaincc", "gammaln", "gather", "gather_nd", "gcd", "get_default_dtype", "greater_equal",
    "greater_than", "heaviside", "histogram", "histogram_bin_edges", "histogramdd", "hsplit", "hstack", "hypot", "i0",
    "i0e", "i1", "i1e", "iinfo", "imag", "increment", "index_add", "index_fill", "index_put", "index_sample",
    "index_select", "inner", "inverse", "is_complex", "is_empty", "is_floating_point", "is_integer", "is_tensor",
    "isclose", "isfinite", "isin", "isinf", "isnan", "isneginf", "isposinf", "isreal", "kron", "kthvalue", "lcm",
    "ldexp", "lerp", "less", "less_equal", "less_than", "lgamma", "linspace", "log", "log10", "log1p", "log2",
    "log_normal", "logaddexp", "logcumsumexp", "logical_and", "logical_not", "logical_or", "logical_xor", "logit",
    "logspace", "logsumexp", "masked_fill", "masked_scatter", "masked_select", "matmul", "matrix_transpose", "maximum",
    "mean", "median", "meshgrid", "minimum", "mm", "mod", "mode", "moveaxis", "msort", "multigammaln", "multinomial",
    "multiplex", "multiply", "mv", "nan_to_num", "nanmean", "nanmedian", "nanquantile", "nansum", "narrow", "neg",
    "negative", "nextafter", "nonzero", "norm", "normal", "not_equal", "numel", "ones", "ones_like", "outer", "pdist",
    "poisson", "polar", "polygamma", "positive", "prod", "put_along_axis", "quantile", "rad2deg", "rand", "rand_like",
    "randint", "randint_like", "randn", "randn_like", "randperm", "rank", "ravel", "real", "reciprocal", "reduce_as",
    "remainder", "renorm", "repeat_interleave", "reshape", "reverse", "rot90", "row_stack", "rsqrt", "scale", "scatter",
    "scatter_add", "scatter_nd", "scatter_nd_add", "scatter_reduce", "searchsorted", "select_scatter", "sgn", "shape",
    "shard_index", "sigmoid", "sign", "signbit", "sin", "sinc", "sinh", "slice", "slice_scatter", "sort", "split",
    "sqrt", "square", "squeeze", "standard_gamma", "standard_normal", "stanh", "std", "strided_slice", "subtract", "t",
    "take", "take_along_axis", "tan", "tanh", "tensor_split", "tensordot", "tile", "to_tensor", "tolist", "topk",
    "trace", "transpose", "trapezoid", "tril", "tril_indices", "triu", "triu_indices", "trunc", "unbind", "unflatten",
    "unfold", "uniform", "unique", "unique_consecutive", "unstack", "vander", "var", "vecdot", "view", "view_as",
    "vsplit", "vstack", "where", "zeros", "zeros_like", "top_p_sampling", "viterbi_decode",
]  # fmt: skip

_publish(globals())
_mend_cpu_lapack()
_mend_cpu_reductions()

if _typing.TYPE_CHECKING:
    from jaxops import (
        audio as audio,
        fft as fft,
        geometric as geometric,
        linalg as linalg,
        registry as registry,
        signal as signal,
        vision as vision,
    )
    from jaxops._model.model import Model as Model
else:  # out of a type checker's sight, which would take any name for one of these

    def __getattr__(name: str) -> _typing.Any:
        """These are imported on first use, so that other users never pay for them."""
        if name in ("audio", "fft", "geometric", "linalg", "registry", "signal", "vision"):
            return _importlib.import_module(f"jaxops.{name}")
        if name == "Model":
            return _importlib.import_module("jaxops._model.model").Model
        raise _missing_attribute(__name__, name)
