"""Changes a `.pdmodel`. Protobuf keeps the fields that we do not read, so Paddle finds all that it wrote."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxops._formats import proto
from jaxops._formats.edits import kept_ops
from jaxops._graph.graph import Fetch

_INT, _BLOCK, _BLOCKS = 0, 8, 10  # types of attributes
_FETCH_HOLDER = 10


parse = proto.Program.FromString


def encode(program: Any) -> bytes:
    return program.SerializeToString()


def cut(program: Any, positions: set[int], fetches: Sequence[Fetch]) -> None:
    main = program.blocks[0]
    variables = {var.name: var for block in reversed(program.blocks) for var in block.vars}
    holder = next(var.name for var in main.vars if var.type.kind == _FETCH_HOLDER)
    copies, ends = defaultdict(list), []
    for column, fetch in enumerate(fetches):
        name = fetch.variable
        if fetch.overwritten or name != fetch.name:
            name = fetch.name
            while name in variables:
                name += "#1"
            variables[name] = main.vars.add(name=name, type=variables[fetch.variable].type)
            copies[fetch.position].append(_op("assign", fetch.variable, name))
        ends.append(_op("fetch", name, holder))
        ends[-1].attrs.add(name="col", type=_INT, i=column)

    def reads(op: Any) -> list[str]:
        """Control flow lists variables that its blocks never read, and Paddle wants those written too."""
        return [name for name in _names(op.inputs) if name in variables and not variables[name].persistable]

    feeds = {position for position, op in enumerate(main.ops) if op.type == "feed"}
    ops = kept_ops(main.ops, positions | feeds, copies, (), reads, lambda op: _names(op.outputs)) + ends
    blocks = {number for op in _walk(program, ops) for number in _blocks_of(op)}
    used = {name for op in _walk(program, ops) for name in _mentioned(op)}
    for number, block in enumerate(program.blocks):
        # Blocks go by their numbers, so one that is cut away stays, empty.
        _refill(block.ops, ops if number == 0 else list(block.ops) if number in blocks else [])
        _refill(block.vars, [var for var in block.vars if var.name in used])


def reshape(program: Any, shapes: Mapping[str, tuple[int, ...]]) -> None:
    for var in (var for block in program.blocks for var in block.vars if var.name in shapes):
        var.type.dense.tensor.dims[:] = shapes[var.name]


def rename(program: Any, weights: Mapping[str, str]) -> None:
    for block in program.blocks:
        for var in block.vars:
            var.name = weights.get(var.name, var.name)
        for slot in (slot for op in block.ops for slot in (*op.inputs, *op.outputs)):
            slot.variables[:] = [weights.get(name, name) for name in slot.variables]


def _op(kind: str, source: str, target: str) -> Any:
    inputs, outputs = [{"name": "X", "variables": [source]}], [{"name": "Out", "variables": [target]}]
    return proto.Op(type=kind, inputs=inputs, outputs=outputs)


def _names(slots: Any) -> list[str]:
    return [name for slot in slots for name in slot.variables]


def _mentioned(op: Any) -> list[str]:
    return _names([*op.inputs, *op.outputs, *op.attrs]) + [attr.variable for attr in op.attrs]


def _blocks_of(op: Any) -> list[int]:
    single = [attr.block for attr in op.attrs if attr.type == _BLOCK]
    return single + [number for attr in op.attrs if attr.type == _BLOCKS for number in attr.blocks]


def _walk(program: Any, ops: Sequence[Any]) -> Iterator[Any]:
    waiting, seen = list(ops), {0}
    while waiting:
        op = waiting.pop()
        yield op
        for number in set(_blocks_of(op)) - seen:
            seen.add(number)
            waiting += program.blocks[number].ops


def _refill(field: Any, messages: list[Any]) -> None:
    encoded = [message.SerializeToString() for message in messages]
    del field[:]
    for item in encoded:
        field.add().MergeFromString(item)
