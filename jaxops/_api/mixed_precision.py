"""`auto_cast`, and the names that its lists take."""

from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from jax.typing import DTypeLike

from jaxops._base import declare
from jaxops._base.auto_cast import with_policy
from jaxops._base.checks import describe, type_error, value_error
from jaxops._base.entry import ENTRY_POINTS

_P = ParamSpec("_P")
_T = TypeVar("_T")

# Paddle's own lists and its libraries' recipes name these, and nothing here runs as one.
_ONLY_IN_PADDLE = {
    "c_embedding", "c_softmax_with_cross_entropy", "c_softmax_with_multi_label_cross_entropy", "cos_sim",
    "fused_attention", "fused_feedforward", "fused_gemm_epilogue", "fused_multi_transformer", "lookup_table", "pnorm",
    "softmin",
}  # fmt: skip


def auto_cast(
    f: Callable[_P, _T],
    dtype: DTypeLike = "bfloat16",
    *,
    custom_white_list: Iterable[str] | None = None,
    custom_black_list: Iterable[str] | None = None,
) -> Callable[_P, _T]:
    """`f` in mixed precision, by the O1 policy of `paddle.amp.auto_cast`.

    While `f` runs, jaxops' products, convolutions and attention cast their operands to `dtype`. Softmax, norms, losses
    and sums cast theirs to float32. Any other function widens half precision only where it meets float32. Weights and
    their gradients stay float32, and `jax.numpy`'s own functions are not changed.

    Args:
        f: A function that calls jaxops' functions, or a model's `apply` or `apply_train`.
        dtype: "bfloat16" or "float16".
        custom_white_list: More ops to run in `dtype`, by Paddle's name for the op or the name of our function.
        custom_black_list: More ops to run in float32.

    >>> layer = jaxops.auto_cast(jaxops.nn.linear)
    >>> layer(jnp.ones((1, 2)), jnp.ones((2, 3))).dtype
    dtype(bfloat16)
    >>> jax.grad(lambda w: jaxops.sum(layer(jnp.ones((1, 2)), w)))(jnp.ones((2, 3))).dtype
    dtype('float32')
    """
    lists = _names("custom_white_list", custom_white_list), _names("custom_black_list", custom_black_list)
    return with_policy(f, dtype, *lists)


def _names(argument: str, given: Any) -> frozenset[str]:
    if given is None:
        return frozenset()
    names: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [None]
    if not all(isinstance(name, str) for name in names):
        raise type_error("auto_cast", argument, "be a list or a set of op names", describe(given))
    from jaxops import audio, fft, geometric, linalg, signal, vision  # noqa: F401  they add their functions
    from jaxops._registry.records import suggestion  # and this the ops that have none

    known = _ONLY_IN_PADDLE.union(*(op.names for op in declare.DECLARED.values()), (f.__name__ for f in ENTRY_POINTS))
    for name in sorted(set(names) - known):
        raise value_error("auto_cast", argument, "name ops or functions", f"{name!r}{suggestion(name, known)}")
    return frozenset(names)
