"""Ops that read an image at computed positions."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.compiled import compiled
from jaxops._base.sizes import divided, require_at_least, require_equal, require_shape
from jaxops._base.windows import Pair, extents, window_counts
from jaxops._ops.math.arithmetic import clip


def _wide(x: Array) -> Array:
    """Positions need more digits than a half-precision float has."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def _pixels(images: Array, places: Sequence[Array]) -> Array:
    """Channels-last images at whole positions, with zeros outside. Each of `places` leads with the batch."""
    inside = functools.reduce(operator.and_, ((p >= 0) & (p < n) for p, n in zip(places, images.shape[1:])))
    batch = lax.broadcasted_iota(jnp.int32, inside.shape, 0)
    values = images.at[batch, *(p.astype(jnp.int32) for p in places)].get(mode="clip", wrap_negative_indices=False)
    return jnp.where(inside[..., None], values, 0)


def _blended(images: Array, places: Sequence[Array]) -> Array:
    """As `_pixels`, but linear between the whole positions."""
    sides = [((below := jnp.floor(p), below + 1 - p), (below + 1, p - below)) for p in places]
    corners = (tuple(zip(*corner)) for corner in itertools.product(*sides))
    terms = (_pixels(images, at) * functools.reduce(operator.mul, by)[..., None] for at, by in corners)
    return functools.reduce(operator.add, terms)


def grid_sample(x: Array, grid: Array, mode: str, padding_mode: str, align_corners: bool, half_away: bool) -> Array:
    op = "grid_sampler"
    x, grid = checks.floating(op, "X", x), checks.floating(op, "Grid", grid, x.ndim)
    if x.ndim not in (4, 5):
        raise ValueError(message(op, "X", "have 4 or 5 dimensions", f"shape {x.shape}"))
    rule = f"hold {x.ndim - 2} coordinates for each point, and the batch of X, {x.shape}"
    require_shape(op, "Grid", rule, grid.shape, (x.shape[0], *grid.shape[1:-1], x.ndim - 2))
    for size in x.shape[2:]:
        require_at_least(op, "X", "have pixels", f"shape {x.shape}", size, 1)
    return _grid_sample(x, grid, mode=mode, padding=padding_mode, corners=align_corners, half_away=half_away)


@compiled
def _grid_sample(x: Array, grid: Array, *, mode: str, padding: str, corners: bool, half_away: bool) -> Array:
    coordinates = jnp.unstack(_wide(grid), axis=-1)[::-1]  # a grid lists the width first
    places = [_place(c, jnp.asarray(n, c.dtype), padding, corners) for c, n in zip(coordinates, x.shape[2:])]
    images = jnp.moveaxis(x, 1, -1)
    if mode == "nearest":
        out = _pixels(images, [lax.round(p) if half_away else jnp.round(p) for p in places])
    else:
        out = _blended(images, places)
    return jnp.moveaxis(out, -1, 1).astype(x.dtype)


def _place(coordinate: Array, size: Array, padding: str, corners: bool) -> Array:
    """The position in pixels of a coordinate that runs from -1 to 1 over the image."""
    span, margin = (size - 1, 0.0) if corners else (size, 0.5)
    place = (coordinate + 1) * (span / 2) - margin
    if padding == "reflection":
        period = jnp.maximum(2 * span, 1)
        folded = jnp.abs(place + margin) % period
        place = jnp.where(folded > span, period - folded, folded) - margin
    return place if padding == "zeros" else clip(place, 0, size - 1)


