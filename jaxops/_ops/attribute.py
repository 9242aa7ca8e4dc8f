"""Questions about an array's shape and dtype, as in `paddle.tensor.attribute`."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.export import is_symbolic_dim
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes, sizes
from jaxops._base.checks import Ints, value_error
from jaxops._base.declare import Pir, op
from jaxops._base.traits import Measures, OnHost, ReadsShape
from jaxops._ops.creation.filling import new_shape
from jaxops._ops.shared.host import HostSizes, as_host_array, host_sizes


@dataclasses.dataclass(frozen=True)
class FloatLimits:
    min: float
    max: float
    eps: float
    resolution: float
    smallest_normal: float
    tiny: float
    bits: int
    dtype: str


@dataclasses.dataclass(frozen=True)
class IntegerLimits:
    min: int
    max: int
    bits: int
    dtype: str


def _of_kind(op: str, dtype: Any, kind: type, rule: str) -> np.dtype:
    """As wide as it is named, whatever x64 says."""
    if not jnp.issubdtype(dtypes.from_argument(op, dtype), kind):
        raise value_error(op, "dtype", rule, jnp.dtype(dtype))
    return jnp.dtype(dtype)


def finfo(dtype: DTypeLike) -> FloatLimits:
    """The `min`, `max`, `eps`, `resolution`, `tiny`, `smallest_normal`, `bits` and `dtype` of a floating dtype.

    A complex dtype has those of its parts. As in Paddle, the string "uint16" stands for bfloat16.

    >>> jaxops.finfo("float16").max
    65504.0
    """
    dtype = "bfloat16" if isinstance(dtype, str) and dtype == "uint16" else dtype
    info = jnp.finfo(_of_kind("finfo", dtype, jnp.inexact, "be floating or complex"))
    tiny, resolution = float(info.tiny), 10.0 ** -int(-np.log10(float(info.eps)))
    return FloatLimits(
        float(info.min), float(info.max), float(info.eps), resolution, tiny, tiny, info.bits, info.dtype.name
    )


def iinfo(dtype: DTypeLike) -> IntegerLimits:
    """The `min`, `max`, `bits` and `dtype` of an integer dtype.

    >>> jaxops.iinfo("int8").min
    -128
    """
    info = jnp.iinfo(_of_kind("iinfo", dtype, jnp.integer, "be an integer dtype"))
    return IntegerLimits(int(info.min), int(info.max), info.bits, info.dtype.name)


def get_default_dtype() -> str:
    """The name of the dtype that Python's floats get, which is always float32.

    >>> jaxops.get_default_dtype()
    'float32'
    """
    return "float32"


def is_tensor(x: Any) -> bool:
    """Whether `x` is a JAX array, traced or not, or what `shape` gives. As in Paddle, a NumPy array is none.

    >>> jaxops.is_tensor(jnp.ones(2)), jaxops.is_tensor(np.ones(2))
    (True, False)
    """
    return isinstance(x, HostSizes) or (not is_symbolic_dim(x) and isinstance(checks.unwrapped(x), Array))


def _dtype_of(op: str, x: Any) -> np.dtype:
    return checks.array(op, "x", x).dtype


def is_floating_point(x: ArrayLike) -> bool:
    """Whether `x` holds real floats. As in Paddle, the 8-bit ones do not count.

    >>> jaxops.is_floating_point(jnp.ones(2, "bfloat16"))
    True
    """
    dtype = _dtype_of("is_floating_point", x)
    return jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize > 1


def is_complex(x: ArrayLike) -> bool:
    """Whether `x` holds complex numbers.

    >>> jaxops.is_complex(jnp.array([1j]))
    True
    """
    return jnp.issubdtype(_dtype_of("is_complex", x), jnp.complexfloating)


def is_integer(x: ArrayLike) -> bool:
    """Whether `x` holds integers, which booleans are not.

    >>> jaxops.is_integer(jnp.arange(2)), jaxops.is_integer(jnp.array(True))
    (True, False)
    """
    return jnp.issubdtype(_dtype_of("is_integer", x), jnp.integer)


def broadcast_shapes(*shapes: Ints) -> list[int]:
    """The shape that arrays of all these shapes broadcast to.

    >>> jaxops.broadcast_shapes([2, 1], [3], [])
    [2, 3]
    """
    op = "broadcast_shapes"
    return list(sizes.broadcast_shapes(op, "shapes", *(new_shape(op, shape, "shapes") for shape in shapes)))


def _shape_of(op: str, name: str, x: Any) -> tuple[int, ...]:
    return x.shape if isinstance(x, np.ndarray) else checks.array(op, name, x).shape


def shape(input: ArrayLike) -> np.ndarray:
    """The sizes of `input`, as a NumPy array, so that they are known under `jit` and in a symbolic export.

    Index it, slice it, use Python's operators, `cast` and `concat` on it, and pass the result as a shape or an array.

    >>> jaxops.shape(jnp.zeros((2, 3, 4)))[1:].tolist()
    [3, 4]
    """
    return host_sizes(np.array(_shape_of("shape", "input", input), object))


def numel(x: ArrayLike) -> np.int64:
    """The number of elements, on the host as `shape` gives sizes."""
    return host_sizes(math.prod(_shape_of("numel", "x", x)))[()]


def rank(input: ArrayLike) -> np.int32:
    """The number of dimensions, on the host."""
    return np.int32(len(_shape_of("rank", "input", input)))


def _sizes_on_host(dtype: Any) -> OnHost:
    return OnHost(lambda input: as_host_array(np.array(input.shape, object), dtype))


@op("shape", traits=[ReadsShape(), _sizes_on_host(np.int32), Measures("shape")])
def _shape(input: Array) -> Array:
    return jnp.array(input.shape, jnp.int32)


@op("shape64", traits=[ReadsShape(), _sizes_on_host(np.int64), Measures("shape")])
def _shape64(input: Array) -> Array:
    return jnp.array(input.shape, int)


@op(
    "size",
    pir=Pir("numel"),
    traits=[ReadsShape(), OnHost(lambda input: as_host_array(math.prod(input.shape))), Measures("size")],
)
def _size(input: Array) -> Array:
    return jnp.array(input.size, int)


@op("is_empty", traits=[ReadsShape(("X",)), OnHost(lambda x: np.asarray(math.prod(x.shape) < 1)), Measures("is_empty")])
def is_empty(x: ArrayLike) -> Array:
    """Whether `x` has no elements."""
    return jnp.asarray(math.prod(_shape_of("is_empty", "x", x))) == 0
