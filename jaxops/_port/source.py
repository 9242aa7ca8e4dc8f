"""Ports the text of one file."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from jaxops._port import imports, leftovers, library, syntax
from jaxops._port.analysis.bindings import Bindings
from jaxops._port.context import Context, Note
from jaxops._port.notes import MARK, Finding, Text
from jaxops._port.rewriting import Rewriter
from jaxops._port.rules import RULES
from jaxops._port.rules.protocol import apply_rules
from jaxops.errors import PortError

MOST_BYTES = 2**24
MOST_DEPTH = 500  # of the syntax tree, in which each `elif`, and each operator of a chain, is a level
_TOUCHING_KEYWORD = re.compile(r"\b(return|yield|assert|if|elif|else|while|not|and|or|in|is)[(\[]")
_TAKE_ANY_EXPRESSION = (cst.Assign, cst.Arg, cst.Return, cst.Element, cst.DictElement, cst.Expr, cst.Param)


class Ported(NamedTuple):
    data: bytes
    notes: list[Finding]
    not_jittable: list[Finding]
    cells: tuple[tuple[int, int], ...] = ()  # of a notebook: the line after which each starts, and its number

    def place(self, line: int) -> str:
        """Of a finding, as the summary gives it."""
        places = [f"cell {number}:{line - start}" for start, number in self.cells if start < line]
        return places[-1] if places else str(line)


def port(data: bytes, name: str, lines_of_input: bool = False) -> Ported:
    """Findings have the line numbers of the result, or with `lines_of_input` those of `data`."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 40 * MOST_DEPTH))
    try:
        with warnings.catch_warnings(action="ignore"):  # of the file's own escape sequences
            return _port(data, name, lines_of_input)
    finally:
        sys.setrecursionlimit(limit)


def _port(data: bytes, name: str, lines_of_input: bool) -> Ported:
    module = _parsed(data, name)
    tree, bindings = syntax.Tree(module), Bindings(module)
    earlier = Text(module.code) if MARK.encode() in data else None
    if not _has_work(module, bindings, earlier):
        return Ported(data, earlier.notes if earlier else [], [])
    context = Context(tree, bindings)
    rules = Rewriter(_Editor(context, module).edit, {scope.node for scope in context.classes.kept})
    rewritten = rules.rewritten(module)
    remaining = leftovers.noted(context, syntax.Tree(rewritten), rules.became)
    second = Rewriter(imports.Imports(context, rewritten, remaining).edit)
    result = second.rewritten(rewritten)
    if result is module and not context.notes and not context.not_jittable:
        return Ported(data, earlier.notes if earlier else [], [])
    text = Text(_parsable(result.code, name))
    places = _positions(result) if context.notes or context.not_jittable else {}

    def successors(node: cst.CSTNode) -> Iterator[Any]:
        first = rules.became.get(node, node)
        for middle in first if isinstance(first, list) else [first]:
            last = second.became.get(middle, middle)
            yield from (x for x in (last if isinstance(last, list) else [last]) if x in places)

    def located(notes: list[Note]) -> Iterator[tuple[Note, int]]:
        for note in notes:
            near = [note.node] if note.if_kept else _around(note.node, tree)
            if found := next((x for node in near for x in successors(node) if not isinstance(x, cst.EmptyLine)), None):
                yield note, text.line_for_note(places[found].start.line)

    notes, not_jittable = list(located(context.notes)), list(located(context.not_jittable))
    code = text.with_notes(Finding(line, note.text) for note, line in notes)
    before = _positions(module) if lines_of_input else {}

    def findings(found: list[tuple[Note, int]]) -> set[Finding]:
        return {
            Finding(before[note.node].start.line if note.node in before else line, note.text) for note, line in found
        }

    old = earlier.notes if earlier and lines_of_input else text.notes
    return Ported(code.encode(module.encoding), sorted(findings(notes) | {*old}), sorted(findings(not_jittable)))


def _around(node: cst.CSTNode, tree: syntax.Tree) -> Iterator[Any]:
    yield from syntax.walk(node)
    yield from tree.ancestors(node)


def _positions(module: cst.Module) -> Mapping[Any, Any]:
    return MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)


def _parsed(data: bytes, name: str) -> cst.Module:
    if len(data) > MOST_BYTES:
        raise PortError(f"{name}: a file may have {MOST_BYTES} bytes, and this has {len(data)}")
    too_deep = f"{name}: code may be nested {MOST_DEPTH} deep, counting each `elif` and each operator of a chain"
    try:  # Python's parser first, as it names the fault, and LibCST's would overflow its stack on deep code
        level: list[ast.AST] = [ast.parse(data, name)]
        for _ in range(MOST_DEPTH):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            raise PortError(too_deep)
        return cst.parse_module(data)
    except SyntaxError as error:
        raise PortError(f"{name}:{error.lineno or 1}: {error.msg}") from error
    except cst.ParserSyntaxError as error:
        raise PortError(f"{name}:{error.raw_line}: {error.message}") from error
    except (RecursionError, MemoryError) as error:
        raise PortError(too_deep) from error
    except UnicodeDecodeError as error:
        raise PortError(f"{name}:{len(data[: error.start + 1].splitlines())}: {error}") from error


def _parsable(code: str, name: str) -> str:
    """A very long chain of methods becomes more parentheses than Python allows."""
    try:
        ast.parse(code)
    except SyntaxError as error:
        raise PortError(f"{name}: the result would not be Python, at its line {error.lineno}: {error.msg}") from error
    return code


def _has_work(module: cst.Module, bindings: Bindings, earlier: Text | None) -> bool:
    """A file for JAX or PyTorch is left alone, unless it uses Paddle on a line without a note."""
    imported = {x.node: x.imported for x in bindings.of.values() if isinstance(x.node, cst.ImportAlias)}
    packages = {name.partition(".")[0] for name in imported.values()}
    if not earlier:
        return "paddle" in packages or not packages & {"jax", "jaxops", "torch"}
    places, noted = _positions(module), {note.line for note in earlier.notes}
    uses = (syntax.root(node) for node, name in (bindings.imported | imported).items() if library.is_paddle(name))
    return any(earlier.line_for_note(places[node].start.line) not in noted for node in uses)


class _Editor:
    """Applies the rules to a node, and fits the result into its place."""

    def __init__(self, context: Context, module: cst.Module) -> None:
        self.context, self.touching = context, set[Any]()
        if _TOUCHING_KEYWORD.search(code := module.code):  # `return(x).abs()` must not become `returnjaxops.abs(x)`
            lines, places = re.split(r"\r\n?|\n", code), _positions(module)
            for node in context.bindings.time:
                first = places[node.lpar[0] if node.lpar else node].start
                if lines[first.line - 1][: first.column][-1:].isalpha():
                    self.touching.add(node)

    def edit(self, original: Any, updated: cst.CSTNode) -> Any:
        result = apply_rules(RULES.get(type(original), ()), self.context, original, updated)
        if result is updated or not isinstance(result, cst.BaseExpression):
            return result
        if original.lpar:
            result = result.with_changes(lpar=original.lpar, rpar=original.rpar)
        is_free = isinstance(self.context.parents[original], _TAKE_ANY_EXPRESSION)
        needs_them = isinstance(result, cst.NamedExpr) or (isinstance(result, syntax.LOOSEST) and not is_free)
        return syntax.parenthesised(result) if needs_them or original in self.touching else result
