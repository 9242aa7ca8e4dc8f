"""What a user's call passes through before it reaches a function: JAX's modes, `auto_cast` and meshes.

The ops call each other directly, so these apply once, to the outermost call.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax

from jaxops._base import arrays_in, declare, sharding
from jaxops._base.any_mesh import on_any_mesh
from jaxops._base.auto_cast import Policy, cast_operands, current_policy
from jaxops._base.one_program import as_one_program
from jaxops._base.traits import KeepsDtype, RunsPerShard, ShardsItself

ENTRY_POINTS: dict[Callable[..., Any], Callable[..., Any]] = {}


def entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if jax.numpy_dtype_promotion.value == "strict":  # the ops have Paddle's rules for dtypes
            with jax.numpy_dtype_promotion("standard"):
                return call(*args, **kwargs)
        if (policy := current_policy()) is not None:
            args, kwargs = _cast_arguments(function, policy, args, kwargs)
        arrays = arrays_in.found((*args, *kwargs.values()) if kwargs else args)
        if sharding.explicit_mesh(arrays) is None or _trait(function, ShardsItself):
            return function(*args, **kwargs)
        return on_any_mesh(function, args, kwargs, per_shard=bool(_trait(function, RunsPerShard)))

    return ENTRY_POINTS.setdefault(function, functools.wraps(function)(as_one_program(function, call)))


def _trait(function: Callable[..., Any], kind: type) -> Any:
    return next((trait for trait in declare.profile(function).traits if type(trait) is kind), None)


def _cast_arguments(function: Callable[..., Any], policy: Policy, args: Any, kwargs: Any) -> tuple[Any, Any]:
    dtype, kept = policy.dtype_for(*declare.profile(function)), _trait(function, KeepsDtype)
    if kept is None:
        return cast_operands((args, kwargs), dtype)
    bound = inspect.signature(function).bind(*args, **kwargs)
    operands = {name: value for name, value in bound.arguments.items() if name not in kept.parameters}
    bound.arguments.update(cast_operands(operands, dtype))
    return bound.args, bound.kwargs
