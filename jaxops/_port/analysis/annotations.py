"""The type that an annotation, or the class in an `isinstance`, names."""

import libcst as cst

from jaxops._port import syntax, tensors
from jaxops._port.analysis import kinds
from jaxops._port.analysis.bindings import Bindings
from jaxops._port.analysis.kinds import Dtype, Kind, Type

_CLASSES = {
    "ndarray": kinds.ANY_NUMPY, "NDArray": kinds.ANY_NUMPY, "Array": kinds.ANY_NUMPY, "None": kinds.NOTHING,
    "int": Type(Kind.NUMBER, Dtype.INT), "float": kinds.ANY_NUMBER, "bool": kinds.TRUTH, "str": kinds.STRING,
    "list": Type(Kind.LIST), "List": Type(Kind.LIST), "tuple": Type(Kind.TUPLE), "Tuple": Type(Kind.TUPLE),
    "dict": Type(Kind.DICT), "Dict": Type(Kind.DICT), "Mapping": Type(Kind.DICT), "set": kinds.OBJECT,
    "Sequence": Type(Kind.SEQUENCES), "Number": kinds.ANY_NUMBER,
}  # fmt: skip


def type_named(bindings: Bindings, node: cst.CSTNode) -> Type:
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
    items = inner[-1:] if outer.kinds == Kind.DICT else inner
    return kinds.container(outer.kinds, items) if outer.is_only(Kind.CONTAINERS) else outer
