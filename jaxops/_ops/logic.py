"""Comparisons, logic and operations on bits."""

from __future__ import annotations

import functools
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.declare import NO_EFFECT, Added, In, Pir, has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.sizes import require_shape, surely_less
from jaxops._base.traits import Broadcasts, Elementwise, IntegerBound, ReadsNoFloats
from jaxops._ops.shared.declaring import binary_op, power_bound
from jaxops._ops.shared.host import numpy_ufunc
from jaxops._ops.shared.promotion import inexact, integral, promoted

_comparison = functools.partial(binary_op, history=[NO_EFFECT])


def _equal_on_host(x: np.ndarray, y: np.ndarray) -> Any:
    """On symbolic sizes == answers False by accident, where the inequalities raise."""
    return (x <= y) & (x >= y)


@_comparison("equal", _equal_on_host)
def equal(x: ArrayLike, y: ArrayLike) -> Array:
    """`x == y`. A Python number for `y` is first converted to the dtype of `x`.

    >>> jaxops.equal(jnp.array([1, 2]), 2).tolist()
    [False, True]
    """
    x = checks.array("equal", "x", x)
    y = checks.scalar("equal", "y", y, x.dtype) if type(y) in (bool, int, float) else y
    return jnp.equal(*promoted("equal", x, y))


@_comparison("not_equal", lambda x, y: ~_equal_on_host(x, y))
def not_equal(x: ArrayLike, y: ArrayLike) -> Array:
    """`x != y`."""
    return jnp.not_equal(*promoted("not_equal", x, y))


@_comparison("less_than", np.less)
def less_than(x: ArrayLike, y: ArrayLike) -> Array:
    """`x < y`."""
    return jnp.less(*promoted("less_than", x, y))


@_comparison("less_equal", np.less_equal)
def less_equal(x: ArrayLike, y: ArrayLike) -> Array:
    """`x <= y`."""
    return jnp.less_equal(*promoted("less_equal", x, y))


@_comparison("greater_than", np.greater)
def greater_than(x: ArrayLike, y: ArrayLike) -> Array:
    """`x > y`.

    >>> jaxops.greater_than(jnp.array([1, 3]), jnp.array([2, 2])).tolist()
    [False, True]
    """
    return jnp.greater(*promoted("greater_than", x, y))


@_comparison("greater_equal", np.greater_equal)
def greater_equal(x: ArrayLike, y: ArrayLike) -> Array:
    """`x >= y`."""
    return jnp.greater_equal(*promoted("greater_equal", x, y))


@binary_op("logical_and", np.logical_and, "biuf", dtype="bool")
def logical_and(x: ArrayLike, y: ArrayLike) -> Array:
    """Whether both are nonzero.

    >>> jaxops.logical_and(jnp.array([True, True]), jnp.array([True, False])).tolist()
    [True, False]
    """
    return jnp.logical_and(*promoted("logical_and", x, y))


@binary_op("logical_or", np.logical_or, "biuf", dtype="bool")
def logical_or(x: ArrayLike, y: ArrayLike) -> Array:
    """Whether either is nonzero.

    >>> jaxops.logical_or(jnp.array([False, False]), jnp.array([True, False])).tolist()
    [True, False]
    """
    return jnp.logical_or(*promoted("logical_or", x, y))


@binary_op("logical_xor", np.logical_xor, "biuf", dtype="bool")
def logical_xor(x: ArrayLike, y: ArrayLike) -> Array:
    """Whether just one is nonzero."""
    return jnp.logical_xor(*promoted("logical_xor", x, y))


@op("logical_not", slots={"x": In(dtype="bool")}, traits=[Elementwise(), numpy_ufunc(np.logical_not, "biuf")])
def logical_not(x: ArrayLike) -> Array:
    """Whether each element is zero.

    >>> jaxops.logical_not(jnp.array([0, 2])).tolist()
    [True, False]
    """
    return jnp.logical_not(checks.array("logical_not", "x", x))


def _bits(op: str, x: Any, y: Any) -> list[Array]:
    return [integral(op, item, "x and y") for item in promoted(op, x, y)]


@binary_op("bitwise_and", np.bitwise_and, "biu", dtype="int32")
def bitwise_and(x: ArrayLike, y: ArrayLike) -> Array:
    """`x & y`."""
    return jnp.bitwise_and(*_bits("bitwise_and", x, y))


@binary_op("bitwise_or", np.bitwise_or, "biu", dtype="int32")
def bitwise_or(x: ArrayLike, y: ArrayLike) -> Array:
    """`x | y`."""
    return jnp.bitwise_or(*_bits("bitwise_or", x, y))


