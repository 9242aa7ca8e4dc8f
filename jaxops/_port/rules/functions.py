"""The arguments of a call of one of Paddle's functions."""

import libcst as cst

from jaxops._port import library
from jaxops._port.calls import LibraryCall, arguments_of
from jaxops._port.context import Context
from jaxops._port.rules import arguments
from jaxops._port.rules.protocol import Replacement


def function(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    name = context.imported(original.func)
    if not library.is_paddle(name) or original in context.written or not (found := library.function_for(name)):
        return None
    call = LibraryCall(context, original, name.rpartition(".")[2], found, arguments_of(original, updated))
    return arguments.ported(call, updated, updated.func)
