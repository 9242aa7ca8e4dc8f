"""roll on an Explicit mesh: devices pass blocks round a ring, and none sees the whole array."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jaxops._base import sharding
from jaxops._kernels.rolling import Offset, roll_by


def roll_across_devices(mesh: AbstractMesh, x: Array, axes: tuple[int, ...] | None, offsets: Sequence[Offset]) -> Array:
    spec = sharding.spec_of(x)
    partition = sharding.partition_spec(spec)
    if axes is None:
        flat_sharding = NamedSharding(mesh, sharding.partition_spec((sum(spec, ()),)))
        flat = lax.reshape(x, (x.size,), out_sharding=flat_sharding)
        rolled = roll_across_devices(mesh, flat, (0,), offsets)
        return lax.reshape(rolled, x.shape, out_sharding=NamedSharding(mesh, partition))

    if not any(spec):
        with jax.sharding.use_abstract_mesh(mesh):  # or JAX 0.11 loses the mesh when it transposes a slice
            return roll_by(x, axes, offsets)
    traced = () if type(offsets[0]) is int else tuple(offsets)

    def roll_block(block: Array, *traced: Offset) -> Array:
        local = {}
        for axis, offset in zip(axes, traced or offsets):
            if spec[axis]:
                exchange = _exchange_traced if traced else _exchange_static
                block = exchange(block, axis, offset, _Ring(mesh, spec[axis]))
            else:
                local[axis] = offset
        return roll_by(block, tuple(local), tuple(local.values())) if local else block

    with jax.sharding.use_abstract_mesh(mesh):
        return jax.shard_map(
            roll_block,
            in_specs=(partition, *[PartitionSpec()] * len(traced)),
            out_specs=partition,
            axis_names=set(sum(spec, ())),
        )(x, *traced)


class _Ring:
    """The devices that hold the blocks of one array axis, in the blocks' order."""

    def __init__(self, mesh: AbstractMesh, names: tuple[Any, ...]) -> None:
        # ppermute numbers devices in the mesh's order of axes, whatever order the names come in.
        self.names = tuple(name for name in mesh.axis_names if name in names)
        numbers = np.arange(sharding.device_count(mesh, names)).reshape([mesh.shape[n] for n in self.names])
        self.devices = numbers.transpose([self.names.index(name) for name in names]).ravel().tolist()

    def pass_on(self, block: Array, steps: int) -> Array:
        steps %= len(self.devices)
        receivers = self.devices[steps:] + self.devices[:steps]
        return lax.ppermute(block, self.names, list(zip(self.devices, receivers))) if steps else block


def _exchange_static(block: Array, axis: int, offset: int, ring: _Ring) -> Array:
    steps, rest = divmod(offset, block.shape[axis])
    if not rest:
        return ring.pass_on(block, steps)
    head, tail = lax.split(block, (block.shape[axis] - rest, rest), axis)
    return lax.concatenate([ring.pass_on(tail, steps + 1), ring.pass_on(head, steps)], axis)


def _exchange_traced(block: Array, axis: int, offset: Array, ring: _Ring) -> Array:
    """A permutation must be static, so whole blocks move by the binary digits of their distance."""
    size = block.shape[axis]
    steps, rest = jnp.divmod(offset, size)
    for bit in range((len(ring.devices) - 1).bit_length()):
        block = jnp.where((steps >> bit) & 1 == 1, ring.pass_on(block, 1 << bit), block)
    arriving = lax.broadcasted_iota(rest.dtype, block.shape, axis) >= size - rest
    return roll_by(jnp.where(arriving, ring.pass_on(block, 1), block), (axis,), (rest,))
