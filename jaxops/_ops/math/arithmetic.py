"""Elementwise arithmetic. Operands broadcast, and either may be a Python number."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim, min_dim
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.declare import DECLARED, NO_EFFECT, Added, Before, Pir, Traced, op
from jaxops._base.sizes import is_static, require_shape
from jaxops._base.traits import Broadcasts, Elementwise, IntegerBound
from jaxops._ops.math.declaring import binary_op, power_bound
from jaxops._ops.shared.broadcasting import aligned
from jaxops._ops.shared.host import numpy_function, on_sizes
from jaxops._ops.shared.promotion import inexact, is_inexact, of_one_kind, promoted

_LARGEST = float(np.finfo(np.float32).max)

_arithmetic = functools.partial(binary_op, history=[NO_EFFECT])
_ADDS = IntegerBound(lambda x, y, **_: x + y)


def _apply(op: str, function: Callable[..., Array], numpy_impl: Callable[..., Any], x: Any, y: Any) -> Array:
    return function(*promoted(op, x, y)) if (out := on_sizes(numpy_impl, x, y)) is None else out


def _times(op: str, y: Any, alpha: Any) -> Any:
    return y if type(alpha) in (int, float) and alpha == 1 else _apply(op, jnp.multiply, np.multiply, y, alpha)


@_arithmetic("elementwise_add", np.add, pir=Pir("add"), traits=[_ADDS])
def add(x: ArrayLike, y: ArrayLike, *, alpha: float = 1) -> Array:
    """`x + alpha * y`."""
    return _apply("add", jnp.add, np.add, x, _times("add", y, alpha))


def _difference(x: Array, y: Array) -> Array:
    return checks.numeric("subtract", "x", x) - y


@_arithmetic("elementwise_sub", np.subtract, pir=Pir("subtract"), traits=[_ADDS])
def subtract(x: ArrayLike, y: ArrayLike, *, alpha: float = 1) -> Array:
    """`x - alpha * y`."""
    return _apply("subtract", _difference, np.subtract, x, _times("subtract", y, alpha))


@_arithmetic("elementwise_mul", np.multiply, pir=Pir("multiply"), traits=[IntegerBound(lambda x, y, **_: x * y)])
def multiply(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * y`."""
    return _apply("multiply", jnp.multiply, np.multiply, x, y)


def divide(x: ArrayLike, y: ArrayLike, *, rounding_mode: str | None = None) -> Array:
    """`x / y`, in float32 for integers. A `rounding_mode` of "trunc" or "floor" rounds it, and keeps their dtype."""
    op = "divide"
    x, y = promoted(op, x, y)
    if checks.choice(op, "rounding_mode", rounding_mode, (None, "trunc", "floor")):
        return _rounded_quotient(x, y, rounding_mode == "trunc")
    return inexact(op, x) / inexact(op, y)


