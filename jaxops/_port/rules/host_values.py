"""Where a tensor's numbers go to Python or NumPy. JAX gives them only of a detached array, or through `item`."""

from typing import Any

import libcst as cst

from jaxops._port import syntax
from jaxops._port.analysis import kinds
from jaxops._port.analysis.kinds import Kind
from jaxops._port.context import Context
from jaxops._port.methods import detached, for_tensors, tensor_method
from jaxops._port.rules.protocol import Replacement

_READS = "reads a tensor's values"


def as_number(context: Context, original: cst.BaseExpression, updated: cst.BaseExpression) -> Any:
    """Paddle takes any tensor of one element for a number."""
    if not context.holds_values(original):
        return updated
    context.not_under_jit(original, _READS)
    return syntax.call(syntax.attribute(updated, "item"))


def method(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    name = tensor_method(context, original, updated)
    if name not in ("numpy", "tolist", "item"):
        return None
    receiver, now = syntax.receiver(original), syntax.receiver(updated)
    if not context.types[receiver].is_size and context.inference.receivers(original) == Kind.TENSOR:
        context.not_under_jit(original, _READS)
    if name == "numpy":
        return for_tensors(
            context, original, updated, lambda: context.call("numpy.array", detached(context, receiver, now))
        )
    if name == "tolist" and context.is_tensor(receiver):
        return updated.with_changes(func=updated.func.with_changes(value=detached(context, receiver, now)))
    return None


def function(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    name = context.imported(original.func) or context.builtin(original.func)
    if name == "abs" and len(original.args) == 1 and context.holds_values(original.args[0].value):
        return updated.with_changes(func=context.name("jaxops.abs"))  # JAX's has the gradient 1 at 0
    if name == "float":
        convert = _as_float
    elif name in ("int", "range") or name.startswith("math."):
        convert = as_number
    elif name.startswith("numpy.") or name == "paddle.tolist":
        convert = _for_numpy
    else:
        return None
    values = [
        now.value if now.star else convert(context, old.value, now.value)
        for old, now in zip(original.args, updated.args)
    ]
    return updated.with_changes(args=[arg.with_changes(value=value) for arg, value in zip(updated.args, values)])


def _as_float(context: Context, original: cst.BaseExpression, updated: cst.BaseExpression) -> Any:
    """`item` is right for a NumPy array too, and `float` alone fails under `jax.grad`."""
    given = context.types[original]
    is_either = given.kinds == Kind.ARRAYS and given.may_have_gradient and context.has_paddle
    return syntax.call(syntax.attribute(updated, "item")) if is_either else as_number(context, original, updated)


def _for_numpy(context: Context, original: cst.BaseExpression, updated: cst.BaseExpression) -> Any:
    given = context.types[original]
    if not (context.holds_values(original) or (given.is_only(Kind.SEQUENCES) and given.item == kinds.ANY_TENSOR)):
        return updated
    context.not_under_jit(original, _READS)
    return detached(context, original, updated)
