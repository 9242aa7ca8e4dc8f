"""Pooling the features inside each box to a fixed grid. As in Paddle, the boxes get no gradient."""

from __future__ import annotations

from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, value_error
from jaxops._base.compiled import compiled_if_known
from jaxops._base.declare import Added, In, Integers, op
from jaxops._base.dtypes import widened
from jaxops._base.numbers import Real
from jaxops._base.schema import Checkpoint
from jaxops._base.sharding import varying_like
from jaxops._base.sizes import divided, require_at_least, require_equal, require_shape
from jaxops._base.traits import OutputShape, Rows
from jaxops._kernels.workarounds import exact_quotient, rounded_product
from jaxops._ops.shared.arguments import counts_of
from jaxops._ops.vision.arguments import require_boxes, require_counted, setting, without_gradient
from jaxops._ops.vision.roi_samples import aligned_means, dense_means, owners, rows_at

_Rois = Annotated[Array, In("ROIs")]
_Pair = tuple[int, int]
_HISTORY = Checkpoint("removed RpnRoisLod"), Added("RoisNum")
_MOST_SAMPLES = 1024  # across a bin


def _pooled_shape(x: Any, rois: Any, pooled_height: int, pooled_width: int, **attrs: Any) -> tuple[int, ...]:
    return rois.shape[0], attrs.get("output_channels", x.shape[1]), pooled_height, pooled_width


_TRAITS = Rows(("ROIs",)), OutputShape(_pooled_shape)


def _roi_arguments(
    op: str, x: Any, boxes: Any, boxes_num: Any, output_size: Any, scale: Any
) -> tuple[Any, dict[str, Any]]:
    x, boxes = checks.floating(op, "x", x, 4), without_gradient(op, "boxes", boxes, 2)
    require_boxes(op, "boxes", boxes)
    for size in x.shape[2:]:
        require_at_least(op, "x", "have pixels", f"shape {x.shape}", size, 1)
    if boxes_num is None:
        require_equal(op, "boxes_num", "be given, unless there is one image", f"shape {x.shape}", x.shape[0], 1)
    counts = counts_of(op, "boxes_num", jnp.array([boxes.shape[0]]) if boxes_num is None else boxes_num)
    require_shape(op, "boxes_num", f"hold a count for each of {x.shape[0]} images", counts.shape, x.shape[:1])
    require_counted(op, "boxes_num", counts, boxes.shape[0])
    options = {"size": checks.pair(op, "output_size", output_size), "scale": setting(op, "spatial_scale", scale)}
    return (x, boxes, counts), options


def roi_align(
    x: ArrayLike,
    boxes: ArrayLike,
    boxes_num: ArrayLike | None,
    output_size: Ints,
    spatial_scale: Real = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
) -> Array:
    """Cut each of `boxes` `(R, 4)` into `output_size` bins, and average bilinear samples of `x` in each.

    `boxes_num` counts each image's boxes, and rows beyond them give zeros. A bin has `sampling_ratio` samples each way,
    or if that is not positive, at least one for each pixel. `aligned` puts the pixels' centres at halves. A box is (x0,
    y0, x1, y1), and `spatial_scale` turns its coordinates into pixels of `x`.

    >>> x, boxes = jnp.arange(4.0).reshape(1, 1, 2, 2), jnp.array([[0.0, 0.0, 2.0, 2.0]])
    >>> jaxops.vision.roi_align(x, boxes, jnp.array([1]), 1).item()
    1.5
    """
    op = "roi_align"
    arrays, options = _roi_arguments(op, x, boxes, boxes_num, output_size, spatial_scale)
    if (samples := checks.integer(op, "sampling_ratio", sampling_ratio)) > _MOST_SAMPLES:
        raise value_error(op, "sampling_ratio", f"be at most {_MOST_SAMPLES}", samples)
    return aligned_means(*arrays, **options, samples=samples, aligned=checks.flag(op, "aligned", aligned))


