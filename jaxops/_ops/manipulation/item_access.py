"""Paddle's `x[key]` and `x[key] = value`, for code that needs their exact rules."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, tree

from jaxops._base import checks
from jaxops._base.checks import describe, index_error, type_error, value_error
from jaxops._base.declare import has_traits
from jaxops._base.traits import TakesAnyValue
from jaxops._ops.creation.conversion import cast, rebuilt, to_tensor
from jaxops._ops.manipulation.scattering import index_put
from jaxops._ops.shared.host import is_known, is_size

_ALL = slice(None)


class _Place(NamedTuple):
    x: Any
    key: Any

    def get(self) -> Any:
        """`x[key]`."""
        if not isinstance(checks.unwrapped(self.x), Array):
            return self.x[self.key]
        x = checks.array("at", "x", self.x)
        basic, advanced = _split(x, self.key)
        return x[basic][advanced]

    def set(self, value: Any) -> Any:
        """`x` after `x[key] = value`."""
        x, key = self
        if isinstance(x, tuple):  # as in `pair[0][i] = v`, which has to put a new array into the pair
            return rebuilt(x, _Place(list(x), key).set(value))
        if isinstance(checks.unwrapped(x), Array) or (isinstance(x, np.ndarray) and _is_traced([key, value])):
            return _written(checks.array("at", "x", x), key, value)
        x = x.copy() if is_size(x) else x
        x[key] = value
        return x


class _Indexer:
    def __init__(self, x: Any) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> _Place:
        return _Place(self._x, key)


@has_traits(TakesAnyValue())
def at(x: Any) -> _Indexer:
    """Paddle's indexing: `at(x)[i].set(v)` is `x` after `x[i] = v`, and `at(x)[i].get()` is `x[i]`.

    Unlike `x.at`, it casts `v`, takes lists and traced masks, lets the last of several writes to one place win, and
    applies integers before arrays. A list, a dict or a NumPy array is indexed in its own way, and written in place.

    >>> x = jnp.array([1, 2, 3])
    >>> jaxops.at(x)[x > 1].set(0.5).tolist(), jaxops.at(x)[[2, 0]].get().tolist()
    ([1, 0, 0], [3, 1])
    """
    return _Indexer(x)


def _is_traced(values: list[Any]) -> bool:
    return not all(map(is_known, tree.leaves(values)))


def _part(part: Any) -> Any:
    """One index, as an int, a slice, None, an ellipsis or an array."""
    if isinstance(part, slice):
        return slice(
            *(x.item() if isinstance(x, Array | np.ndarray) else x for x in (part.start, part.stop, part.step))
        )
    if isinstance(part, list | tuple | range):
        part = to_tensor(part) if _is_traced(list(part)) else np.array(part, None if len(part) else int)
    if part is None or part is ... or type(part) is int:
        return part
    array = part if isinstance(part, np.ndarray) else checks.array("at", "index", part)
    if array.dtype.kind not in "iub":
        raise type_error("at", "index", "hold integers or booleans", describe(part))
    return array.item() if not array.ndim and array.dtype != bool and is_known(array) else array


def _is_mask(part: Any) -> bool:
    return isinstance(part, Array | np.ndarray) and part.dtype.kind == "b"


def _width(part: Any) -> int:
    """The number of axes that it indexes."""
    return 0 if part is None or part is ... else part.ndim if _is_mask(part) else 1


def _require_in_range(part: Any, size: Any, axis: int) -> None:
    if isinstance(size, int) and is_known(part):
        places = np.ravel(np.asarray(part))
        if (outside := places[(places < -size) | (places >= size)]).size:
            raise index_error("at", "index", f"be in [{-size}, {size}) on axis {axis}", int(outside[0]))


def _split(x: Array, key: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """An index of integers and slices, and one of arrays into what the first gives."""
    parts = [_part(part) for part in (key if isinstance(key, tuple) else (key,))]
    spare = x.ndim - sum(map(_width, parts))
    if spare < 0 or sum(part is ... for part in parts) > 1:
        raise index_error("at", "index", f"fit the {x.ndim} axes of x, with one `...` at most", describe(key))
    basic: list[Any] = []
    advanced: list[Any] = []
    axis = 0
    expanded: list[Any] = [one for given in parts for one in ([_ALL] * spare if given is ... else [given])]
    for part in expanded:
        if _width(part) and not (isinstance(part, slice) or _is_mask(part)):
            _require_in_range(part, x.shape[axis], axis)
        axis += _width(part)
        if getattr(part, "ndim", 0):
            basic += [_ALL] * _width(part)
            advanced.append(part)
        elif _is_mask(part):  # it adds an axis, and selects all or nothing
            basic.append(None)
            advanced.append(part[None])
        else:
            basic.append(part)
            advanced += [_ALL] * (part is None or isinstance(part, slice))
    return tuple(basic), tuple(advanced)


def _with_rank(value: Array, rank: int) -> Array:
    if any(size != 1 for size in value.shape[: max(value.ndim - rank, 0)]):
        raise value_error("at", "value", f"broadcast to {rank} dimensions", f"shape {value.shape}")
    return value.reshape(((1,) * rank + value.shape)[value.ndim :])


def _written(x: Array, key: Any, value: Any) -> Array:
    basic, advanced = _split(x, key)
    is_plain = isinstance(value, list | tuple | int | float)
    value = to_tensor(value, x.dtype, stop_gradient=False) if is_plain else jnp.asarray(cast(value, x.dtype))
    view, arrays = x[basic], [part for part in advanced if part is not _ALL]
    if not arrays:
        return x.at[basic].set(_with_rank(value, view.ndim))
    by_axis = [part for part in advanced for _ in range(_width(part))]
    axes = [axis for axis, part in enumerate(by_axis) if part is not _ALL]
    rank = max(1 if part.dtype == bool else part.ndim for part in arrays)
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0  # where the arrays' dimensions are in `x[key]`
    value = jnp.moveaxis(_with_rank(value, view.ndim - len(axes) + rank), range(first, first + rank), range(rank))
    written = index_put(jnp.moveaxis(view, axes, range(len(axes))), arrays, value)
    return x.at[basic].set(jnp.moveaxis(written, range(len(axes)), axes))
