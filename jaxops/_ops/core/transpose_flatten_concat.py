"""fusion_transpose_flatten_concat and its derivative."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks, declare
from jaxops._base.checks import Ints, message
from jaxops._base.sharding import Spec, sharded_as
from jaxops._base.sizes import Shape, is_static, require_equal
from jaxops._kernels.linear import with_grad_op
from jaxops._kernels.rearrange import Target, rearrange, vary_alike

_OP = "fusion_transpose_flatten_concat"
_MAX_RANK = 6

# The CPU spellings transpose by reading with a stride, which pays while the lines read stay in cache.
_CACHED_LINES = 2048
_LONGEST_RUN = 18  # loops up to this long are unrolled


class Fusion(NamedTuple):
    """The op's attributes, and its inputs' shapes."""

    shapes: tuple[Shape, ...]
    trans_axis: tuple[int, ...]
    flatten_axis: int
    concat_axis: int

    def transposed(self, shape: Shape) -> Shape:
        return tuple(shape[a] for a in self.trans_axis)

    def flattened(self, shape: Shape) -> Shape:
        sizes = self.transposed(shape)
        return math.prod(sizes[: self.flatten_axis]), math.prod(sizes[self.flatten_axis :])

    def lengths(self) -> list[int]:
        """Each input's share of the concatenated axis."""
        return [self.flattened(shape)[self.concat_axis] for shape in self.shapes]

    def out_shape(self) -> Shape:
        rows, columns = self.flattened(self.shapes[0])
        return (rows, sum(self.lengths())) if self.concat_axis else (sum(self.lengths()), columns)


def fusion_transpose_flatten_concat(
    x: Sequence[ArrayLike],
    trans_axis: Ints,
    flatten_axis: int,
    concat_axis: int,
    *,
    implementation: Literal["xla", "pallas"] | None = None,
) -> Array:
    """Transpose each array, flatten it to a matrix, and concatenate the matrices.

    Args:
        x: A non-empty list or tuple of arrays with one dtype and one rank, at most 6.
        trans_axis: A permutation of the axes.
        flatten_axis: In `[0, rank]`. Transposed axes before it become the rows, the rest the columns.
        concat_axis: 0 or 1. The matrices must agree along the other axis.
        implementation: `None` and `"xla"` let XLA fuse the op with its neighbours, which is best inside
            a model. `"pallas"` is one GPU kernel, for arrays that are already in memory.

    Paddle has no grad op for it. Here it has its true derivative.

    >>> a, b = jnp.arange(8).reshape(1, 2, 2, 2), jnp.array([8, 9]).reshape(1, 2, 1, 1)
    >>> fusion_transpose_flatten_concat([a, b], (0, 2, 3, 1), 1, 1).tolist()
    [[0, 4, 1, 5, 2, 6, 3, 7, 8, 9]]
    """
    arrays = checks.arrays(_OP, "x", x)
    fusion = Fusion(
        tuple(item.shape for item in arrays),
        checks.integers(_OP, "trans_axis", trans_axis),
        checks.integer(_OP, "flatten_axis", flatten_axis),
        checks.integer(_OP, "concat_axis", concat_axis),
    )
    checks.choice(_OP, "implementation", implementation, (None, "xla", "pallas"))
    return _fuse(arrays, fusion, implementation == "pallas")


@declare.op(_OP, pir=None)
def _fused_op(x: Sequence[Array], *, trans_axis: Sequence[int], flatten_axis: int, concat_axis: int) -> Array:
    return fusion_transpose_flatten_concat(x, trans_axis, flatten_axis, concat_axis)


def _check(fusion: Fusion) -> None:
    for i, shape in enumerate(fusion.shapes):
        if len(shape) > _MAX_RANK:
            raise ValueError(message(_OP, f"x[{i}]", f"have at most {_MAX_RANK} dimensions", f"shape {shape}"))
        if sorted(fusion.trans_axis) != list(range(len(shape))):
            rule = f"be a permutation of the {len(shape)} axes of x[{i}], of shape {shape}"
            raise ValueError(message(_OP, "trans_axis", rule, fusion.trans_axis))
    rank = len(fusion.trans_axis)
    if not 0 <= fusion.flatten_axis <= rank:
        raise ValueError(message(_OP, "flatten_axis", f"lie in [0, {rank}]", fusion.flatten_axis))
    kept = 1 - checks.choice(_OP, "concat_axis", fusion.concat_axis, (0, 1))
    first, *others = map(fusion.flattened, fusion.shapes)
    for i, flat in enumerate(others, 1):
        rule = f"flatten to {first[kept]} {('rows', 'columns')[kept]}, as x[0] does"
        require_equal(_OP, f"x[{i}]", rule, f"{flat} from shape {fusion.shapes[i]}", flat[kept], first[kept])


