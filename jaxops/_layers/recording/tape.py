"""The nodes that are recorded so far, and what each of the layer's tensors is among them.

A tensor is a variable of the graph. A write assigns to it again, and `single_assignment` later gives each write a name.

A view has a variable of its own, and remembers the nodes that lead to it from the owner of the memory. A write to a
view is also scattered into the owner. Any other view is then stale, and is taken from the owner again when it is next
read. As in Paddle, only the tensor that was written passes a gradient to the new values.
"""

import base64
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

from jaxops._base.traits import Copies, Draws, Indexes, Reshapes, SizedByValues, Trains
from jaxops._graph import axes, facts
from jaxops._graph.graph import Block, Graph, Node, Op, Origin, Type, unary
from jaxops._graph.passes import training
from jaxops._model import arguments
from jaxops._model.recordings import Request
from jaxops._registry import call, host
from jaxops._registry.records import RECORDS
from jaxops._runtime.interpreter import Interpreter
from jaxops.errors import DynamicShapeError, ValueReadError

Step = tuple[Op, str]  # a node that makes a view, and which of its results that is
_Error = TypeVar("_Error", bound=BaseException)


class NotMergeable(BaseException):
    """The paths of the layer call `region` were merged, and what came later shows that they must stay apart."""

    def __init__(self, region: str) -> None:
        self.region = region


@dataclass(eq=False)
class Memory:
    owner: str  # the variable that has all of it
    version: int = 0
    write_error: str = ""  # why it must not be written
    is_uncertain: bool = False  # values decide which of its views are copies
    merged_in: str = ""  # the region in some of whose paths it is shared


@dataclass(eq=False)
class Cell:
    """One of the layer's tensors."""

    name: str
    memory: Memory
    steps: tuple[Step, ...] = ()  # from the owner of the memory
    version: int = 0  # of the memory, when `name` was last up to date
    stop_gradient: bool = True  # as Paddle shows it. An input has it too, though JAX may differentiate that.
    is_stopped: bool = False  # the layer's code set `stop_gradient`
    keeps_history: bool = False  # it had a gradient then, which flows again if the flag is ever cleared
    was_read: bool = False  # by an op
    is_number: bool = False  # it stands for a Python number, such as a size
    counts: str = ""  # it is 0 exactly if this selection is empty
    tests: tuple[str, bool] | None = None  # a selection, and its own value if that is not empty
    left_in: str = ""  # the merged region in one of whose paths it was made
    is_foreign: bool = False  # a real tensor that is no weight, and so a constant
    handle: Any = None  # what Paddle's ops are given for it
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass
class Knowledge:
    """What holds on the present path."""

    values: dict[str, Any]
    not_empty: set[str]  # selections


@dataclass
class Explored:
    """What the runs of one recording share."""

    is_trial: bool = False  # it only looks for what an export would lose, so any value will do for a read
    types: dict[str, Type] = field(default_factory=dict)
    scopes: dict[Any, str] = field(default_factory=dict)
    paths: dict[str, Any] = field(default_factory=dict)  # by region; see `paths.py`
    enclosing: dict[str, list[str]] = field(default_factory=dict)  # the regions around each
    not_mergeable: set[str] = field(default_factory=set)
    unifies_outputs: bool = False
    failures: list[str] = field(default_factory=list)
    modules_with_len: list[dict[str, Any]] = field(default_factory=list)
    has_guessed: bool = False  # Python was given a tensor in place of a number, or a side of a condition
    lost_in_export: set[str] = field(default_factory=set)  # values that Paddle's exporter would not compute
    hides_gradients: bool = False  # it would give other gradients

    def keep_apart(self, region: str) -> None:
        """From the next run on, the paths of that region are not merged."""
        changed = {region, *self.enclosing[region]}
        self.paths = dict(itertools.takewhile(lambda entry: entry[0] not in changed, self.paths.items()))
        if self.enclosing[region]:
            self.not_mergeable.add(region)
        elif self.unifies_outputs:
            raise ValueReadError("the paths through `forward` return other shapes, dtypes, keys or Python values")
        else:
            self.unifies_outputs = True


