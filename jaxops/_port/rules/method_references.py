"""A method that is looked up in one place and called in another is a JAX array's, and may mean something else."""

import libcst as cst
from jax import Array

from jaxops._port import syntax, tensors
from jaxops._port.context import Context

_ADVICE = "a tensor's method is ported only where it is called by name: use jaxops' function"


def uncalled(context: Context, original: cst.Attribute, updated: cst.Attribute) -> None:
    """A name that an array lacks gets its note as an attribute."""
    name = original.attr.value
    is_method = callable(getattr(Array, name, None)) and tensors.function_of(name)
    if is_method and context.is_tensor(original.value) and not context.tree.call_of(original):
        context.note_if_kept(original, _ADVICE)


def looked_up(context: Context, original: cst.Call, updated: cst.Call) -> None:
    if context.builtin(original.func) != "getattr" or len(given := syntax.positional(original)) < 2:
        return
    if isinstance(name := syntax.literal(given[1]), str):
        is_method = bool(context.tree.call_of(original) and tensors.function_of(name))
        is_doubtful = is_method and context.may_be_tensor(given[0])
    else:
        is_doubtful = context.is_tensor(given[0])
    if is_doubtful:
        context.note(original, _ADVICE)
