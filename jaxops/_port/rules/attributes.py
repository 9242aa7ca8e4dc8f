"""The attributes of a tensor that a JAX array lacks."""

import jax
import libcst as cst

from jaxops._port import syntax
from jaxops._port.context import Context
from jaxops._port.rules.protocol import Replacement

_ADVICE = {
    "grad": "gradients are what jax.grad returns",
    "stop_gradient": "jax.grad decides what is differentiated",
    "requires_grad": "jax.grad decides what is differentiated",
    "is_leaf": "jax.grad decides what is differentiated",
    "place": "JAX chooses the device",
    "device": "JAX chooses the device",
    "name": "name it by its key in a dict",
    "persistable": "keep it in a dict of parameters",
    "trainable": "freeze it in the optimiser",
}
_TENSORS_ALONE = ("grad", "stop_gradient", "requires_grad", "place")


def attribute(context: Context, original: cst.Attribute, updated: cst.Attribute) -> Replacement:
    name, owner = original.attr.value, original.value
    if context.tree.call_of(original) or context.imported(original):
        return None
    if name in ("values", "indices") and context.types[owner].parts:  # of `topk` and the like
        return syntax.subscript(updated.value, cst.Integer(str(int(name == "indices"))))
    if not (context.is_tensor(owner) or (name in _TENSORS_ALONE and context.may_be_tensor(owner))):
        return None
    if name == "data" and context.tree.is_target(original):
        context.note(original, "an array has no `.data`: assign the new array to its name")
    elif name == "data":
        return updated.value
    elif name in ("place", "device") and _only_chooses_device(context, original):
        return cst.Name("None")
    elif name == "strides":  # in elements, and of contiguous data, as `jaxops.as_strided` takes it
        like = context.call("numpy.empty", syntax.attribute(updated.value, "shape"), cst.SimpleString('"int8"'))
        return context.python("list", syntax.attribute(like, "strides"))
    elif name in _ADVICE or not hasattr(jax.Array, name):
        context.note_if_kept(original, f"an array has no `.{name}`: {_ADVICE.get(name, 'write it another way')}")
    return None


def named_in_text(context: Context, original: cst.Call, updated: cst.Call) -> None:
    """As in `hasattr(x, "numpy")`, which tests for a tensor."""
    given = syntax.positional(original)
    if context.builtin(original.func) in ("hasattr", "getattr", "setattr") and len(given) > 1:
        name = syntax.literal(given[1])
        if name in (*_TENSORS_ALONE, "numpy", "detach", "cpu") and context.may_be_tensor(given[0]):
            context.note(original, f"an array has no `.{name}`: to test for a tensor, use jaxops.is_tensor")


def _only_chooses_device(context: Context, node: cst.CSTNode) -> bool:
    """As in `device = x.place`, if each use is an argument that is dropped."""
    match context.parents[node]:
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as name)]):
            uses = (context.parents[read] for read in context.bindings.of[name].reads)
            return all(isinstance(x, cst.Arg) and x.keyword and x.keyword.value in ("place", "device") for x in uses)
    return False
