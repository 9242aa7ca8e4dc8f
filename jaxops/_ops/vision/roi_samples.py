"""The bilinear samples that `roi_align` averages. Arguments are already checked."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.core import max_dim, min_dim

from jaxops._base.compiled import compiled_if_known
from jaxops._base.dtypes import widened
from jaxops._base.plain import is_plain
from jaxops._base.sharding import varying_like
from jaxops._kernels.target import by_platform
from jaxops._kernels.workarounds import exact_quotient, rounded_product

_CACHED_STEP = 2**17  # the elements that one step of the loop computes, so that it stays in a CPU's cache
_FULL_STEP = 2**24  # or so that it fills an accelerator
_FEW_SAMPLES = 8  # across a bin


def owners(boxes: Array, counts: Array) -> tuple[Array, Array]:
    """Each box's image, and whether it has one."""
    image = (jnp.arange(boxes.shape[0])[:, None] >= jnp.cumsum(counts)[None]).sum(1, dtype=jnp.int32)
    return jnp.where(image < counts.shape[0], image, 0), image < counts.shape[0]


def rows_at(table: Array, index: Array) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


class _Line(NamedTuple):
    """How each box is sampled along one axis."""

    start: Array
    bin_size: Array
    samples: Array  # in each bin
    pixels: Any
    bins: int
    most: Any  # of a bin's samples can lie in the image

    def taps(self, box: Array, sample: Array) -> list[tuple[Array, Array]]:
        """The two pixels `(n, bins)` that a sample of each bin reads, each with its share of the bin's mean."""
        start, size, samples = (rows_at(x, box)[:, None] for x in self[:3])
        bins, samples = jnp.arange(self.bins, dtype=start.dtype)[None], jnp.maximum(samples, 1)
        # So that a huge box costs no more than the image, skip its samples that lie before the image.
        skipped = jnp.clip(jnp.floor(((-1 - start) / size - bins) * samples) - 1, 0, samples - self.most)
        sample = sample[:, None].astype(start.dtype) + jnp.where(samples > self.most, skipped, 0)
        place = start + rounded_product(size, bins + exact_quotient(sample + 0.5, samples))
        share = jnp.where((place >= -1) & (place <= self.pixels) & (sample < samples), 1 / samples, 0)
        place = jnp.where(share > 0, jnp.clip(place, 0, self.pixels - 1), 0)
        low, fraction = place.astype(jnp.int32), place - jnp.floor(place)
        return [(low, share * (1 - fraction)), (jnp.minimum(low + 1, self.pixels - 1), share * fraction)]

    def weights(self) -> Array:
        """Each pixel's share of each bin's mean: `(boxes, bins, pixels)`."""
        box, pixel = jnp.arange(self.start.shape[0]), jnp.arange(self.pixels)[None, None]

        def add(total: Array, sample: Array) -> tuple[Array, None]:
            taps = self.taps(box, jnp.broadcast_to(sample, box.shape))
            return total + sum(jnp.where(at[..., None] == pixel, by[..., None], 0) for at, by in taps), None

        zeros = jnp.zeros((box.shape[0], self.bins, self.pixels), self.start.dtype)
        return lax.scan(add, varying_like(zeros, self[:3]), jnp.arange(self.most))[0]


def dense_means(equation: str, down: Array, x: Array, across: Array) -> Array:
    """The `einsum` of `x` and each pixel's shares. NaN and infinity reach only the bins that they have a share in."""

    def means(values: Array) -> Array:
        return jnp.einsum(equation, down, values.astype(down.dtype), across, precision="highest")

    def infinities(x: Array) -> Array:
        """NaN counts as both, and they add up to it."""
        return sum(jnp.where(means((x == end) | jnp.isnan(x)) > 0, end, 0) for end in (-jnp.inf, jnp.inf)) + zeros

    is_finite = jnp.isfinite(x)
    down = down.astype(jnp.result_type(down, widened(x)))
    out = means(jnp.where(is_finite, x, 0))
    zeros = jnp.zeros_like(out)
    return (out + lax.cond(is_finite.all(), lambda _: zeros, infinities, lax.stop_gradient(x))).astype(x.dtype)


@compiled_if_known
def aligned_means(
    x: Array, boxes: Array, counts: Array, *, size: tuple[int, int], scale: float, samples: int, aligned: bool
) -> Any:
    (n, channels, height, width), count = x.shape, boxes.shape[0]
    if 0 in (n, channels, count):
        return jnp.zeros((count, channels, *size), x.dtype)
    (image, is_real), corners = owners(boxes, counts), rounded_product(widened(boxes), scale) - aligned / 2
    lines = []
    for axis, pixels, bins in zip((1, 0), (height, width), size):
        side = corners[:, axis + 2] - corners[:, axis]
        bin_size = exact_quotient(side if aligned else jnp.maximum(side, 1), bins)
        each = jnp.full_like(side, samples) if samples > 0 else jnp.ceil(bin_size)
        is_real &= (each > 0) & jnp.isfinite(side)
        lines.append(_Line(corners[:, axis], bin_size, each, pixels, bins, samples if samples > 0 else 2 * pixels + 6))
    if is_plain():
        owned = (image[:, None] == jnp.arange(n)[None]) & is_real[:, None]
        down, across = lines[0].weights()[:, :, None] * owned[:, None, :, None], lines[1].weights()
        return dense_means("rpny,ncyx,rqx->rcpq", down, x, across)

    samplers, table = (lines, image, is_real), jnp.moveaxis(widened(x), 1, -1).reshape(n * height * width, channels)
    at_once, in_steps = functools.partial(_at_once, *samplers), functools.partial(_in_steps, *samplers)
    accelerator = at_once if 0 < samples <= _FEW_SAMPLES else functools.partial(in_steps, _FULL_STEP)
    out = by_platform(table, cpu=functools.partial(in_steps, _CACHED_STEP), accelerator=accelerator)
    return jnp.moveaxis(out, -1, 1).astype(x.dtype)


