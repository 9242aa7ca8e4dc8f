"""The decorator for an op's body."""

import inspect
from collections.abc import Callable
from typing import Any

import jax


def compiled(body: Callable[..., Any]) -> Callable[..., Any]:
    """Jit `body` under a scope of its name. Its keyword-only arguments are static."""
    parameters = inspect.signature(body).parameters.values()
    static = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    return jax.jit(jax.named_scope(body.__name__.lstrip("_"))(body), static_argnames=static)
