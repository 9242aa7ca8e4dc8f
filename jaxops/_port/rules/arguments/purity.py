"""What a pure function takes and returns, and what it has no use for."""

import libcst as cst

from jaxops._port import syntax
from jaxops._port.analysis.kinds import Kind
from jaxops._port.calls import Argument, LibraryCall
from jaxops._port.context import Context

_UNNEEDED = ("name", "place", "device", "requires_grad", "pin_memory")


def unneeded(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """Arguments that change no number go: `name`, the device, and what only Paddle's autograd reads."""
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


def several_axes(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """Paddle's `unsqueeze` inserts its axes one at a time, which jaxops' does with `sequential=True`."""
    if not call.function.has_keyword("sequential"):
        return
    axes = call.bound.get("axes") or call.bound.get("axis")
    if not (axes and (call.type(axes).is_only(Kind.NUMBER) or len(syntax.elements(axes.original) or ()) == 1)):
        call.add("sequential", "True")


def random_keys(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """A call that draws random numbers needs a key, which only its author can pass down."""
    keyword = next(filter(call.function.has_keyword, ("key", "dropout_key")), None)
    if not keyword:
        return
    rates = [call.literal(name) for name in ("p", "dropout", "dropout_p") if name in call.function.parameters]
    is_optional = call.function.parameters[keyword].default is None
    if not (is_optional and (call.literal("training") is False or 0 in rates or "random_u" in call.bound)):
        otherwise = ", or `training=False`" * ("training" in call.function.parameters)
        call.note(f"`{call.function.name}` draws random numbers: give it a jax.random.key as `{keyword}=`{otherwise}")


def returned_state(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """What Paddle updates in place, jaxops returns."""
    if "running_mean" in call.function.parameters and call.literal("training") not in (False, None):
        call.note(
            f"in training, `{call.function.name}` returns the output, the new mean and the new variance: unpack them"
        )
    if "weight" in call.function.parameters and call.literal("max_norm") is not None:
        call.note(f"with `max_norm`, `{call.function.name}` returns the output and the new table: unpack them")


def varying_sizes(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """A result whose size depends on values needs `size=` under `jit`."""
    if call.function.has_keyword("size") and not (call.function.name == "where" and len(call.arguments) > 1):
        context.not_under_jit(original, f"the size of `{call.function.name}`'s result varies: give it `size=`")
