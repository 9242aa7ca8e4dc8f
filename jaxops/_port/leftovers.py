"""Gives a note to each use of Paddle that no rule replaced."""

from typing import Any

import libcst as cst

from jaxops._api.advice import advice
from jaxops._port import library, syntax
from jaxops._port.context import Context


def noted(context: Context, result: syntax.Tree, became: dict[Any, Any]) -> list[cst.Name]:
    """The names that still stand for Paddle."""
    remaining, parents = [], context.parents
    for node, name in context.bindings.imported.items():
        if not library.is_paddle(name) or isinstance(parents[node], cst.Attribute):
            continue
        if (root := syntax.root(node)) in result.parents:
            remaining.append(root)
            context.note(root, "stays in Paddle, for from_layer" if node in context.kept_nodes else _advice(name))
    for scope in context.classes.kept:
        text = "has parameters, or layers that may, so it stays in Paddle: pass it to jaxops.from_layer"
        context.note(scope.node.name, f"`{scope.node.name.value}` {text}")
    for node in context.kept_nodes:
        if isinstance(node, cst.Name) and (used := context.classes.defined(node)) and used.node in became:
            context.note(node, f"`{node.value}` is now JAX code, so give from_layer this layer from the original file")
    return remaining


def _advice(name: str) -> str:
    said = advice(name.removeprefix("paddle.")) or "has no counterpart: write it with other functions of jaxops"
    return f"`{name}` {said}"
