"""The neutral graph that both file formats are read into. Ops and slots have the registry's names."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

MAX_NESTING = 32
MAX_RANK = 32


class Tensor(NamedTuple):
    """A declared input, output or weight. An open size is -1."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __str__(self) -> str:
        sizes = ", ".join("?" if size < 0 else str(size) for size in self.shape)
        return f"{printable(self.name)}: {self.dtype}[{sizes}]"


@dataclass(frozen=True)
class Node:
    op: str
    label: str  # where it is in the file, for messages
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attrs: dict[str, Any] = field(default_factory=dict)
    attr_inputs: dict[str, list[str]] = field(default_factory=dict)  # attributes that the graph computes
    version: int | None = None
    blocks: tuple["Block", ...] = ()  # of "if": then and else. Of "while": the body.

    def reads(self) -> Iterator[str]:
        for names in (*self.inputs.values(), *self.attr_inputs.values()):
            yield from names

    def writes(self) -> Iterator[str]:
        for names in self.outputs.values():
            yield from names


@dataclass(frozen=True)
class Block:
    arguments: list[str]
    nodes: list[Node]
    results: list[str]

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()

    def pruned(self, needed: set[str]) -> "Block":
        """Without the nodes and outputs that no result depends on. Adds what it reads to `needed`."""
        needed.update(self.results)
        kept = []
        for node in reversed(self.nodes):
            outputs = {slot: names for slot, names in node.outputs.items() if not needed.isdisjoint(names)}
            if outputs:
                needed.update(node.reads())
                kept.append(replace(node, outputs=outputs, blocks=tuple(b.pruned(needed) for b in node.blocks)))
        return replace(self, nodes=kept[::-1])


@dataclass(frozen=True)
class Graph:
    format: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    weights: list[Tensor]  # in the order of the weights file
    buffers: set[str]  # the weights that the file marks as not trainable
    body: Block  # its arguments are the inputs; weights go by their names
    unit_vectors: set[str] = field(default_factory=set)  # values of shape (1,), which old files have for 0-d


def declared(name: Any, shape: Any, dtype: np.dtype) -> Tensor:
    if not isinstance(name, str) or len(shape) > MAX_RANK or any(type(n) is not int or n < -1 for n in shape):
        raise ValueError(f"it declares a tensor {printable(name)} of shape {printable(shape)}")
    return Tensor(name, tuple(shape), dtype)


def printable(name: Any) -> str:
    """Text from a file, cut short and with nothing in it that a terminal would obey."""
    text = str(name)[:200]
    return text if text.isprintable() else ascii(text)
