"""`x.new_zeros(shape)` becomes `jaxops.zeros(shape, dtype=x.dtype)`."""

import libcst as cst

from jaxops._port import library, syntax, tensors
from jaxops._port.calls import Argument, LibraryCall, arguments_of
from jaxops._port.context import Context
from jaxops._port.methods import tensor_method
from jaxops._port.rules import arguments
from jaxops._port.rules.protocol import Replacement


def creator(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    name = tensor_method(context, original, updated)
    if name not in tensors.CREATORS or not (function := library.function(f"jaxops.{name.removeprefix('new_')}")):
        return None
    call = LibraryCall(context, original, name, function, arguments_of(original, updated))
    if not call.given("dtype"):
        call.arguments.append(
            Argument(syntax.keyword("dtype", syntax.attribute(syntax.receiver(updated), "dtype")), None)
        )
    return arguments.ported(call, updated, context.name(function.path))
