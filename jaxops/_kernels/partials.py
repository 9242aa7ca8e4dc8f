"""A derivative that is given for each operand apart."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.custom_derivatives import SymbolicZero


def with_partials(function: Callable[..., Array], *rules: Callable[..., Array]) -> Callable[..., Array]:
    """Each `rule(change, out, *operands)` gives one operand's share of the tangent.

    Unlike `defjvps`, it skips an operand that does not vary, whose rule may be costly or give NaN.
    """
    differentiable = jax.custom_jvp(function)

    def push_tangents(operands: Any, changes: Any) -> tuple[Array, Array]:
        out = differentiable(*operands)
        shares = [rule(dx, out, *operands) for rule, dx in zip(rules, changes) if not isinstance(dx, SymbolicZero)]
        return out, functools.reduce(operator.add, shares)

    differentiable.defjvp(push_tangents, symbolic_zeros=True)
    return differentiable
