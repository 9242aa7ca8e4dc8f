"""Rebuilds a tree from its leaves up. What no rule changes stays the same object, and no comment is lost."""

from collections.abc import Callable, Collection
from typing import Any

import libcst as cst

from jaxops._port import syntax

# From a node as it was, and with its children rewritten, to what replaces it. A statement may become a list of them.
Edit = Callable[[Any, Any], Any]


class Rewriter:
    def __init__(self, edit: Edit, untouched: Collection[Any] = ()) -> None:
        self.edit, self.untouched = edit, untouched
        self.became: dict[Any, Any] = {}

    def rewritten(self, node: cst.CSTNode) -> Any:
        if node in self.untouched:
            return node
        changes = {}
        for name in syntax.fields(node.__class__):
            value = getattr(node, name)
            if isinstance(value, tuple | list):
                new = [self.rewritten(item) for item in value]
                if any(a is not b for a, b in zip(new, value)):
                    changes[name] = [part for item in new for part in (item if isinstance(item, list) else [item])]
            elif isinstance(value, cst.CSTNode) and (new := self.rewritten(value)) is not value:
                changes[name] = new
        if "body" in changes and isinstance(node, cst.IndentedBlock | cst.Module):
            changes["body"], changes["footer"] = _attached(changes["body"], node.footer)
        result = self.edit(node, node.with_changes(**changes) if changes else node)
        if result is node:
            return node
        if isinstance(result, cst.SimpleStatementLine) and isinstance(node, cst.SimpleStatementLine) and changes:
            result = _as_lines(result, is_one=len(node.body) == 1)
        if isinstance(node, cst.BaseStatement):
            result = _with_lost_comments(node, result if isinstance(result, list) else [result])
            result = result[0] if len(result) == 1 and isinstance(result[0], cst.BaseStatement) else result
        self.became[node] = result
        return result


def comment_line(whitespace: cst.TrailingWhitespace) -> list[cst.EmptyLine]:
    return [cst.EmptyLine(comment=whitespace.comment)] if whitespace.comment else []


def _as_lines(line: cst.SimpleStatementLine, is_one: bool) -> list[Any]:
    """A statement that became several gets a line for each, and one that is gone leaves the lines above it."""
    if not line.body:
        return [*line.leading_lines, *comment_line(line.trailing_whitespace)]
    if not is_one:
        return [line]
    return [line.with_changes(body=line.body[:1]), *(cst.SimpleStatementLine([x]) for x in line.body[1:])]


def _attached(items: list[Any], footer: Any) -> tuple[list[Any], list[Any]]:
    """Loose comments and empty lines go to the next statement, or to the end of the block."""
    statements: list[Any] = []
    loose: list[Any] = []
    for item in items:
        if isinstance(item, cst.EmptyLine):
            loose.append(item)
            continue
        if loose and (item.leading_lines or not statements) and not any(line.comment for line in loose):
            loose = []  # or they would pile up
        statements.append(item.with_changes(leading_lines=[*loose, *item.leading_lines]) if loose else item)
        loose = []
    return statements, [*(loose if any(line.comment for line in loose) else ()), *footer]


def _with_lost_comments(original: cst.CSTNode, results: list[Any]) -> list[Any]:
    """A comment among arguments that were dropped goes above the statement."""
    if not (before := _own_comments(original)):
        return results
    after = {node for result in results for node in syntax.walk(result, True) if isinstance(node, cst.Comment)}
    if not (lost := [cst.EmptyLine(comment=comment) for comment in before if comment not in after]):
        return results
    if results and isinstance(first := results[0], cst.SimpleStatementLine | cst.BaseCompoundStatement):
        return [first.with_changes(leading_lines=[*first.leading_lines, *lost]), *results[1:]]
    return [*lost, *results]


def _own_comments(statement: cst.CSTNode) -> list[cst.Comment]:
    """Not those of the blocks inside it, nor the lines above it."""
    parts = syntax.children(statement, layout=True)
    own = (x for x in parts if not isinstance(x, cst.IndentedBlock | cst.If | cst.Else | cst.EmptyLine))
    return [node for part in own for node in syntax.walk(part, True) if isinstance(node, cst.Comment)]
