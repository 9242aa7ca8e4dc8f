"""An `nn.Layer` without parameters becomes a plain class, whose call runs `forward`."""

import re
from typing import Any

import libcst as cst

from jaxops._port import layers, library, syntax
from jaxops._port.analysis.bindings import Scope
from jaxops._port.context import Context
from jaxops._port.rules.protocol import Replacement

_CALL = "def __call__(self, *args, **kwargs):\n    return self.forward(*args, **kwargs)\n"
_LAYERS_ALONE = re.compile(r"(named_)?(children|buffers)|apply|eval|train|to|full_name|_dtype|_sub_layers|register_\w+")
_IF_PARAMETERS = "has parameters, keep this layer in Paddle, and pass it to jaxops.from_layer"


def _is_base(context: Context, node: cst.CSTNode) -> bool:
    return bool(layers.BASE.fullmatch(context.imported(node)))


def _layer_around(context: Context, node: cst.CSTNode) -> Scope | None:
    owner = context.classes.owner_of(context.scope(node))
    return owner if owner and context.classes.is_layer(owner) else None


def plain_class(context: Context, original: cst.ClassDef, updated: cst.ClassDef) -> Replacement:
    scope, named = context.bindings.scopes[original], [context.imported(x.value) for x in original.bases]
    if not context.classes.is_layer(scope):
        return None
    is_built_on = context.classes.inherited_layer(scope)
    if not (is_built_on or any(map(layers.BASE.fullmatch, named))):
        for name in (name for name in named if name and not library.is_paddle(name)):
            context.note(original.name, f"if `{name.rpartition('.')[2]}` {_IF_PARAMETERS}")
        return None
    bases = [
        now for old, now in zip(original.bases, updated.bases) if not (is_built_on or _is_base(context, old.value))
    ]
    if bases and not updated.keywords:
        bases[-1] = bases[-1].with_changes(comma=updated.bases[-1].comma)
    brackets = {} if bases or updated.keywords else dict.fromkeys(("lpar", "rpar"), cst.MaybeSentinel.DEFAULT)
    result = updated.with_changes(bases=bases, **brackets)
    if context.families_with_mode & {None, context.classes.family(scope)} and "training" not in scope.bindings:
        flag = cst.parse_statement("training = True")
        result = syntax.with_statements_first(result, [flag], is_spaced=True)
    if context.classes.method(scope, "__call__"):
        return result
    body = syntax.lines(result.body)
    return syntax.with_lines(
        result, [*body, cst.parse_statement(_CALL).with_changes(leading_lines=[cst.EmptyLine(False)])]
    )


def inherited_statement(context: Context, original: cst.Expr, updated: cst.Expr) -> Replacement:
    call: Any = original.value.elt if isinstance(original.value, cst.ListComp) else original.value
    method = syntax.method_name(call)
    if method not in ("__init__", "register_buffer") or not (owner := _layer_around(context, call)):
        return None
    receiver, bases = call.func.value, owner.node.bases
    if method == "register_buffer" and context.types[receiver].instance_of:
        given = [syntax.code(x) for x in syntax.positional(call)]
        is_nameless = len(given) > 1 and given[0] == f"{given[1]}.name"  # Paddle made that up, so no code reads it
        return [] if is_nameless else _buffer(context, updated.value) if call is original.value else None
    is_super = isinstance(receiver, cst.Call) and context.builtin(receiver.func) == "super"
    return [] if method == "__init__" and _is_base(context, bases[0].value if is_super else receiver) else None


def _buffer(context: Context, call: Any) -> Any:
    given = dict(zip(("name", "tensor"), syntax.positional(call))) | syntax.keywords(call)
    if not given.keys() >= {"name", "tensor"}:
        return None
    if isinstance(name := syntax.literal(given["name"]), str) and syntax.is_name(name):
        return syntax.assignment(syntax.attribute(call.func.value, name), syntax.on_one_line(given["tensor"]))
    return cst.Expr(context.python("setattr", call.func.value, given["name"], given["tensor"]))


def inherited_member(context: Context, original: cst.Attribute, updated: cst.Attribute) -> Replacement:
    name, owner = original.attr.value, context.types[original.value].instance_of
    if not owner or owner in context.classes.kept:
        return None
    if not (_LAYERS_ALONE.fullmatch(name) and context.classes.is_layer(owner)):
        return None
    if not context.classes.method(owner, name) and not context.inference.is_attribute(owner, name):
        advice = "set `.training`" if name in ("eval", "train") else "write what it did"
        context.note_if_kept(original, f"a plain class has no `.{name}`: {advice}")
    return None


def inherited_call(context: Context, original: cst.Attribute, updated: cst.Attribute) -> Replacement:
    """`super().__call__` ran `forward`."""
    match original:
        case cst.Attribute(value=cst.Call() as parent, attr=cst.Name("__call__")):
            owner = context.builtin(parent.func) == "super" and _layer_around(context, original)
            if owner and _is_base(context, owner.node.bases[0].value):
                return syntax.dotted(f"{next(iter(context.scope(original).parameters), 'self')}.forward")
    return None


def foreign_sublayer(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    name = context.imported(original.func)
    is_class = syntax.is_class_name(name.rpartition(".")[2]) and context.may_be_tensor(original)
    is_in_layer = is_class and not library.is_paddle(name) and _layer_around(context, original)
    if is_in_layer and context.scope(original).node.name.value == "__init__":
        context.note(original, f"if `{name.rpartition('.')[2]}` {_IF_PARAMETERS}")
    return None
