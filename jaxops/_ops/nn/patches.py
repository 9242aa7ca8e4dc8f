"""The sliding blocks of images, cut out and put back."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints
from jaxops._base.compiled import compiled
from jaxops._base.declare import op
from jaxops._base.traits import Rows
from jaxops._base.windows import Padding, Pair, extents, padding_of, spread, window_counts


def unfold(x: ArrayLike, kernel_sizes: Ints, strides: Ints = 1, paddings: Ints = 0, dilations: Ints = 1) -> Array:
    """The sliding blocks of NCHW images, as columns: `(N, C * kernel height * kernel width, blocks)`.

    Four `paddings` are `[top, left, bottom, right]`, which is not `conv2d`'s order.

    >>> unfold(jnp.ones((1, 3, 4, 4)), 2, strides=2).shape
    (1, 12, 4)
    """
    name = "unfold"
    x = checks.of_rank(name, "x", x, 4)
    kernel, stride = checks.pair(name, "kernel_sizes", kernel_sizes), checks.pair(name, "strides", strides)
    dilation, sides = checks.pair(name, "dilations", dilations), checks.integers(name, "paddings", paddings)
    pads = padding_of(name, sides[::2] + sides[1::2], x, (2, 3), kernel, stride)
    window_counts(name, x, (2, 3), extents(kernel, dilation), stride, pads)
    return _unfold(x, kernel=kernel, stride=stride, pads=pads, dilation=dilation)


@compiled
def _unfold(x: Array, *, kernel: Pair, stride: Pair, pads: Padding, dilation: Pair) -> Array:
    blocks = jnp.pad(x, spread(pads, (2, 3), (0, 0)))
    for axis, k, s, d in zip((2, 4), kernel, stride, dilation):
        count = (blocks.shape[axis] - (k - 1) * d - 1) // s + 1
        blocks = jnp.take(blocks, d * jnp.arange(k)[:, None] + s * jnp.arange(count)[None], axis, mode="clip")
    n, c, kernel_height, rows, kernel_width, columns = blocks.shape
    return blocks.swapaxes(3, 4).reshape(n, c * kernel_height * kernel_width, rows * columns)


@op("unfold", outputs="Y", traits=[Rows()])
def _unfold_op(
    x: Array, kernel_sizes: Sequence[int], strides: Sequence[int], paddings: Sequence[int], dilations: Sequence[int]
) -> Array:
    return unfold(x, kernel_sizes, strides, paddings, dilations)