@functools.partial(jax.jit, static_argnums=(1, 2))
def _fuse(arrays: list[Array], fusion: Fusion, use_kernel: bool) -> Array:
    _check(fusion)  # here, so that a repeated eager call skips it
    merge, split = _merge, _split
    if use_kernel:
        from jaxops._kernels import transpose_concat

        transpose_concat.check(_OP, fusion, arrays[0].dtype)
        merge, split = _merge_by_kernel, _split_by_kernel

    def differentiable(arrays: list[Array]) -> Array:
        return with_grad_op(
            jax.named_scope(_OP)(lambda arrays: rearrange(merge, split, fusion, arrays)[0]),
            jax.named_scope(f"{_OP}_grad")(lambda out_grad: rearrange(split, merge, fusion, [out_grad])),
            vary_alike(arrays),
        )

    def out_spec(spec: Spec) -> Spec:
        names = [spec[a] for a in fusion.trans_axis]
        return sum(names[: fusion.flatten_axis], ()), sum(names[fusion.flatten_axis :], ())

    return sharded_as(differentiable, arrays, out_spec, fusion.out_shape())


def _merge_by_kernel(target: Target, fusion: Fusion, arrays: list[Array]) -> list[Array]:
    from jaxops._kernels import transpose_concat

    if target.platform is None or 0 in fusion.out_shape():
        return _merge(target, fusion, arrays)
    return transpose_concat.run(_OP, target, fusion, arrays, backward=False)


def _split_by_kernel(target: Target, fusion: Fusion, arrays: list[Array]) -> list[Array]:
    from jaxops._kernels import transpose_concat

    if target.platform is None or 0 in fusion.out_shape():
        return _split(target, fusion, arrays)
    return transpose_concat.run(_OP, target, fusion, arrays, backward=True)


def _tunable(target: Target, fusion: Fusion) -> bool:
    return target.is_single("cpu") and all(is_static(shape) and 0 not in shape for shape in fusion.shapes)


def _strides_through_cache(shape: Shape, axis: int, itemsize: int, conflict: int) -> bool:
    """Whether walking along `axis` stays cached. A stride that `conflict` divides reuses few cache sets."""
    stride = math.prod(shape[axis + 1 :]) * itemsize
    return shape[axis] <= 8 or (shape[axis] <= _CACHED_LINES and stride % conflict != 0)


def _merge(target: Target, fusion: Fusion, arrays: list[Array]) -> list[Array]:
    matrices = [x.transpose(fusion.trans_axis).reshape(fusion.flattened(x.shape)) for x in arrays]
    if _tunable(target, fusion) and fusion.concat_axis == 1 and fusion.flatten_axis < len(fusion.trans_axis):
        inner = fusion.trans_axis[-1]
        if _strides_through_cache(max(fusion.shapes, key=math.prod), inner, arrays[0].itemsize, 4096):
            # XLA fuses the transposes into a concatenation, saving a pass, unless it is on the last axis.
            common = math.gcd(*(shape[inner] for shape in fusion.shapes))
            run = max(n for n in range(1, _LONGEST_RUN + 1) if common % n == 0)
            runs = [matrix.reshape(len(matrix), -1, run) for matrix in matrices]
            return [lax.concatenate(runs, 1).reshape(fusion.out_shape())]
    return [lax.concatenate(matrices, fusion.concat_axis)]


def _split(target: Target, fusion: Fusion, arrays: list[Array]) -> list[Array]:
    matrices = lax.split(arrays[0], fusion.lengths(), fusion.concat_axis)
    inverse = tuple(np.argsort(fusion.trans_axis).tolist())
    moves = [(fusion.transposed(shape), inverse) for shape in fusion.shapes]
    if _tunable(target, fusion) and inverse:
        # With neighbouring axes merged, XLA fuses each slice into its transpose, saving a pass.
        merged = [_merge_neighbours(*move) for move in moves]
        sizes, order = max(merged, key=lambda move: math.prod(move[0]))
        if _strides_through_cache(sizes, order[-1], arrays[0].itemsize, 1024):
            moves = merged
    return [
        jnp.transpose(matrix.reshape(sizes), order).reshape(shape)
        for matrix, (sizes, order), shape in zip(matrices, moves, fusion.shapes)
    ]


def _merge_neighbours(shape: Shape, order: tuple[int, ...]) -> tuple[Shape, tuple[int, ...]]:
    """The same transpose, with axes that stay next to each other merged into one."""
    starts = [axis for i, axis in enumerate(order) if i == 0 or order[i - 1] != axis - 1]
    bounds = [*sorted(starts), len(shape)]
    sizes = tuple(math.prod(shape[start:stop]) for start, stop in itertools.pairwise(bounds))
    return sizes, tuple(bounds.index(start) for start in starts)
