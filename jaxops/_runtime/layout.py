"""Keeps images channels-last between the ops that can take them so.

XLA convolves in NHWC. Left alone, it transposes before and after each convolution of an NCHW model.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._ops.math.arithmetic import aligned
from jaxops._registry import call
from jaxops._registry.call import Values
from jaxops._registry.old_math import BINARY, POINTWISE
from jaxops._registry.records import Record

_CONVOLUTIONS = ("conv2d", "depthwise_conv2d", "conv2d_transpose", "depthwise_conv2d_transpose")
# These take an image first and give one first, in the format that an attribute names.
_FORMATTED = {*_CONVOLUTIONS, "pool2d", "batch_norm", "sync_batch_norm", "group_norm", "pixel_shuffle"}
_FORMATTED |= {
    "nearest_interp_v2",
    "bilinear_interp_v2",
    "bicubic_interp_v2",
    "nearest_interp",
    "bilinear_interp",
    "prelu",
}
_POSITIONS = (0, 3, 1, 2)  # where each NCHW axis is in NHWC


@dataclass(frozen=True)
class ChannelsLast:
    """A value that the graph knows as NCHW."""

    image: Array
    ndim = 4

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.image.shape[position] for position in _POSITIONS)


def plain(value: Any) -> Any:
    """The value, or list of them, as the graph knows it."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.image.transpose(_POSITIONS) if isinstance(value, ChannelsLast) else value


def _last(op: str, value: Any) -> Array:
    if isinstance(value, ChannelsLast):
        return value.image
    array = call.on_device(op, "X", value)
    return jnp.expand_dims(array, range(4 - array.ndim)).transpose(0, 2, 3, 1) if array.ndim else array


def apply(record: Record, operands: Values, options: Values) -> Values:
    """Run an op on the device, channels-last if it can be."""
    try:
        rewritten = _rewritten(record.schema.name, operands, options)
        results = rewritten and call.apply(record, *rewritten)
    except (ValueError, TypeError):
        results = None  # refused again below, in the shapes that the graph has
    if not results:
        return call.apply(record, {slot: plain(value) for slot, value in operands.items()}, options)
    images = {next(iter(results)), "Mask"} & results.keys()
    return results | {slot: jax.tree.map(ChannelsLast, results[slot]) for slot in images}


def _rewritten(op: str, operands: Values, options: Values) -> tuple[Values, Values] | None:
    """The same call on channels-last images, if it has one and would gain from it."""
    values = jax.tree.leaves(list(operands.values()))
    if op not in _CONVOLUTIONS and not any(isinstance(value, ChannelsLast) for value in values):
        return None
    (slot, first), *others = operands.items()
    rest = {name: plain(value) for name, value in others if op not in BINARY}
    if op in _FORMATTED:
        name = "data_format" if "data_format" in options else "data_layout"
        if first.ndim == 4 and options[name] in ("NCHW", "AnyLayout") and options.get("mode") != "element":
            return {slot: _last(op, first)} | rest, options | {name: "NHWC"}
    elif op in POINTWISE:
        return {slot: _last(op, first)} | rest, options
    elif op in BINARY and all(value.ndim <= 4 for value in values):
        # Only an operand of lower rank is reshaped, and that is never a channels-last one.
        pair = aligned(op, values[0], values[1], options["axis"])
        return {name: _last(op, value) for name, value in zip(operands, pair)}, options | {"axis": -1}
    elif op in ("concat", "split") and all(value.ndim == 4 for value in values) and options["axis"] in range(-4, 4):
        return {slot: jax.tree.map(lambda x: _last(op, x), first)}, options | {"axis": _POSITIONS[options["axis"]]}
    return None