def _rounded_quotient(x: Array, y: Array, toward_zero: bool) -> Array:
    if not is_inexact(x):
        return lax.div(x, y) if toward_zero else x // y
    x, y = lax.stop_gradient((checks.not_complex("floor_divide", "x", x), y))
    return jnp.trunc(x / y) if toward_zero else jnp.where(y == 0, x / y, x // y)


def _quotient_on_host(x: np.ndarray, y: np.ndarray, toward_zero: bool = False) -> Any:
    if x.dtype.kind != "f" and np.any(y == 0):
        return None
    if not toward_zero:
        return x // y
    if x.dtype.kind == "f":
        return np.trunc(x / y)
    if object in (x.dtype, y.dtype):
        return x // y if np.all(x >= 0) and np.all(y >= 0) else None
    return (x - np.fmod(x, y)) // y


def _divide_on_host(x: np.ndarray, y: np.ndarray) -> Any:
    return x / y if x.dtype.kind == "f" else _quotient_on_host(x, y, True)


@_arithmetic("elementwise_div", _divide_on_host, "iufO", pir=Pir("divide"))
def _divide_op(x: Array, y: Array) -> Array:
    """Integers stay integers, and round toward zero."""
    x, y = promoted("elementwise_div", x, y)
    return x / y if is_inexact(x) else lax.div(x, y)


def floor_divide(x: ArrayLike, y: ArrayLike) -> Array:
    """`x / y`, rounded down.

    >>> floor_divide(jnp.array([7, -7]), 2).tolist()
    [3, -4]
    """
    return _apply("floor_divide", lambda x, y: _rounded_quotient(x, y, False), _quotient_on_host, x, y)


def _floor_divide_on_host(x: np.ndarray, y: np.ndarray, axis: int, toward_zero: bool) -> Any:
    return _quotient_on_host(*aligned("floor_divide", x, y, axis), toward_zero)


@op(
    "elementwise_floordiv",
    pir=[Pir("floor_divide"), Pir("trunc_divide", implied={"toward_zero": True})],
    history=[NO_EFFECT],
    meanings=[Before((2, 5), {"toward_zero": True})],
    traits=[Broadcasts(), numpy_function(_floor_divide_on_host, "iufO")],
)
def _floor_divide_op(x: Array, y: Array, axis: int = -1, toward_zero: bool = False) -> Array:
    op = "elementwise_floordiv"
    x, y = promoted(op, *aligned(op, x, y, axis))
    return _rounded_quotient(x, y, toward_zero)


def _remainder_on_host(x: np.ndarray, y: np.ndarray) -> Any:
    return None if np.any(y == 0) else x % y


def _remainder(x: Array, y: Array) -> Array:
    if not jnp.iscomplexobj(x):
        return x % y
    quotient = lax.stop_gradient(x / y)
    return x - y * lax.complex(lax.round(quotient.real), lax.round(quotient.imag))


@_arithmetic("elementwise_mod", _remainder_on_host, "iufO", pir=Pir("remainder"))
def remainder(x: ArrayLike, y: ArrayLike) -> Array:
    """`x % y`, which has the sign of `y`. A Python float for `y` is first converted to the dtype of `x`."""
    if isinstance(y, float) and not isinstance(x, float):
        y = checks.scalar("remainder", "y", y, checks.array("remainder", "x", x).dtype)
    return _apply("remainder", _remainder, _remainder_on_host, x, y)


def _extreme_on_host(of_arrays: Any, of_sizes: Any) -> Callable[..., Any]:
    def extreme(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if object in (x.dtype, y.dtype):
            return np.asarray(np.frompyfunc(of_sizes, 2, 1)(x, y), object)
        return of_arrays(x, y)

    return extreme


_maximum_on_host = _extreme_on_host(np.maximum, max_dim)
_minimum_on_host = _extreme_on_host(np.minimum, min_dim)


@_arithmetic("elementwise_max", _maximum_on_host, pir=Pir("maximum"))
def maximum(x: ArrayLike, y: ArrayLike) -> Array:
    """The larger of each pair, or NaN if either is. Equal ones share the gradient."""
    return _apply("maximum", jnp.maximum, _maximum_on_host, x, y)


@_arithmetic("elementwise_min", _minimum_on_host, pir=Pir("minimum"))
def minimum(x: ArrayLike, y: ArrayLike) -> Array:
    """The smaller of each pair, or NaN if either is. Equal ones share the gradient."""
    return _apply("minimum", jnp.minimum, _minimum_on_host, x, y)


def pow(x: ArrayLike, y: ArrayLike) -> Array:
    """`x ** y`. Integers stay integers: a Python float for `y` is truncated, and so is a negative power.

    >>> pow(jnp.array([7, 9]), 2.5).tolist()
    [49, 81]
    """
    return _pow_op(checks.array("pow", "x", x), y) if isinstance(y, int | float) else _power(x, y)


def _power_on_host(x: np.ndarray, y: np.ndarray) -> Any:
    return None if x.dtype.kind == "i" and np.any(y < 0) else x**y


@_arithmetic("elementwise_pow", _power_on_host, "if", traits=[IntegerBound(lambda x, y, **_: power_bound(x, y))])
def _power(x: Any, y: Any) -> Array:
    x, y = promoted("pow", x, y)
    if is_inexact(x):
        return jnp.where((x == 0) & (y == 0), 1, x) ** y  # the gradient of 0 ** 0 would be NaN
    return jnp.where((y < 0) & (jnp.abs(x) != 1), 0, x ** jnp.abs(y))


def _pow_on_host(x: np.ndarray, factor: Any) -> Any:
    if not isinstance(factor, int | float):  # a symbolic size
        return None
    return x**factor if x.dtype.kind == "f" else x ** int(factor) if 0 <= factor <= 64 else None


@op(
    "pow",
    pir=Pir(operands="x", renamed={"y": "factor"}),
    traits=[
        Elementwise(),
        numpy_function(_pow_on_host, "ifO"),
        IntegerBound(lambda x, factor: power_bound(x, factor)),
    ],
)
def _pow_op(x: Array, factor: Annotated[float, Traced("FactorTensor")] = 1.0) -> Array:
    if isinstance(factor, int | float) and 0 <= factor <= 64 and (factor == int(factor) or not is_inexact(x)):
        return x ** int(factor)
    exponent = lax.stop_gradient(checks.scalar("pow", "factor", factor, x.dtype))
    return x**exponent if is_inexact(x) and isinstance(factor, int | float) else _power(x, exponent)


def scale(
    x: ArrayLike,
    scale: ArrayLike = 1.0,
    bias: ArrayLike = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
) -> Array:
    """`x * scale + bias`, or `(x + bias) * scale`, then the activation `act`.

    The result has the dtype of `x`. For integers, `scale` and `bias` are truncated first.

    >>> scale(jnp.array([1, 2]), 2.5, 1).tolist()
    [3, 5]
    """
    op = "scale"
    x = checks.array(op, "x", x)
    factor, offset = checks.scalar(op, "scale", scale, x.dtype), checks.scalar(op, "bias", bias, x.dtype)
    after = checks.flag(op, "bias_after_scale", bias_after_scale)
    out = x * factor + offset if after else (x + offset) * factor
    return out if act is None else _activation(act)(out)


def _activation(name: Any) -> Callable[..., Array]:
    """Paddle runs the op of that name, with its defaults."""
    if name == "softmax":
        return jax.nn.softmax
    if found := isinstance(name, str) and DECLARED.get(name):
        attributes = list(inspect.signature(found.function).parameters.values())[1:]
        elementwise = found.outputs == "Out" and any(isinstance(trait, Elementwise) for trait in found.traits)
        if elementwise and all(a.default is not a.empty for a in attributes):
            return found.function
    raise ValueError(message("scale", "act", "name an activation, such as 'relu'", checks.describe(name)))


def _scale_on_host(x: np.ndarray, scale: Any, bias: Any, bias_after_scale: bool) -> Any:
    factor, offset = (int(v) if isinstance(v, float) and x.dtype.kind != "f" else v for v in (scale, bias))
    if not (isinstance(factor, int | float) and isinstance(offset, int | float)):  # symbolic sizes
        if x.dtype.kind == "f":
            return None
        x, factor, offset = (np.array(v, object) for v in (x, factor, offset))
    return x * factor + offset if bias_after_scale else (x + offset) * factor


def _scale_bound(x: float, scale: float, bias: float, bias_after_scale: bool) -> float:
    return x * abs(scale) + abs(bias) * (1 if bias_after_scale else abs(scale))


_scaled = scale  # the op has an attribute of that name


@op(
    "scale",
    pir=Pir(operands="x scale"),
    traits=[Elementwise(), numpy_function(_scale_on_host, "iufO"), IntegerBound(_scale_bound)],
)
def _scale_op(
    x: Array,
    scale: Annotated[float, Traced("ScaleTensor")] = 1.0,
    bias: Annotated[float, Traced("BiasTensor")] = 0.0,
    bias_after_scale: bool = True,
) -> Array:
    return _scaled(x, scale, bias, bias_after_scale)


def increment(x: ArrayLike, value: float = 1.0) -> Array:
    """`x + value`, in the dtype of `x`. Unlike Paddle's, it leaves `x` as it is."""
    x = checks.array("increment", "x", x)
    return x + checks.scalar("increment", "value", value, x.dtype)


@op(
    "increment",
    pir=Pir(renamed={"value": "step"}),
    traits=[
        numpy_function(lambda x, step: _scale_on_host(x, 1, step, True), "iufO"),
        IntegerBound(lambda x, step: x + abs(step)),
    ],
)
def _increment_op(x: Array, step: float = 1.0) -> Array:
    return increment(x, step)


def clip(x: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """`x` held between two scalars, which by default are the largest finite numbers. At a bound the gradient is 1.

    Integers become float32 if a bound is a float.

    >>> clip(jnp.array([1, 5]), 1.5).tolist()
    [1.5, 5.0]
    """
    x = checks.array("clip", "x", x)
    bounds = [
        v if v is None or isinstance(v, int | float) else checks.array("clip", "min and max", v) for v in (min, max)
    ]
    if any(isinstance(v, float) or (isinstance(v, Array) and is_inexact(v)) for v in bounds):
        x = inexact("clip", x)
    largest = float(jnp.finfo(x.dtype).max) if is_inexact(x) else np.inf
    return _clip_op(x, -largest if min is None else min, largest if max is None else max)  # type: ignore[arg-type]


def _held(value: Any, dtype: np.dtype) -> Any:
    """An open bound is written as the largest float, which an integer type cannot hold."""
    if isinstance(value, int | float) and jnp.issubdtype(dtype, jnp.integer):
        return int(min(max(value, jnp.iinfo(dtype).min), jnp.iinfo(dtype).max))
    return value


def _clip_on_host(x: np.ndarray, min: Any, max: Any) -> Any:
    if not is_static([min, max]):
        return None
    low, high = (_held(v, np.dtype(np.int64) if x.dtype == object else x.dtype) for v in (min, max))
    if x.dtype == object and high >= 2**62:  # JAX cannot tell that a symbolic size is below it
        return _maximum_on_host(x, np.array(low, object))
    if low > high:
        return None
    return _minimum_on_host(_maximum_on_host(x, np.array(low, x.dtype)), np.array(high, x.dtype))


@op(
    "clip",
    pir=Pir(operands="x min max"),
    history=[Added("Min", "Max")],
    traits=[Elementwise(), numpy_function(_clip_on_host, "iufO")],
)
def _clip_op(
    x: Array, min: Annotated[float, Traced("Min")] = -_LARGEST, max: Annotated[float, Traced("Max")] = _LARGEST
) -> Array:
    if isinstance(min, int | float) and isinstance(max, int | float) and max < min:
        raise ValueError(message("clip", "max", f"not be below min={min}", max))
    low, high = (
        lax.stop_gradient(checks.scalar("clip", name, _held(value, x.dtype), x.dtype))
        for name, value in (("min", min), ("max", max))
    )
    return jnp.where(x < low, low, jnp.where(x > high, high, x))


def add_n(inputs: ArrayLike | Sequence[ArrayLike]) -> Array:
    """The sum of arrays of one shape."""
    items = inputs if isinstance(inputs, list | tuple) else [inputs]
    return _total("add_n", "inputs", [checks.array("add_n", "inputs", item) for item in items])


def _total(op: str, name: str, arrays: Sequence[Array]) -> Array:
    if not arrays:
        raise ValueError(message(op, name, "hold at least one array", arrays))
    for x in arrays:
        require_shape(op, name, f"all have the shape {arrays[0].shape}", x.shape, arrays[0].shape)
    return functools.reduce(jnp.add, of_one_kind(op, name, arrays))


@op(
    "sum",
    pir=Pir("add_n"),
    traits=[
        numpy_function(lambda x: functools.reduce(np.add, x) if len({item.shape for item in x}) == 1 else None),
        IntegerBound(lambda x: sum(x)),
    ],
)
def _add_n_op(x: Sequence[Array]) -> Array:
    return _total("sum", "X", x)
