"""`_legacy_C_ops.argsort(x, "axis", 0)` describes an op by its inputs and attributes, which the registry runs."""

from typing import Any

import libcst as cst

from jaxops import registry
from jaxops._port import library, syntax
from jaxops._port.context import Context
from jaxops._port.rules.protocol import Replacement


def described(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    found = library.DIRECT_OP.fullmatch(context.imported(original.func))
    given = [syntax.on_one_line(x) for x in syntax.positional(updated)]
    if not found or found["op"] not in registry.names() or len(given) != len(updated.args):
        return None
    schema = registry.schema(found["op"])
    count = next((n for n, x in enumerate(given) if isinstance(syntax.literal(x), str)), 0)
    slots = [name for name, slot in schema.inputs.items() if count == len(schema.inputs) or not slot.optional]
    names, values = given[count::2], given[count + 1 :: 2]
    if len(slots) != count or len(names) != len(values) or not all(syntax.literal(x) in schema.attrs for x in names):
        return None
    inputs, attributes = _dict(map(_quoted, slots), given), _dict(names, values)
    outputs = context.call("jaxops.registry.run", _quoted(schema.name), inputs, attributes)
    if len(schema.outputs) == 1:
        return syntax.subscript(outputs, _quoted(*schema.outputs))
    match context.parents[original]:
        case cst.Assign(targets=[target]) if len(syntax.elements(target.target) or ()) == len(schema.outputs):
            return syntax.call(syntax.attribute(outputs, "values"))
    return None


def _quoted(name: str) -> cst.SimpleString:
    return cst.SimpleString(f'"{name}"')


def _dict(keys: Any, values: Any) -> cst.Dict:
    return cst.Dict([cst.DictElement(key, value) for key, value in zip(keys, values)])
