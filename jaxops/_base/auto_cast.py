"""Mixed precision, by Paddle's O1 policy. An op's traits say in which precision it runs."""

import functools
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxops._base import arrays_in, checks, dtypes
from jaxops._base.checks import describe, type_error, value_error
from jaxops._base.traits import FullPrecision, Product

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Policy(NamedTuple):
    dtype: str
    white_list: frozenset[str]
    black_list: frozenset[str]

    def dtype_for(self, names: Collection[str], traits: Iterable[Any]) -> str | None:
        """The dtype of an op that goes by these names, or None if its operands decide."""
        kinds = set(map(type, traits))
        if not self.black_list.isdisjoint(names):
            return "float32"
        if not self.white_list.isdisjoint(names) or Product in kinds:
            return self.dtype
        return "float32" if FullPrecision in kinds else None


# A user context is part of the key of JAX's tracing caches, so no trace is reused under another policy.
_POLICY = jax.make_user_context(None)


def current_policy() -> Policy | None:
    return _POLICY.value


def with_policy(
    function: Callable[_P, _T], dtype: DTypeLike, white_list: frozenset[str], black_list: frozenset[str]
) -> Callable[_P, _T]:
    name = "auto_cast"
    if not callable(function):
        raise type_error(name, "f", "be a function, as this is no context manager", describe(function))
    half = checks.choice(name, "dtype", dtypes.unnarrowed(name, dtype).name, ("bfloat16", "float16"))
    if both := sorted(white_list & black_list):
        raise value_error(name, "custom_white_list", "share no op with `custom_black_list`", both)
    policy = Policy(half, white_list, black_list)

    @functools.wraps(function, updated=())  # the `lower` of a jitted function would skip the policy
    def cast_function(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        with _POLICY(policy):
            return function(*args, **kwargs)

    return cast_function


def cast_operands(operands: Any, dtype: str | None) -> Any:
    """The floating arrays in `operands` as `dtype`. For None, half precision is widened only beside float32.

    A 0-d array beside larger ones is a setting, such as a rate, so it is not narrowed and widens no other.
    """
    floats: list[Any] = []
    arrays_in.mapped(lambda x: floats.append(x) if _is_castable(x) else None, operands)
    least_rank = int(any(x.ndim for x in floats))
    if dtype is None:
        if len({_jax_dtype(x) for x in floats if x.ndim >= least_rank}) < 2:
            return operands
        dtype = "float32"

    def cast(x: Any) -> Any:
        is_cast = _is_castable(x) and (x.ndim >= least_rank or dtype == "float32") and _jax_dtype(x) != dtype
        return jnp.array(x).astype(dtype) if is_cast else x

    return arrays_in.mapped(cast, operands)


def _jax_dtype(x: Any) -> np.dtype:
    return jax.dtypes.canonicalize_dtype(x.dtype, allow_extended_dtype=True)  # type: ignore[return-value]


def _is_castable(x: Any) -> bool:
    return isinstance(x, Array | np.ndarray) and _jax_dtype(x) in (jnp.float32, jnp.bfloat16, jnp.float16)
