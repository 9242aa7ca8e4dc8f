"""Ops that cut an array into parts along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from jax import Array, lax
from jax.core import min_dim
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, value_error
from jaxops._base.declare import Attrs, In, Pir, Static, op
from jaxops._base.sizes import divided, is_static, require_at_least, require_equal, surely_less
from jaxops._base.traits import AlongAxis, CarriesAxis, Views
from jaxops._ops.core.stack import unstack_along
from jaxops._ops.manipulation import slicing
from jaxops._ops.shared.arguments import of_rank_at_least
from jaxops._ops.shared.host import namespace, operand, takes_numpy


def tensor_split(x: ArrayLike, num_or_indices: Ints, axis: int = 0) -> list[Array]:
    """Split at the given positions, or into that many parts, of which the earlier ones may be longer by one."""
    op, name = "tensor_split", "num_or_indices"
    x = checks.array(op, "x", x)
    axis = checks.axis(op, "axis", axis, x.ndim)
    if isinstance(num_or_indices, list | tuple):
        cuts = checks.integers(op, name, num_or_indices, symbolic=True)
    else:
        count = checks.at_least(op, name, num_or_indices, 1)
        cuts = tuple(n * (x.shape[axis] // count) + min_dim(n, x.shape[axis] % count) for n in range(1, count))
    return [slicing.read_slice(op, x, [axis], [start], [end]) for start, end in zip((0, *cuts), (*cuts, x.shape[axis]))]


def hsplit(x: ArrayLike, num_or_indices: Ints) -> list[Array]:
    """`tensor_split` along axis 1, or along a vector.

    >>> [part.tolist() for part in jaxops.hsplit(jnp.arange(3), 2)]
    [[0, 1], [2]]
    """
    x = of_rank_at_least("hsplit", x, 1)
    return tensor_split(x, num_or_indices, int(x.ndim > 1))


def vsplit(x: ArrayLike, num_or_indices: Ints) -> list[Array]:
    """`tensor_split` along axis 0, of an array that has at least two.

    >>> [part.shape for part in jaxops.vsplit(jnp.ones((5, 2)), [1])]
    [(1, 2), (4, 2)]
    """
    return tensor_split(of_rank_at_least("vsplit", x, 2), num_or_indices, 0)


def dsplit(x: ArrayLike, num_or_indices: Ints) -> list[Array]:
    """`tensor_split` along axis 2.

    >>> [part.shape for part in jaxops.dsplit(jnp.ones((1, 1, 4)), 2)]
    [(1, 1, 2), (1, 1, 2)]
    """
    return tensor_split(of_rank_at_least("dsplit", x, 3), num_or_indices, 2)


_MOST_PARTS = 2**16


def split(x: ArrayLike, num_or_sections: Ints, axis: int = 0) -> list[Array]:
    """Split into that many equal parts, or into parts of the given sizes, of which one may be -1.

    `jnp.split` takes positions where this takes sizes.

    >>> [part.shape for part in jaxops.split(jnp.zeros((2, 6)), [1, -1, 2], axis=1)]
    [(2, 1), (2, 3), (2, 2)]
    """
    return _parts("split", "num_or_sections", operand("split", "x", x), num_or_sections, axis)


def chunk(x: ArrayLike, chunks: int, axis: int = 0) -> list[Array]:
    """Split into `chunks` equal parts."""
    return _parts("chunk", "chunks", operand("chunk", "x", x), checks.integer("chunk", "chunks", chunks), axis)


def _cut(x: Array, lengths: Sequence[int], axis: int) -> list[Any]:
    return np.split(x, np.cumsum(lengths)[:-1], axis) if namespace(x) is np else list(lax.split(x, lengths, axis))


def _parts(op: str, name: str, x: Array, num_or_sections: Any, axis: Any) -> list[Array]:
    axis = checks.axis(op, "axis", axis, x.ndim)
    size = x.shape[axis]
    if not isinstance(num_or_sections, list | tuple) and not getattr(num_or_sections, "ndim", 0):
        count = checks.at_least(op, name, num_or_sections, 1)
        if count > _MOST_PARTS:
            raise value_error(op, name, f"be at most {_MOST_PARTS}", count)
        part = divided(op, name, f"divide the size {size} of axis {axis}", count, size, count)
        return _cut(x, [part] * count, axis)
    sections = checks.integers(op, name, num_or_sections, symbolic=True)
    if not sections or sections.count(-1) > 1 or any(surely_less(n, -1) for n in sections):
        raise value_error(op, name, "hold sizes, of which at most one is -1", sections)
    rule, rest = f"add up to the size {size} of axis {axis}", size - sum(n for n in sections if n != -1)
    if -1 in sections:
        require_at_least(op, name, rule, sections, rest, 0)
    else:
        require_equal(op, name, rule, sections, size, sum(sections))
    return _cut(x, [rest if n == -1 else n for n in sections], axis)


@op(
    "split",
    outputs="Out*",
    pir=[Pir(operands="x sections axis"), Pir("split_with_num", "x axis")],
    traits=[takes_numpy(), AlongAxis()],
)
def _split(
    x: Array,
    axis_tensor: Annotated[Array | None, In(dtype="int32", known=True)] = None,
    sections: Annotated[Sequence[int], Static("SectionsTensorList*")] = (),
    num: int = 0,
    axis: int = 0,
) -> list[Array]:
    return _parts("split", "num_or_sections", x, num or sections, axis if axis_tensor is None else axis_tensor)


def unstack(x: ArrayLike, axis: int = 0, num: int | None = None) -> list[Array]:
    """The list of slices of `x` along `axis`. `num`, if given, must be their count.

    >>> [part.tolist() for part in jaxops.unstack(jnp.array([[1, 2], [3, 4]]), axis=1)]
    [[1, 3], [2, 4]]
    """
    return _slices("unstack", operand("unstack", "x", x), axis, num)


def unbind(input: ArrayLike, axis: int = 0) -> list[Array]:
    """The list of slices of `input` along `axis`.

    >>> [part.tolist() for part in jaxops.unbind(jnp.array([[1, 2], [3, 4]]), axis=1)]
    [[1, 3], [2, 4]]
    """
    return _slices("unbind", operand("unbind", "input", input), axis, None)


def _slices(op: str, x: Array, axis: Any, num: Any) -> list[Array]:
    axis = checks.axis(op, "axis", axis, x.ndim)
    size = x.shape[axis]
    if num is not None:
        require_equal(op, "num", f"be the size {size} of axis {axis}", num, size, checks.integer(op, "num", num))
    if not is_static([size]):
        got = f"the symbolic size {size}; cannot decide how many arrays to return"
        raise value_error(op, "x", f"have a known size along axis {axis}", got)
    if namespace(x) is np:
        return [x[(*[slice(None)] * axis, n, ...)] for n in range(size)]
    return unstack_along(x, axis) if size else []


def _remaining_axis(attrs: Attrs, shape: tuple[int, ...], axis: int) -> int | None:
    dropped = attrs["axis"] % len(shape)
    return None if axis == dropped else axis - (dropped < axis)


@op("unstack", outputs="Y*", traits=[takes_numpy(), CarriesAxis(position=_remaining_axis)])
def _unstack(x: Array, axis: int = 0, num: int = 0) -> list[Array]:
    return _slices("unstack", x, axis, num or None)


@op("unbind", outputs="Out*", traits=[Views(), takes_numpy(), CarriesAxis(position=_remaining_axis)])
def _unbind(x: Array, axis: int = 0) -> list[Array]:
    return _slices("unbind", x, axis, None)
