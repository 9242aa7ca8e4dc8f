"""`paddle.Tensor` in an annotation, an `isinstance` or a call, and layers and dtypes in an annotation."""

import re

import libcst as cst

from jaxops._port import layers, library, syntax, tensors
from jaxops._port.analysis.kinds import Kind
from jaxops._port.context import Context
from jaxops._port.rules.protocol import Replacement

_IN_TEXT = re.compile(r"(?<![\w.])(?:\w+\.)*(?:Tensor|Variable)\b")


def _is_class(context: Context, node: cst.CSTNode) -> bool:
    return bool(tensors.CLASSES.fullmatch(context.imported(node)))


def _is_in_annotation(context: Context, node: cst.CSTNode) -> bool:
    """Or in a type's alias."""
    return any(
        isinstance(outer, cst.Annotation)
        or (isinstance(outer, cst.Subscript) and context.imported(outer.value).startswith("typing."))
        for outer in context.tree.ancestors(node)
    )


def _is_sole_class(context: Context, call: cst.Call | None) -> bool:
    given = syntax.positional(call) if call and context.builtin(call.func) == "isinstance" else []
    return len(given) == 2 and _is_class(context, given[1])


def named(context: Context, original: cst.Name | cst.Attribute, updated: cst.CSTNode) -> Replacement:
    name = context.imported(original)
    if library.is_paddle(name) and _is_in_annotation(context, original):
        if layers.BASE.fullmatch(name) or layers.is_parameter_free(name):
            return context.name("typing.Callable")
        if name in ("paddle.dtype", "paddle.framework.dtype.dtype", "paddle._typing.DTypeLike"):
            return context.name("jax.typing.DTypeLike")
    if not _is_class(context, original) or isinstance(parent := context.parents[original], cst.Attribute):
        return None
    if context.tree.call_of(original) or _is_sole_class(context, context.tree.call_taking(original)):
        return None
    if isinstance(parent, cst.ComparisonTarget | cst.Comparison):
        context.note(original, "no array's type is `jax.Array` itself: ask jaxops.is_tensor")
    return None if isinstance(context.parents[parent], cst.ClassDef) else context.name("jax.Array")


def quoted(context: Context, original: cst.SimpleString, updated: cst.SimpleString) -> Replacement:
    def replaced(found: re.Match[str]) -> str:
        first, dot, rest = found[0].partition(".")
        is_class = tensors.CLASSES.fullmatch(context.import_named(first) + dot + rest)
        return syntax.code(context.name("jax.Array")) if is_class else found[0]

    if not (re.search(r"Tensor|Variable|paddle\.", original.value) and _is_in_annotation(context, original)):
        return None
    if "paddle." in (text := _IN_TEXT.sub(replaced, original.value)):
        context.note(original, "this type is Paddle's: name another")
    return None if text == original.value else updated.with_changes(value=text)


def called(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    if _is_sole_class(context, original):
        return context.call("jaxops.is_tensor", updated.args[0].value)
    if not _is_class(context, original.func) or len(syntax.positional(original)) != 1 or len(original.args) != 1:
        return None
    given = context.types[original.args[0].value]
    if given.is_only(Kind.SEQUENCES):
        return context.call("jaxops.to_tensor", updated.args[0].value, cst.SimpleString('"float32"'))
    return context.call("jaxops.to_tensor", updated.args[0].value) if given.is_only(Kind.ARRAYS) else None
