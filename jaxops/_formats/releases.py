"""Which release of Paddle wrote a file. Some ops have changed their meaning, and a file keeps its writer's."""

from collections.abc import Collection
from dataclasses import replace

from jaxops._graph.graph import Op
from jaxops._registry.records import RECORDS

Release = tuple[int, ...]


def of_legacy(number: int, versioned: Collection[str]) -> Release:
    """From a `.pdmodel`'s version number, and the ops that its writer had versions of.

    A development build stamps 0, and Paddle 3 can pass on an older number. The versioned ops are the writer's own:
    `round` got its first version in 3.0, and 3.1 dropped `data_norm`. Nothing tells 3.1 from later releases.
    """
    if number < 3_000_000 and "round" in versioned:
        return (3, 0) if "data_norm" in versioned else (3, 3)
    return (number // 10**6, number // 1000 % 1000) if number else (2, 6)


def of_pir(version: int) -> Release:
    return 3, max(version - 1, 0)


def as_meant(node: Op, release: Release) -> Op:
    meanings = RECORDS[node.op].declaration.meanings if node.op in RECORDS else ()
    attrs = {name: value for old in meanings if release < old.release for name, value in old.attrs.items()}
    return replace(node, attrs=node.attrs | attrs) if attrs else node