@op("roi_align", history=[*_HISTORY, Added("aligned")], traits=_TRAITS)
def _roi_align_op(
    x: Array,
    rois: _Rois,
    rois_num: Integers | None = None,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Array:
    return roi_align(x, rois, rois_num, (pooled_height, pooled_width), spatial_scale, sampling_ratio, aligned)


def roi_pool(
    x: ArrayLike, boxes: ArrayLike, boxes_num: ArrayLike | None, output_size: Ints, spatial_scale: Real = 1.0
) -> Array:
    """As `roi_align`, but each bin is rounded to whole pixels and gives their maximum, or 0 if it has none.

    >>> x, boxes = jnp.arange(16.0).reshape(1, 1, 4, 4), jnp.array([[0.0, 0.0, 3.0, 3.0]])
    >>> jaxops.vision.roi_pool(x, boxes, jnp.array([1]), 2).tolist()
    [[[[5.0, 7.0], [13.0, 15.0]]]]
    """
    arrays, options = _roi_arguments("roi_pool", x, boxes, boxes_num, output_size, spatial_scale)
    return _roi_pool(*arrays, **options)[0]


def _bins(start: Array, side: Array, bins: int, pixels: Any, whole: bool) -> tuple[Array, Array]:
    """The first pixel of each bin `(boxes, bins)`, and the one after its last. A `whole` start is added last."""
    edges = rounded_product(exact_quotient(side, bins)[:, None], jnp.arange(bins + 1, dtype=side.dtype)[None])
    inner, outer = (0, start[:, None]) if whole else (start[:, None], 0)
    first, last = jnp.floor(edges[:, :-1] + inner) + outer, jnp.ceil(edges[:, 1:] + inner) + outer
    return jnp.clip(first, 0, pixels).astype(jnp.int32), jnp.clip(last, 0, pixels).astype(jnp.int32)


@compiled_if_known
def _roi_pool(x: Array, boxes: Array, counts: Array, *, size: _Pair, scale: float) -> tuple[Array, Array]:
    (n, channels, height, width), (image, is_real) = x.shape, owners(boxes, counts)
    if 0 in (n, channels, boxes.shape[0]):
        return jnp.zeros(shape := (boxes.shape[0], channels, *size), x.dtype), jnp.full(shape, -1)
    corners = lax.round(rounded_product(widened(boxes), scale)).astype(jnp.float32)
    sides = jnp.maximum(corners[:, 2:] - corners[:, :2] + 1, 1)
    spans = [_bins(corners[:, a], sides[:, a], bins, n, True) for a, bins, n in zip((1, 0), size, (height, width))]
    table = jnp.moveaxis(lax.stop_gradient(x), 1, -1).reshape(n * height * width, channels)

    def argmax(box: Any) -> Array:
        image, is_real, ((top, bottom), (left, right)) = box
        rows, columns = (bottom - top).max() * is_real, (right - left).max()

        def step(n: Array, best: Any) -> Any:
            down, across = top + n // columns, left + n % columns
            inside = (down < bottom)[:, None] & (across < right)[None]
            at = jnp.where(inside, down[:, None] * width + across[None], 0)
            values = rows_at(table, image * (height * width) + at)
            wins = inside[..., None] & (values > best[0])
            return jnp.where(wins, values, best[0]), jnp.where(wins, at[..., None], best[1])

        nothing = jnp.full((*size, channels), -jnp.inf, x.dtype), jnp.full((*size, channels), -1, jnp.int32)
        return lax.fori_loop(jnp.int32(0), rows * columns, step, varying_like(nothing, table, box))[1]

    at = jnp.moveaxis(lax.map(argmax, (image, is_real, spans)), -1, 1)
    plane = image.reshape(-1, 1, 1, 1) * channels + jnp.arange(channels).reshape(1, -1, 1, 1)
    values = widened(x).reshape(n * channels, height * width)[plane, jnp.maximum(at, 0)]
    return jnp.where(at < 0, 0, values).astype(x.dtype), at.astype(int)


@op("roi_pool", outputs="Out Argmax", history=_HISTORY, traits=_TRAITS)
def _roi_pool_op(
    x: Array,
    rois: _Rois,
    rois_num: Integers | None = None,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
) -> tuple[Array, Array]:
    arrays, options = _roi_arguments("roi_pool", x, rois, rois_num, (pooled_height, pooled_width), spatial_scale)
    return _roi_pool(*arrays, **options)


def psroi_pool(
    x: ArrayLike, boxes: ArrayLike, boxes_num: ArrayLike | None, output_size: Ints, spatial_scale: Real = 1.0
) -> Array:
    """Position-sensitive pooling: each bin of each output channel averages a channel of `x` that is its own.

    The arguments are those of `roi_align`, and `x` has a channel for each bin of each output channel.

    >>> x = jnp.arange(4.0).reshape(1, 4, 1, 1) * jnp.ones((1, 4, 4, 4))  # channel n holds n
    >>> jaxops.vision.psroi_pool(x, jnp.array([[0.0, 0.0, 3.0, 3.0]]), jnp.array([1]), 2).tolist()
    [[[[0.0, 1.0], [2.0, 3.0]]]]
    """
    op = "psroi_pool"
    arrays, options = _roi_arguments(op, x, boxes, boxes_num, output_size, spatial_scale)
    shape, bins = arrays[0].shape, options["size"][0] * options["size"][1]
    divided(op, "x", f"have a multiple of {bins} channels", f"shape {shape}", shape[1], bins)
    return _psroi_pool(*arrays, **options)


@compiled_if_known
def _psroi_pool(x: Array, boxes: Array, counts: Array, *, size: _Pair, scale: float) -> Array:
    (n, channels, *pixels), (image, is_real), corners = x.shape, owners(boxes, counts), lax.round(widened(boxes))
    low, high, shares = rounded_product(corners[:, :2], scale), rounded_product(corners[:, 2:] + 1, scale), []
    for axis, bins, extent in zip((1, 0), size, pixels):
        side, pixel = jnp.maximum(high[:, axis] - low[:, axis], 0.1), jnp.arange(extent)[None, None]
        first, last = (edge[..., None] for edge in _bins(low[:, axis], side, bins, extent, False))
        shares.append(jnp.where((pixel >= first) & (pixel < last), 1 / (last - first).astype(side.dtype), 0))
    owned = (image[:, None] == jnp.arange(n)[None]) & is_real[:, None]
    planes = x.reshape(n, channels // (size[0] * size[1]), *size, *pixels)
    down = shares[0][:, :, None] * owned[:, None, :, None]
    return dense_means("rpny,ncpqyx,rqx->rcpq", down, planes, shares[1])


@op("psroi_pool", traits=_TRAITS)
def _psroi_pool_op(
    x: Array,
    rois: _Rois,
    rois_num: Integers | None = None,
    pooled_height: int = 1,
    pooled_width: int = 1,
    output_channels: int = 1,
    spatial_scale: float = 1.0,
) -> Array:
    out = psroi_pool(x, rois, rois_num, (pooled_height, pooled_width), spatial_scale)
    rule = f"be the {out.shape[1]} channels that X has for each bin"
    require_equal("psroi_pool", "output_channels", rule, output_channels, out.shape[1], output_channels)
    return out
