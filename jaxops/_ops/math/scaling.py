"""Arithmetic of an array with scalars: scaling, shifting and clipping."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import value_error
from jaxops._base.declare import DECLARED, Added, Pir, Traced, op
from jaxops._base.numbers import Real
from jaxops._base.precision import gradient_in_float32, in_float32
from jaxops._base.sizes import is_static
from jaxops._base.traits import Elementwise, IntegerBound
from jaxops._kernels.softmax import softmax
from jaxops._ops.math.arithmetic import maximum_on_host, minimum_on_host
from jaxops._ops.shared.broadcasting import with_bias
from jaxops._ops.shared.host import is_known, numpy_function
from jaxops._ops.shared.promotion import inexact, is_inexact

_LARGEST = float(np.finfo(np.float32).max)


def scale(
    x: ArrayLike,
    scale: ArrayLike = 1.0,
    bias: ArrayLike = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
) -> Array:
    """`x * scale + bias`, or `(x + bias) * scale`, then the activation `act`.

    The result has the dtype of `x`. For integers, `scale` and `bias` are truncated first.

    >>> jaxops.scale(jnp.array([1, 2]), 2.5, 1).tolist()
    [3, 5]
    """
    op = "scale"
    x = checks.array(op, "x", x)
    factor, offset = checks.scalar(op, "scale", scale, x.dtype), checks.scalar(op, "bias", bias, x.dtype)
    after = checks.flag(op, "bias_after_scale", bias_after_scale)
    out = _affine(x, factor, offset, after)
    return out if act is None else _activation(act)(out)


@gradient_in_float32
def _affine(x: Array, factor: Array, offset: Array, offset_after: bool) -> Array:
    return x * factor + offset if offset_after else (x + offset) * factor


def _activation(name: Any) -> Callable[..., Array]:
    """Paddle runs the op of that name, with its defaults."""
    if name == "softmax":
        return in_float32(lambda x: softmax(x, -1))
    if found := isinstance(name, str) and DECLARED.get(name):
        attributes = list(inspect.signature(found.function).parameters.values())[1:]
        elementwise = found.outputs == "Out" and any(isinstance(trait, Elementwise) for trait in found.traits)
        if elementwise and all(a.default is not a.empty for a in attributes):
            return found.function
    raise value_error("scale", "act", "name an activation, such as 'relu'", checks.describe(name))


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


def increment(x: ArrayLike, value: Real = 1.0) -> Array:
    """`x + value`, in the dtype of `x`. Unlike Paddle's, it leaves `x` as it is."""
    x = checks.array("increment", "x", x)
    return with_bias(x, checks.scalar("increment", "value", value, x.dtype))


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

    Integers become float32 if a bound is a float. A traced bound has a gradient, which it lacks in Paddle.

    >>> jaxops.clip(jnp.array([1, 5]), 1.5).tolist()
    [1.5, 5.0]
    """
    x = checks.array("clip", "x", x)
    has_numbers = isinstance(min, int | float) and isinstance(max, int | float) and -_LARGEST <= min <= max <= _LARGEST
    if has_numbers and x.dtype == np.float32:  # the usual call, kept quick
        return _between(x, float(min), float(max))  # type: ignore[arg-type]
    bounds = [
        v if v is None or isinstance(v, int | float) else checks.array("clip", "min and max", v) for v in (min, max)
    ]
    if any(isinstance(v, float) or (isinstance(v, Array) and is_inexact(v)) for v in bounds):
        x = inexact("clip", x)
    largest = float(jnp.finfo(x.dtype).max) if is_inexact(x) else np.inf
    return _clipped(x, -largest if min is None else min, largest if max is None else max)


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
        return maximum_on_host(x, np.array(low, object))
    if low > high:
        return None
    return minimum_on_host(maximum_on_host(x, np.array(low, x.dtype)), np.array(high, x.dtype))


@op(
    "clip",
    pir=Pir(operands="x min max"),
    history=[Added("Min", "Max")],
    traits=[Elementwise(), numpy_function(_clip_on_host, "iufO")],
)
def _clip_op(
    x: Array, min: Annotated[float, Traced("Min")] = -_LARGEST, max: Annotated[float, Traced("Max")] = _LARGEST
) -> Array:
    return _clipped(x, *(bound if is_known(bound) else lax.stop_gradient(bound) for bound in (min, max)))


def _clipped(x: Array, min: Any, max: Any) -> Array:
    if isinstance(min, int | float) and isinstance(max, int | float) and max < min:
        raise value_error("clip", "max", f"not be below min={min}", max)
    low, high = (
        checks.scalar("clip", name, _held(value, x.dtype), x.dtype) for name, value in (("min", min), ("max", max))
    )
    return (_between if is_known(min) and is_known(max) else gradient_in_float32(_between))(x, low, high)


@functools.partial(jax.jit, inline=True)
def _between(x: Array, low: Real, high: Real) -> Array:
    return jnp.where(x < low, low, jnp.where(x > high, high, x))
