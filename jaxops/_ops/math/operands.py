"""How operands are converted, promoted and broadcast, on the device and on the host."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.declare import In, op
from jaxops._base.sizes import broadcast_shapes
from jaxops._base.traits import Broadcasts, Elementwise, OnHost
from jaxops._ops.tensor.hosted import is_size, settled, sizes

_F = TypeVar("_F", bound=Callable[..., Any])

# Paddle's newer ops name their slots in lowercase.
LowerX = Annotated[ArrayLike, In("x")]
LowerY = Annotated[ArrayLike, In("y")]

TERMS = 64
"""How many terms a sum is taken to have, where a bound on its magnitude is wanted."""


def power_bound(base: float, exponent: float) -> float:
    return math.exp(min(abs(exponent) * math.log(max(base, 1)), 700))


def is_inexact(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.inexact)


def inexact(op: str, x: Any, name: str = "x") -> Array:
    """Integers and booleans of any width become float32."""
    x = checks.array(op, name, x)
    return x if is_inexact(x) else x.astype(np.float32)


def real_valued(op: str, x: Any, name: str = "x") -> Array:
    return checks.floating(op, name, inexact(op, x, name))


def integral(op: str, x: Any, name: str = "x") -> Array:
    x = checks.array(op, name, x)
    if is_inexact(x):
        raise TypeError(message(op, name, "hold integers or booleans", x.dtype))
    return x


def cast(x: Array, dtype: np.dtype) -> Array:
    return (x.real if jnp.iscomplexobj(x) and dtype.kind != "c" else x).astype(dtype)


def _kind(x: Any) -> int:
    kinds = (jnp.bool_, jnp.integer, jnp.floating, jnp.complexfloating)
    return next(n for n, kind in enumerate(kinds) if jnp.issubdtype(jnp.result_type(x), kind))


def _common_dtype(x: Any, y: Any) -> np.dtype:
    """A scalar or 0-d operand does not widen an array of its own kind. A Python float makes integers float32."""
    for scalar, other in ((x, y), (y, x)):
        if not np.ndim(scalar) and np.ndim(other) and _kind(scalar) == _kind(other):
            return other.dtype
        if isinstance(scalar, float) and _kind(other) < 2:
            return np.dtype(np.float32)
    with jax.numpy_dtype_promotion("standard"):
        return jnp.result_type(x, y)


def promoted(op: str, x: Any, y: Any, names: Sequence[str] = "xy") -> list[Array]:
    """Two operands in one dtype, ready to broadcast."""
    given = [v if type(v) in (bool, int, float, complex) else checks.array(op, n, v) for n, v in zip(names, (x, y))]
    same = all(isinstance(v, Array) for v in given) and given[0].dtype == given[1].dtype
    if not same:
        dtype = _common_dtype(*given)
        given = [
            v.astype(dtype) if isinstance(v, Array) else checks.scalar(op, n, v, dtype) for n, v in zip(names, given)
        ]
    return of_one_rank(op, " and ".join(names), *given)


def of_one_rank(op: str, name: str, *arrays: Array) -> list[Array]:
    """Arrays that broadcast together, with the leading axes that strict rank promotion asks for."""
    rank = len(broadcast_shapes(op, name, *(x.shape for x in arrays)))
    return [lax.broadcast_to_rank(x, rank) if x.ndim else x for x in arrays]


def aligned(op: str, x: Any, y: Any, axis: int) -> tuple[Any, Any]:
    """The operands, ready to broadcast: the one of lower rank starts at `axis`, or with -1 ends at the end."""
    rank, spare = max(x.ndim, y.ndim), abs(x.ndim - y.ndim)
    if axis != -1 and spare:
        start, short = axis + spare + 1 if axis < 0 else axis, min(x, y, key=lambda item: item.ndim)
        shape = short.shape
        while start + len(shape) > rank and shape[-1:] == (1,):
            shape = shape[:-1]
        if start < 0 or start + len(shape) > rank:
            raise ValueError(message(op, "axis", f"place {short.shape} within {rank} dimensions", axis))
        placed = short.reshape(shape + (1,) * (rank - start - len(shape)))
        x, y = (placed, y) if short is x else (x, placed)
    broadcast_shapes(op, "X and Y", x.shape, y.shape)
    return x, y


def hosted(function: Callable[..., Any], kinds: str = "biufO") -> OnHost:
    """The twin that calls a NumPy `function`, if its arrays have one dtype of these kinds, or are all integers."""

    def twin(**arguments: Any) -> Any:
        dtypes = {x.dtype for x in jax.tree.leaves(arguments) if isinstance(x, np.ndarray)}
        if not all(d.kind in kinds and (len(dtypes) == 1 or d.kind in "iO") for d in dtypes):
            return None
        with np.errstate(all="ignore"):
            out = function(**arguments)
        return None if out is None else settled(out)

    return OnHost(twin)


def on_sizes(function: Callable[..., Any], *values: Any) -> Any:
    """`function` of sizes, which stays on the host so that it can be a shape. None for any other operands."""
    if not (any(map(is_size, values)) and all(is_size(v) or type(v) is int for v in values)):
        return None
    arrays = [settled(v) for v in values]
    if not all(x.dtype.kind in "iO" for x in arrays):
        return None
    out = function(*arrays)
    return None if out is None else sizes(out)


def unary_op(
    name: str, twin: Callable[..., Any] | None = None, kinds: str = "f", *, traits: Sequence[Any] = (), **options: Any
) -> Callable[[_F], _F]:
    """`@op` for an elementwise function. `twin` is NumPy's function of `x` alone, for these kinds of dtype."""
    twins = [hosted(lambda x: twin(x), kinds)] if twin else []
    return op(name, traits=[Elementwise(), *twins, *traits], **options)


def binary_op(
    name: str,
    twin: Callable[..., Any] | None = None,
    kinds: str = "biufO",
    *,
    slot: Any = Array,
    traits: Sequence[Any] = (),
    **options: Any,
) -> Callable[[_F], _F]:
    """`@op` for a function of two arrays, whose description aligns them by the attribute `axis`."""

    def declare(function: _F) -> _F:
        def adapter(x: Array, y: Array, axis: int = -1) -> Array:
            return function(*aligned(name, x, y, axis))

        adapter.__annotations__ |= {"x": slot, "y": slot}
        twins = [hosted(lambda x, y, axis: twin(*aligned(name, x, y, axis)), kinds)] if twin else []
        op(name, traits=[Broadcasts(), *twins, *traits], **options)(adapter)
        return function

    return declare
