"""Ops that join arrays along an axis, or cut one into parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import Ints, message
from jaxops._base.declare import (
    In,
    Pir,
    Static,
    op,
)
from jaxops._base.sizes import (
    MOST_SIZES,
    divided,
    is_static,
    require_at_least,
    require_equal,
    require_shape,
    surely_less,
)
from jaxops._base.traits import (
    AlongAxis,
)
from jaxops._ops.core.stack import unstack_along
from jaxops._ops.shared.host import as_count, host_sizes, is_known, is_size, namespace, operand, takes_numpy
from jaxops._ops.shared.promotion import of_one_kind

_MOST_PARTS = 2**16


def concat(x: Sequence[ArrayLike], axis: int = 0) -> Array:
    """Join arrays along an axis that they have. Pieces of `shape(...)` and known integers give sizes again.

    >>> jaxops.concat([jnp.zeros((2, 1)), jnp.ones((2, 2))], axis=-1).shape
    (2, 3)
    """
    op = "concat"
    if isinstance(x, list | tuple) and any(map(is_size, x)) and all(map(_may_be_sizes, x)):
        return host_sizes(_concat(list(map(host_sizes, x)), axis))
    if not isinstance(x, list | tuple) or not x or any(isinstance(item, int | float) for item in x):
        return _concat(checks.arrays(op, "x", x), axis)
    return _concat([checks.array(op, f"x[{i}]", item) for i, item in enumerate(x)], axis)


def _may_be_sizes(x: Any) -> bool:
    if is_size(x) or type(x) is int:
        return True
    return isinstance(x, np.ndarray | Array) and is_known(x) and x.dtype.kind == "i" and x.size <= MOST_SIZES


@op("concat", pir=Pir(operands="x axis"), traits=[takes_numpy(), AlongAxis()])
def _concat(x: Sequence[Array], axis: Annotated[int, Static("AxisTensor")] = 0) -> Array:
    op = "concat"
    if not x:
        raise ValueError(message(op, "x", "hold at least one array", x))
    xp, arrays = namespace(x[0]), [item if item.ndim else item.reshape(1) for item in x]
    if xp is jnp or not all(item.dtype.kind in "iO" for item in arrays):
        arrays = of_one_kind(op, "x", arrays)
    first = arrays[0].shape
    axis = checks.axis(op, "axis", as_count(axis), len(first))
    for i, item in enumerate(arrays):
        expected = (*first[:axis], *item.shape[axis : axis + 1], *first[axis + 1 :])
        rule = f"have the shape of x[0], {first}, except along axis {axis}"
        require_shape(op, f"x[{i}]", rule, item.shape, expected if item.ndim > axis else first)
    return xp.concatenate(arrays, axis)


def cat(x: Sequence[ArrayLike], axis: int = 0) -> Array:
    """Another name for `concat`.

    >>> jaxops.cat([jnp.array([1]), jnp.array([2, 3])]).tolist()
    [1, 2, 3]
    """
    return concat(x, axis)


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
            raise ValueError(message(op, name, f"be at most {_MOST_PARTS}", count))
        part = divided(op, name, f"divide the size {size} of axis {axis}", count, size, count)
        return _cut(x, [part] * count, axis)
    sections = checks.integers(op, name, num_or_sections, symbolic=True)
    if not sections or sections.count(-1) > 1 or any(surely_less(n, -1) for n in sections):
        raise ValueError(message(op, name, "hold sizes, of which at most one is -1", sections))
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
        raise ValueError(message(op, "x", f"have a known size along axis {axis}", got))
    if namespace(x) is np:
        return [x[(*[slice(None)] * axis, n, ...)] for n in range(size)]
    return unstack_along(x, axis) if size else []


@op("unstack", outputs="Y*", traits=[takes_numpy()])
def _unstack(x: Array, axis: int = 0, num: int = 0) -> list[Array]:
    return _slices("unstack", x, axis, num or None)


@op("unbind", outputs="Out*", traits=[takes_numpy()])
def _unbind(x: Array, axis: int = 0) -> list[Array]:
    return _slices("unbind", x, axis, None)
