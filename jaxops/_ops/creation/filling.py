"""Ops that fill arrays with given values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.export import is_symbolic_dim
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes
from jaxops._base.checks import Ints, describe, value_error
from jaxops._base.declare import NO_EFFECT, Added, Attrs, Pir, Renamed, Static, Traced, op
from jaxops._base.dtypes import dtype_of, host_dtype_of
from jaxops._base.plain import is_plain
from jaxops._base.precision import gradient_in_float32
from jaxops._base.sizes import MOST_SIZES, Shape, is_static, require_at_least, require_within_limit
from jaxops._base.traits import CarriesAxis, OnHost, OutputShape, ReadsShape, ShapedBy
from jaxops._ops.shared.broadcasting import broadcast_to
from jaxops._ops.shared.host import host_sizes, is_known, is_size

ComputedShape = Annotated[Sequence[int], Static("ShapeTensor", "ShapeTensorList*")]
TYPED_VALUES = Renamed("bool_values", "fp32_values", "fp64_values", "int32_values", "int64_values", to="values")


def new_shape(op: str, shape: Any, name: str = "shape") -> Shape:
    """The shape of an array that is about to be made."""
    shape = checks.integers(op, name, shape, symbolic=True)
    for size in shape:
        require_at_least(op, name, "not hold a negative size", shape, size, 0)
    require_within_limit(op, name, shape)
    return shape


def device_constant(op: str, name: str, values: np.ndarray) -> Array:
    """`values` on the device. A few integers stay known under `jit`, as they may be part of a shape."""
    if values.dtype.kind != "i" or values.size > MOST_SIZES or is_plain():
        return checks.array(op, name, values)
    with jax.ensure_compile_time_eval():
        return checks.array(op, name, values)


def filled(op: str, shape: Any, value: Any, dtype: np.dtype, name: str = "value") -> Array:
    shape = new_shape(op, shape)
    return broadcast_to(checks.scalar(op, name, value, dtype), shape)


def _filled_on_host(op: str, shape: Any, value: Any, dtype: np.dtype) -> np.ndarray | None:
    shape = new_shape(op, shape)
    if not is_static(shape):
        return None
    if is_symbolic_dim(value):
        return np.full(shape, value, object) if dtype.kind == "i" else None
    with np.errstate(over="ignore"):
        return np.full(shape, np.array(_largest_if_rounded(value, dtype), dtype))


def _largest_if_rounded(value: Any, dtype: np.dtype) -> Any:
    """A file rounds the largest int64 up to a double."""
    return 2**63 - 1 if dtype == np.int64 and isinstance(value, float) and value == 2.0**63 else value


def full(shape: Ints, fill_value: ArrayLike | str, dtype: DTypeLike | None = None) -> Array:
    """An array of `shape` that holds `fill_value`. Unlike `jnp.full`, it is float32 for an integer value too.

    >>> jaxops.full([2], 7).tolist()
    [7.0, 7.0]
    """
    op = "full"
    kinds = {bool: "bool", complex: "complex128"}
    dtype = dtypes.from_argument(op, dtype, kinds.get(type(fill_value), "float32"))
    shape = new_shape(op, shape)
    fill_value = _number(op, "fill_value", fill_value) if isinstance(fill_value, str) else fill_value
    if dtype.kind == "i" and shape in ((), (1,)) and is_known(fill_value):
        if is_size(fill_value):
            return host_sizes(fill_value).reshape(shape).astype(dtype)
        if type(fill_value) is int:
            checks.scalar(op, "fill_value", fill_value, dtype)
            return device_constant(op, "fill_value", np.full(shape, fill_value, dtype))
    return filled(op, shape, fill_value, dtype, "fill_value")


def zeros(shape: Ints, dtype: DTypeLike | None = None) -> Array:
    """An array of zeros, float32 by default.

    >>> jaxops.zeros([2, 1]).tolist()
    [[0.0], [0.0]]
    """
    return filled("zeros", shape, 0, dtypes.from_argument("zeros", dtype, "float32"))


def ones(shape: Ints, dtype: DTypeLike | None = None) -> Array:
    """An array of ones, float32 by default.

    >>> jaxops.ones([2], "int32").tolist()
    [1, 1]
    """
    return filled("ones", shape, 1, dtypes.from_argument("ones", dtype, "float32"))


def empty(shape: Ints, dtype: DTypeLike | None = None) -> Array:
    """An array whose values are yet to be written. It holds zeros.

    >>> jaxops.empty([2, 3]).shape
    (2, 3)
    """
    return filled("empty", shape, 0, dtypes.from_argument("empty", dtype, "float32"))


def _like(op: str, x: ArrayLike, value: Any, dtype: DTypeLike | None) -> Array:
    x, value = checks.array(op, "x", x), _number(op, "fill_value", value) if isinstance(value, str) else value
    fill = checks.scalar(op, "fill_value", value, dtypes.from_argument(op, dtype, x.dtype))
    return gradient_in_float32(lambda fill: jnp.full_like(x, fill, fill.dtype))(fill)


def full_like(x: ArrayLike, fill_value: ArrayLike | str, dtype: DTypeLike | None = None) -> Array:
    """`fill_value` in the shape of `x`, and by default in its dtype.

    >>> jaxops.full_like(jnp.zeros(2), 7).tolist()
    [7.0, 7.0]
    """
    return _like("full_like", x, fill_value, dtype)


def zeros_like(x: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Zeros in the shape of `x`, and by default in its dtype.

    >>> jaxops.zeros_like(jnp.array([3, 4])).tolist()
    [0, 0]
    """
    return _like("zeros_like", x, 0, dtype)


