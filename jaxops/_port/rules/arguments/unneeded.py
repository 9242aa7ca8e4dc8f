"""Arguments that change no number go: `name`, the device, and what only Paddle's autograd reads."""

from jaxops._port import syntax
from jaxops._port.calls import Argument, LibraryCall

_UNNEEDED = ("name", "place", "device", "requires_grad", "pin_memory")


def apply(call: LibraryCall) -> None:
    given = call.positional
    extra = given[len(call.function.positional) :] if not (call.function.variadic or call.is_open) else []
    names = [x for x in extra if isinstance(syntax.literal(x.original), str | None) or _is_called(x, "name")]
    flag = call.given("inplace") or call.bound.get("inplace")
    is_mode = flag and isinstance(syntax.literal(flag.original), str)  # which Paddle 2's `dropout` has in that place
    if flag and not is_mode and syntax.literal(flag.original) is not False:
        effect = "changes nothing" if "inplace" in call.function.parameters else "is left out"
        call.note(f"`inplace` {effect}, so the input keeps its value: use the result")
    call.arguments = [x for x in call.arguments if x not in names and not _is_unneeded(call, x)]


def _is_called(argument: Argument, name: str) -> bool:
    return syntax.code(argument.original).rpartition(".")[2].lstrip("_") == name


def _is_unneeded(call: LibraryCall, argument: Argument) -> bool:
    value = syntax.literal(argument.original)
    if argument.keyword == "inplace" and "inplace" not in call.function.parameters:
        return True
    return argument.keyword in _UNNEEDED or (argument.keyword in ("out", "output") and value is None)
