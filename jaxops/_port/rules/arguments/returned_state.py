"""What Paddle updates in place, jaxops returns."""

from jaxops._port.calls import LibraryCall


def apply(call: LibraryCall) -> None:
    if "running_mean" in call.function.parameters and call.literal("training") not in (False, None):
        call.note(
            f"in training, `{call.function.name}` returns the output, the new mean and the new variance: unpack them"
        )
    if "weight" in call.function.parameters and call.literal("max_norm") is not None:
        call.note(f"with `max_norm`, `{call.function.name}` returns the output and the new table: unpack them")
