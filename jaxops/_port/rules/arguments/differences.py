"""Notes on calls whose numbers may differ from those that Paddle gave."""

from typing import Any

import libcst as cst

from jaxops._port import syntax
from jaxops._port.analysis import widths
from jaxops._port.analysis.kinds import Dtype, Kind
from jaxops._port.calls import LibraryCall
from jaxops._port.context import Context

FLOAT64_NOTE = "float64 is computed in 32 bits: if that is too coarse, turn on jax_enable_x64"


def is_wide(dtype: Any) -> bool:
    return (dtype.attr.value if isinstance(dtype, cst.Attribute) else syntax.literal(dtype)) in ("float64", "double")


def wide_floats(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """Code that asks for float64 gets float32, unless JAX's x64 mode is on."""
    if (dtype := call.bound.get("dtype")) and is_wide(dtype.arg.value):
        call.note(FLOAT64_NOTE)


def integer_angles(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """Paddle converts angles in their own dtype, unless that is int32 or int64. jaxops always gives floats."""
    if call.function.name not in ("deg2rad", "rad2deg") or not (x := call.bound.get("x")):
        return
    if call.type(x).dtypes == Dtype.BOOL or widths.narrow_dtypes(context, x.original):
        call.note(f"`{call.function.name}` gives floats; Paddle kept booleans and integers of 8 or 16 bits")


def releases(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """Calls whose meaning Paddle has changed. The code does not name its release, and jaxops follows 3.3."""
    if difference := _difference(call):
        call.note(f"as in Paddle 3.3, {difference}")


def _difference(call: LibraryCall) -> str:
    match call.function.name:
        case "round":
            return "`round` takes a half to the even number; Paddle 2 took it away from zero"
        case "grid_sample" if call.literal("mode") == "nearest":
            return "a point halfway goes to the even pixel; Paddle 2 took it away from zero"
        case "nonzero" | "where" if call.literal("as_tuple") or (
            call.paddle_name == "where" and len(call.arguments) == 1
        ):
            return "each array of indices has the shape (n,); Paddle 2 gave (n, 1)"
        case "norm" if (axis := call.bound.get("axis")) and call.literal("p") != "fro":
            if call.type(axis).is_only(Kind.SEQUENCES) and len(syntax.elements(axis.original) or ()) != 1:
                return "two axes give a matrix norm; for Paddle 2's, use jaxops.linalg.vector_norm"
        case "binary_cross_entropy_with_logits" if call.literal("pos_weight") is not None:
            return "`pos_weight` weighs the positive term; Paddle 2.6 weighed only its logarithm"
        case "cross_entropy" if _may_ignore_negatives(call):
            return "with a negative `ignore_index`, the mean counts the ignored labels; Paddle 2.6 left them out"
        case "gather" if call.literal("axis") not in (0, None) and call.type(call.arguments[0]).may_have_gradient:
            return "`gather` has its true gradient; Paddle 2.6's was wrong along any axis but the first"
        case "divide" if (x := call.bound.get("x")) and not call.type(x).dtypes & Dtype.FLOAT:
            return "`divide` of integers gives floats; Paddle 2 truncated"
        case "cumsum" if _adds_up_int16(call):
            return "`cumsum` of int16 gives wider integers; Paddle 2 kept int16, and wrapped"
        case "clip" if _clips_integers_by_floats(call):
            return "`clip` of integers by a float gives floats; Paddle 2 kept integers"
        case "full" if isinstance(call.literal("fill_value"), bool) and call.literal("dtype") is None:
            return "`full` of a boolean gives booleans; Paddle 2 gave floats"
        case "uniform" if "min" not in call.bound:
            return "`min` is 0 unless it is given; Paddle 2 had -1"
        case "vsplit":
            return "a list holds the places to cut; Paddle 2 took sizes"
        case "dropout" if len(call.positional) > 4:
            return "the fifth argument is `inplace`; if it is Paddle 2's `mode`, name it"
        case _ if call.literal("return_mask") and call.literal("ceil_mode"):
            return "`ceil_mode` holds with `return_mask` too; Paddle 2 ignored it"
    return ""


def _may_ignore_negatives(call: LibraryCall) -> bool:
    """The default of -100 counts only in a file that has that number."""
    if call.literal("reduction") in ("none", "sum") or call.literal("soft_label") is True:
        return False
    if "ignore_index" not in call.bound:
        return -100 in call.context.numbers
    return not isinstance(index := call.literal("ignore_index"), int) or index < 0


def _adds_up_int16(call: LibraryCall) -> bool:
    is_widened = "x" in call.bound and call.literal("dtype") is None and not syntax.method_name(call.node).endswith("_")
    return is_widened and bool(widths.narrow_dtypes(call.context, call.bound["x"].original) & widths.INT16)


def _clips_integers_by_floats(call: LibraryCall) -> bool:
    is_integer = "x" in call.bound and call.type(call.bound["x"]).dtypes == Dtype.INT
    return is_integer and any(isinstance(call.literal(bound), float) for bound in ("min", "max"))


def true_gradients(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """Where jaxops' gradient is the true one and Paddle's is not, as when one element is read or written twice."""
    if call.function.path in ("jaxops.as_strided", "jaxops.unfold"):
        call.note("where windows overlap, their gradients add up; Paddle keeps only one")
    updates = call.bound.get("updates") if call.function.name == "scatter" else None
    if updates and call.type(updates).may_have_gradient and call.literal("overwrite") is not False:
        call.note("where an index repeats, only the last write gets a gradient; Paddle gives one to each")
    bounds = [call.bound.get(name) for name in ("min", "max")] if call.function.name == "clip" else []
    if any(bound and call.type(bound).kinds == Kind.TENSOR and call.type(bound).may_have_gradient for bound in bounds):
        call.note("a tensor as a bound gets a gradient, and in Paddle none: put it in `jax.lax.stop_gradient`")


def unsorted_topk(context: Context, original: cst.Call, call: LibraryCall) -> None:
    """With `sorted=False`, Paddle's `topk` has no fixed order, and jaxops' is sorted."""
    if call.function.name == "topk" and call.literal("sorted") is False:
        call.note("these come sorted, and in Paddle in no fixed order")
