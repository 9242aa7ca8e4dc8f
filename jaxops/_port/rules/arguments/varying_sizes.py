"""A result whose size depends on values needs `size=` under `jit`."""

from jaxops._port.calls import LibraryCall


def apply(call: LibraryCall) -> None:
    if call.function.has_keyword("size") and not (call.function.name == "where" and len(call.arguments) > 1):
        call.context.not_under_jit(call.node, f"the size of `{call.function.name}`'s result varies: give it `size=`")
