"""Arguments that change no number go: `name`, the device, and what only Paddle's autograd reads."""

from jaxops._port import syntax
from jaxops._port.calls import Argument, LibraryCall

_UNNEEDED = ("name", "place", "device", "requires_grad", "pin_memory")


def apply(call: LibraryCall) -> None:
    given = call.positional
    extra = given[len(call.function.positional) :] if not (call.function.variadic or call.is_open) else []
    names = [x for x in extra if isinstance(syntax.literal(x.original), str | None) or _is_called(x, "name")]
    call.arguments = [x for x in call.arguments if x not in names and not _is_unneeded(call, x)]


def _is_called(argument: Argument, name: str) -> bool:
    return syntax.code(argument.original).rpartition(".")[2].lstrip("_") == name


def _is_unneeded(call: LibraryCall, argument: Argument) -> bool:
    value = syntax.literal(argument.original)
    if argument.keyword == "inplace" and "inplace" not in call.function.parameters:
        if value is not False and not call.is_partial:
            call.note("`inplace` is left out, so the input keeps its value: use the result")
        return True
    return argument.keyword in _UNNEEDED or (argument.keyword in ("out", "output") and value is None)
