"""The graph that both file formats are read into. Ops and slots have the registry's names."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

MAX_NESTING = 32
MAX_RANK = 32
UNDEFINED = ""  # among a block's results or a loop's first state: a variable that nothing has written yet


class Tensor(NamedTuple):
    """What a file declares of a value. An open size is -1."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __str__(self) -> str:
        sizes = ", ".join("?" if size < 0 else str(size) for size in self.shape)
        return f"{printable(self.name)}: {self.dtype}[{sizes}]"


class Type(NamedTuple):
    """Of one value. A tensor array has no shape, and nor has a value that the file does not describe."""

    shape: tuple[int, ...] | None = None
    dtype: np.dtype | None = None
    stop_gradient: bool | None = None  # None where the file does not say
    is_array: bool = False

    @property
    def rank(self) -> int:
        return -1 if self.shape is None else len(self.shape)


class Origin(NamedTuple):
    """Of a node: its op's position in the file's block, and its layer's path where the file records one."""

    position: int
    layer: str


@dataclass(frozen=True)
class Node:
    """A registered op, or one of three structures.

    - "if" reads `Condition`, and gives as `Out` the results of its first block, or else its second.
    - "while" reads `Condition` and the first state `X`. Its block takes the state, and gives the next condition and
      state. `Out` is the last state.
    - "stretch", which only `predictor` makes, is a block that is compiled as one program.
    """

    op: str
    label: str  # where it is in the file, for messages
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attrs: dict[str, Any] = field(default_factory=dict)
    attr_inputs: dict[str, list[str]] = field(default_factory=dict)  # attributes that the graph computes
    version: int | None = None
    blocks: tuple["Block", ...] = ()
    overwrites: dict[str, str] = field(default_factory=dict)  # until single assignment: an output's operand in place
    on_host: bool = False  # a size or a condition needs its result while tracing

    def reads(self) -> Iterator[str]:
        for names in (*self.inputs.values(), *self.attr_inputs.values()):
            yield from names

    def writes(self) -> Iterator[str]:
        for names in self.outputs.values():
            yield from names

    def reading(self, rename: Callable[[str], str]) -> "Node":
        return replace(self, inputs=renamed(self.inputs, rename), attr_inputs=renamed(self.attr_inputs, rename))

    def needs(self) -> list[str]:
        """What it reads from outside, in its blocks too."""
        outer = (name for block in self.blocks for name in block.needs())
        return [name for name in dict.fromkeys((*self.reads(), *outer)) if name != UNDEFINED]


@dataclass(frozen=True)
class Block:
    """Its nodes may read any value of the blocks around it."""

    arguments: list[str]
    nodes: list[Node]
    results: list[str]

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()

    def needs(self) -> list[str]:
        own = {UNDEFINED, *self.arguments, *(name for node in self.nodes for name in node.writes())}
        read = (*(name for node in self.nodes for name in node.needs()), *self.results)
        return [name for name in dict.fromkeys(read) if name not in own]

    def rewritten(self, rewrite: Callable[[Node], Iterable[Node]]) -> "Block":
        """With each node, at any depth and in order, replaced by those that `rewrite` gives for it."""
        nodes: list[Node] = []
        for node in self.nodes:
            blocks = tuple(block.rewritten(rewrite) for block in node.blocks)
            nodes += rewrite(replace(node, blocks=blocks) if blocks else node)
        return replace(self, nodes=nodes)


@dataclass(frozen=True)
class Graph:
    """After `single_assignment`, each name in it is written once."""

    format: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    weights: list[Tensor]  # in the order of the weights file
    buffers: set[str]  # the weights that the file marks as not trainable
    body: Block  # its arguments are the inputs; weights go by their names
    types: Mapping[str, Type]
    updates: Mapping[str, str] = field(default_factory=dict)  # the last value of each weight that it writes
    origins: Mapping[str, Origin] = field(default_factory=dict)  # by a node's label
    skipped_updates: frozenset[str] = frozenset()  # the weights that it writes by what jaxops does not support

    def type(self, name: str) -> Type:
        return self.types.get(name, Type())


class Fetch(NamedTuple):
    """A new output: what `variable` holds after the op at `position`."""

    name: str
    variable: str
    position: int
    overwritten: bool  # by a later op, so it has to be copied


class Names:
    """Gives a pass names that the graph does not have yet, and collects their types."""

    def __init__(self, graph: Graph) -> None:
        self.types = dict(graph.types)
        self._counts: dict[str, int] = {}

    def like(self, name: str, **changes: Any) -> str:
        """`name#2`, then `name#3`, with the type of `name`."""
        new = name
        while new == name or new in self.types:
            self._counts[name] = self._counts.get(name, 1) + 1
            new = f"{name}#{self._counts[name]}"
        self.types[new] = self.types.get(name, Type())._replace(**changes)
        return new


def unary(op: str, label: str, source: str, target: str, **attrs: Any) -> Node:
    return Node(op, label, {"X": [source]}, {"Out": [target]}, attrs)


def renamed(slots: Mapping[str, list[str]], rename: Callable[[str], str]) -> dict[str, list[str]]:
    return {slot: [rename(name) for name in names] for slot, names in slots.items()}


def fits(shape: tuple[int, ...], declared: tuple[int, ...]) -> bool:
    return len(shape) == len(declared) and all(fixed in (-1, size) for size, fixed in zip(shape, declared))


def checked_shape(name: Any, shape: Any) -> tuple[int, ...]:
    if not isinstance(name, str) or len(shape) > MAX_RANK or any(type(n) is not int for n in shape):
        raise ValueError(f"it declares a tensor {printable(name)} of shape {printable(shape)}")
    return tuple(max(size, -1) for size in shape)  # Paddle's shape inference multiplies open sizes too


def declared(name: Any, shape: Any, dtype: np.dtype) -> Tensor:
    return Tensor(name, checked_shape(name, shape), dtype)


def printable(name: Any) -> str:
    """Text from a file, cut short and with nothing in it that a terminal would obey."""
    text = str(name)[:200]
    return text if text.isprintable() else ascii(text)
