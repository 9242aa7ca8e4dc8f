"""PyTorch's `zeros(2, 3)` and `x.permute(0, 2, 1)` get a list."""

from jaxops._port import syntax
from jaxops._port.analysis import kinds
from jaxops._port.calls import Argument, LibraryCall

_LISTS = ("shape", "perm", "repeat_times", "shape_or_dtype")


def apply(call: LibraryCall) -> None:
    names, parameters = call.function.positional, call.function.parameters
    place = next((n for n, name in enumerate(names[:2]) if name in _LISTS), None)
    if place is None or any(x.arg.star for x in call.positional[:place]) or not (sizes := call.positional[place:]):
        return
    later = [parameters[name] for name in names[place + 1 :]]
    if any(p.default is p.empty or p.name != "dtype" for p in later):
        return
    is_number = call.type(sizes[0]).is_only(kinds.NUMBER) or bool(sizes[0].arg.star)
    if later:  # `zeros(shape, dtype)` has two arguments too
        is_number = is_number and all(x.arg.star or call.type(x).kinds & kinds.NUMBER for x in sizes)
    if is_number or (len(sizes) > 1 and (not later or call.type(sizes[1]).is_only(kinds.NUMBER))):
        listed = sizes[-1].arg.with_changes(value=syntax.listed([x.arg for x in sizes]), star="")
        call.arguments[place : place + len(sizes)] = [Argument(listed, None)]
