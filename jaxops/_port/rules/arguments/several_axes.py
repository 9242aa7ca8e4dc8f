"""Paddle's `unsqueeze` inserts its axes one at a time, which jaxops' does with `sequential=True`."""

from jaxops._port import syntax
from jaxops._port.analysis import kinds
from jaxops._port.calls import LibraryCall


def apply(call: LibraryCall) -> None:
    if not call.function.has_keyword("sequential"):
        return
    axes = call.bound.get("axes") or call.bound.get("axis")
    if not (axes and (call.type(axes).is_only(kinds.NUMBER) or len(syntax.elements(axes.original) or ()) == 1)):
        call.add("sequential", "True")
