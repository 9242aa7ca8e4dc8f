"""`paddle.exp` becomes `jaxops.exp`. After `import paddle.nn.functional as F`, only the import changes."""

import re

import libcst as cst

from jaxops._port import imports, library, syntax
from jaxops._port.context import Context
from jaxops._port.rules.protocol import Replacement

_OLD_DTYPE = re.compile(r"paddle\.(?:\w+\.)*(?:VarType|DataType)\.(FP|BF|FLOAT|BFLOAT|U?INT|BOOL|COMPLEX)(\d*)")


def prefix(context: Context, original: cst.Name | cst.Attribute, updated: cst.CSTNode) -> Replacement:
    name, parent = context.imported(original), context.parents[original]
    if not library.is_paddle(name) or context.tree.is_target(original):
        return None
    if old := _OLD_DTYPE.fullmatch(name):
        name = f"paddle.{ {'FP': 'float', 'BF': 'bfloat'}.get(old[1], old[1].lower()) }{old[2]}"
    is_module = name in library.MODULES
    path = library.MODULES[name] if is_module else library.counterpart(name)
    if not path or (isinstance(parent, cst.Attribute) and (is_module or _is_module_too(context, parent))):
        return None
    if not is_module and (function := library.function(path)) and not context.tree.call_of(original):
        _note_passed_on(context, original, function)
    root = syntax.root(original)
    alias = imports.translated(context.imported(root))
    if alias and root.value not in context.names_left_to_paddle:
        if alias == path:
            return cst.Name(root.value)
        if (
            isinstance(original, cst.Attribute)
            and isinstance(original.value, cst.Name)
            and f"{alias}.{original.attr.value}" == path
        ):
            return updated.with_changes(value=cst.Name(root.value))
    return context.name(path)


def _is_module_too(context: Context, parent: cst.Attribute) -> bool:
    """As `F.loss` or `paddle.tensor.stat`, of which `parent` is a member."""
    return not parent.attr.value.startswith("__") and bool(library.counterpart(context.imported(parent)))


def _note_passed_on(context: Context, node: cst.CSTNode, function: library.Function) -> None:
    for keyword, advice in {"sequential": "`sequential=True` for several axes", "key": "a `key`"}.items():
        if function.has_keyword(keyword):
            context.note(node, f"where `{function.name}` is called, give it {advice}")
