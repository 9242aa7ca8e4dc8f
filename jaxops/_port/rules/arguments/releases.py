"""Calls whose meaning Paddle has changed. Source code does not say which release it is for, and jaxops follows 3.3."""

from jaxops._port import kinds, syntax
from jaxops._port.calls import LibraryCall


def apply(call: LibraryCall) -> None:
    if difference := _difference(call):
        call.note(f"as in Paddle 3.3, {difference}")


def _difference(call: LibraryCall) -> str:
    match call.function.name:
        case "round":
            return "`round` takes a half to the even number; Paddle 2 took it away from zero"
        case "grid_sample" if call.literal("mode") == "nearest":
            return "a point halfway goes to the even pixel; Paddle 2 took it away from zero"
        case "nonzero" | "where" if call.literal("as_tuple") or (call.spelling == "where" and len(call.arguments) == 1):
            return "each array of indices has the shape (n,); Paddle 2 gave (n, 1)"
        case "norm" if (axis := call.bound.get("axis")) and call.literal("p") != "fro":
            if call.type(axis).is_only(kinds.SEQUENCES) and len(syntax.elements(axis.original) or ()) != 1:
                return "two axes give a matrix norm; for Paddle 2's, use jaxops.linalg.vector_norm"
    return ""
