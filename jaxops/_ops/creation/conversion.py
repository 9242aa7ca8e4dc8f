"""Ops that make an array from data, copy one, or change its dtype."""

from __future__ import annotations

import copy
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes
from jaxops._base.checks import describe, traced_error, type_error, value_error
from jaxops._base.declare import Pir, has_traits, op
from jaxops._base.dtypes import host_dtype_of
from jaxops._base.traits import Aliases, Copies, Elementwise, OnHost, TakesAnyValue
from jaxops._base.x64 import checked_int64
from jaxops._ops.creation.filling import device_constant
from jaxops._ops.shared.host import (
    as_host_array,
    host_sizes,
    index_dtype,
    is_known,
    is_size,
    namespace,
    operand,
    takes_numpy,
)


def converted(x: Any, dtype: np.dtype) -> Any:
    """`x.astype(dtype)` as Paddle's CPU kernels do it. JAX would saturate a float that `dtype` cannot hold."""
    xp = namespace(x)
    if x.dtype == object:
        return x if dtype.kind == "i" else checks.array("cast", "x", x).astype(index_dtype(None, dtype))
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = x.real
    if dtype.kind in "iu" and jnp.issubdtype(x.dtype, jnp.floating) and (dtype.kind == "i" or dtype.itemsize < 4):
        wide = np.iinfo(dtype if dtype.itemsize >= 4 else np.int32)
        x = x if x.itemsize >= 4 else x.astype(np.float32)
        x = xp.where(abs(x) < -float(wide.min), x, float(wide.min)).astype(wide.dtype)
    with np.errstate(over="ignore"):
        return x.astype(dtype)


def cast(x: ArrayLike, dtype: DTypeLike) -> Array:
    """`x` in another dtype. A float is truncated, and wraps where an 8-bit or 16-bit integer cannot hold it.

    Sizes from `shape`, and NumPy scalars, stay on the host.

    >>> jaxops.cast(jnp.array([-3.5, 260.0]), "uint8").tolist()
    [253, 4]
    """
    wide, narrow = dtypes.unnarrowed("cast", dtype), dtypes.from_argument("cast", dtype)
    if not (is_size(x) or isinstance(x, np.floating)):
        return _cast_on_device(checks.array("cast", "x", x), wide)
    if wide == np.int64 and (not isinstance(x, np.floating) or np.isfinite(x)):
        checks.require_fit("cast", "the result", converted(as_host_array(x), wide), narrow)
    result = converted(as_host_array(x), narrow)
    return result if isinstance(result, Array) else host_sizes(result)[()]


_converted_on_device = jax.jit(converted, static_argnums=1, inline=True)


def _cast_on_device(x: Array, dtype: np.dtype) -> Array:
    def convert() -> Array:
        return x.astype(x.dtype) if x.dtype == dtype else _converted_on_device(x, index_dtype(x, dtype))

    return convert() if np.can_cast(x.dtype, np.int32) else checked_int64("cast", x, dtype, convert)


@op("cast", pir=Pir(renamed={"dtype": "out_dtype"}), traits=[takes_numpy(), Elementwise()])
def _cast(x: Array, out_dtype: int) -> Array:
    dtype = host_dtype_of("cast", out_dtype)
    return converted(x, dtype) if namespace(x) is np else _cast_on_device(x, dtype)


def _from_data(op: str, name: str, data: Any, dtype: DTypeLike | None) -> Array:
    """An array from an array, a number, or nested lists of them."""
    if not isinstance(data, list | tuple | range | bool | int | float | complex) or isinstance(data, np.generic):
        if isinstance(data, np.ndarray) and not is_size(data) and data.dtype.kind in "iufcb":
            return device_constant(op, name, data if dtype is None else converted(data, dtypes.unnarrowed(op, dtype)))
        data = operand(op, name, data)
        return data if dtype is None else cast(data, dtype)
    nested = jax.tree.map(checks.unwrapped, list(data) if isinstance(data, range) else data, is_leaf=is_size)
    leaves = jax.tree.leaves(nested, is_size)
    if not all(map(is_known, leaves)):
        result = jnp.array(jax.tree.map(lambda leaf: checks.array(op, name, leaf), nested))
        return result if dtype is None else cast(result, dtype)
    try:
        host = as_host_array(np.array(nested, object if any(map(is_symbolic_dim, leaves)) else None))
    except (ValueError, OverflowError):
        raise value_error(op, name, "be lists of equal lengths, of numbers that fit", describe(data)) from None
    if any(map(is_size, leaves)):
        return host_sizes(host) if dtype is None else cast(host_sizes(host), dtype)
    if host.dtype.kind not in "iufcb" and not jnp.issubdtype(host.dtype, jnp.floating):
        raise type_error(op, name, "hold numbers or booleans", describe(data))
    if dtype is None and not any(isinstance(leaf, Array) for leaf in leaves):
        dtype = {"float64": "float32", "complex128": "complex64"}.get(host.dtype.name)
    return device_constant(op, name, host if dtype is None else converted(host, dtypes.unnarrowed(op, dtype)))


