"""Which release of Paddle wrote a file. Some ops have changed their meaning, and a file keeps its writer's."""

from dataclasses import replace

from jaxops._graph.graph import Node
from jaxops._registry.records import RECORDS

Release = tuple[int, ...]


def of_legacy(number: int) -> Release:
    return number // 10**6, number // 1000 % 1000


def of_pir(version: int) -> Release:
    return 3, max(version - 1, 0)


def as_meant(node: Node, release: Release) -> Node:
    meanings = RECORDS[node.op].declaration.meanings if node.op in RECORDS else ()
    attrs = {name: value for old in meanings if release < old.release for name, value in old.attrs.items()}
    return replace(node, attrs=node.attrs | attrs) if attrs else node
