"""The rules for the arguments of a call of one of jaxops' functions. Each has an `apply`. They run in this order."""

from typing import Any

import libcst as cst

from jaxops._port import syntax
from jaxops._port.calls import LibraryCall
from jaxops._port.rules.arguments import (
    integer_angles,
    pytorch_keywords,
    pytorch_order,
    random_keys,
    releases,
    returned_state,
    several_axes,
    spread_sizes,
    swapped_axes,
    true_gradients,
    unneeded,
    unsorted_topk,
    varying_sizes,
    wide_floats,
)

_ORDER = (
    unneeded, swapped_axes, spread_sizes, pytorch_order, pytorch_keywords, several_axes, random_keys, returned_state,
    wide_floats, integer_angles, releases, true_gradients, unsorted_topk, varying_sizes,
)  # fmt: skip


def ported(call: LibraryCall, layout: cst.Call, function: Any) -> Any:
    """The call, laid out as `layout`. `function` is how the file names `call.function`, or None if it has not."""
    first = call.function
    for rule in _ORDER:
        rule.apply(call)
        if call.replacement:
            return call.replacement
    if reason := call.mismatch():
        call.note(f"`{call.function.path}` {reason}: see its signature")
    if function is None or call.function is not first:
        function = call.context.name(call.function.path)
    given = [x.arg for x in call.arguments]
    result = layout if given == list(layout.args) else syntax.with_arguments(layout, given)
    return result if function is layout.func else result.with_changes(func=function)