@binary_op("bitwise_xor", np.bitwise_xor, "biu", dtype="int32")
def bitwise_xor(x: ArrayLike, y: ArrayLike) -> Array:
    """`x ^ y`."""
    return jnp.bitwise_xor(*_bits("bitwise_xor", x, y))


@op("bitwise_not", slots={"x": In(dtype="int32")}, traits=[Elementwise(), numpy_ufunc(np.invert, "biu")])
def bitwise_not(x: ArrayLike) -> Array:
    """`~x`.

    >>> jaxops.bitwise_not(jnp.array([0, 5])).tolist()
    [-1, -6]
    """
    return jnp.invert(integral("bitwise_not", x))


@op(
    "bitwise_left_shift",
    outputs="out",
    slots={"x": In("x", dtype="int32"), "y": In("y", dtype="int32")},
    traits=[Broadcasts(), IntegerBound(lambda x, y, **_: x * power_bound(2, y))],
)
def bitwise_left_shift(x: ArrayLike, y: ArrayLike, is_arithmetic: bool = True) -> Array:
    """`x << y`, whatever `is_arithmetic` says. A negative or too long shift gives 0."""
    checks.flag("bitwise_left_shift", "is_arithmetic", is_arithmetic)
    return jnp.left_shift(*_bits("bitwise_left_shift", x, y))


@op(
    "bitwise_right_shift",
    outputs="out",
    slots={"x": In("x", dtype="int32"), "y": In("y", dtype="int32")},
    traits=[Broadcasts(), IntegerBound(lambda x, is_arithmetic, **_: x if is_arithmetic else 2.0**63)],
)
def bitwise_right_shift(x: ArrayLike, y: ArrayLike, is_arithmetic: bool = True) -> Array:
    """`x >> y`, filling with the sign bit, or with zeros if not `is_arithmetic`."""
    op = "bitwise_right_shift"
    shift: Any = jnp.right_shift if checks.flag(op, "is_arithmetic", is_arithmetic) else lax.shift_right_logical
    return shift(*_bits(op, x, y))


@op("equal_all")
def equal_all(x: ArrayLike, y: ArrayLike) -> Array:
    """Whether the arrays have the same shape and elements.

    >>> jaxops.equal_all(jnp.ones(2), jnp.ones(3)).item()
    False
    """
    op = "equal_all"
    x, y = checks.array(op, "x", x), checks.array(op, "y", y)
    if x.ndim != y.ndim or any(surely_less(m, n) or surely_less(n, m) for m, n in zip(x.shape, y.shape)):
        return jnp.zeros((), bool)
    require_shape(op, "y", f"be comparable with shape {x.shape}", y.shape, x.shape)
    return jnp.equal(*promoted(op, x, y)).all()


def _close(op: str, x: Any, y: Any, rtol: Any, atol: Any, equal_nan: bool) -> Array:
    x, y = (inexact(op, item) for item in promoted(op, x, y))
    x, y = (widened(item) for item in (x, y))
    rtol, atol = checks.scalar(op, "rtol", rtol, x.real.dtype), checks.scalar(op, "atol", atol, x.real.dtype)
    return jnp.isclose(x, y, rtol, atol, checks.flag(op, "equal_nan", equal_nan))


@has_traits(ReadsNoFloats())
def isclose(x: ArrayLike, y: ArrayLike, rtol: Real = 1e-05, atol: Real = 1e-08, equal_nan: bool = False) -> Array:
    """`abs(x - y) <= atol + rtol * abs(y)`, for each element."""
    return _close("isclose", x, y, rtol, atol, equal_nan)


@has_traits(ReadsNoFloats())
def allclose(x: ArrayLike, y: ArrayLike, rtol: Real = 1e-05, atol: Real = 1e-08, equal_nan: bool = False) -> Array:
    """Whether `isclose` holds everywhere."""
    return _close("allclose", x, y, rtol, atol, equal_nan).all()


def _declare_closeness(name: str, function: Any, **options: Any) -> None:
    @op(name, pir=Pir(operands="input other rtol_tensor atol_tensor"), **options)
    def adapter(
        input: Array,
        other: Array,
        rtol_tensor: Annotated[Array | None, In("Rtol")] = None,
        atol_tensor: Annotated[Array | None, In("Atol")] = None,
        rtol: str = "1e-5",
        atol: str = "1e-8",
        equal_nan: bool = False,
    ) -> Array:
        given = ((rtol_tensor, rtol), (atol_tensor, atol))
        return function(input, other, *(float(text) if tensor is None else tensor for tensor, text in given), equal_nan)


_declare_closeness("isclose", isclose)
_declare_closeness("allclose", allclose, history=[Added("Rtol", "Atol"), NO_EFFECT])
