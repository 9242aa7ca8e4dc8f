"""fusion_transpose_flatten_concat and its derivative."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Literal

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxops._base import checks, declare
from jaxops._base.checks import Ints, value_error
from jaxops._base.declare import has_traits
from jaxops._base.sharding import Spec, sharded_as, vary_alike
from jaxops._base.sizes import require_equal
from jaxops._base.traits import ShardsItself
from jaxops._kernels import fusion_xla
from jaxops._kernels.fusion import Fusion
from jaxops._kernels.grad_op import with_grad_op
from jaxops._kernels.rearrange import rearrange

_OP = "fusion_transpose_flatten_concat"
_MAX_RANK = 6


@has_traits(ShardsItself())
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
            a model. `"pallas"` is one GPU kernel, for arrays that are already in memory. Where JAX
            has no Triton backend, it warns and runs as `"xla"`.

    Paddle has no grad op for it. Here it has its true derivative.

    >>> a, b = jnp.arange(8).reshape(1, 2, 2, 2), jnp.array([8, 9]).reshape(1, 2, 1, 1)
    >>> jaxops.fusion_transpose_flatten_concat([a, b], (0, 2, 3, 1), 1, 1).tolist()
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


@declare.op(_OP)
def _fused_op(x: Sequence[Array], *, trans_axis: Sequence[int], flatten_axis: int, concat_axis: int) -> Array:
    return fusion_transpose_flatten_concat(x, trans_axis, flatten_axis, concat_axis)


def _check(fusion: Fusion) -> None:
    for i, shape in enumerate(fusion.shapes):
        if len(shape) > _MAX_RANK:
            raise value_error(_OP, f"x[{i}]", f"have at most {_MAX_RANK} dimensions", f"shape {shape}")
        if sorted(fusion.trans_axis) != list(range(len(shape))):
            rule = f"be a permutation of the {len(shape)} axes of x[{i}], of shape {shape}"
            raise value_error(_OP, "trans_axis", rule, fusion.trans_axis)
    rank = len(fusion.trans_axis)
    if not 0 <= fusion.flatten_axis <= rank:
        raise value_error(_OP, "flatten_axis", f"lie in [0, {rank}]", fusion.flatten_axis)
    kept = 1 - checks.choice(_OP, "concat_axis", fusion.concat_axis, (0, 1))
    first, *others = map(fusion.flattened, fusion.shapes)
    for i, flat in enumerate(others, 1):
        rule = f"flatten to {first[kept]} {('rows', 'columns')[kept]}, as x[0] does"
        require_equal(_OP, f"x[{i}]", rule, f"{flat} from shape {fusion.shapes[i]}", flat[kept], first[kept])


@functools.partial(jax.jit, static_argnums=(1, 2))
def _fuse(arrays: list[Array], fusion: Fusion, use_kernel: bool) -> Array:
    _check(fusion)  # here, so that a repeated eager call skips it
    merge, split = fusion_xla.merge, fusion_xla.split
    if use_kernel:
        from jaxops._kernels import fusion_pallas  # Pallas is slow to import

        fusion_pallas.check(fusion, arrays[0].dtype)
        merge, split = fusion_pallas.merge, fusion_pallas.split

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
