"""PyTorch's `x.transpose(1, 2)` becomes `x.swapaxes(1, 2)`."""

from jaxops._port import syntax
from jaxops._port.analysis import kinds
from jaxops._port.calls import LibraryCall


def apply(call: LibraryCall) -> None:
    if call.function.name != "transpose" or call.spelling == "permute" or call.is_open or len(call.arguments) != 3:
        return
    x, *axes = call.arguments
    if x.keyword in ("", "x", "input") and all(call.type(axis).kinds & kinds.NUMBER for axis in axes):
        call.replacement = syntax.call(syntax.attribute(x.arg.value, "swapaxes"), *(axis.arg.value for axis in axes))
