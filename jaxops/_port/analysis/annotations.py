"""The type that an annotation, or the class in an `isinstance`, names."""

from typing import Any

import libcst as cst

from jaxops._port import syntax, tensors
from jaxops._port.analysis import kinds
from jaxops._port.analysis.bindings import Bindings
from jaxops._port.analysis.kinds import Type

_CLASSES = {
    "ndarray": kinds.ANY_NUMPY, "NDArray": kinds.ANY_NUMPY, "Array": kinds.ANY_NUMPY, "None": kinds.NOTHING,
    "int": Type(kinds.NUMBER, kinds.INT), "float": kinds.ANY_NUMBER, "bool": kinds.TRUTH, "str": kinds.STRING,
    "list": Type(kinds.LIST), "List": Type(kinds.LIST), "tuple": Type(kinds.TUPLE), "Tuple": Type(kinds.TUPLE),
    "dict": Type(kinds.DICT), "Dict": Type(kinds.DICT), "Mapping": Type(kinds.DICT), "set": kinds.OBJECT,
    "Sequence": Type(kinds.SEQUENCES), "Number": kinds.ANY_NUMBER,
}  # fmt: skip


def type_named(bindings: Bindings, node: Any) -> Type:
    name = bindings.imported.get(node) or bindings.builtin(node) or syntax.literal(node)
    if isinstance(name, str):
        if tensors.CLASSES.fullmatch(name) or name == "Tensor":
            return kinds.ANY_TENSOR
        return kinds.OBJECT if name.startswith("torch.") else _CLASSES.get(name.rpartition(".")[2], kinds.ANYTHING)
    if isinstance(node, cst.BinaryOperation | cst.Tuple):
        choices = [node.left, node.right] if isinstance(node, cst.BinaryOperation) else syntax.elements(node) or [node]
        return kinds.ANYTHING if node in choices else kinds.joined(type_named(bindings, x) for x in choices)
    if not isinstance(node, cst.Subscript):
        return kinds.ANYTHING
    inner = [type_named(bindings, x) for x in syntax.indices(node) if not isinstance(x, cst.Ellipsis)]
    if bindings.imported.get(node.value, "").endswith((".Optional", ".Union")):
        return kinds.joined(inner)
    outer = type_named(bindings, node.value)
    items = inner[-1:] if outer.kinds == kinds.DICT else inner
    return kinds.container(outer.kinds, items) if outer.is_only(kinds.CONTAINERS) else outer
