"""Reads Paddle 2's `.pdmodel`."""

import re
from typing import Any

from jaxops._base.dtypes import DTYPES
from jaxops._formats import proto
from jaxops._graph.graph import Block, Graph, Node, Tensor, declared, printable

_DENSE = 7
_HOLDERS = (9, 10, 15, 17)  # feed, fetch, reader and raw variables are persistable, but not stored
_VARIABLE_TYPES = (13, 14)
# The field that holds an attribute's value, by its type code.
_FIELDS: tuple[str, ...] = (
    "i",
    "f",
    "s",
    "ints",
    "floats",
    "strings",
    "b",
    "bools",
    "block",
    "long",
    "blocks",
    "longs",
)
_FIELDS += ("doubles", "variable", "variables", "double", "scalar", "scalars")
# The format does not mark buffers, but Paddle names them so.
_BUFFER_NAME = re.compile(r"(generated_tensor|eager_tmp|_generated_var|tmp)_\d+")
# Paddle 3 changed what these ops mean, under the same description. A file keeps its writer's meaning.
_PADDLE_2 = {
    "round": {"half_away_from_zero": True},
    "grid_sampler": {"half_away_from_zero": True},
    "strided_slice": {"minus_one_runs_to_start": True},
    "bilinear_interp_v2": {"size_one_takes_first": True},
    "bicubic_interp_v2": {"size_one_takes_first": True},
    "set_value": {"minus_one_runs_to_start": True},
}


def read(data: bytes) -> Graph:
    program = proto.Program.FromString(data)
    if not program.blocks:
        raise ValueError("it holds no program")
    variables = {var.name: var for var in program.blocks[0].vars}
    versions = {pair.op: pair.version.number for pair in program.op_versions.pairs}
    nodes = [_node(index, op, versions.get(op.type, 0)) for index, op in enumerate(program.blocks[0].ops)]
    for node in nodes if program.version.number < 3_000_000 else ():
        node.attrs.update(_PADDLE_2.get(node.op, {}))

    def ends(op: str) -> list[Tensor]:
        chosen = sorted((node for node in nodes if node.op == op), key=lambda node: node.attrs["col"])
        return [_tensor(variables[(n.outputs["Out"] if op == "feed" else n.inputs["X"])[0]]) for n in chosen]

    inputs, outputs = ends("feed"), ends("fetch")
    stored = {
        var.name: var
        for block in program.blocks
        for var in block.vars
        if var.persistable and var.type.kind not in _HOLDERS
    }
    body = [node for node in nodes if node.op not in ("feed", "fetch")]
    return Graph(
        "legacy",
        inputs,
        outputs,
        weights=[_tensor(stored[name]) for name in sorted(stored)],
        buffers={name for name in stored if _BUFFER_NAME.match(name)},
        body=Block([x.name for x in inputs], body, [y.name for y in outputs]),
        unit_vectors={name for name, var in variables.items() if var.type.dense.tensor.dims == [1]},
    )


def _tensor(var: Any) -> Tensor:
    description = var.type.dense.tensor
    if var.type.kind != _DENSE or description.dtype not in DTYPES:
        raise ValueError(f"{printable(var.name)} is not a dense tensor of a supported dtype")
    return declared(var.name, list(description.dims), DTYPES[description.dtype])


def _node(index: int, op: Any, version: int) -> Node:
    inputs, outputs = ({s.name: list(s.variables) for s in slots if s.variables} for slots in (op.inputs, op.outputs))
    attrs: dict[str, Any] = {}
    attr_inputs: dict[str, list[str]] = {}
    for attr in op.attrs:
        if attr.type in _VARIABLE_TYPES:
            attr_inputs[attr.name] = list(attr.variables) or [attr.variable]
        else:
            attrs[attr.name] = _value(getattr(attr, _FIELDS[attr.type]))
    target = next((names[0] for names in outputs.values()), "")
    label = f"node {index} ({printable(op.type)} -> {printable(target)})"
    return Node(str(op.type), label, inputs, outputs, attrs, attr_inputs, version)


def _value(value: Any) -> Any:
    if isinstance(value, int | float | str | bytes):
        return value
    if hasattr(value, "kind"):  # a complex scalar, kind 4, becomes a value that no attribute accepts
        return {1: value.b, 2: value.i, 3: value.r}.get(value.kind, "a complex number")
    return [_value(item) for item in value]
