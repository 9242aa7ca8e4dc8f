"""Elementwise arithmetic. Operands broadcast, and either may be a Python number."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import max_dim, min_dim
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import value_error
from jaxops._base.declare import NO_EFFECT, Before, Pir, Traced, op
from jaxops._base.dtypes import dtype_kind, widened
from jaxops._base.numbers import Real
from jaxops._base.plain import is_plain
from jaxops._base.precision import gradient_in_float32, in_float32
from jaxops._base.sizes import require_shape
from jaxops._base.traits import Broadcasts, CarriesAxis, Elementwise, FullPrecision, IntegerBound
from jaxops._kernels import elementary
from jaxops._kernels.workarounds import exact_quotient
from jaxops._ops.shared.broadcasting import aligned
from jaxops._ops.shared.declaring import binary_op, power_bound
from jaxops._ops.shared.host import numpy_function, on_sizes
from jaxops._ops.shared.promotion import elementwise, inexact, is_inexact, of_one_kind, promoted

_arithmetic = functools.partial(binary_op, history=[NO_EFFECT])
_ADDS = IntegerBound(lambda x, y, **_: x + y)


def _apply(op: str, function: Callable[..., Array], numpy_impl: Callable[..., Any], x: Any, y: Any) -> Array:
    sizes = on_sizes(numpy_impl, x, y)
    return gradient_in_float32(function)(*promoted(op, x, y)) if sizes is None else sizes


def _times(op: str, y: Any, alpha: Any) -> Any:
    return y if type(alpha) in (int, float) and alpha == 1 else _apply(op, jnp.multiply, np.multiply, y, alpha)


@_arithmetic("elementwise_add", np.add, pir=Pir("add"), traits=[_ADDS])
def add(x: ArrayLike, y: ArrayLike, *, alpha: Real = 1) -> Array:
    """`x + alpha * y`.

    >>> jaxops.add(jnp.array([[1], [2]]), jnp.array([10, 20])).tolist()
    [[11, 21], [12, 22]]
    """
    return _apply("add", jnp.add, np.add, x, _times("add", y, alpha))


def _difference(x: Array, y: Array) -> Array:
    return checks.numeric("subtract", "x", x) - y


@_arithmetic("elementwise_sub", np.subtract, pir=Pir("subtract"), traits=[_ADDS])
def subtract(x: ArrayLike, y: ArrayLike, *, alpha: Real = 1) -> Array:
    """`x - alpha * y`.

    >>> jaxops.subtract(jnp.array([5, 7]), jnp.array([1, 2]), alpha=2).tolist()
    [3, 3]
    """
    return _apply("subtract", _difference, np.subtract, x, _times("subtract", y, alpha))


@_arithmetic("elementwise_mul", np.multiply, pir=Pir("multiply"), traits=[IntegerBound(lambda x, y, **_: x * y)])
def multiply(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * y`.

    >>> jaxops.multiply(jnp.array([1.0, 2.0]), jnp.array([3.0, 4.0])).tolist()
    [3.0, 8.0]
    """
    return _apply("multiply", jnp.multiply, np.multiply, x, y)


def divide(x: ArrayLike, y: ArrayLike, *, rounding_mode: str | None = None) -> Array:
    """`x / y`, in float32 for integers. A `rounding_mode` of "trunc" or "floor" rounds it, and keeps their dtype.

    >>> x, y = jnp.array([7, -7]), jnp.array([2, 2])
    >>> jaxops.divide(x, y).tolist(), jaxops.divide(x, y, rounding_mode="trunc").tolist()
    ([3.5, -3.5], [3, -3])
    """
    op = "divide"
    x, y = promoted(op, x, y)
    if checks.choice(op, "rounding_mode", rounding_mode, (None, "trunc", "floor")):
        return _whole_quotient(x, y, rounding_mode == "trunc")
    return _quotient(inexact(op, x), inexact(op, y))


@gradient_in_float32
def _quotient(x: Array, y: Array) -> Array:
    return x / y


def _whole_quotient(x: Array, y: Array, toward_zero: bool) -> Array:
    if not is_inexact(x):
        return lax.div(x, y) if toward_zero else x // y
    x, y = lax.stop_gradient((checks.not_complex("floor_divide", "x", x), y))
    if toward_zero:
        return jnp.trunc(exact_quotient(*jnp.broadcast_arrays(x, y)))
    return jnp.where(y == 0, x / y, elementary.floor_divide(x, y))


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
    return _quotient(x, y) if is_inexact(x) else lax.div(x, y)


def floor_divide(x: ArrayLike, y: ArrayLike) -> Array:
    """`x / y`, rounded down.

    >>> jaxops.floor_divide(jnp.array([7, -7]), 2).tolist()
    [3, -4]
    """
    return _apply("floor_divide", lambda x, y: _whole_quotient(x, y, False), _quotient_on_host, x, y)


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
    return _whole_quotient(x, y, toward_zero)


def _remainder_on_host(x: np.ndarray, y: np.ndarray) -> Any:
    return None if np.any(y == 0) else x % y


