"""A tensor's deep copy has no gradient. A JAX array's has."""

import libcst as cst

from jaxops._port import syntax
from jaxops._port.context import Context
from jaxops._port.methods import detached
from jaxops._port.rules.protocol import Replacement


def deep_copy(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    if context.imported(original.func) != "copy.deepcopy" or len(given := syntax.positional(original)) != 1:
        return None
    if context.is_tensor(given[0]):
        return context.call("jaxops.detach", updated.args[0].value)
    return detached(context, original, updated) if context.has_paddle else None
