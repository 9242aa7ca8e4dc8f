"""Where one element is read or written twice, jaxops' gradient is the true one, and Paddle's is not."""

from jaxops._port.calls import LibraryCall


def apply(call: LibraryCall) -> None:
    if call.function.path in ("jaxops.as_strided", "jaxops.unfold"):
        call.note("where windows overlap, their gradients add up; Paddle keeps only one")
    updates = call.bound.get("updates") if call.function.name == "scatter" else None
    if updates and call.type(updates).may_have_gradient and call.literal("overwrite") is not False:
        call.note("where an index repeats, only the last write gets a gradient; Paddle gives one to each")
