"""Reads Paddle 2's `.pdmodel`."""

import re
from dataclasses import replace
from typing import Any

from jaxops._base.dtypes import DTYPES
from jaxops._base.traits import Trains
from jaxops._formats import proto, releases
from jaxops._graph.graph import (
    MAX_BLOCK_DEPTH,
    UNSET,
    Block,
    Branch,
    Graph,
    Loop,
    Node,
    Op,
    Origin,
    Tensor,
    Type,
    declared_shape,
    printable,
    unary,
)
from jaxops._registry.records import RECORDS

_DENSE, _ARRAY = 7, 13
_HOLDERS = (9, 10, 15, 17)  # feed, fetch, reader and raw variables are persistable, but not stored
_VARIABLE_TYPES = (13, 14)
# The field that holds an attribute's value, by its type code.
_FIELDS = ["i", "f", "s", "ints", "floats", "strings", "b", "bools", "block", "long", "blocks", "longs", "doubles"]
_FIELDS += ["variable", "variables", "double", "scalar", "scalars"]
# The format does not mark buffers, but Paddle names them so.
_BUFFER_NAME = re.compile(r"(generated_tensor|eager_tmp|_generated_var|tmp)_\d+")


def read(data: bytes) -> Graph:
    program = proto.Program.FromString(data)
    if not program.blocks:
        raise ValueError("it holds no program")
    variables = {var.name: var for block in reversed(program.blocks) for var in block.vars}
    reader = _Reader(program, {name: _type(var) for name, var in variables.items()})
    nodes = reader.block(0, 0)

    def ends(op: str) -> list[Tensor]:
        chosen = [node for node in nodes if isinstance(node, Op) and node.op == op]
        chosen.sort(key=lambda node: node.attrs["col"])
        return [_tensor(variables[(n.outputs["Out"] if op == "feed" else n.inputs["X"])[0]]) for n in chosen]

    inputs, outputs = ends("feed"), ends("fetch")
    stored = sorted(name for name, var in variables.items() if var.persistable and var.type.kind not in _HOLDERS)
    body = [node for node in nodes if node.op not in ("feed", "fetch")]
    return Graph(
        "legacy",
        inputs,
        outputs,
        weights=[_tensor(variables[name]) for name in stored],
        buffers={name for name in stored if _BUFFER_NAME.match(name)},
        body=Block([x.name for x in inputs], body, [y.name for y in outputs]),
        types=reader.types,
    )


