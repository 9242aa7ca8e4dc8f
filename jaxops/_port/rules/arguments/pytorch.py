"""PyTorch's ways of calling a function, which Paddle 3 accepts too."""

import libcst as cst

from jaxops._port import syntax
from jaxops._port.analysis.kinds import Kind
from jaxops._port.calls import Argument, LibraryCall
from jaxops._port.context import Context
from jaxops._port.rules.protocol import Replacement


def swapped_axes(context: Context, original: cst.Call, call: LibraryCall) -> Replacement:
    """PyTorch's `x.transpose(1, 2)` becomes `x.swapaxes(1, 2)`."""
    if call.function.name != "transpose" or call.paddle_name == "permute" or call.is_open or len(call.arguments) != 3:
        return None
    x, *axes = call.arguments
    if x.keyword in ("", "x", "input") and all(call.type(axis).kinds & Kind.NUMBER for axis in axes):
        return syntax.call(syntax.attribute(x.arg.value, "swapaxes"), *(axis.arg.value for axis in axes))
    return None


_LISTS = ("shape", "perm", "repeat_times", "shape_or_dtype")


def spread_sizes(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """PyTorch's `zeros(2, 3)` and `x.permute(0, 2, 1)` get a list."""
    names, parameters = call.function.positional, call.function.parameters
    place = next((n for n, name in enumerate(names[:2]) if name in _LISTS), None)
    if place is None or any(x.arg.star for x in call.positional[:place]) or not (sizes := call.positional[place:]):
        return
    later = [parameters[name] for name in names[place + 1 :]]
    if any(p.default is p.empty or p.name != "dtype" for p in later):
        return
    is_number = call.type(sizes[0]).is_only(Kind.NUMBER) or bool(sizes[0].arg.star)
    if later:  # `zeros(shape, dtype)` has two arguments too
        is_number = is_number and all(x.arg.star or call.type(x).kinds & Kind.NUMBER for x in sizes)
    if is_number or (len(sizes) > 1 and (not later or call.type(sizes[1]).is_only(Kind.NUMBER))):
        listed = sizes[-1].arg.with_changes(value=syntax.listed([x.arg for x in sizes]), star="")
        call.arguments[place : place + len(sizes)] = [Argument(listed, None)]


# For a call whose second argument is the axis: PyTorch's parameters, and the function that has its meaning.
_AXIS_FIRST = {
    "gather": ("dim index", "jaxops.take_along_axis"),
    "scatter": ("dim index src", "jaxops.put_along_axis"),
    "index_select": ("dim index", None),
    "index_add": ("dim index source", None),
    "index_fill": ("dim index value", None),
}


def pytorch_order(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """Calls that Paddle 3 reads in PyTorch's order, such as `x.gather(1, index)` and `x.sum(1, True)`."""
    name, given = call.function.name, call.positional
    if name == "sum" and len(given) == 3 and isinstance(syntax.literal(given[2].original), bool):
        call.replace(given[2], given[2].named("keepdim"))
    if name not in _AXIS_FIRST or call.is_open:
        return
    is_axis_second = len(given) > 1 and len(call.arguments) > 2 and call.type(given[1]).is_only(Kind.NUMBER)
    if not (call.given("dim") or (is_axis_second and not call.given("axis"))) or (call.given("dim") and given[1:]):
        return
    order, path = _AXIS_FIRST[name]
    for argument, keyword in zip(given[1:], order.split()):
        call.replace(argument, argument.named(keyword))
    if path:
        call.use(path)
        call.add("broadcast", "False")


# With `dim`, PyTorch's functions of these names return something else, so the call is left for a note.
_OTHER_RESULTS = ("max", "min", "sort", "split", "median", "nanmedian")


def pytorch_keywords(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """`dim=` becomes `axis=`, and so on."""
    for argument in call.arguments:
        meant = call.function.parameter_for(argument.keyword)
        if meant != argument.keyword and not (argument.keyword == "dim" and call.function.name in _OTHER_RESULTS):
            call.replace(argument, argument.named(meant))
    is_pytorchs = not context.imported(original.func).startswith("paddle.nn.")
    if call.paddle_name == "softmax" and is_pytorchs and "axis" not in call.bound:
        call.note("without an axis, this `softmax` chose one by the rank, and jaxops' takes the last: name it")
