"""The ops of quantised models, in floating point with Paddle's rounding.

A scale is the largest magnitude that the levels reach, and gets no gradient. Gradients pass straight through rounding
and clipping, so quantising and then dequantising has a slope of 1.
"""

from collections.abc import Sequence
from typing import Any, Literal

import jax.numpy as jnp
from jax import Array, lax

from jaxops._base import checks
from jaxops._base.checks import value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import NO_EFFECT, Integers, op
from jaxops._base.dtypes import widened
from jaxops._base.schema import Checkpoint
from jaxops._base.sizes import require_equal
from jaxops._base.traits import Elementwise, OutputShape, Quantises, Trains
from jaxops._kernels.workarounds import exact_quotient, rounded_quotient

_Rounding = Literal[0, 1]  # 0 takes halves to the even level, and 1 away from zero
_FLOAT8 = {448: "float8_e4m3fn", 57344: "float8_e5m2"}  # Paddle names these by their largest value
# Another node undoes the scaling, and would not see a new scale.
_FIXED_SCALE = Trains(training={"is_test": True})
_AVERAGE = "Out OutScale OutState OutAccum"


def _levels(op: str, bits: int) -> int:
    if not 2 <= bits <= 32:
        raise value_error(op, "bit_length", "lie in [2, 32]", bits)
    return 2 ** (bits - 1) - 1


def _along(op: str, scale: Array, x: Array, axis: int | None) -> Array:
    """One scale, or one for each place along `axis`, shaped to broadcast against `x`."""
    count = 1 if axis is None else x.shape[axis := checks.axis(op, "quant_axis", axis, x.ndim)]
    require_equal(op, "Scale", f"hold {count} numbers", f"shape {scale.shape}", scale.size, count)
    shape = [count if n == axis else 1 for n in range(x.ndim)]
    return lax.stop_gradient(widened(checks.floating(op, "Scale", scale))).reshape(shape)


def _largest(op: str, x: Array, axis: int | None = None) -> Array:
    kept = None if axis is None else checks.axis(op, "quant_axis", axis, x.ndim)
    return jnp.abs(lax.stop_gradient(x)).max([n for n in range(x.ndim) if n != kept], initial=0).ravel()


def _quantised(op: str, x: Array, scale: Array, axis: int | None, levels: int, rounding: int, back: bool) -> Array:
    scale = _along(op, scale, checks.floating(op, "X", x), axis)
    return _quantise(x, scale, levels=levels, to_even=rounding == 0, back=back)


@compiled
def _quantise(x: Array, scale: Array, *, levels: int, to_even: bool, back: bool) -> Array:
    values, top = widened(x), float(levels)
    factor = top * rounded_quotient(jnp.ones_like(scale), jnp.where(scale <= 1e-30, scale + 1e-6, scale))
    if not to_even:
        out = lax.round(factor * jnp.clip(values, -scale, scale))
    elif levels in _FLOAT8:
        narrow = jnp.clip(factor * values, -top, top).astype(_FLOAT8[levels])
        out = lax.optimization_barrier(narrow).astype(values.dtype)  # on a GPU, XLA would drop both casts
    else:
        out = jnp.clip(jnp.round(factor * values), -top - 1, top)
    out = exact_quotient(out * scale, top) if back else out
    change = jnp.where(jnp.isfinite(values), values - lax.stop_gradient(values), 0)
    return (lax.stop_gradient(out) + (change if back else change * factor)).astype(x.dtype)


def _by_largest(op: str, x: Array, axis: int | None, bits: int, rounding: int, back: bool) -> tuple[Array, Array]:
    scale = _largest(op, x, axis)
    return _quantised(op, x, scale, axis, _levels(op, bits), rounding, back), scale


@op("fake_quantize_abs_max", outputs="Out OutScale", traits=[Quantises()])
def _quantize_abs_max(x: Array, bit_length: int = 8, round_type: _Rounding = 1) -> tuple[Array, Array]:
    return _by_largest("fake_quantize_abs_max", x, None, bit_length, round_type, False)


@op("fake_quantize_dequantize_abs_max", outputs="Out OutScale", traits=[Quantises()])
def _round_trip_abs_max(x: Array, bit_length: int = 8, round_type: _Rounding = 1) -> tuple[Array, Array]:
    return _by_largest("fake_quantize_dequantize_abs_max", x, None, bit_length, round_type, True)