class _Reader:
    def __init__(self, program: Any, types: dict[str, Type]) -> None:
        self.program, self.types = program, types
        self.versions = {pair.op: pair.version.number for pair in program.op_versions.pairs}
        self.release = releases.of_legacy(program.version.number, self.versions)
        self.seen: set[int] = set()

    def block(self, number: int, depth: int) -> list[Node]:
        if depth >= MAX_BLOCK_DEPTH:
            raise ValueError(f"its control flow is nested more than {MAX_BLOCK_DEPTH} deep")
        if number in self.seen or not 0 <= number < len(self.program.blocks):
            raise ValueError(f"it is damaged: block {number} is missing, or belongs to two ops")
        self.seen.add(number)
        block, place = self.program.blocks[number], f" of block {number}" if number else ""
        arrays = (var.name for var in block.vars if var.type.kind == _ARRAY)
        nodes: list[Node] = [Op(Origin(f"the array {printable(a)}"), "create_array", {}, {"Out": [a]}) for a in arrays]
        for index, op in enumerate(block.ops):
            node = _node(index, place, op, self.versions.get(op.type, 0))
            nodes.append(self.structured(node, depth) or releases.as_meant(self.on_arrays(node), self.release))
        return nodes

    def structured(self, node: Op, depth: int) -> Node | None:
        """Control flow as the nodes that PIR has. Its blocks write outer variables, until single assignment."""

        def branches(condition: list[str], *blocks: Block) -> Branch:
            (name,), (then, otherwise) = condition, blocks
            return Branch(node.origin, name, [], then, otherwise)

        match node.op, node.inputs, node.outputs:
            case "while", {"Condition": [condition]}, _:
                body = Block([], self.block(node.attrs["sub_block"], depth + 1), [condition])
                return Loop(node.origin, condition, [], [], body)
            case "conditional_block", {"Cond": condition}, _ if node.attrs.get("is_scalar_condition"):
                body = Block([], self.block(node.attrs["sub_block"], depth + 1), [])
                return branches(condition, body, Block([], [], []))
            case "select_input", {"Mask": mask, "X": [otherwise, chosen]}, {"Out": [output]}:
                copies = (Block([], [unary(node.origin, "assign", name, output)], []) for name in (chosen, otherwise))
                return branches(mask, *copies)
            case "select_output", {"Mask": mask, "X": [source]}, {"Out": [otherwise, chosen]}:
                copies = (Block([], [unary(node.origin, "assign", source, name)], []) for name in (chosen, otherwise))
                return branches(mask, *copies)
            case "fill_constant" | "assign_value", {}, {"Out": [name]} if not node.inputs and self.is_unset(node, name):
                return unary(node.origin, "assign", UNSET, name)
        return None

    def is_unset(self, node: Op, name: str) -> bool:
        """Paddle fills a variable that only a later block sets with one value, whatever its declared shape."""
        if node.op == "assign_value":
            return name.startswith("undefined_var")
        is_zero = not node.attr_inputs and not node.attrs.get("shape") and not node.attrs.get("value")
        return is_zero and self.types[name].rank > 0 and not name.startswith("fill_constant")

    def on_arrays(self, node: Op) -> Op:
        """The format has one op for a slice of a tensor and of an array, and leaves a write's array implied."""
        if node.op == "write_to_array":
            return replace(node, inputs=node.inputs | {"Array": node.outputs["Out"]})
        if node.op != "slice" or not self.types[node.inputs["Input"][0]].is_array:
            return node
        given = {
            key: node.inputs.get(f"{key.title()}Tensor") or node.inputs.get(f"{key.title()}TensorList")
            for key in ("starts", "ends")
        }
        op, names = "slice_array", ["starts", "ends"]
        if not self.types[node.outputs["Out"][0]].is_array:
            op, names = "slice_array_dense", ["starts"]
        attrs = {key: node.attrs[key] for key in names if not given[key]}
        computed = {key: tensors for key in names if (tensors := given[key])}
        return Op(node.origin, op, {"X": node.inputs["Input"]}, node.outputs, attrs, computed)


def _type(var: Any) -> Type:
    if var.type.kind == _ARRAY:
        return Type(None, DTYPES.get(var.type.array.tensor.dtype), is_array=True)
    description = var.type.dense.tensor
    if var.type.kind != _DENSE:
        return Type()
    return Type(declared_shape(var.name, list(description.dims)), DTYPES.get(description.dtype))


def _tensor(var: Any) -> Tensor:
    description = var.type.dense.tensor
    if var.type.kind != _DENSE or description.dtype not in DTYPES:
        raise ValueError(f"{printable(var.name)} is not a dense tensor of a supported dtype")
    return Tensor(var.name, declared_shape(var.name, list(description.dims)), DTYPES[description.dtype])


def _node(index: int, place: str, op: Any, version: int) -> Op:
    inputs, outputs = ({s.name: list(s.variables) for s in slots if s.variables} for slots in (op.inputs, op.outputs))
    attrs: dict[str, Any] = {}
    attr_inputs: dict[str, list[str]] = {}
    for attr in op.attrs:
        if attr.type in _VARIABLE_TYPES:
            attr_inputs[attr.name] = list(attr.variables) or [attr.variable]
        else:
            attrs[attr.name] = _value(getattr(attr, _FIELDS[attr.type]))
    target = next((names[0] for names in outputs.values()), "")
    label = f"node {index}{place} ({printable(op.type)} -> {printable(target)})"
    scope = str(attrs.get("op_namescope", ""))
    origin = Origin(label, index, "" if scope == "/" else scope)
    name = str(op.type)
    trains = RECORDS[name].trait(Trains) if name in RECORDS else None
    if trains:  # its running statistics change only in training
        outputs = {slot: names for slot, names in outputs.items() if slot not in trains.updates.values()}
    title = f"{name} (custom)" if name.startswith("_") else name  # a file may not name the ops that only passes make
    return Op(origin, title, inputs, outputs, attrs, attr_inputs, version)


def _value(value: Any) -> Any:
    if isinstance(value, int | float | str | bytes):
        return value
    if hasattr(value, "kind"):
        return {1: value.b, 2: value.i, 3: value.r}.get(value.kind, complex(value.c.real, value.c.imag))
    return [_value(item) for item in value]
