"""With `sorted=False`, Paddle's `topk` has no fixed order, and jaxops' is sorted."""

from jaxops._port.calls import LibraryCall


def apply(call: LibraryCall) -> None:
    if call.function.name == "topk" and call.literal("sorted") is False:
        call.note("these come sorted, and in Paddle in no fixed order")
