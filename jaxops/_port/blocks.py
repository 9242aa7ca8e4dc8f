"""Takes a decorator off a function, or a context manager off a block."""

from collections.abc import Callable
from typing import Any

import libcst as cst

from jaxops._port import syntax
from jaxops._port.context import Context
from jaxops._port.rewriting import comment_line


def switch_name(context: Context, node: cst.CSTNode) -> str:
    """The dotted name of a decorator or a context manager, called or not."""
    return context.imported(node.func if isinstance(node, cst.Call) else node)


def without_decorators(original: cst.FunctionDef, updated: cst.FunctionDef, goes: Callable[[Any], bool]) -> Any:
    # A rewritten decorator is a new node, and is known by its line's end, which no rule touches.
    gone = {x.trailing_whitespace for x in original.decorators if goes(x.decorator)}
    kept = [x for x in updated.decorators if x.trailing_whitespace not in gone]
    return updated.with_changes(decorators=kept) if gone else None


def without_items(original: cst.With, updated: cst.With, goes: Callable[[Any], bool]) -> Any:
    """If no item is left, the block's statements take its place."""
    gone = {x.item.func if isinstance(x.item, cst.Call) else x.item for x in original.items if goes(x.item)}
    kept = [x for x in updated.items if (x.item.func if isinstance(x.item, cst.Call) else x.item) not in gone]
    if not gone:
        return None
    if kept:
        return updated.with_changes(items=[*kept[:-1], kept[-1].with_changes(comma=updated.items[-1].comma)])
    block = updated.body if isinstance(updated.body, cst.IndentedBlock) else cst.IndentedBlock([])
    return [*updated.leading_lines, *comment_line(block.header), *syntax.lines(updated.body), *block.footer]
