"""A call of `paddle._legacy_C_ops`, as PaddleDetection makes for anchors and NMS. Paddle cannot build those ops.

Such a call is an op description as the registry has them: the inputs in Paddle's order, and then each attribute's name
and value. So the node is made here, and our own op gives the types of its results.
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxops._base.traits import Aliases, Draws, SizedByValues, Trains, Views
from jaxops._graph import facts
from jaxops._graph.graph import Op, Type
from jaxops._graph.passes import support
from jaxops._layers import paddle_internals
from jaxops._layers.recording.recorder import Recorder
from jaxops._layers.recording.tape import Tape
from jaxops._layers.tensors import imported_paddle
from jaxops._model import nesting
from jaxops._registry.records import RECORDS, is_op, padded_name


def legacy_op(recorder: Recorder, name: str, *arguments: Any) -> Any:
    tape, has_gradient = recorder.tape, imported_paddle().is_grad_enabled()
    input_slots, output_slots = paddle_internals.legacy_slots(name)
    if not (is_op(name) and output_slots):
        raise recorder.cannot_record(name)
    given, attributes = dict(zip(input_slots, arguments)), arguments[len(input_slots) :]
    cells = {slot: [recorder.cell(x) for _, x in nesting.leaves(xs)] for slot, xs in given.items() if xs is not None}
    inputs = {slot: [tape.read(cell, has_gradient) for cell in group] for slot, group in cells.items()}
    outputs = {slot: [tape.new_name()] for slot in output_slots if slot in RECORDS[name].schema.outputs}
    attrs = dict(zip(attributes[::2], attributes[1::2], strict=True))
    node, reasons = support.upgraded(Op(tape.origin, name, inputs, outputs, attrs))
    if reasons or not _only_computes(node):
        raise recorder.cannot_record(name)
    tape.types |= _result_types(tape, node)
    tape.add(node)
    stops = not has_gradient or all(cell.stop_gradient for group in cells.values() for cell in group)

    def tensor(result: str) -> Any:
        return recorder.tensor(tape.new_cell(result, stop_gradient=stops or not tape.is_inexact(result)))

    tensors = tuple(tensor(*outputs[slot]) if slot in outputs else None for slot in output_slots)
    return tensors[0] if len(tensors) == 1 else tensors


def _only_computes(node: Op) -> bool:
    """Whether it gives single new tensors, whose ranks follow from its inputs' shapes."""
    sized, slots = facts.trait(node, SizedByValues), RECORDS[node.op].schema.outputs
    if facts.has_trait(node, Aliases, Views, Trains, Draws) or any(facts.static_reads(node)):
        return False
    return not any(slots[slot].repeated for slot in node.outputs) and (sized is None or sized.padded is not None)


def _result_types(tape: Tape, node: Op) -> dict[str, Type]:
    """A size is dynamic if it changes with the inputs' dynamic sizes, or counts the rows that the op selects."""
    sized = facts.trait(node, SizedByValues)
    traced = replace(node, op=padded_name(node.op)) if sized else node

    def results(dynamic_size: int) -> list[Any]:
        def abstract(kind: Type) -> Any:
            return jax.ShapeDtypeStruct([dynamic_size if n == -1 else n for n in kind.shape or ()], kind.dtype)

        with jax.enable_x64():
            operands = {name: abstract(tape.types[name]) for name in node.reads()}
            return jax.eval_shape(lambda operands: tape.run(traced, operands), operands)

    types, small = {}, results(2)
    large = small if all(map(tape.is_static, node.reads())) else results(3)
    for (slot, (name,)), first, second in zip(node.outputs.items(), small, large):
        shape = [size if size == other else -1 for size, other in zip(first.shape, second.shape)]
        types[name] = Type((-1, *shape[1:]) if sized and slot in sized.slots else tuple(shape), np.dtype(first.dtype))
    return types