def affine_grid(theta: Array, output_shape: Sequence[int], align_corners: bool) -> Array:
    op, rank = "affine_grid", len(output_shape) - 2
    theta = checks.floating(op, "Theta", theta, 3)
    if rank not in (2, 3):
        raise ValueError(message(op, "output_shape", "hold 4 or 5 sizes", output_shape))
    require_shape(op, "Theta", f"hold {rank}x{rank + 1} matrices", theta.shape, (theta.shape[0], rank, rank + 1))
    matrices, lines = _wide(theta), []
    least = 2 if align_corners else 1  # one point cannot lie on both corners, and Paddle gives it NaN
    for size in output_shape[2:]:
        require_at_least(op, "output_shape", f"end in sizes of at least {least}", output_shape, size, least)
        steps, count = jnp.arange(size, dtype=matrices.dtype), jnp.asarray(size, matrices.dtype)
        lines.append(2 * steps / (count - 1) - 1 if align_corners else (2 * steps + 1) / count - 1)
    points = jnp.meshgrid(*lines, indexing="ij")[::-1]
    # Products, since a matmul's default precision on an accelerator is too low for positions.
    *columns, shift = jnp.unstack(jnp.expand_dims(matrices, range(1, rank + 1)), axis=-1)
    return sum((point[..., None] * column for point, column in zip(points, columns)), shift).astype(theta.dtype)


def deformable_conv(
    x: Array,
    offset: Array,
    weight: Array,
    mask: Array | None,
    strides: Any,
    paddings: Any,
    dilations: Any,
    groups: int,
    deformable_groups: int,
) -> Array:
    """A convolution whose taps each move by their own `offset`, and are scaled by `mask`."""
    op = "deformable_conv"
    x, weight = checks.floating(op, "Input", x, 4), checks.floating(op, "Filter", weight, 4)
    stride, dilation = checks.pair(op, "strides", strides), checks.pair(op, "dilations", dilations)
    pads, (batch, channels), kernel = checks.pair(op, "paddings", paddings, 0), x.shape[:2], weight.shape[2:]
    groups = checks.at_least(op, "groups", groups, 1)
    fields = checks.at_least(op, "deformable_groups", deformable_groups, 1)
    got = f"shape {weight.shape} with groups={groups}"
    require_equal(op, "Filter", f"take the {channels} channels of Input", got, channels, weight.shape[1] * groups)
    divided(op, "Filter", "have a multiple of groups filters", got, weight.shape[0], groups)
    divided(op, "deformable_groups", f"divide the {channels} channels", fields, channels, fields)
    size = window_counts(op, x, (2, 3), extents(kernel, dilation), stride, ((pads[0],) * 2, (pads[1],) * 2))
    for name, value, per_tap in (("Offset", offset, 2), ("Mask", mask, 1)):
        if value is not None:
            expected = (batch, per_tap * fields * math.prod(kernel), *size)
            require_shape(op, name, f"have shape {expected}", checks.floating(op, name, value).shape, expected)
    return _deformable_conv(
        x, offset, weight, mask, stride=stride, pads=pads, dilation=dilation, groups=(groups, fields)
    )


@compiled
def _deformable_conv(
    x: Array, offset: Array, weight: Array, mask: Any, *, stride: Pair, pads: Pair, dilation: Pair, groups: Pair
) -> Array:
    (n, c, *image), (filters, depth, *kernel), size = x.shape, weight.shape, offset.shape[2:]
    parts, fields = groups
    shape = (n * fields, *kernel, *size)
    moves = jnp.unstack(_wide(offset).reshape(n * fields, *kernel, 2, *size), axis=3)
    index = functools.partial(lax.broadcasted_iota, moves[0].dtype, shape)
    places = [index(1 + a) * dilation[a] + index(3 + a) * stride[a] - pads[a] + moves[a] for a in (0, 1)]
    taps = _blended(jnp.moveaxis(x.reshape(n * fields, c // fields, *image), 1, -1), places)
    # The value is already 0 at -1. This gives it Paddle's gradient there, which zero offsets do meet.
    taps = jnp.where(((places[0] <= -1) | (places[1] <= -1))[..., None], 0, taps)
    taps = (taps if mask is None else taps * mask.reshape(*shape, 1)).astype(x.dtype)
    taps = jnp.moveaxis(taps.reshape(n, fields, *taps.shape[1:]), 1, -2).reshape(n, *kernel, *size, parts, depth)
    out = jnp.einsum("nijhwgc,gocij->ngohw", taps, weight.reshape(parts, filters // parts, depth, *kernel))
    return out.reshape(n, filters, *size)