@op(
    "fake_channel_wise_quantize_abs_max",
    outputs="Out OutScale",
    history=[Checkpoint("added quant_axis")],
    traits=[Quantises()],
)
def _quantize_channels(x: Array, bit_length: int = 8, round_type: _Rounding = 1, quant_axis: int = 0) -> Any:
    return _by_largest("fake_channel_wise_quantize_abs_max", x, quant_axis, bit_length, round_type, False)


@op("fake_channel_wise_quantize_dequantize_abs_max", outputs="Out OutScale", traits=[Quantises()])
def _round_trip_channels(x: Array, bit_length: int = 8, round_type: _Rounding = 1, quant_axis: int = 0) -> Any:
    return _by_largest("fake_channel_wise_quantize_dequantize_abs_max", x, quant_axis, bit_length, round_type, True)


def _averaged(op: str, x: Array, scale: Any, accum: Any, state: Any, rate: float, is_test: bool) -> tuple[Array, ...]:
    """The scale, and the decayed count and sum that it is the mean of. An export without those keeps its scale."""
    if accum is None or state is None:
        scale = lax.stop_gradient(_largest(op, x) if scale is None else scale)
        return scale, jnp.ones_like(scale), scale
    state, accum = (lax.stop_gradient(value) for value in (state, accum))
    is_test = is_test or 0 in x.shape  # an empty batch has no largest value to count
    if not is_test:
        state, accum = widened(state), widened(accum)  # half precision would round each step away
        state, accum = rate * state + 1, rate * accum + _largest(op, x).reshape(()).astype(accum.dtype)
    return accum / state if scale is None or not is_test else lax.stop_gradient(scale), state, accum


@op("fake_quantize_moving_average_abs_max", outputs=_AVERAGE, traits=[Quantises(), _FIXED_SCALE])
def _quantize_by_average(
    x: Array,
    in_scale: Array,
    in_accum: Array | None = None,
    in_state: Array | None = None,
    moving_rate: float = 0.9,
    bit_length: int = 8,
    is_test: bool = False,
    round_type: _Rounding = 1,
) -> tuple[Array, ...]:
    op = "fake_quantize_moving_average_abs_max"
    scale, *more = _averaged(op, x, in_scale, in_accum, in_state, moving_rate, is_test)
    return _quantised(op, x, scale, None, _levels(op, bit_length), round_type, False), scale, *more


@op(
    "fake_quantize_dequantize_moving_average_abs_max",
    outputs=_AVERAGE,
    traits=[Quantises(), Trains(updates={"InScale": "OutScale", "InState": "OutState", "InAccum": "OutAccum"})],
)
def _round_trip_by_average(
    x: Array,
    in_scale: Array,
    in_accum: Array | None = None,
    in_state: Array | None = None,
    moving_rate: float = 0.9,
    bit_length: int = 8,
    is_test: bool = False,
    round_type: _Rounding = 1,
) -> tuple[Array, ...]:
    op = "fake_quantize_dequantize_moving_average_abs_max"
    scale, *more = _averaged(op, x, in_scale, in_accum, in_state, moving_rate, is_test)
    return _quantised(op, x, scale, None, _levels(op, bit_length), round_type, True), scale, *more


@op("moving_average_abs_max_scale", outputs=_AVERAGE, pir=None, history=[NO_EFFECT] * 2, traits=[_FIXED_SCALE])
def _observe(
    x: Array,
    in_accum: Array | None = None,
    in_state: Array | None = None,
    moving_rate: float = 0.9,
    is_test: bool = False,
) -> tuple[Array, ...]:
    return x, *_averaged("moving_average_abs_max_scale", x, None, in_accum, in_state, moving_rate, is_test)


