"""The decorator for an op's body."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
from jax.core import Tracer


def compiled(body: Callable[..., Any]) -> Callable[..., Any]:
    """Jit `body` under a scope of its name. Its keyword-only arguments are static."""
    parameters = inspect.signature(body).parameters.values()
    static = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    return jax.jit(jax.named_scope(body.__name__.lstrip("_"))(body), static_argnames=static)


def compiled_if_known(body: Callable[..., Any]) -> Callable[..., Any]:
    """As `compiled`, for a body whose keyword arguments may hold a traced number. Then the caller's trace takes it."""
    jitted = compiled(body)

    def run(*args: Any, **kwargs: Any) -> Any:
        is_traced = any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(kwargs))
        return (body if is_traced else jitted)(*args, **kwargs)

    return run
