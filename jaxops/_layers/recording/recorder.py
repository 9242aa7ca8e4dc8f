"""Turns the ops that Paddle builds into nodes on the tape, and knows which cell each of the layer's tensors is."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxops._base.traits import Aliases, Trains, Views
from jaxops._formats import pir_forms, releases
from jaxops._graph import facts
from jaxops._graph.graph import Op, Origin, Type, unary
from jaxops._graph.passes import support
from jaxops._layers import call_stack, paddle_internals, reachable
from jaxops._layers.paddle_internals import BuiltOp, OpBuilder
from jaxops._layers.recording.paths import Ending, Paths, Region, Result
from jaxops._layers.recording.tape import Cell, Memory, Tape
from jaxops._layers.tensors import imported_paddle, values_of
from jaxops._model import nesting
from jaxops._registry.records import RECORDS
from jaxops.errors import UnsupportedModelError, ValueReadError

PORTING = "Leave that part out of the layer, and port it to jaxops' functions, as docs/porting.md shows"


class Recorder:
    """For one run of `forward`."""

    def __init__(self, tape: Tape, builder: OpBuilder) -> None:
        self.tape, self.builder, self.paths = tape, builder, Paths(tape)
        self.roots: list[Any] = []  # from which the Python state that a path may change is reached
        self.used: set[str] = set()  # the variables that the layer has touched
        self._cells: dict[Any, tuple[Cell, Any]] = {}  # each keeps its tensor alive, and so its key unique
        self._has_gradient = True

    def bind(self, tensor: Any, cell: Cell) -> None:
        self._cells[self.builder.key(tensor)] = cell, tensor

    def cell(self, tensor: Any) -> Cell:
        self.catch_up()
        key = self.builder.key(tensor)
        if key not in self._cells or (self._cells[key][0].is_foreign and self._cells[key][0].left_in):
            if not self.builder.is_eager(tensor):
                raise self.unsupported("uses a result that jaxops does not compute")
            with self.builder.paused():
                values = values_of(tensor) if paddle_internals.has_values(tensor) else np.zeros(0, np.float32)
                is_trained = self._has_gradient and not tensor.stop_gradient
            # It may be the user's own parameter, of which the copy has another. As a constant it would never train.
            if is_trained and not any(part is tensor for _, part in reachable.walk(self.roots)):
                raise self.unsupported("reaches a trainable tensor from outside the layer, as through a global name")
            self.bind(tensor, cell := self.tape.new_cell(self.tape.constant(values), is_foreign=True))
            cell.memory.write_error = "writes a tensor that is no buffer of the layer. Register it as one"
        cell = self._cells[key][0]
        self.used.add(cell.name)
        return cell

    def tensor(self, cell: Cell) -> Any:
        if cell.handle is None:
            cell.handle = self.builder.placeholder(self.tape.types[cell.name])
            self.bind(cell.handle, cell)
        return cell.handle

    def operand(self, tensor: Any) -> Any:
        """What Paddle's C++ gets for each tensor of a call."""
        try:
            return self.tensor(self.cell(tensor)) if self.builder.is_tensor(tensor) else tensor
        except BaseException as error:  # C++ would put its own in its place
            self.tape.ended_by(error)
            return tensor

    def constant(self, values: np.ndarray) -> Any:
        self.catch_up()
        return self.tensor(self.tape.new_cell(self.tape.constant(values)))

    def kind(self, tensor: Any) -> Type:
        return self.tape.types[self.cell(tensor).name]

    def unsupported(self, what: str, line: str = "") -> UnsupportedModelError:
        return self.tape.ended_by(UnsupportedModelError(f"{line or call_stack.users_line()} {what}. {PORTING}"))

    def cannot_record(self, op: str) -> UnsupportedModelError:
        return self.unsupported(f"calls `{op}`, which jaxops cannot record")

    def catch_up(self) -> None:
        """Takes the ops that Paddle has built since the last time, which was just before it built them."""
        if self.tape.ending:
            raise self.tape.ending
        line, has_gradient = self.tape.origin.label, self._has_gradient
        for op in self.builder.new_ops():
            self._add(op, line, has_gradient)
        self.tape.origin, self._has_gradient = Origin(call_stack.users_line()), imported_paddle().is_grad_enabled()

    def _add(self, op: BuiltOp, line: str, has_gradient: bool) -> None:
        tape = self.tape
        cells = [[self._cells[key][0] for key in keys] for keys in op.operands]
        operands = [[tape.read(cell, has_gradient) for cell in group] for group in cells]
        read = {name: cell for names, group in zip(operands, cells) for name, cell in zip(names, group)}
        results = [[tape.new_name(kind) for _, kind in group] for group in op.results]
        node = pir_forms.translated(op.name, Origin(f"{op.name} at {line}"), operands, results, op.attrs)
        reasons = ["no such op in jaxops"]
        if node:
            known = RECORDS[node.op].schema.outputs.keys() - {"XShape"}
            node = replace(node, outputs={slot: names for slot, names in node.outputs.items() if slot in known})
            node, reasons = support.upgraded(releases.as_meant(node, paddle_internals.release()))
        if node is None or reasons:
            raise self.unsupported(f"calls `{op.name}`: {reasons[0]}", line)
        overwrites, trains = node.overwrites, facts.trait(node, Trains)
        if trains and not trains.updates and op.name.endswith("_"):
            overwrites = {node.id: operands[0][0]}
        stops = not has_gradient or all(cell.stop_gradient for cell in read.values())
        # The write clears its target's flag before Paddle looks at that.
        revived = {old: tape.current(read[old]) for old in overwrites.values() if read[old].keeps_history and not stops}
        node = tape.add(node.reading(lambda name: revived.get(name, name)) if revived else node)
        base = cells[0][0] if facts.has_trait(node, Aliases, *[Views] * paddle_internals.has_views()) else None
        for name, (tensor, kind) in zip(itertools.chain(*results), itertools.chain(*op.results)):
            if name not in node.writes():
                continue
            is_float = tape.is_inexact(name)
            if name in overwrites:
                cell = read[overwrites[name]]
                self._overwrite(cell, node, name, has_gradient, stops or not is_float)
            else:
                cell = tape.new_cell(name, stop_gradient=stops or not is_float)
                cell.handle = tensor if tape.types[name] == kind else None
                if base:
                    tape.make_view(cell, base, node, name)
            self.bind(tensor, cell)

    def _overwrite(self, cell: Cell, node: Op, result: str, has_gradient: bool, stops: bool) -> None:
        tape = self.tape
        old, new = tape.types[cell.name], tape.types[result]
        if facts.has_trait(node, Views) or (old.rank, old.dtype) != (new.rank, new.dtype):
            if cell.name in tape.graph.weight_names:
                raise self.unsupported("changes the shape or the dtype of a weight")
            base, cell.name, cell.handle, cell.is_stopped = replace(cell), result, None, False
            cell.memory, cell.steps, cell.version = Memory(result), (), 0
            if facts.has_trait(node, Views):
                tape.make_view(cell, base, node, result)
        else:
            self.write(cell, result, has_gradient, stops)

    def write(self, cell: Cell, new: str, has_gradient: bool, stops: bool = True) -> None:
        self.tape.write(cell, new, has_gradient and not (stops and cell.keeps_history))
        self.tape.explored.hides_gradients |= cell.keeps_history or not (has_gradient or cell.stop_gradient)
        if has_gradient and not stops:
            cell.stop_gradient = cell.is_stopped = False
        elif has_gradient and not cell.keeps_history:  # `new` has its own stops, and may come from an input
            cell.is_stopped = False

    def alias(self, tensor: Any, *, detached: bool) -> Any:
        """Another tensor in the same memory."""
        tape, base = self.tape, self.cell(tensor)
        name = tape.new_name(tape.types[base.name])
        node = tape.add(unary(tape.origin, "assign", tape.read(base, self._has_gradient and not detached), name))
        cell = tape.new_cell(name, stop_gradient=detached or base.stop_gradient or not self._has_gradient)
        tape.make_view(cell, base, node, name)
        return self.tensor(cell)

    def value(self, tensor: Any, use: str) -> np.ndarray:
        tape, cell = self.tape, self.cell(tensor)
        if (values := tape.value(cell)) is not None:
            return values
        if tape.explored.is_trial:
            tape.explored.hides_gradients |= not cell.stop_gradient  # an export keeps `float(y)` a tensor
            return np.ones(np.abs(self.kind(tensor).shape or np.zeros(0, int)), self.kind(tensor).dtype)
        error = ValueReadError(
            f"{tape.origin.label} reads a tensor's value into Python, by {use}. Keep it a tensor: a tensor can be an "
            "index, the end of a slice, a factor, or the condition of an `if`"
        )
        raise tape.ended_by(error)

    def decide(self, condition: Any) -> bool:
        """Of one boolean."""
        tape, cell = self.tape, self.cell(condition)
        if (known := tape.value(cell)) is not None:
            return bool(known.item())
        tape.explored.has_guessed, side = True, self.paths.decide(cell.name)
        tape.known.values[cell.name] = np.full(tape.types[cell.name].shape or (), side)
        if cell.tests and cell.tests[1] == side:
            tape.known.not_empty.add(cell.tests[0])
        return side

    def region(self, call: Callable[[], Any], arguments: Any = None) -> Any:
        """What `call` returns, whichever path it takes."""

        def caught_up() -> Any:
            outputs = call()
            self.catch_up()
            return outputs

        outputs, merged = self.paths.run(caught_up, functools.partial(self._ending, arguments))
        if not any(merged):
            return outputs
        remaining = iter(merged)

        def replaced(_: nesting.Path, leaf: Any) -> Any:
            cell = next(remaining) if self.builder.is_tensor(leaf) else None
            return self.tensor(cell) if cell else leaf

        return nesting.mapped(replaced, outputs)

    def _ending(self, arguments: Any, outputs: Any, region: Region, rest: Any) -> Ending:
        """`rest` is from an earlier run on the same path, if there was one."""
        tape = self.tape
        older = dict.fromkeys(cell for cell in tape.cells[: region.cells] if not (cell.left_in or cell.is_foreign))
        cells = [self.cell(leaf) for _, leaf in nesting.leaves(outputs) if self.builder.is_tensor(leaf)]
        owners, results = {cell.memory.owner for cell in older}, []
        uses = Counter(cell.memory.owner for cell in cells)
        for cell in cells:
            owner = cell.memory.owner
            name = tape.current(cell) if cell in older and not cell.is_stopped else tape.read(cell, has_gradient=True)
            shared = owner if owner in owners or uses[owner] > 1 else ""
            results.append(Result(name, tape.types[name], cell.stop_gradient, shared))
        shown = nesting.mapped(lambda _, leaf: "tensor" if self.builder.is_tensor(leaf) else leaf, outputs)
        flags = [
            (cell.name, cell.stop_gradient, cell.is_stopped and not cell.stop_gradient, cell.keeps_history)
            for cell in older
        ]
        seen = [shown, flags, arguments, self.roots] if self.paths.regions else [shown]
        return Ending(results, rest or reachable.state(seen, self._identity))

    def _identity(self, leaf: Any) -> Any:
        """What tells a tensor from the one in its place on another path."""
        if not self.builder.is_tensor(leaf):
            return None
        known = self._cells.get(self.builder.key(leaf))
        return known[0].name if known and not known[0].is_foreign else "foreign"
