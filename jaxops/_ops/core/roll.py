"""roll and its grad op: the checks, and the exact reduction of shifts to offsets."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.export import is_symbolic_dim
from jax.typing import ArrayLike

from jaxops._base import checks, declare, sharding
from jaxops._base.checks import Ints, value_error
from jaxops._base.declare import Added, In, Pir, Renamed, Traced, has_traits
from jaxops._base.dtypes import has_int64
from jaxops._base.numbers import Offsets
from jaxops._base.plain import is_plain
from jaxops._base.sharding import vary_alike
from jaxops._base.sizes import Shape, require_shape, surely_less
from jaxops._base.traits import AlongAxis, ShardsItself
from jaxops._kernels.grad_op import with_grad_op
from jaxops._kernels.roll_sharded import roll_across_devices
from jaxops._kernels.rolling import Offset, roll_by, undo

_INT32_MAX = 2**31 - 1


@has_traits(ShardsItself())
def roll(x: ArrayLike, shifts: Offsets, axis: Ints | None = None) -> Array:
    """Shift elements along axes; those that leave one end come back at the other.

    Args:
        x: An array of any dtype. The result has its shape.
        shifts: One shift for each axis, exact over its whole integer range. It may be traced.
        axis: The axes to roll; repeats add up. With `None` or none, the flattened array is rolled.

    Unlike `jnp.roll`, shifts and axes never broadcast, and `axis=()` flattens.

    >>> jaxops.roll(jnp.arange(6).reshape(2, 3), 1, axis=1).tolist()
    [[2, 0, 1], [5, 3, 4]]
    """
    return _checked_roll("roll", checks.array("roll", "x", x), shifts, axis)


@has_traits(ShardsItself())
def roll_grad(out_grad: ArrayLike, shifts: Offsets, axis: Ints | None = None) -> Array:
    """The grad op of `roll(x, shifts, axis)`: the same roll in the opposite direction.

    >>> jaxops.roll_grad(jnp.arange(4), 1).tolist()
    [1, 2, 3, 0]
    """
    return _checked_roll("roll_grad", checks.array("roll_grad", "out_grad", out_grad), shifts, axis)


_Shifts = Annotated[Sequence[int], Traced("ShiftsTensor", dtype="int32")]
_HISTORY = (Renamed("dims", to="axis"), Added("ShiftsTensor"))


@declare.op(
    "roll",
    grad="roll_grad",
    pir=Pir(operands="x shifts"),
    history=_HISTORY,
    traits=[AlongAxis(when=lambda attrs, ranks: len(attrs["axis"]) == 1)],
)
def _roll_op(x: Array, *, shifts: _Shifts = (), axis: Sequence[int] = ()) -> Array:
    return roll(x, shifts, axis)


@declare.op("roll_grad", outputs="X@GRAD", pir=Pir(operands="x out_grad shifts"), history=_HISTORY)
def _roll_grad_op(
    x: Array | None, out_grad: Annotated[Array, In("Out@GRAD")], *, shifts: _Shifts = (), axis: Sequence[int] = ()
) -> Array:
    if x is not None:
        require_shape("roll_grad", "Out@GRAD", f"have the shape of X, {x.shape}", out_grad.shape, x.shape)
    return roll_grad(out_grad, shifts, axis)


def _checked_roll(op: str, x: Array, shifts: Any, axis: Any) -> Array:
    shape = x.shape
    named = () if axis is None else checks.integers(op, "axis", axis)
    axes = tuple(checks.axis(op, "axis", a, len(shape)) for a in named)
    sizes = tuple(shape[a] for a in axes) or (x.size,)
    shifts = _listed(op, shifts)
    if len(shifts) != len(sizes):
        rule = f"hold one shift for each of axis={named}" if axes else "hold one shift when no axis is given"
        hint = "; to shift each row by its own amount, use jax.vmap" if len(shifts) > len(sizes) else ""
        raise value_error(op, "shifts", rule, f"{len(shifts)}{hint}")
    if 0 in shape:
        return x

    rolled = tuple(sorted(set(axes))) if axes else None
    if not all(type(value) is int for value in (*shifts, *sizes)):
        traced = [shift if isinstance(shift, Tracer) else None for shift in shifts]
        known = tuple(None if isinstance(shift, Tracer) else shift for shift in shifts)
        return _roll(x, _traced_offsets(traced, known, op, axes, sizes), op, rolled, None)
    offsets = _offsets(op, shifts, axes, sizes)
    if max(sizes) > _INT32_MAX or _needs_static_offsets(x):
        return _roll(x, (), op, rolled, offsets)
    return _roll(x, np.array(offsets, np.int32), op, rolled, None)


def _offsets(op: str, shifts: list[Any], axes: tuple[int, ...], sizes: Shape) -> tuple[Offset, ...]:
    """The total shift along each rolled axis, in the axes' order, modulo its size."""
    offsets: dict[int, Any] = {}
    for a, shift, size in zip(axes or (0,), shifts, sizes):
        offset = _wrapped_shift(op, shift, size)
        offsets[a] = _add(offsets[a], offset, size) if a in offsets else offset
    return tuple(offsets[a] for a in sorted(offsets))


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4))
def _traced_offsets(
    traced: list[Any], known: tuple[Any, ...], op: str, axes: tuple[int, ...], sizes: Shape
) -> tuple[Offset, ...]:
    """Jitted, so that an eager `vmap` sends no size to the device. Each shift is in `traced` or in `known`."""
    return _offsets(op, [shift if shift is not None else other for shift, other in zip(traced, known)], axes, sizes)


