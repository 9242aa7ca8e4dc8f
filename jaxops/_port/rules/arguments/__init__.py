"""The rules for the arguments of a call of one of jaxops' functions. They change the `LibraryCall` in place."""

import libcst as cst

from jaxops._port import syntax
from jaxops._port.calls import LibraryCall
from jaxops._port.rules.arguments import differences, purity, pytorch
from jaxops._port.rules.protocol import Rule, apply_rules

# These give the call our signature, so that the later rules find each argument by its parameter.
SIGNATURE: list[Rule] = [
    purity.unneeded, pytorch.swapped_axes, pytorch.spread_sizes, pytorch.pytorch_order, pytorch.pytorch_keywords,
    purity.several_axes,
]  # fmt: skip
NOTES: list[Rule] = [
    purity.random_keys, purity.returned_state, differences.wide_floats, differences.integer_angles,
    differences.releases, differences.true_gradients, differences.unsorted_topk, purity.varying_sizes,
]  # fmt: skip


def ported(call: LibraryCall, layout: cst.Call, function: cst.BaseExpression | None) -> cst.Call:
    """The call, laid out as `layout`. `function` is how the file names `call.function`, or None if it has not."""
    first = call.function
    replacement = apply_rules(SIGNATURE + NOTES, call.context, call.node, call)
    if replacement is not call:
        return replacement
    if reason := call.mismatch():
        call.note(f"`{call.function.path}` {reason}: see its signature")
    if function is None or call.function is not first:
        function = call.context.name(call.function.path)
    given = [x.arg for x in call.arguments]
    result = layout if given == list(layout.args) else syntax.with_arguments(layout, given)
    return result if function is layout.func else result.with_changes(func=function)
