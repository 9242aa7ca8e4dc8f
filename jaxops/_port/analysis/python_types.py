"""The types of Python's own literals, built-in functions and methods."""

from typing import Any

import libcst as cst

from jaxops._port import syntax
from jaxops._port.analysis import kinds
from jaxops._port.analysis.kinds import ANYTHING, Dtype, Kind, Type, container, item_of, joined

KEY = Type(Kind.NUMBER | Kind.TEXT | Kind.TUPLE | Kind.OTHER)  # of a dict
_Types = dict[Any, Type]
_BUILTINS = {
    "len": kinds.SIZE, "round": kinds.ANY_NUMBER, "bytearray": kinds.OBJECT,
    "int": Type(Kind.NUMBER, Dtype.INT), "float": Type(Kind.NUMBER, Dtype.FLOAT),
    "bool": kinds.TRUTH, "isinstance": kinds.TRUTH, "hasattr": kinds.TRUTH, "any": kinds.TRUTH, "all": kinds.TRUTH,
    "str": kinds.STRING, "repr": kinds.STRING, "set": kinds.OBJECT, "slice": kinds.OBJECT, "type": kinds.OBJECT,
    "open": Type(Kind.LIST, item=kinds.STRING), "range": Type(Kind.LIST, item=Type(Kind.NUMBER, Dtype.INT)),
}  # fmt: skip


def of_display(node: cst.CSTNode, types: _Types) -> Type:
    """Of a literal, a comprehension, or a choice between values."""
    match node:
        case cst.Integer():
            return Type(Kind.NUMBER, Dtype.INT, node.evaluated_value != 0)
        case cst.BaseNumber():
            return Type(Kind.NUMBER, Dtype.FLOAT, True)
        case cst.BaseString():
            return kinds.STRING
        case cst.List() | cst.Tuple():
            parts = [
                item_of(types[e.value]) if isinstance(e, cst.StarredElement) else types[e.value] for e in node.elements
            ]
            return container(
                Kind.LIST if isinstance(node, cst.List) else Kind.TUPLE, parts, syntax.elements(node) is not None
            )
        case cst.Dict():
            return container(
                Kind.DICT, (types[e.value] if isinstance(e, cst.DictElement) else ANYTHING for e in node.elements)
            )
        case cst.ListComp() | cst.GeneratorExp():
            return container(Kind.LIST, [types[node.elt]])
        case cst.DictComp():
            return container(Kind.DICT, [types[node.value]])
        case cst.Set() | cst.SetComp() | cst.Ellipsis():
            return kinds.OBJECT
        case cst.UnaryOperation():
            return kinds.TRUTH if isinstance(node.operator, cst.Not) else types[node.expression]
        case cst.BooleanOperation():
            return kinds.join(types[node.left], types[node.right])
        case cst.IfExp():
            return kinds.join(types[node.body], types[node.orelse])
        case cst.NamedExpr():
            return types[node.value]
    return ANYTHING


def of_builtin(name: str, call: cst.Call, types: _Types) -> Type:
    given = [types[value] for value in syntax.positional(call)]
    if name in _BUILTINS or any(argument.star for argument in call.args):
        return _BUILTINS.get(name, ANYTHING)
    items = [KEY if x.kinds == Kind.DICT else item_of(x) for x in given]
    match name:
        case "list" | "sorted" | "reversed" | "tuple":
            return container(Kind.TUPLE if name == "tuple" else Kind.LIST, items)
        case "dict":
            return container(
                Kind.DICT, [ANYTHING] if given else [types[value] for value in syntax.keywords(call).values()]
            )
        case "zip" | "enumerate":
            parts = items if name == "zip" else [Type(Kind.NUMBER, Dtype.INT), *items[:1]]
            return container(Kind.LIST, [container(Kind.TUPLE, parts, is_fixed=True)])
        case "max" | "min" | "sum":
            found = items[0] if len(given) == 1 else joined(given)
            return found._replace(dtypes=Dtype.ANY) if name == "sum" and found.dtypes == Dtype.BOOL else found
        case "abs":
            return joined(given)
    return ANYTHING


def of_method(name: str, call: cst.Call, receiver: Type) -> Type:
    """Of a method of anything but a tensor, or of one that leaves tensors behind."""
    if receiver.is_only(Kind.ARRAYS):
        leaving = {
            "item": Type(Kind.NUMBER, receiver.dtypes),
            "tolist": Type(Kind.LIST | Kind.NUMBER, item=Type(Kind.LIST | Kind.NUMBER)),
        }
        sizes = {"dim": kinds.SIZE, "ndimension": kinds.SIZE, "size": kinds.SIZE if call.args else kinds.SHAPE}
        return (leaving | sizes).get(name, kinds.ANY_NUMPY)
    if receiver.is_only(Kind.TEXT | Kind.OTHER) and receiver.kinds & Kind.TEXT:
        return (
            Type(Kind.LIST, item=kinds.STRING)
            if "split" in name
            else Type(Kind.TEXT if name[0] != "i" else Kind.NUMBER)
        )
    match name:
        case "copy" if receiver.kinds != Kind.OTHER:
            return receiver
        case "items":
            return container(Kind.LIST, [container(Kind.TUPLE, [KEY, item_of(receiver)], is_fixed=True)])
        case "values" | "keys":
            return container(Kind.LIST, [KEY if name == "keys" else item_of(receiver)])
        case "get" | "pop":
            return kinds.join(item_of(receiver), ANYTHING if len(call.args) > 1 and receiver.item else kinds.NOTHING)
    return ANYTHING
