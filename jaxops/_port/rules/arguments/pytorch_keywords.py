"""`dim=` becomes `axis=`, and so on."""

from jaxops._port.calls import LibraryCall

# With `dim`, PyTorch's functions of these names return something else, so the call is left for a note.
_OTHER_RESULTS = ("max", "min", "sort", "split", "median", "nanmedian")


def apply(call: LibraryCall) -> None:
    for argument in call.arguments:
        meant = call.function.parameter_for(argument.keyword)
        if meant != argument.keyword and not (argument.keyword == "dim" and call.function.name in _OTHER_RESULTS):
            call.replace(argument, argument.named(meant))
    is_pytorchs = not call.context.imported(call.node.func).startswith("paddle.nn.")
    if call.spelling == "softmax" and is_pytorchs and "axis" not in call.bound:
        call.note("without an axis, this `softmax` chose one by the rank, and jaxops' takes the last: name it")
