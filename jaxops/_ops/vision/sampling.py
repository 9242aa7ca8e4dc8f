"""Ops that read an image at computed positions."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import Added, Before, Pir, Static, has_traits, op
from jaxops._base.dtypes import widened
from jaxops._base.precision import product_precision
from jaxops._base.sizes import divided, require_at_least, require_equal, require_shape
from jaxops._base.traits import KeepsDtype, OutputShape, Product, Rows, RunsOps
from jaxops._base.windows import Pair, extents, window_counts
from jaxops._ops.shared.broadcasting import with_bias


def _pixels(images: Array, places: Sequence[Array]) -> Array:
    """Channels-last images at whole positions, with zeros outside. Each of `places` leads with the batch."""
    inside = functools.reduce(operator.and_, ((p >= 0) & (p < n) for p, n in zip(places, images.shape[1:])))
    index = tuple(jnp.where(inside, p, 0).astype(jnp.int32) for p in places)
    read = jax.vmap(lambda image, at: image.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False))
    values = read(images, index)  # by `vmap`, so that XLA knows that a sharded batch can stay in place
    return jnp.where(inside[..., None], values, 0)


def _blended(images: Array, places: Sequence[Array]) -> Array:
    """As `_pixels`, but linear between the whole positions."""
    sides = [((below := jnp.floor(p), below + 1 - p), (below + 1, p - below)) for p in places]
    corners = (tuple(zip(*corner)) for corner in itertools.product(*sides))
    terms = (_pixels(images, at) * functools.reduce(operator.mul, by)[..., None] for at, by in corners)
    return functools.reduce(operator.add, terms)


def grid_sample(
    x: ArrayLike, grid: ArrayLike, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = True
) -> Array:
    """Read images `(N, C, H, W)` or volumes at the points of `grid`, whose last axis is (x, y) or (x, y, z).

    Coordinates run from -1 to 1: between the centres of the outer pixels with `align_corners`, else between their
    outer edges. `padding_mode` says what lies beyond: "zeros", "border" or "reflection".

    Args:
        x: Images `(N, C, H, W)` or volumes `(N, C, D, H, W)`.
        grid: Points of shape `(N, H_out, W_out, 2)` or `(N, D_out, H_out, W_out, 3)`.
        mode: "bilinear" or "nearest".
        padding_mode: "zeros", "border" or "reflection".
        align_corners: Whether -1 and 1 are the centres of the outer pixels, and not their edges.

    Returns:
        An array of shape `(N, C, H_out, W_out)` or `(N, C, D_out, H_out, W_out)`.

    >>> jaxops.nn.grid_sample(jnp.array([[[[0.0, 4.0]]]]), jnp.array([[[[0.5, 0.0]]]])).item()
    3.0
    """
    return _sampled("grid_sample", x, grid, mode, padding_mode, align_corners, False)


@op(
    "grid_sampler",
    outputs="Output",
    pir=Pir("grid_sample"),
    history=[Added("mode")],
    meanings=[Before((3, 2), {"half_away_from_zero": True})],
    traits=[Rows(("X", "Grid"))],
)
def _grid_sampler_op(
    x: Array,
    grid: Array,
    mode: Literal["bilinear", "nearest"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = True,
    half_away_from_zero: bool = False,
) -> Array:
    return _sampled("grid_sampler", x, grid, mode, padding_mode, align_corners, half_away_from_zero)


def _sampled(op: str, x: Any, grid: Any, mode: str, padding: str, corners: bool, half_away: bool) -> Array:
    x = checks.floating(op, "x", x)
    if x.ndim not in (4, 5):
        raise value_error(op, "x", "have 4 or 5 dimensions", f"shape {x.shape}")
    grid = checks.floating(op, "grid", grid, x.ndim)
    rule = f"hold {x.ndim - 2} coordinates for each point, and the batch of x, {x.shape}"
    require_shape(op, "grid", rule, grid.shape, (x.shape[0], *grid.shape[1:-1], x.ndim - 2))
    for size in x.shape[2:]:
        require_at_least(op, "x", "have pixels", f"shape {x.shape}", size, 1)
    mode = checks.choice(op, "mode", mode, ("bilinear", "nearest"))
    padding = checks.choice(op, "padding_mode", padding, ("zeros", "border", "reflection"))
    corners = checks.flag(op, "align_corners", corners)
    return _grid_sample(x, grid, mode=mode, padding=padding, corners=corners, half_away=half_away)


@compiled
def _grid_sample(x: Array, grid: Array, *, mode: str, padding: str, corners: bool, half_away: bool) -> Array:
    coordinates = jnp.unstack(widened(grid), axis=-1)[::-1]  # a grid lists the width first
    places = [_place(c, jnp.asarray(n, c.dtype), padding, corners) for c, n in zip(coordinates, x.shape[2:])]
    images = jnp.moveaxis(widened(x), 1, -1)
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
    if padding == "zeros":
        return place
    return jnp.where(place < 0, 0, jnp.where(place > size - 1, size - 1, place))  # its slope is 1 at the bounds


def affine_grid(theta: ArrayLike, out_shape: Ints, align_corners: bool = True) -> Array:
    """The grid with which `grid_sample` warps each image by its matrix in `theta`: `(N, 2, 3)`, or `(N, 3, 4)`.

    `out_shape` is that of the warped images, `(N, C, H, W)`, or volumes.
    """
    op = "affine_grid"
    output_shape = checks.integers(op, "out_shape", out_shape, symbolic=True)
    theta, rank = checks.floating(op, "theta", theta, 3), len(output_shape) - 2
    align_corners = checks.flag(op, "align_corners", align_corners)
    if rank not in (2, 3):
        raise value_error(op, "out_shape", "hold 4 or 5 sizes", output_shape)
    require_shape(op, "theta", f"hold {rank}x{rank + 1} matrices", theta.shape, (theta.shape[0], rank, rank + 1))
    matrices, lines = widened(theta), []
    least = 2 if align_corners else 1  # one point cannot lie on both corners, and Paddle gives it NaN
    for size in output_shape[2:]:
        require_at_least(op, "out_shape", f"end in sizes of at least {least}", output_shape, size, least)
        steps, count = jnp.arange(size, dtype=matrices.dtype), jnp.asarray(size, matrices.dtype)
        lines.append(2 * steps / (count - 1) - 1 if align_corners else (2 * steps + 1) / count - 1)
    points = jnp.meshgrid(*lines, indexing="ij")[::-1]
    # Products, since a matmul's default precision on an accelerator is too low for positions.
    *columns, shift = jnp.unstack(jnp.expand_dims(matrices, range(1, rank + 1)), axis=-1)
    return sum((point[None, ..., None] * column for point, column in zip(points, columns)), shift).astype(theta.dtype)


@op(
    "affine_grid",
    outputs="Output",
    pir=Pir(operands="theta output_shape"),
    history=[Added("align_corners")],
    traits=[OutputShape(lambda theta, output_shape, **_: (theta.shape[0], *output_shape[2:], theta.shape[1]))],
)
def _affine_grid_op(
    theta: Array, output_shape: Annotated[Sequence[int], Static("OutputShape")] = (), align_corners: bool = True
) -> Array:
    return affine_grid(theta, output_shape, align_corners)


@has_traits(RunsOps("deformable_conv"), KeepsDtype("offset"))
def deform_conv2d(
    x: ArrayLike,
    offset: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: ArrayLike | None = None,
) -> Array:
    """A convolution whose taps each move by their own `offset`, a (y, x) pair of channels, and are scaled by `mask`.

    With K taps in the kernel and G `deformable_groups`, which split the input's channels, `offset` is `(N, 2GK, H, W)`
    and `mask` is `(N, GK, H, W)`, at the output's size. The other arguments are those of `nn.conv2d`.

    >>> x = jnp.array([[[[1.0, 2.0, 3.0]]]])
    >>> offset = jnp.zeros((1, 2, 1, 3)).at[:, 1].set(1)  # each tap reads one pixel to the right
    >>> jaxops.vision.deform_conv2d(x, offset, jnp.ones((1, 1, 1, 1))).tolist()
    [[[[2.0, 3.0, 0.0]]]]
    """
    op = "deform_conv2d"
    out = _deformed(op, x, offset, weight, mask, stride, padding, dilation, groups, deformable_groups)
    if bias is None:
        return out
    bias = checks.floating(op, "bias", bias)
    require_shape(op, "bias", "have one entry for each filter", bias.shape, out.shape[1:2])
    return with_bias(out, bias.reshape(1, -1, 1, 1))


@op("deformable_conv", outputs="Output", ignored=["im2col_step"], traits=[Rows(("Input", "Offset", "Mask")), Product()])
def _deformable_conv_op(
    input: Array,
    offset: Array,
    filter: Array,
    mask: Array | None = None,
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    dilations: Sequence[int] = (1, 1),
    groups: int = 1,
    deformable_groups: int = 1,
) -> Array:
    window = strides, paddings, dilations
    return _deformed("deformable_conv", input, offset, filter, mask, *window, groups, deformable_groups)


@op(
    "deformable_conv_v1",
    outputs="Output",
    pir=None,
    ignored=["im2col_step"],
    traits=[Rows(("Input", "Offset")), Product()],
)
def _deformable_conv_v1_op(
    input: Array,
    offset: Array,
    filter: Array,
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    dilations: Sequence[int] = (1, 1),
    groups: int = 1,
    deformable_groups: int = 1,
) -> Array:
    window = strides, paddings, dilations
    return _deformed("deformable_conv_v1", input, offset, filter, None, *window, groups, deformable_groups)


def _deformed(
    op: str,
    x: Any,
    offset: Any,
    weight: Any,
    mask: Any,
    stride: Any,
    pads: Any,
    dilation: Any,
    groups: int,
    fields: int,
) -> Array:
    x, weight = checks.floating(op, "x", x, 4), checks.floating(op, "weight", weight, 4)
    stride, dilation = checks.pair(op, "stride", stride), checks.pair(op, "dilation", dilation)
    pads, (batch, channels), kernel = checks.pair(op, "padding", pads, 0), x.shape[:2], weight.shape[2:]
    groups, fields = checks.at_least(op, "groups", groups, 1), checks.at_least(op, "deformable_groups", fields, 1)
    got = f"shape {weight.shape} with groups={groups}"
    require_equal(op, "weight", f"take the {channels} channels of x", got, channels, weight.shape[1] * groups)
    divided(op, "weight", "have a multiple of groups filters", got, weight.shape[0], groups)
    divided(op, "deformable_groups", f"divide the {channels} channels", fields, channels, fields)
    size = window_counts(op, x, (2, 3), extents(kernel, dilation), stride, ((pads[0],) * 2, (pads[1],) * 2))

    def per_tap(name: str, value: Any, count: int) -> Array:
        result, expected = checks.floating(op, name, value), (batch, count * fields * math.prod(kernel), *size)
        require_shape(op, name, f"have shape {expected}", result.shape, expected)
        return result

    offset, mask = per_tap("offset", offset, 2), None if mask is None else per_tap("mask", mask, 1)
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
    moves = jnp.unstack(widened(offset).reshape(n * fields, *kernel, 2, *size), axis=3)
    index = functools.partial(lax.broadcasted_iota, moves[0].dtype, shape)
    places = [index(1 + a) * dilation[a] + index(3 + a) * stride[a] - pads[a] + moves[a] for a in (0, 1)]
    taps = _blended(jnp.moveaxis(widened(x).reshape(n * fields, c // fields, *image), 1, -1), places)
    # The value is already 0 at -1. This gives it Paddle's gradient there, which zero offsets do meet.
    taps = jnp.where(((places[0] <= -1) | (places[1] <= -1))[..., None], 0, taps)
    taps = (taps if mask is None else taps * mask.reshape(*shape, 1)).astype(x.dtype)
    taps = jnp.moveaxis(taps.reshape(n, fields, *taps.shape[1:]), 1, -2).reshape(n, *kernel, *size, parts, depth)
    grouped = weight.reshape(parts, filters // parts, depth, *kernel)
    out = jnp.einsum("nijhwgc,gocij->ngohw", taps, grouped, precision=product_precision(taps, grouped))
    return out.reshape(n, filters, *size)
