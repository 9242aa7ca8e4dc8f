"""Calls that Paddle 3 reads in PyTorch's order, such as `x.gather(1, index)` and `x.sum(1, True)`."""

from jaxops._port import syntax
from jaxops._port.analysis import kinds
from jaxops._port.calls import LibraryCall

# For a call whose second argument is the axis: PyTorch's parameters, and the function that has its meaning.
_AXIS_FIRST = {
    "gather": ("dim index", "jaxops.take_along_axis"),
    "scatter": ("dim index src", "jaxops.put_along_axis"),
    "index_select": ("dim index", None),
    "index_add": ("dim index source", None),
    "index_fill": ("dim index value", None),
}


def apply(call: LibraryCall) -> None:
    name, given = call.function.name, call.positional
    if name == "sum" and len(given) == 3 and isinstance(syntax.literal(given[2].original), bool):
        call.replace(given[2], given[2].named("keepdim"))
    if name not in _AXIS_FIRST or call.is_open:
        return
    is_axis_second = len(given) > 1 and len(call.arguments) > 2 and call.type(given[1]).is_only(kinds.NUMBER)
    if not (call.given("dim") or (is_axis_second and not call.given("axis"))) or (call.given("dim") and given[1:]):
        return
    order, path = _AXIS_FIRST[name]
    for argument, keyword in zip(given[1:], order.split()):
        call.replace(argument, argument.named(keyword))
    if path:
        call.use(path)
        call.add("broadcast", "False")
