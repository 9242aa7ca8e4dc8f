"""Rewrites the imports, once it is known what the ported code uses and what is left of Paddle."""

import itertools
from typing import Any

import libcst as cst

from jaxops._port import library, syntax
from jaxops._port.analysis.bindings import imported_by, source_of
from jaxops._port.context import Context

_STILL_NEEDED = "remove this with the last use of Paddle"
_Import = cst.Import | cst.ImportFrom


def translated(name: str) -> str | None:
    """What an import of this module or function becomes, under the same name."""
    path = library.MODULES.get(name) or library.counterpart(name)
    is_renamed = name.rpartition(".")[2] in library.PYTORCH_NAMES
    return None if path == "jaxops" or is_renamed else path


class Imports:
    """If only code inside functions still needs Paddle, its imports move there, so that the file imports without it."""

    def __init__(self, context: Context, module: cst.Module, remaining: list[cst.Name]) -> None:
        self.context, self.tree = context, syntax.Tree(module)
        self.needed = {name.value for name in remaining}
        self.before: dict[Any, list[Any]] = {}  # for a statement, the imports to put above it
        top = [x for line in module.body if isinstance(line, cst.SimpleStatementLine) for x in line.body]
        aliases = [(x, alias) for x in top if isinstance(x, _Import) for alias in _aliases(x)]
        self.paddles = [(x, alias) for x, alias in aliases if library.is_paddle(imported_by(x, alias)[1])]
        self.top, present = set(top), {imported_by(*pair) for pair in aliases}
        if any(imported_by(*pair)[1] == "paddle" for pair in self.paddles):
            context.name("jaxops")
        self.new = [_statement(name, path) for path, name in context.modules.items() if (name, path) not in present]
        self.new.sort(key=lambda x: (syntax.code(x).split()[1].startswith("jaxops"), syntax.code(x)))
        self.first = self.paddles[0][0] if self.paddles else None
        self.moves = not context.classes.kept and all(map(self._statement_in_function, remaining))
        if self.moves:
            self._move(remaining)

    def edit(self, original: cst.CSTNode, updated: Any) -> Any:
        if isinstance(original, _Import):
            return self._rewritten(original)
        if original in self.before:
            first, *rest = (cst.SimpleStatementLine([x]) for x in self.before[original])
            blank = [line for line in updated.leading_lines if not line.comment]
            comments = [line for line in updated.leading_lines if line.comment]
            return [first.with_changes(leading_lines=blank), *rest, updated.with_changes(leading_lines=comments)]
        if isinstance(original, cst.Module) and self.new and not self.first:
            start = next((n for n, line in enumerate(updated.body) if not _is_preamble(line)), len(updated.body))
            new, rest = [cst.SimpleStatementLine([x]) for x in self.new], list(updated.body[start:])
            if rest and not start:  # what stood first had no empty lines above it
                rest[0] = rest[0].with_changes(leading_lines=[cst.EmptyLine(), cst.EmptyLine(), *rest[0].leading_lines])
            return updated.with_changes(body=[*updated.body[:start], *new, *rest])
        return updated

    def _statement_in_function(self, name: cst.Name) -> Any:
        """The statement around it, in a block of a function."""
        outward = [name, *self.tree.ancestors(name)]
        pairs = list(itertools.pairwise(outward))
        is_late = any(isinstance(outer, cst.FunctionDef) and isinstance(x, cst.IndentedBlock) for x, outer in pairs)
        return is_late and next(inner for inner, outer in pairs if isinstance(outer, cst.IndentedBlock))

    def _move(self, remaining: list[cst.Name]) -> None:
        having: set[tuple[Any, str]] = set()  # blocks in which the name is imported already
        order = {node: n for n, node in enumerate(syntax.walk(next(iter(self.tree.parents))))}
        for name in sorted(remaining, key=order.__getitem__):
            statement = self._statement_in_function(name)
            if not any((block, name.value) in having for block in self.tree.ancestors(statement)):
                having.add((self.tree.parents[statement], name.value))
                for source, alias in (pair for pair in self.paddles if imported_by(*pair)[0] == name.value):
                    moved = _only(source, [alias]).deep_clone()
                    self.before.setdefault(statement, []).append(moved)
                    self.context.note_if_kept(moved, _STILL_NEEDED)

    def _rewritten(self, statement: _Import) -> Any:
        if isinstance(statement, cst.ImportFrom) and isinstance(statement.names, cst.ImportStar):
            if library.is_paddle(source_of(statement)):
                self.context.note(statement, "names from `*` are not followed: import each by name, and port again")
            return statement
        kept, new = [], list(self.new) if statement is self.first else []
        for alias in _aliases(statement):
            name, path = imported_by(statement, alias)
            if not library.is_paddle(path):
                kept.append(alias)
            elif name in self.needed and not (self.moves and statement in self.top):
                kept.append(alias)
                self.context.note(alias.name, _STILL_NEEDED)
            elif (target := translated(path)) and name not in self.context.names_left_to_paddle:
                new.append(_statement(name, target, isinstance(statement, cst.ImportFrom)))
        rest = [statement] if len(kept) == len(_aliases(statement)) else [_only(statement, kept)] if kept else []
        return statement if rest == [statement] and not new else [*rest, *_merged(new)]


def _aliases(statement: _Import) -> list[cst.ImportAlias]:
    return [] if isinstance(statement.names, cst.ImportStar) else list(statement.names)


def _only(statement: _Import, aliases: list[cst.ImportAlias]) -> Any:
    names = [alias.with_changes(comma=cst.MaybeSentinel.DEFAULT) for alias in aliases]
    return cst.Import(names) if isinstance(statement, cst.Import) else cst.ImportFrom(statement.module, names)


def _statement(name: str, path: str, is_from: bool = False) -> Any:
    module, _, member = path.rpartition(".") if is_from else ("", "", path)
    names = [cst.ImportAlias(syntax.dotted(member), None if name == member else cst.AsName(cst.Name(name)))]
    return cst.ImportFrom(syntax.dotted(module), names) if is_from else cst.Import(names)


def _merged(statements: list[Any]) -> list[Any]:
    """One `from` for each module."""
    found: dict[Any, Any] = {}
    for x in statements:
        key = source_of(x) if isinstance(x, cst.ImportFrom) else x
        found[key] = x.with_changes(names=[*found[key].names, *x.names]) if key in found else x
    return list(found.values())


def _is_preamble(line: Any) -> bool:
    is_import = isinstance(line, cst.SimpleStatementLine) and all(isinstance(x, _Import) for x in line.body)
    return is_import or syntax.is_docstring(line)