@op(
    "fake_quantize_range_abs_max",
    outputs="Out OutScale OutScales",
    traits=[Quantises(), _FIXED_SCALE, OutputShape(lambda window_size, **_: (window_size,))],
)
def _quantize_by_window(
    x: Array,
    in_scale: Array,
    iter_: Integers | None = None,
    window_size: int = 10000,
    bit_length: int = 8,
    is_test: bool = False,
    round_type: _Rounding = 1,
) -> tuple[Array, ...]:
    """The window of earlier scales is no input, so in training it starts empty, and the scale only grows."""
    op, scale = "fake_quantize_range_abs_max", lax.stop_gradient(in_scale)
    window = jnp.zeros(checks.at_least(op, "window_size", window_size, 1), scale.dtype)
    if not is_test:
        largest = _largest(op, x).reshape(()).astype(scale.dtype)
        scale = jnp.maximum(scale, largest)
        window = window.at[0 if iter_ is None else checks.scalar(op, "Iter", iter_, iter_.dtype) % window_size].set(
            largest
        )
    return _quantised(op, x, scale, None, _levels(op, bit_length), round_type, False), scale, window


@op("fake_dequantize_max_abs", traits=[Quantises(), Elementwise()])
def _dequantize(x: Array, scale: Array, max_range: float) -> Array:
    op = "fake_dequantize_max_abs"
    return exact_quotient(widened(checks.floating(op, "X", x)) * _along(op, scale, x, None), max_range).astype(x.dtype)


@op(
    "fake_channel_wise_dequantize_max_abs",
    history=[Checkpoint("added quant_axis"), Checkpoint("added x_num_col_dims")],
    traits=[Quantises()],
)
def _dequantize_channels(
    x: Array, scales: Sequence[Array], quant_bits: Sequence[int] = (8,), quant_axis: int = 0, x_num_col_dims: int = 1
) -> Array:
    """With two scales, `x` is a product of quantised factors: the weight's scales come first, then the input's."""
    op = "fake_channel_wise_dequantize_max_abs"
    if len(scales) not in (1, 2) or len(quant_bits) < len(scales):
        raise value_error(op, "Scales", "hold 1 or 2 arrays, each with its quant_bits", len(scales))
    out, levels = widened(checks.floating(op, "X", x)), 1.0
    for scale, bits, axis in zip(scales, quant_bits, (quant_axis if len(scales) == 1 else x_num_col_dims, None)):
        out, levels = out * _along(op, scale, x, axis), levels * _levels(op, bits)
    return exact_quotient(out, levels).astype(x.dtype)


def _linear_levels(op: str, bit_length: int, qmax: int) -> int:
    """Paddle 2 has no `qmax`."""
    return _levels(op, bit_length) if qmax == 127 else checks.at_least(op, "qmax", qmax, 1)


_LINEAR: dict[str, Any] = {"outputs": "Y OutState OutAccum OutScale", "ignored": ["qmin", "moving_rate"]}


@op("quantize_linear", **_LINEAR, traits=[Quantises(), _FIXED_SCALE])
def _quantize_linear(
    x: Array,
    scale: Array,
    zero_point: Integers,
    in_accum: Array | None = None,
    in_state: Array | None = None,
    quant_axis: int = 0,
    bit_length: int = 8,
    qmax: int = 127,
    round_type: _Rounding = 0,
    is_test: bool = True,
    only_observer: bool = False,
) -> tuple[Array, ...]:
    """Paddle's kernels read neither the zero point nor the moving rate."""
    op, axis = "quantize_linear", None if quant_axis < 0 else quant_axis
    scale, state, accum = _averaged(op, x, scale, in_accum, in_state, 0.9, is_test or axis is not None)
    scale = scale if is_test or axis is None else _largest(op, x, axis)
    out = (
        x if only_observer else _quantised(op, x, scale, axis, _linear_levels(op, bit_length, qmax), round_type, False)
    )
    return out, state, accum, scale


@op("dequantize_linear", outputs=_LINEAR["outputs"], ignored=[*_LINEAR["ignored"], "round_type"], traits=[Quantises()])
def _dequantize_linear(
    x: Array,
    scale: Array,
    zero_point: Integers,
    in_accum: Array | None = None,
    in_state: Array | None = None,
    quant_axis: int = 0,
    bit_length: int = 8,
    qmax: int = 127,
    only_observer: bool = False,
) -> tuple[Array, ...]:
    op, (_, state, accum) = "dequantize_linear", _averaged("dequantize_linear", x, scale, in_accum, in_state, 0.9, True)
    if not only_observer:
        factor = _along(op, scale, x, None if quant_axis < 0 else quant_axis)
        levels = float(_linear_levels(op, bit_length, qmax))
        x = exact_quotient(x.astype(factor.dtype) * factor, levels).astype(scale.dtype)
    return x, state, accum, lax.stop_gradient(scale)