def ones_like(x: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Ones in the shape of `x`, and by default in its dtype.

    >>> jaxops.ones_like(jnp.array([3, 4]), "float32").tolist()
    [1.0, 1.0]
    """
    return _like("ones_like", x, 1, dtype)


def empty_like(x: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """As `empty`, in the shape of `x`, and by default in its dtype.

    >>> jaxops.empty_like(jnp.ones((2, 3))).shape
    (2, 3)
    """
    return _like("empty_like", x, 0, dtype)


def fill_value(value: Any, text: str, tensor: Any = None) -> Any:
    """Old files round `value` to float32, and keep the exact one as text."""
    if tensor is not None:
        if len(tensor) != 1:
            raise value_error("fill_constant", "ValueTensor", "hold one value", len(tensor))
        return tensor[0]
    return _number("fill_constant", "str_value", text) if text else value


def _number(op: str, name: str, text: str) -> Any:
    if text in ("True", "False"):
        return text == "True"
    try:
        return int(text) if text.lstrip("-").isdigit() else complex(text) if "j" in text else float(text)
    except ValueError:
        raise value_error(op, name, "be a number", describe(text)) from None


def _fill_constant_on_host(tensor: Any, dtype: int, shape: Any, value: Any, str_value: str) -> np.ndarray | None:
    op = "fill_constant"
    return _filled_on_host(op, shape, fill_value(value, str_value, tensor), host_dtype_of(op, dtype))


@op(
    "fill_constant",
    pir=[Pir("full", ""), Pir("full_with_tensor", "tensor shape")],
    history=[Added("ValueTensor"), NO_EFFECT],
    traits=[OnHost(_fill_constant_on_host), OutputShape(lambda shape, **_: shape), ShapedBy()],
)
def _fill_constant(
    tensor: Annotated[Sequence[float] | None, Traced("ValueTensor", attribute=False)] = None,
    dtype: int = 5,
    shape: ComputedShape = (),
    value: float = 0.0,
    str_value: str = "",
) -> Array:
    kind = dtype_of("fill_constant", dtype)
    return filled("fill_constant", shape, _largest_if_rounded(fill_value(value, str_value, tensor), kind), kind)


@op(
    "empty",
    pir=Pir(operands="shape"),
    traits=[
        OnHost(lambda shape, dtype: _fill_constant_on_host(None, dtype, shape, 0, "")),
        OutputShape(lambda shape, **_: shape),
        ShapedBy(),
    ],
)
def _empty(shape: ComputedShape = (), dtype: int = 5) -> Array:
    return empty(shape, dtype_of("empty", dtype))


def _fill_like_on_host(x: Any, value: Any, dtype: int) -> np.ndarray | None:
    kind = host_dtype_of("fill_any_like", dtype, np.dtype(np.int64) if x.dtype == object else x.dtype)
    return _filled_on_host("fill_any_like", x.shape, value, kind)


@op(
    "fill_any_like",
    pir=[Pir("full_like", "x value"), Pir("empty_like", "x")],
    traits=[OnHost(_fill_like_on_host), ReadsShape(("X",)), OutputShape(lambda x, **_: x.shape), CarriesAxis()],
)
def _fill_any_like(x: Array, value: Annotated[float, Traced()] = 0.0, dtype: int = -1) -> Array:
    return filled("fill_any_like", x.shape, value, dtype_of("fill_any_like", dtype, x.dtype))


@op("fill_any", pir=Pir("fill", "x value"), traits=[OnHost(lambda x, value: _fill_like_on_host(x, value, -1))])
def _fill_any(x: Array, value: Annotated[float, Traced()] = 0.0) -> Array:
    return filled("fill_any", x.shape, value, x.dtype)


def with_batch(op: str, input: Any, shape: Sequence[int], input_dim_idx: int, output_dim_idx: int) -> list[int]:
    result = list(shape)
    batch = input.shape[checks.axis(op, "input_dim_idx", input_dim_idx, len(input.shape))]
    result[checks.axis(op, "output_dim_idx", output_dim_idx, len(result))] = batch
    return result


def _with_batch(input: Any, shape: Sequence[int], input_dim_idx: int, output_dim_idx: int, **_: Any) -> list[int]:
    return with_batch("fill_constant_batch_size_like", input, shape, input_dim_idx, output_dim_idx)


def _fill_like_batch_on_host(dtype: int, value: Any, str_value: str, **where: Any) -> np.ndarray | None:
    return _fill_constant_on_host(None, dtype, _with_batch(**where), value, str_value)


def _batch_axis(attrs: Attrs, shape: tuple[int, ...], axis: int) -> int | None:
    return attrs["output_dim_idx"] if axis == attrs["input_dim_idx"] % len(shape) else None


@op(
    "fill_constant_batch_size_like",
    pir=Pir("full_batch_size_like"),
    traits=[
        OnHost(_fill_like_batch_on_host),
        ReadsShape(),
        OutputShape(_with_batch),
        CarriesAxis(("Input",), _batch_axis),
    ],
)
def _fill_like_batch(
    input: Array,
    shape: Sequence[int],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    dtype: int = 5,
    value: float = 0.0,
    str_value: str = "",
) -> Array:
    op = "fill_constant_batch_size_like"
    shape = _with_batch(input, shape, input_dim_idx, output_dim_idx)
    return filled(op, shape, fill_value(value, str_value), dtype_of(op, dtype))


def listed_values(op: str, shape: Sequence[int], values: Sequence[Any], dtype: np.dtype) -> np.ndarray:
    """The values that an attribute lists, on the host."""
    if len(values) != math.prod(shape):
        raise value_error(op, "values", f"fill the shape {tuple(shape)}", f"{len(values)} values")
    host = np.array(values)
    host = host.real if dtype.kind not in "cb" else host
    checks.require_fit(op, "values", host.astype(np.int64) if dtype.kind in "iu" else host, dtype)
    with np.errstate(over="ignore"):
        return host.astype(dtype).reshape(shape)


@op(
    "assign_value",
    pir=[
        Pir(),
        Pir("assign_value_", "_"),
        Pir("full_int_array", renamed={"value": "values"}, implied=lambda attrs: {"shape": [len(attrs["values"])]}),
    ],
    history=[TYPED_VALUES],
    traits=[
        OnHost(lambda shape, dtype, values: listed_values("assign_value", shape, values, host_dtype_of("", dtype)))
    ],
)
def _assign_value(shape: Sequence[int], dtype: int, values: Sequence[float] = ()) -> Array:
    return jnp.asarray(listed_values("assign_value", shape, values, dtype_of("assign_value", dtype)))