class Tape:
    """With all the inputs and weights among its `known.values`, it computes every node."""

    def __init__(self, graph: Graph, explored: Explored, request: Request) -> None:
        self.graph, self.explored, self.types = replace(graph, types=explored.types), explored, explored.types
        self._request, self._weight_names = request, graph.weight_names
        self.nodes: list[Node] = []
        self.cells: list[Cell] = []
        self.known = Knowledge(dict(request.values.weights) if request.values else {}, set())
        self.selections: dict[str, str] = {}  # each dynamic value's selection
        self.origin = Origin("")
        self.ending: BaseException | None = None
        self._scope, self._count = "", 0

    def ended_by(self, error: _Error) -> _Error:
        """It is raised again at each step, in case C++ or an `except` clause of the layer's swallows it."""
        self.ending = self.ending or error
        return error

    def new_name(self, kind: Type | None = None) -> str:
        """Each run gives the same names along the same path, and other names along another."""
        self._count += 1
        self.types[name := f"%{self._scope}{self._count}"] = kind or Type()
        return name

    def enter_scope(self, *identity: Any) -> None:
        self._scope, self._count = self.explored.scopes.setdefault(identity, f"{len(self.explored.scopes)}."), 0

    def new_cell(self, name: str, **settings: Any) -> Cell:
        self.cells.append(Cell(name, Memory(name), **settings))
        return self.cells[-1]

    def is_static(self, name: str) -> bool:
        return -1 not in (self.types[name].shape or ())

    def is_constant(self, name: str) -> bool:
        return name in self.known.values and not self._request.values

    def is_inexact(self, name: str) -> bool:
        return jnp.issubdtype(jnp.dtype(self.types[name].dtype), jnp.inexact)

    def insert(self, op: str, kind: Type, inputs: dict[str, str], target: str = "", /, **attrs: Any) -> str:
        name = target or self.new_name(kind)
        self.add(Op(self.origin, op, {slot: [value] for slot, value in inputs.items()}, {"Out": [name]}, attrs))
        return name

    def constant(self, values: np.ndarray, target: str = "") -> str:
        kind, data = Type(values.shape, values.dtype), base64.b64encode(values.tobytes()).decode()
        return self.insert("_constant", kind, {}, target, shape=values.shape, dtype=values.dtype.name, data=data)

    def add(self, node: Op) -> Op:
        """The node gets its known attributes as plain ones, and its results get all the sizes that are fixed."""
        values, record = self.known.values, RECORDS[node.op]
        stated = (key for key in node.attr_inputs if key in record.schema.attrs)
        known = [key for key in stated if all(isinstance(values.get(n), np.ndarray) for n in node.attr_inputs[key])]
        attrs = {key: call.computed_attribute(record, key, [values[n] for n in node.attr_inputs[key]]) for key in known}
        computed = {key: names for key, names in node.attr_inputs.items() if key not in known}
        node = replace(node, attrs=node.attrs | attrs, attr_inputs=computed, overwrites={})
        self.nodes.append(node)
        has_shapes = all(map(self.is_static, node.reads()))
        if has_shapes and all(name in values for name in facts.read_values(node)) and self._compute(node):
            if facts.has_trait(node, SizedByValues) and all(isinstance(values[n], np.ndarray) for n in node.writes()):
                self.nodes.pop()  # a selection from constants is one too
                for name in node.writes():
                    self.constant(values[name], name)
            return node
        for name in node.writes():
            values.pop(name, None)
        if has_shapes and not all(map(self.is_static, node.writes())) and not facts.has_trait(node, SizedByValues):
            self._infer_shapes(node)
        self.selections |= {name: self._selection(node, name) for name in node.writes() if not self.is_static(name)}
        return node

    def run(self, node: Op, operands: dict[str, Any]) -> list[Any]:
        return Interpreter(self.graph).block(Block([], [node], node.writes()), [], dict(operands))

    def _operands(self, node: Op) -> dict[str, Any]:
        def only_shape(kind: Type) -> Any:
            return jax.ShapeDtypeStruct(kind.shape, jax.dtypes.canonicalize_dtype(jnp.dtype(kind.dtype)))

        values = self.known.values
        return {name: values[name] if name in values else only_shape(self.types[name]) for name in node.reads()}

    def _compute(self, node: Op) -> bool:
        values, given = self.known.values, self._request.values
        if given:
            node = training.node_in_mode(
                node, self._weight_names, given.frozen, as_traced=self._request.notes.as_traced
            )
        elif facts.has_trait(node, Draws, Trains):
            return False
        operands = self._operands(node)
        if given and facts.draws(node):
            key: Any = arguments.key_if_drawn("apply", given.key, node)
            operands["key"] = jax.random.fold_in(key, len(self.nodes))
            node = replace(node, inputs=node.inputs | {"Seed": ["key"]})
        for name, value in zip(node.writes(), self.run(replace(node, on_host=True), operands)):
            if value is not None:
                values[name], self.types[name] = value, self.types[name]._replace(shape=value.shape)
        return True

    def _infer_shapes(self, node: Op) -> None:
        operands = self._operands(node)
        unknown = {name: x for name, x in operands.items() if isinstance(x, jax.ShapeDtypeStruct)}
        if facts.draws(node):
            unknown["key"], node = (
                jax.ShapeDtypeStruct((), np.int32),
                replace(node, inputs=node.inputs | {"Seed": ["key"]}),
            )
        try:
            results = jax.eval_shape(lambda traced: self.run(node, operands | traced), unknown)
        except DynamicShapeError:
            return
        self.types |= {name: self.types[name]._replace(shape=y.shape) for name, y in zip(node.writes(), results)}

    def _selection(self, node: Op, output: str) -> str:
        """The value that is empty exactly if `output` is. Knowing it spares the paths that cannot be taken."""
        dynamic = [(slot, name) for slot, names in node.inputs.items() for name in names if name in self.selections]
        if len({self.selections[name] for _, name in dynamic}) != 1 or -1 not in (
            self.types[dynamic[0][1]].shape or ()
        ):
            return output
        slot, name = dynamic[0]
        axis = (self.types[name].shape or ()).index(-1)
        keeps = (
            facts.has_trait(node, Reshapes, Indexes)
            or axes.output_axis(self.graph, node, slot, name, axis, output) is not None
        )
        return self.selections[name] if keeps else output

    def value(self, cell: Cell) -> np.ndarray | None:
        """None if it is known only when the graph runs."""
        value = self.known.values.get(self.current(cell))
        value = value.to_concrete_value() if isinstance(value, Tracer) else value
        return None if value is None else np.array(value, self.types[cell.name].dtype)

    def current(self, cell: Cell) -> str:
        """Its variable, once that has the last write to its memory."""
        if cell.left_in:
            raise self.ended_by(NotMergeable(cell.left_in))
        if cell.version != cell.memory.version and cell.name != cell.memory.owner:
            self._share(cell, cell.name, self._replayed(cell.steps, cell.memory.owner))
        cell.version = cell.memory.version
        return cell.name

    def read(self, cell: Cell, has_gradient: bool, *, copies: bool = False) -> str:
        """The value that an op gets for it. `has_gradient` is false under `no_grad`."""
        name, cell.was_read = self.current(cell), True
        is_buffer = name in self.graph.buffers and cell.stop_gradient  # a batch norm knows its statistics by name
        if (has_gradient and not cell.is_stopped) or is_buffer or not self.is_inexact(name):
            return self.insert("assign", self.types[name], {"X": name}) if copies else name
        return self.insert("_stop_gradient", self.types[name], {"X": name})

    def make_view(self, cell: Cell, base: Cell, node: Op, result: str) -> None:
        """`node` made `cell` from `base`, and shares its memory if Paddle would."""
        steps = (*base.steps, (node, result))
        view = self._in_numpy(base.memory, steps) if facts.has_trait(node, Reshapes) else None
        if view is None or not view.flags.writeable:
            cell.memory, cell.steps, cell.version = base.memory, steps, base.memory.version
        else:
            cell.memory, cell.steps, cell.version = Memory(cell.name), (), 0

    def make_contiguous(self, cell: Cell) -> None:
        self.current(cell)
        if (view := self._in_numpy(cell.memory, cell.steps)) is not None and not view.flags.c_contiguous:
            cell.memory, cell.steps, cell.version = Memory(cell.name), (), 0

    def _in_numpy(self, memory: Memory, steps: Sequence[Step]) -> np.ndarray | None:
        """The same view of a read-only array, or None if values decide it. NumPy copies just where Paddle does."""
        moving = [(node, result) for node, result in steps if not facts.has_trait(node, Copies)]
        if all(facts.has_trait(node, Reshapes) for node, _ in moving):
            return None
        owner = self.types[memory.owner]
        if not self.is_static(memory.owner) or any(
            node.attr_inputs or not self._keeps_dtype(node) for node, _ in moving
        ):
            memory.is_uncertain = True
            return None
        view = np.empty(owner.shape or (), np.uint8)
        view.flags.writeable = False
        for node, result in moving:
            record = RECORDS[node.op]
            operands = call.node_arguments(record, node.inputs, node.attrs, {}, dict.fromkeys(node.reads(), view))
            results: Any = host.run_numpy_impl(record, *operands)
            view = jax.tree.leaves(results[next(iter(node.outputs))])[node.writes().index(result)]
        return view

    def _keeps_dtype(self, node: Op) -> bool:
        return self.types[node.reads()[0]].dtype == self.types[node.id].dtype

    def _replayed(self, steps: Sequence[Step], source: str) -> str:
        for node, result in steps:
            dtype = self.types[source].dtype if self._keeps_dtype(node) else self.types[result].dtype
            names = {name: self.new_name(self.types[name]._replace(dtype=dtype)) for name in node.writes()}
            self.add(replace(node, inputs=node.inputs | {facts.first_slot(node): [source]}).writing(names.__getitem__))
            source = names[result]
        return source

    def _overwrite(self, name: str, new: str) -> None:
        self.insert("_overwritten", self.types[name], {"X": name, "New": new}, name)

    def _share(self, view: Cell, name: str, new: str) -> None:
        """A write reaches `name`, through that view. Paddle's exporter knows only of those that `detach` makes."""
        if not all(facts.has_trait(node, Copies) for node, _ in view.steps):
            self.explored.lost_in_export.add(new)
        self._overwrite(name, new)

    def write(self, cell: Cell, new: str, has_gradient: bool) -> None:
        """Without `has_gradient`, the tensor keeps the gradient that it had."""
        name, memory = self.current(cell), cell.memory
        if memory.merged_in:
            raise self.ended_by(NotMergeable(memory.merged_in))
        is_owner = name == memory.owner
        is_unsure = memory.is_uncertain or not all(self._keeps_dtype(node) for node, _ in cell.steps)
        if is_unsure and not self.explored.is_trial:
            raise self.ended_by(
                ValueReadError(f"{self.origin.label} writes memory that it may share. Write to a `clone()`")
            )
        if memory.write_error:
            raise self.ended_by(ValueError(f"{self.origin.label} {memory.write_error}"))
        if has_gradient:
            self.add(unary(self.origin, "assign", new, name))
        else:
            self._overwrite(name, new)
        if not is_owner:
            numbered = self.insert(
                "_positions", self.types[memory.owner]._replace(dtype=np.dtype(np.int32)), {"X": memory.owner}
            )
            inputs = {"X": memory.owner, "Positions": self._replayed(cell.steps, numbered), "New": name}
            self._share(cell, memory.owner, self.insert("_written_at", self.types[memory.owner], inputs))
        cell.version = memory.version = memory.version + 1
        cell.handle, cell.tests = None, None  # Paddle would infer shapes from the constant that it once was