def array_or_data(op: str, name: str, value: Any) -> Array:
    """An argument that Paddle passes through `to_tensor` if it is a number or a list."""
    listed = isinstance(value, list | tuple) or type(value) in (float, complex)
    return checks.array(op, name, _from_data(op, name, value, None) if listed else value)


def to_tensor(data: Any, dtype: DTypeLike | None = None, place: Any = None, stop_gradient: bool = True) -> Array:
    """An array from numbers, lists or an array. Python's floats become float32, and `place` has no effect.

    As in Paddle, no gradient flows back into `data` unless `stop_gradient` is False.

    Args:
        data: A number, nested lists of numbers, or an array.
        dtype: The dtype of the result. By default it follows from `data`.
        place: Has no effect, as JAX chooses the device.
        stop_gradient: Whether to stop the gradient.

    Returns:
        A JAX array with the shape of `data`.

    >>> jaxops.to_tensor([[1, 2]], "float32").tolist()
    [[1.0, 2.0]]
    """
    result = _from_data("to_tensor", "data", data, dtype)
    stops = checks.flag("to_tensor", "stop_gradient", stop_gradient) and not is_known(result)
    return lax.stop_gradient(result) if stops else result


def assign(x: Any) -> Array:
    """`x`, which may also be numbers or lists, as an array: a vector for one number. Gradients pass through.

    >>> jaxops.assign(2.5).tolist()
    [2.5]
    """
    return _from_data("assign", "x", [x] if type(x) in (bool, int, float, complex) else x, None)


def clone(x: ArrayLike) -> Array:
    """`x` itself, as a JAX array is never changed in place. Gradients pass through.

    >>> jaxops.clone(jnp.array([1, 2])).tolist()
    [1, 2]
    """
    return operand("clone", "x", x)


_COPIES = [Pir(name, renamed={"dst_place_type": ""}) for name in ("memcpy", "memcpy_d2h", "memcpy_h2d")]


@op(
    "assign",
    pir=[Pir(), Pir("assign_out_", "x _", writes=1), *_COPIES],
    traits=[takes_numpy(), Elementwise(), Copies()],
)
def _assign(x: Array) -> Array:
    return x


@op("share_data", pir=[Pir("share_data_"), Pir()], traits=[Elementwise(), Aliases(), Copies(), OnHost(lambda x: x)])
def detach(x: ArrayLike) -> Array:
    """`x`, through which no gradient flows back. It stands for the Tensor method."""
    return lax.stop_gradient(checks.array("detach", "x", x))


def tolist(x: ArrayLike) -> list[Any] | complex:
    """The values as nested lists of Python's numbers, or as one number for a 0-d array.

    >>> jaxops.tolist(jnp.array([[1.5], [2.0]], "bfloat16"))
    [[1.5], [2.0]]
    """
    array = x if isinstance(x, np.ndarray) else operand("tolist", "x", x)
    if not is_known(array):
        raise traced_error("tolist", "x", "be known while tracing", describe(array))
    return array.tolist()


@has_traits(TakesAnyValue())
def detach_all(value: Any) -> Any:
    """`detach` of each JAX array in nested lists, tuples and dicts. Anything else stays as it is.

    >>> jax.grad(lambda x: x * jaxops.detach_all({"name": "scale", "value": x})["value"])(3.0).item()
    3.0
    """
    if isinstance(value, list | tuple):
        return rebuilt(value, [detach_all(item) for item in value])
    if isinstance(value, dict):  # `jax.tree.map` would sort the keys
        result = copy.copy(value)
        result.update({key: detach_all(item) for key, item in value.items()})
        return result
    return lax.stop_gradient(value) if isinstance(value, Array) else value


def rebuilt(like: Any, items: list[Any]) -> Any:
    return like._make(items) if hasattr(like, "_make") else type(like)(items)