@jax.custom_jvp
def _float_remainder(x: Array, y: Array) -> Array:
    return elementary.remainder(x, y)


@_float_remainder.defjvp
def _float_remainder_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """JAX's own rule is off by one at a whole multiple, where the device's division is not exact."""
    times = jnp.floor(exact_quotient(*(widened(lax.stop_gradient(x)) for x in primals)))
    return _float_remainder(*primals), (tangents[0] - tangents[1] * times).astype(primals[0].dtype)


def _remainder(x: Array, y: Array) -> Array:
    if not jnp.iscomplexobj(x):
        return _float_remainder(*jnp.broadcast_arrays(x, y)) if is_inexact(x) and not is_plain() else x % y
    quotient = lax.stop_gradient(x / y)
    return x - y * lax.complex(lax.round(quotient.real), lax.round(quotient.imag))


@_arithmetic(
    "elementwise_mod", _remainder_on_host, "iufO", pir=Pir("remainder"), traits=[IntegerBound(lambda y, **_: y)]
)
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


maximum_on_host = _extreme_on_host(np.maximum, max_dim)
minimum_on_host = _extreme_on_host(np.minimum, min_dim)


@_arithmetic("elementwise_max", maximum_on_host, pir=Pir("maximum"))
def maximum(x: ArrayLike, y: ArrayLike) -> Array:
    """The larger of each pair, or NaN if either is. Equal ones share the gradient.

    >>> jaxops.maximum(jnp.array([1, 5]), jnp.array([4, 2])).tolist()
    [4, 5]
    """
    return _apply("maximum", jnp.maximum, maximum_on_host, x, y)


@_arithmetic("elementwise_min", minimum_on_host, pir=Pir("minimum"))
def minimum(x: ArrayLike, y: ArrayLike) -> Array:
    """The smaller of each pair, or NaN if either is. Equal ones share the gradient.

    >>> jaxops.minimum(jnp.array([1, 5]), jnp.array([4, 2])).tolist()
    [1, 2]
    """
    return _apply("minimum", jnp.minimum, minimum_on_host, x, y)


def pow(x: ArrayLike, y: ArrayLike) -> Array:
    """`x ** y`. Integers stay integers: a Python float for `y` is truncated, and so is a negative power.

    >>> jaxops.pow(jnp.array([7, 9]), 2.5).tolist()
    [49, 81]
    """
    return _pow_op(checks.array("pow", "x", x), y) if isinstance(y, int | float) else _power(x, y)


def _power_on_host(x: np.ndarray, y: np.ndarray) -> Any:
    return None if x.dtype.kind == "i" and np.any(y < 0) else x**y


@_arithmetic("elementwise_pow", _power_on_host, "if", traits=[IntegerBound(lambda x, y, **_: power_bound(x, y))])
def _power(x: Any, y: Any) -> Array:
    return elementwise("pow", _raised, x, y)


def _raised(x: Array, y: Array) -> Array:
    if is_inexact(x):
        return elementary.power(jnp.where((x == 0) & (y == 0), 1, x), y)  # the gradient of 0 ** 0 would be NaN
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
        FullPrecision(),
    ],
)
def _pow_op(x: Array, factor: Annotated[float, Traced("FactorTensor")] = 1.0) -> Array:
    if isinstance(factor, int | float) and 0 <= factor <= 64 and (factor == int(factor) or not is_inexact(x)):
        return x ** int(factor)
    has_roots = isinstance(factor, int | float) and abs(factor) <= 3 and 2 * factor % 1 == 0
    if has_roots and dtype_kind(x.dtype) == "floating":
        return in_float32(elementary.power_by_roots)(x, factor)
    exponent = lax.stop_gradient(checks.scalar("pow", "factor", factor, x.dtype))
    return elementary.power(x, exponent) if is_inexact(x) and isinstance(factor, int | float) else _power(x, exponent)


def add_n(inputs: ArrayLike | Sequence[ArrayLike]) -> Array:
    """The sum of arrays of one shape. If that has one element, some of them may be 0-d.

    >>> jaxops.add_n([jnp.array([1, 2])] * 3).tolist()
    [3, 6]
    """
    items = inputs if isinstance(inputs, list | tuple) else [inputs]
    return _total("add_n", "inputs", [checks.array("add_n", "inputs", item) for item in items])


def _total(op: str, name: str, arrays: Sequence[Array]) -> Array:
    if not arrays:
        raise value_error(op, name, "hold at least one array", arrays)
    shape = max((x.shape for x in arrays), key=len)
    for x in arrays:
        require_shape(op, name, f"all have the shape {shape}", x.shape or (1,) * len(shape), shape)
    return in_float32(functools.reduce)(jnp.add, of_one_kind(op, name, arrays))


@op(
    "sum",
    pir=Pir("add_n"),
    traits=[
        numpy_function(lambda x: functools.reduce(np.add, x) if len({item.shape for item in x}) == 1 else None),
        IntegerBound(lambda x: sum(x)),
        FullPrecision(),
        CarriesAxis(),
    ],
)
def _add_n_op(x: Sequence[Array]) -> Array:
    return _total("sum", "X", x)
