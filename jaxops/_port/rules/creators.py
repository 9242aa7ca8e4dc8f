"""`x.new_zeros(shape)` becomes `jaxops.zeros(shape, dtype=x.dtype)`."""

from typing import Any

import libcst as cst

from jaxops._port import library, syntax, tensors
from jaxops._port.calls import Argument, LibraryCall, arguments_of
from jaxops._port.context import Context, rule
from jaxops._port.methods import tensor_method
from jaxops._port.rules import arguments


@rule(cst.Call)
def creator(context: Context, original: Any, updated: Any) -> Any:
    name = tensor_method(context, original, updated)
    if name not in tensors.CREATORS or not (function := library.function(f"jaxops.{name.removeprefix('new_')}")):
        return None
    call = LibraryCall(context, original, name, function, arguments_of(original, updated))
    if not call.given("dtype"):
        call.arguments.append(Argument(syntax.keyword("dtype", syntax.attribute(updated.func.value, "dtype")), None))
    return arguments.ported(call, updated, context.name(function.path))
