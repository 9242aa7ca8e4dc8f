"""What the declarations of the arithmetic ops share."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from jax import Array
from jax.typing import ArrayLike

from jaxops._base.declare import In, op
from jaxops._base.traits import Broadcasts
from jaxops._ops.shared.broadcasting import aligned
from jaxops._ops.shared.host import numpy_function

_F = TypeVar("_F", bound=Callable[..., Any])

# Paddle's newer ops name their slots in lowercase.
LowerX = Annotated[ArrayLike, In("x")]
LOWERCASE_SLOTS = {"x": In("x"), "y": In("y")}

TERMS = 64
"""How many terms a sum is taken to have, where a bound on its magnitude is wanted."""


def power_bound(base: float, exponent: float) -> float:
    return math.exp(min(abs(exponent) * math.log(max(base, 1)), 700))


def binary_op(
    name: str,
    ufunc: Callable[..., Any] | None = None,
    kinds: str = "biufO",
    *,
    dtype: str = "float32",
    traits: Sequence[Any] = (),
    **options: Any,
) -> Callable[[_F], _F]:
    """`@op` for a function of two arrays, whose description aligns them by the attribute `axis`.

    `ufunc` is NumPy's function, for these kinds of dtype, and `dtype` is one that the op takes.
    """

    def declare(function: _F) -> _F:
        def adapter(x: Array, y: Array, axis: int = -1) -> Array:
            return function(*aligned(name, x, y, axis))

        on_host = [numpy_function(lambda x, y, axis: ufunc(*aligned(name, x, y, axis)), kinds)] if ufunc else []
        slots = dict.fromkeys("xy", In(dtype=dtype))
        op(name, slots=slots, traits=[Broadcasts(), *on_host, *traits], **options)(adapter)
        return function

    return declare
