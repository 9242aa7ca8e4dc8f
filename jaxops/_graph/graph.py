"""The graph that both file formats are read into. Ops and slots have the registry's names.

A node reads and writes values by name. It may read what an earlier node wrote, in its own block or in one around it,
the arguments of those blocks, the weights, and `UNSET`. `Graph.stage` says what else holds, and `verify.py` checks it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

MAX_BLOCK_DEPTH = 32
MAX_RANK = 32
UNSET = "<unset>"  # the value of a variable that no branch or step has written yet; None when the graph runs

Slots = dict[str, list[str]]
Rename = Callable[[str], str]


class Tensor(NamedTuple):
    """What a file declares of an input, an output or a weight. A dynamic size is -1."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __str__(self) -> str:
        return f"{printable(self.name)}: {Type(self.shape, self.dtype)}"


class Type(NamedTuple):
    """What a file declares of a value. A tensor array has no shape, and nor has a value that is not described."""

    shape: tuple[int, ...] | None = None
    dtype: np.dtype | None = None
    stop_gradient: bool | None = None  # None where the file does not say
    is_array: bool = False

    @property
    def rank(self) -> int:
        return -1 if self.shape is None else len(self.shape)

    def admits(self, shape: tuple[int, ...]) -> bool:
        sizes = zip(shape, self.shape or ())
        return self.rank in (-1, len(shape)) and all(declared in (-1, size) for size, declared in sizes)

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join("?" if size < 0 else str(size) for size in self.shape)
        return f"{'?' if self.dtype is None else self.dtype}[{sizes}]"


class Origin(NamedTuple):
    """Where in the file a node comes from. The nodes that a pass makes of one op all share its origin."""

    label: str  # for messages alone
    position: int | None = None  # of the op in its block, if the file has one
    scope: str = ""  # the name scope, where the file records one


@dataclass(frozen=True)
class _Node:
    """What all kinds of node share. Each kind also lists the values that it `reads` and `writes`."""

    origin: Origin
    on_host: bool = field(default=False, kw_only=True, compare=False)  # a size or a condition needs it while tracing

    @property
    def id(self: Any) -> str:
        """Its first result, which no other node writes. A pruned graph has no node without one."""
        return self.writes()[0]

    @property
    def blocks(self) -> list["Block"]:
        return [part for part in vars(self).values() if isinstance(part, Block)]

    def with_blocks(self, change: Callable[["Block"], "Block"]) -> Self:
        blocks: dict[str, Any] = {name: change(part) for name, part in vars(self).items() if isinstance(part, Block)}
        return replace(self, **blocks) if blocks else self

    def walk(self: Any) -> Iterator["Node"]:
        """Itself, and then the nodes inside it at any depth."""
        yield self
        for block in self.blocks:
            yield from block.walk()

    def needs(self: Any) -> list[str]:
        """What it reads from outside, in its blocks too."""
        outer = (name for block in self.blocks for name in block.needs())
        return [name for name in dict.fromkeys((*self.reads(), *outer)) if name != UNSET]


@dataclass(frozen=True)
class Op(_Node):
    """A call of an op, with the values in each of its slots."""

    op: str
    inputs: Slots
    outputs: Slots
    attrs: dict[str, Any] = field(default_factory=dict)
    attr_inputs: Slots = field(default_factory=dict)  # attributes that the graph computes
    version: int | None = None  # until the graph is checked: the op's version in the file
    overwrites: dict[str, str] = field(default_factory=dict)  # until single assignment: an output's operand in place

    def reads(self) -> list[str]:
        return [name for names in (*self.inputs.values(), *self.attr_inputs.values()) for name in names]

    def writes(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names]

    def reading(self, rename: Rename) -> "Op":
        inputs, attr_inputs = rename_slots(self.inputs, rename), rename_slots(self.attr_inputs, rename)
        return replace(self, inputs=inputs, attr_inputs=attr_inputs)

    def writing(self, rename: Rename) -> "Op":
        return replace(self, outputs=rename_slots(self.outputs, rename))


@dataclass(frozen=True)
class _ControlFlow(_Node):
    condition: str
    outputs: list[str]

    def writes(self) -> list[str]:
        return self.outputs

    def writing(self, rename: Rename) -> Self:
        return replace(self, outputs=list(map(rename, self.outputs)))


@dataclass(frozen=True)
class Branch(_ControlFlow):
    """Its outputs are the results of `then` if the condition holds, and else those of `otherwise`."""

    then: "Block"
    otherwise: "Block"
    op = "if"

    def reads(self) -> list[str]:
        return [self.condition]

    def reading(self, rename: Rename) -> "Branch":
        return replace(self, condition=rename(self.condition))

    def flows(self) -> list[tuple[str, str]]:
        """The pairs of a value and one that it may become."""
        return [*zip(self.then.results, self.outputs), *zip(self.otherwise.results, self.outputs)]


class Carried(NamedTuple):
    """The four names of one variable in a loop's state."""

    first: str  # before the loop
    argument: str  # when a step begins
    result: str  # when a step ends
    last: str  # after the loop


