"""Running ops on Explicit meshes, where the result's sharding has to be stated."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jaxops._base.sizes import Shape

Spec = tuple[tuple[Any, ...], ...]
"""For each axis of an array, the names of the mesh axes that it is split over."""


def explicit_mesh(arrays: Sequence[Array]) -> AbstractMesh | None:
    meshes = (jax.typeof(x).sharding.mesh for x in arrays)
    return next((mesh for mesh in meshes if mesh.explicit_axes), None)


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