def _taps(
    lines: list[_Line], image: Array, box: Array, row: Array, column: Array, dtype: Any
) -> list[tuple[Array, Array]]:
    """The four rows of the table `(n, bins, bins)` that one sample of each bin of a box reads, each with its share."""
    top, found = rows_at(image, box)[:, None] * lines[0].pixels, []
    for (down, a), (across, b) in itertools.product(lines[0].taps(box, row), lines[1].taps(box, column)):
        at = (top + down)[:, :, None] * lines[1].pixels + across[:, None]
        found.append((at, (a[:, :, None] * b[:, None])[..., None].astype(dtype)))
    return found


def _sampled(table: Array, taps: list[tuple[Array, Array]], counts: Array) -> Any:
    return sum(jnp.where(counts & (by != 0), rows_at(table, at) * by, 0) for at, by in taps)


def _at_once(lines: list[_Line], image: Array, is_real: Array, table: Array) -> Array:
    """For a fixed number of samples. XLA fuses the reads into the sum."""
    count, side = image.shape[0], lines[0].most
    box, row, column = (lax.broadcasted_iota(jnp.int32, (count, side, side), axis).ravel() for axis in range(3))
    values = _sampled(
        table, _taps(lines, image, box, row, column, table.dtype), rows_at(is_real, box)[:, None, None, None]
    )
    return values.reshape(count, side * side, *values.shape[1:]).sum(1)


def _in_steps(lines: list[_Line], image: Array, is_real: Array, elements: int, table: Array) -> Array:
    """Through one flat list of all boxes' samples, so that each box costs only its own count of them."""
    count, each = image.shape[0], (lines[0].bins, lines[1].bins, table.shape[1])
    rows, columns = (jnp.where(is_real, jnp.minimum(line.samples, line.most), 0).astype(jnp.int32) for line in lines)
    ends, chunk = jnp.cumsum(rows * columns), max_dim(min_dim(elements // math.prod(each), 4 * count), 1)

    def taps(step: Array) -> tuple[Array, Array, list[tuple[Array, Array]]]:
        item = step * chunk + jnp.arange(chunk, dtype=jnp.int32)
        box = jnp.minimum((item[:, None] >= ends[None]).sum(1, dtype=jnp.int32), count - 1)
        row, column = jnp.divmod(item - rows_at(ends - rows * columns, box), jnp.maximum(rows_at(columns, box), 1))
        return box, (item < ends[-1]).reshape(chunk, 1, 1, 1), _taps(lines, image, box, row, column, table.dtype)

    def gather(step: Array, table: Array, out: Array) -> Array:
        box, counts, found = taps(step)
        return out.at[box].add(_sampled(table, found, counts), mode="promise_in_bounds", wrap_negative_indices=False)

    def scatter(step: Array, out: Array, table: Array) -> Array:
        box, counts, found = taps(step)
        at, by = (jnp.stack(parts) for parts in zip(*found))
        values = jnp.where(counts[None] & (by != 0), rows_at(out, box)[None] * by, 0)
        return table.at[at].add(values, mode="promise_in_bounds", wrap_negative_indices=False)

    start = varying_like((table, jnp.zeros((count, *each), table.dtype)), table, image, ends)
    return _linear_loop(gather, scatter, -(-ends[-1] // chunk), *start)


def _linear_loop(add: Callable[..., Array], transposed: Callable[..., Array], steps: Array, x: Array, y: Array) -> Any:
    """`y = add(step, x, y)` for each of a traced number of steps, where `add` adds something linear in `x` to `y`.

    JAX cannot transpose such a loop. It does accept a linear solve's transpose, in forward mode and under `vmap` too,
    and never applies the matrix of a solve that has no parameters.
    """

    def forward(_: Any, pair: Any) -> tuple[Array, Array]:
        return pair[0], lax.fori_loop(jnp.int32(0), steps, lambda n, y: add(n, pair[0], y), pair[1])

    def backward(_: Any, pair: Any) -> tuple[Array, Array]:
        return lax.fori_loop(jnp.int32(0), steps, lambda n, x: transposed(n, pair[1], x), pair[0]), pair[1]

    def tied(x: Array, y: Array) -> Array:
        """The solve's rule needs a tangent for every operand or for none, and so does its transpose's."""
        return jnp.where(False, x.ravel()[0], y)

    return tied(*lax.custom_linear_solve(lambda pair: pair, (x, tied(x, y)), forward, backward))