@dataclass(frozen=True)
class Loop(_ControlFlow):
    """While the condition holds, `body` takes the state and gives the next condition, then the next state."""

    first_state: list[str]
    body: "Block"
    op = "while"

    def reads(self) -> list[str]:
        return [self.condition, *self.first_state]

    def reading(self, rename: Rename) -> "Loop":
        return replace(self, condition=rename(self.condition), first_state=list(map(rename, self.first_state)))

    @property
    def next_condition(self) -> str:
        return self.body.results[0]

    @property
    def state(self) -> list[Carried]:
        return list(map(Carried, self.first_state, self.body.arguments, self.body.results[1:], self.outputs))

    def with_state(self, state: list[Carried]) -> "Loop":
        body = Block([v.argument for v in state], self.body.nodes, [self.next_condition, *(v.result for v in state)])
        return replace(self, first_state=[v.first for v in state], body=body, outputs=[v.last for v in state])

    def flows(self) -> list[tuple[str, str]]:
        """The pairs of a value and one that it may become."""
        entering = [(source, v.argument) for v in self.state for source in (v.first, v.result)]
        return entering + [(v.argument, v.last) for v in self.state]


@dataclass(frozen=True)
class Segment(_Node):
    """Nodes that `predictor` compiles as one program. The results of `body` keep their names outside it."""

    inputs: list[str]
    body: "Block"
    static: list[str]  # the inputs that decide a shape, so that each value of them needs a program
    padded_axes: dict[str, tuple[int, ...]]  # by input: the axes that may be padded, so that sizes share a program
    op = "segment"

    def reads(self) -> list[str]:
        return self.inputs

    def writes(self) -> list[str]:
        return self.body.results


Node = Op | Branch | Loop | Segment


@dataclass(frozen=True)
class Block:
    arguments: list[str]
    nodes: list[Node]
    results: list[str]

    def walk(self) -> Iterator[Node]:
        return (each for node in self.nodes for each in node.walk())

    def ops(self) -> Iterator[Op]:
        return (node for node in self.walk() if isinstance(node, Op))

    def needs(self) -> list[str]:
        """What it reads from outside."""
        own = {UNSET, *self.arguments, *(name for node in self.nodes for name in node.writes())}
        read = (*(name for node in self.nodes for name in node.needs()), *self.results)
        return [name for name in dict.fromkeys(read) if name not in own]

    def rewritten(self, rewrite: Callable[[Node], Iterable[Node]]) -> "Block":
        """With each node, at any depth and after those inside it, replaced by the nodes that `rewrite` gives."""
        nodes = (node.with_blocks(lambda block: block.rewritten(rewrite)) for node in self.nodes)
        return replace(self, nodes=[new for node in nodes for new in rewrite(node)])


@dataclass(frozen=True)
class Graph:
    """Its `stage` says what holds of it.

    - "read": its names are the file's variables, which may be written many times, and from inside a block.
    - "assigned": each name is written once, and a value leaves a block only as one of its results.
    - "checked": also, each op is registered, has current and typed attributes, and reads only what is defined.
    """

    format: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    weights: list[Tensor]  # in the order of the weights file
    buffers: set[str]  # the weights that the file marks as not trainable
    body: Block  # its arguments are the inputs; weights go by their names
    types: Mapping[str, Type]
    stage: Literal["read", "assigned", "checked"] = "read"
    updates: Mapping[str, str] = field(default_factory=dict)  # the last value of each weight that it writes
    skipped_updates: frozenset[str] = frozenset()  # the weights that it writes by what jaxops does not support

    def type(self, name: str) -> Type:
        return self.types.get(name, Type())

    @property
    def weight_names(self) -> set[str]:
        return {weight.name for weight in self.weights}

    def with_ops(self, rewrite: Callable[[Op], Iterable[Node]], names: "FreshNames | None" = None) -> "Graph":
        """With each op replaced by the nodes that `rewrite` gives, which may write new `names`."""
        body = self.body.rewritten(lambda node: rewrite(node) if isinstance(node, Op) else [node])
        return replace(self, body=body, types=(names or self).types)


class Fetch(NamedTuple):
    """A new output for a file: what `variable` holds after the op at `position`."""

    name: str
    variable: str
    position: int
    overwritten: bool  # by a later op, so it has to be copied


class FreshNames:
    """Gives a pass names that the graph does not have yet, and collects their types."""

    def __init__(self, graph: Graph) -> None:
        self.types = dict(graph.types)
        self._counts: dict[str, int] = {}

    def like(self, name: str, **changes: Any) -> str:
        """`name#2`, then `name#3`, with the type of `name` but for `changes`."""
        new = name
        while new == name or new in self.types:
            self._counts[name] = self._counts.get(name, 1) + 1
            new = f"{name}#{self._counts[name]}"
        self.types[new] = self.types.get(name, Type())._replace(**changes)
        return new


def unary(origin: Origin, op: str, source: str, target: str, **attrs: Any) -> Op:
    return Op(origin, op, {"X": [source]}, {"Out": [target]}, attrs)


def rename_slots(slots: Slots, rename: Rename) -> Slots:
    return {slot: [rename(name) for name in names] for slot, names in slots.items()}


def declared_shape(name: Any, shape: Any) -> tuple[int, ...]:
    if not isinstance(name, str) or len(shape) > MAX_RANK or any(type(n) is not int for n in shape):
        raise ValueError(f"it declares a tensor {printable(name)} of shape {printable(shape)}")
    return tuple(max(size, -1) for size in shape)  # Paddle's shape inference multiplies dynamic sizes too


def printable(name: Any) -> str:
    """Text from a file, cut short and with nothing in it that a terminal would obey."""
    text = str(name)[:200]
    return text if text.isprintable() else ascii(text)
