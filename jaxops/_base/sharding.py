"""What an array's type says of a mesh: how it is sharded, and inside `shard_map` over which axes it varies."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jaxops._base.sharding_flow import Spec as Spec
from jaxops._base.sizes import Shape

_T = TypeVar("_T")


def explicit_mesh(arrays: Sequence[Array]) -> AbstractMesh | None:
    for x in arrays:
        if (mesh := x.aval.sharding.mesh).explicit_axes:
            return mesh
    return None


def is_on_a_mesh(arrays: Sequence[Array]) -> bool:
    """Whether their types say how they are split, as on an Explicit mesh or inside `shard_map`."""
    return explicit_mesh(arrays) is not None or bool(jax.sharding.get_abstract_mesh().manual_axes)


def spec_of(x: Array) -> Spec:
    entries = jax.typeof(x).sharding.spec
    return tuple(() if e is None else e if isinstance(e, tuple) else (e,) for e in entries)


def common_spec(arrays: Sequence[Array]) -> Spec:
    """The spec of the first array that is sharded at all."""
    specs = [spec_of(x) for x in arrays]
    return next((spec for spec in specs if any(spec)), specs[0])


def partition_spec(spec: Spec) -> PartitionSpec:
    return PartitionSpec(*(names or None for names in spec))


def device_count(mesh: AbstractMesh, names: Sequence[Any]) -> int:
    return math.prod(mesh.shape[name] for name in names)


def sharded_as(
    function: Callable[[Any], Any], x: Any, out_spec: Callable[[Spec], Spec], out_shape: Shape | None = None
) -> Any:
    """`function(x)`. On an Explicit mesh, XLA moves whatever data it takes to give `out_spec(input spec)`.

    Where the op changes sizes, `out_shape` lets an axis that no longer divides evenly be replicated.
    """
    arrays = jax.tree.leaves(x)
    mesh = explicit_mesh(arrays)
    if mesh is None:
        return function(x)
    spec = out_spec(common_spec(arrays))
    if out_shape is not None:
        spec = tuple(() if n % device_count(mesh, names) else names for n, names in zip(out_shape, spec))
    sharding = NamedSharding(mesh, partition_spec(spec))
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=sharding)(x)


def _varying_axes(types: Iterable[Any]) -> frozenset[Any]:
    return frozenset().union(*(each.manual_axis_type.varying for each in types))


def _varying_over(axes: frozenset[Any], tree: _T) -> _T:
    def marked(x: Any) -> Any:
        missing = axes - jax.typeof(x).manual_axis_type.varying
        return lax.pcast(x, tuple(sorted(missing, key=str)), to="varying") if missing else x

    return jax.tree.map(marked, tree) if axes else tree


def varying_like(tree: _T, *operands: Any) -> _T:
    """Inside `shard_map`, mark the arrays of `tree` as varying over every mesh axis that any operand varies over."""
    return _varying_over(_varying_axes(map(jax.typeof, jax.tree.leaves(operands))), tree)


def varying_as(x: Array, like: Any) -> Array:
    """`varying_like`, for the type of an operand."""
    return _varying_over(_varying_axes([like]), x)


def vary_alike(arrays: Sequence[Array], *indices: Array) -> list[Array]:
    """An op's input and output must vary alike, or its grad op would need a sum across devices."""
    return varying_like(list(arrays), arrays, indices)


def loop_start(step: Callable[[_T], _T], carry: _T) -> _T:
    """Inside `shard_map` a loop's carry must vary from the start as it does after a step."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return carry
    return _varying_over(_varying_axes(jax.make_jaxpr(step)(carry).out_avals), carry)


def may_be_partitioned() -> bool:
    """Whether an Auto mesh of several devices is set, as it is inside every function on an Explicit one."""
    mesh = jax.sharding.get_abstract_mesh()
    return device_count(mesh, mesh.auto_axes) > 1


def scattered_by_rows(scatter: Callable[..., Array], x: Array, key: tuple[Array, ...], values: Array) -> Array:
    """`scatter(x, key, values)`, where `key[0]` only counts the rows.

    XLA keeps a sharded batch in place only if it is the scatter's own batch, which `checkify` cannot read.
    """
    if not may_be_partitioned():
        return scatter(x, key, values)
    return jax.vmap(scatter)(x, tuple(jnp.broadcast_to(part, values.shape) for part in key[1:]), values)