def _needs_static_offsets(x: Array) -> bool:
    """Eagerly, offsets are passed as data where they can be, so that a new shift does not compile again."""
    if is_plain() or _guards_transfers():
        return True
    mesh = jax.typeof(x).sharding.mesh
    if mesh.auto_axes and mesh.size > 1:
        return True  # XLA's partitioner finds the neighbour exchange only in a static roll
    being_compiled = isinstance(x, Tracer) and isinstance(lax.iota(np.int32, 0), Tracer)
    return being_compiled


def _guards_transfers() -> bool:
    config: Any = jax.config
    return config.jax_transfer_guard_host_to_device not in (None, "allow")


def _listed(op: str, shifts: Any) -> list[Any]:
    """Each shift as a Python int, a symbolic size or a traced scalar."""
    listed: list[Any] = []
    for given in shifts if isinstance(shifts, list | tuple | range) else (shifts,):
        item = given if type(given) is int else checks.unwrapped(given)
        if type(item) is int:
            listed.append(item)
        elif isinstance(item, Tracer):
            traced = checks.integer_array(op, "shifts", item)
            if any(sharding.spec_of(traced)):  # every device needs each shift
                traced = jax.sharding.reshard(traced, jax.typeof(traced).sharding.update(spec=jax.P()))
            listed.extend(traced if traced.ndim else (traced,))
        else:
            on_host = jax.device_get(item) if isinstance(item, Array) else item  # which a transfer guard allows
            listed.extend(checks.integers(op, "shifts", [on_host], symbolic=True))
    return listed


def _wrapped_shift(op: str, shift: Any, size: Any) -> Offset:
    """`shift` modulo `size`, never narrowed before it is reduced."""
    if type(shift) is int and type(size) is int:
        return shift % size
    index_dtype = np.int64 if has_int64() else np.int32
    if index_dtype is np.int32 and surely_less(_INT32_MAX, size):
        rule = "be static to roll more than 2**31 - 1 elements without jax_enable_x64"
        raise value_error(op, "shifts", rule, f"a traced shift for {size} elements")
    modulus = jnp.maximum(jnp.asarray(size, index_dtype), 1)  # a symbolic size may turn out to be 0
    if type(shift) is int and abs(shift) > _INT32_MAX:
        return _reduced_bit_by_bit(shift, modulus)
    shift = jnp.asarray(shift)
    unsigned = jnp.issubdtype(shift.dtype, jnp.unsignedinteger)
    wide = jax.dtypes.canonicalize_dtype(np.uint64 if unsigned else np.int64)
    return jnp.remainder(shift.astype(wide), modulus.astype(wide)).astype(index_dtype)


def _reduced_bit_by_bit(shift: int, modulus: Array) -> Array:
    """For a shift too wide for the device, and a size that is known only there."""
    offset, unit = jnp.zeros_like(modulus), (1 if shift > 0 else -1) % modulus
    for bit in f"{abs(shift):b}":
        offset = _add(offset, offset, modulus)
        if bit == "1":
            offset = _add(offset, unit, modulus)
    return offset


def _add(first: Any, second: Any, size: Any) -> Any:
    """The sum of two offsets modulo `size`, in an order that cannot overflow."""
    size = jnp.asarray(size) if is_symbolic_dim(size) else size
    return (first - size + second) % size


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _roll(x: Array, traced: Any, op: str, axes: tuple[int, ...] | None, static: Any) -> Array:
    indices = tuple(traced)
    forward = functools.partial(_forward, axes, static)
    backward = functools.partial(_backward, axes, static)
    if op == "roll_grad":
        forward, backward = backward, forward
    (x,) = vary_alike([x], *indices)
    return with_grad_op(forward, backward, x, *indices)


@jax.named_scope("roll")
def _forward(axes: tuple[int, ...] | None, static: Any, x: Array, *traced: Array) -> Array:
    return _move(x, axes, static or traced)


@jax.named_scope("roll_grad")
def _backward(axes: tuple[int, ...] | None, static: Any, out_grad: Array, *traced: Array) -> Array:
    sizes = [out_grad.shape[a] for a in axes] if axes else [out_grad.size]
    return _move(out_grad, axes, tuple(map(undo, static or traced, sizes)))


def _move(x: Array, axes: tuple[int, ...] | None, offsets: tuple[Offset, ...]) -> Array:
    mesh = sharding.explicit_mesh([x])
    if mesh is not None:
        return roll_across_devices(mesh, x, axes, offsets)
    if axes is None:
        return roll_by(x.reshape(x.size), (0,), offsets).reshape(x.shape)
    return roll_by(x, axes, offsets)
