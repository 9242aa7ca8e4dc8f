"""Where jaxops' gradient is the true one and Paddle's is not, as when one element is read or written twice."""

from jaxops._port.analysis.kinds import TENSOR
from jaxops._port.calls import LibraryCall


def apply(call: LibraryCall) -> None:
    if call.function.path in ("jaxops.as_strided", "jaxops.unfold"):
        call.note("where windows overlap, their gradients add up; Paddle keeps only one")
    updates = call.bound.get("updates") if call.function.name == "scatter" else None
    if updates and call.type(updates).may_have_gradient and call.literal("overwrite") is not False:
        call.note("where an index repeats, only the last write gets a gradient; Paddle gives one to each")
    bounds = [call.bound.get(name) for name in ("min", "max")] if call.function.name == "clip" else []
    if any(bound and call.type(bound).kinds == TENSOR and call.type(bound).may_have_gradient for bound in bounds):
        call.note("a tensor as a bound gets a gradient, and in Paddle none: put it in `jax.lax.stop_gradient`")
