"""The switch under which ops trace to JAX's own primitives alone."""

import contextlib
from collections.abc import Iterator

import jax

# A user context is part of `jit`'s cache key, so a trace made in one mode is never reused in the other.
_PLAIN = jax.make_user_context(False)


@contextlib.contextmanager
def plain() -> Iterator[None]:
    """Trace every op and model to JAX's own primitives, for tools that interpret a jaxpr themselves.

    Values and gradients stay the same. The core ops lose their tuned implementations.
    """
    with _PLAIN(True):
        yield


def is_plain() -> bool:
    return bool(_PLAIN.value)
