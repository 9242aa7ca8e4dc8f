"""Reading and building LibCST's nodes."""

import dataclasses
import functools
import keyword as keywords_of_python
import re
from collections.abc import Iterator, Sequence
from typing import Any

import libcst as cst

Expression = cst.BaseExpression
_LAYOUT = ("whitespace", "lpar", "rpar", "lbrac", "rbrac", "comma", "semicolon", "dot", "equal", "colon", "operator")
_AROUND_LINES = ("leading_lines", "lines_after", "trailing_whitespace", "header", "footer")
_LOOSE = (cst.BinaryOperation, cst.UnaryOperation, cst.BooleanOperation, cst.Comparison, cst.Await, cst.BaseNumber)
LOOSEST = (cst.IfExp, cst.Lambda)
_NEEDS_PARENTHESES = (cst.Tuple, cst.GeneratorExp, cst.NamedExpr, cst.Yield)
_EMPTY = cst.Module([])
_EQUALS = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


@functools.cache
def fields(kind: type, layout: bool = False) -> tuple[str, ...]:
    """Those that hold code, which are a third of a tree. With `layout`, also spaces, brackets and comments."""
    names = (field.name for field in dataclasses.fields(kind))
    return tuple(name for name in names if layout or not name.startswith(_LAYOUT + _AROUND_LINES))


def children(node: cst.CSTNode, layout: bool = False) -> list[Any]:
    found: list[Any] = []
    for name in fields(type(node), layout):
        value = getattr(node, name)
        if isinstance(value, tuple | list):
            found += value
        elif isinstance(value, cst.CSTNode):
            found.append(value)
    return found


def walk(node: cst.CSTNode, layout: bool = False) -> Iterator[Any]:
    """The node and all that it holds, outer ones first."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(children(node, layout))


class Tree:
    """Each node's parent. LibCST's `ParentNodeProvider` takes 35 times as long, as it rebuilds every node."""

    def __init__(self, root: cst.CSTNode) -> None:
        self.parents: dict[Any, Any] = {root: None}
        level = [root]
        while level:
            found = {child: node for node in level for child in children(node)}
            self.parents |= found
            level = list(found)

    def ancestors(self, node: cst.CSTNode) -> Iterator[Any]:
        while (node := self.parents[node]) is not None:
            yield node

    def call_of(self, node: cst.CSTNode) -> cst.Call | None:
        """The call in which `node` is the function."""
        parent = self.parents[node]
        return parent if isinstance(parent, cst.Call) and parent.func is node else None

    def call_taking(self, node: cst.CSTNode) -> cst.Call | None:
        """The call in which `node` is an argument."""
        call = self.parents[self.parents[node]] if isinstance(self.parents[node], cst.Arg) else None
        return call if isinstance(call, cst.Call) else None

    def is_target(self, node: cst.CSTNode) -> bool:
        """Whether it is assigned to or deleted."""
        while isinstance(parent := self.parents[node], cst.Element | cst.Tuple | cst.List):
            node = parent
        return getattr(parent, "target", None) is node

    def is_statement(self, node: cst.CSTNode) -> bool:
        return isinstance(self.parents[node], cst.Expr)


def code(node: cst.CSTNode) -> str:
    """On one line, for a message."""
    return " ".join(_EMPTY.code_for_node(node).split())


def literal(node: cst.CSTNode | None) -> Any:
    """The value of a number, a string, a boolean or None, and `...` for anything else."""
    match node:
        case cst.SimpleString(prefix="" | "r" | "u") | cst.Integer() | cst.Float():
            return node.evaluated_value
        case cst.UnaryOperation(operator=cst.Minus(), expression=cst.Integer() | cst.Float() as number):
            return -number.evaluated_value
        case cst.Name(value=name):
            return {"True": True, "False": False, "None": None}.get(name, ...)
    return ...


def elements(node: cst.CSTNode | None) -> list[Any] | None:
    """Of a list or tuple that is written out, with nothing starred."""
    if isinstance(node, cst.List | cst.Tuple) and all(isinstance(e, cst.Element) for e in node.elements):
        return [element.value for element in node.elements]
    return None


def method_name(node: cst.CSTNode) -> str:
    return node.func.attr.value if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) else ""


def receiver(call: cst.Call) -> Expression:
    """The `x` of `x.method()`."""
    return cst.ensure_type(call.func, cst.Attribute).value


def is_class_name(name: str) -> bool:
    """By convention, which is all that tells for a name from another file."""
    return bool(re.match("[A-Z].*[a-z]", name))


def keywords(call: cst.Call) -> dict[str, Any]:
    return {arg.keyword.value: arg.value for arg in call.args if arg.keyword}


def positional(call: cst.Call) -> list[Any]:
    return [arg.value for arg in call.args if not arg.keyword and not arg.star]


def indices(node: cst.Subscript) -> list[Any]:
    """Each index's expression, or its `cst.Slice`."""
    return [part.slice.value if isinstance(part.slice, cst.Index) else part.slice for part in node.slice]


def root(node: cst.CSTNode) -> Any:
    """The `x` of `x.a[i]`."""
    while isinstance(node, cst.Attribute | cst.Subscript):
        node = node.value
    return node


def is_path(node: cst.CSTNode) -> bool:
    """Whether it is a name with attributes and indices, which can be evaluated twice."""
    return isinstance(root(node), cst.Name) and not any(isinstance(n, cst.Call | cst.NamedExpr) for n in walk(node))


def targets(node: cst.CSTNode) -> Iterator[Any]:
    """What an assignment to `node` assigns to."""
    if isinstance(node, cst.Tuple | cst.List):
        for element in node.elements:
            yield from targets(element.value)
    else:
        yield node


def statement_targets(statement: cst.Assign | cst.AnnAssign | cst.AugAssign | cst.For | cst.CompFor) -> list[Any]:
    """What a plain, annotated or augmented assignment, or a `for`, assigns to."""
    every = [x.target for x in statement.targets] if isinstance(statement, cst.Assign) else [statement.target]
    return [part for whole in every for part in targets(whole)]


def is_docstring(statement: cst.CSTNode) -> bool:
    match statement:
        case cst.SimpleStatementLine(body=[cst.Expr(value=cst.BaseString())]):
            return True
    return False


def is_name(text: str) -> bool:
    return text.isidentifier() and not keywords_of_python.iskeyword(text)


def on_one_line(node: Expression) -> Any:
    """As it can stand outside the parentheses in which it may have had line breaks."""
    return parenthesised(node) if isinstance(node, _LOOSE + LOOSEST) and "\n" in _EMPTY.code_for_node(node) else node


def parenthesised(node: Expression) -> Any:
    return node if node.lpar else node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def atom(node: Expression) -> Any:
    """As it can stand before a dot, or beside any operator."""
    return parenthesised(node) if isinstance(node, _LOOSE + LOOSEST + _NEEDS_PARENTHESES) else node


def bare(node: Expression) -> Any:
    """As it can stand between a call's parentheses."""
    if isinstance(node, _NEEDS_PARENTHESES):
        return parenthesised(node)
    return node.with_changes(lpar=(), rpar=()) if node.lpar else node


def dotted(name: str) -> Any:
    first, *rest = name.split(".")
    return functools.reduce(attribute, rest, cst.Name(first))


def attribute(value: Expression, name: str) -> Any:
    return cst.Attribute(atom(value), cst.Name(name))


def keyword(name: str, value: Expression) -> cst.Arg:
    return cst.Arg(value, cst.Name(name), _EQUALS)


def call(function: Expression, *arguments: Any) -> cst.Call:
    return cst.Call(atom(function), [x if isinstance(x, cst.Arg) else cst.Arg(bare(x)) for x in arguments])


def with_arguments(node: cst.Call, arguments: Sequence[cst.Arg]) -> cst.Call:
    """The call's closing parenthesis keeps its place, and a trailing comma stays."""
    last = node.args[-1] if node.args else cst.Arg(node.func)
    ending = {"comma": last.comma, "whitespace_after_arg": last.whitespace_after_arg}
    own = arguments[-1].comma if arguments else None
    if all(isinstance(x, cst.Comma) and hasattr(x.whitespace_after, "first_line") for x in (own, last.comma)):
        ending["comma"] = _with_line_end_of(last.comma, own)
    inner = [
        arg.with_changes(comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=cst.SimpleWhitespace(""))
        if arg.value is last.value
        else arg
        for arg in arguments[:-1]
    ]
    return node.with_changes(args=[*inner, *(arg.with_changes(**ending) for arg in arguments[-1:])])


def _with_line_end_of(comma: Any, other: Any) -> Any:
    """So that an argument keeps its own comment."""
    spacing = comma.whitespace_after.with_changes(first_line=other.whitespace_after.first_line)
    return comma.with_changes(whitespace_after=spacing)


def with_first_argument(node: cst.Call, value: Expression) -> cst.Call:
    return node.with_changes(args=[first_argument(node, value), *node.args])


def first_argument(node: cst.Call, value: Expression) -> cst.Arg:
    """To go before the call's arguments. If they start on a line of their own, it gets one too."""
    has_own_lines = not isinstance(node.whitespace_before_args, cst.SimpleWhitespace)
    spacing = node.whitespace_before_args
    if has_own_lines:
        spacing = spacing.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
    return cst.Arg(
        bare(value), comma=cst.Comma(whitespace_after=spacing) if has_own_lines else cst.MaybeSentinel.DEFAULT
    )


def listed(values: Sequence[Any]) -> cst.List:
    """Of expressions, or of arguments that may be starred."""
    arguments = (x if isinstance(x, cst.Arg) else cst.Arg(x) for x in values)
    return cst.List([cst.StarredElement(x.value) if x.star else cst.Element(x.value) for x in arguments])


def subscript(value: Expression, index: Expression) -> cst.Subscript:
    return cst.Subscript(atom(value), [cst.SubscriptElement(cst.Index(index))])


def assignment(target: Any, value: Expression) -> cst.Assign:
    return cst.Assign([cst.AssignTarget(target)], value)


def operation(statement: cst.AugAssign) -> cst.BinaryOperation:
    """The `x + y` of `x += y`."""
    operator = getattr(cst, type(statement.operator).__name__.removesuffix("Assign"))
    value = statement.value
    return cst.BinaryOperation(
        statement.target, operator(), value if isinstance(value, cst.BaseNumber) else atom(value)
    )


def with_statements_first(
    node: cst.FunctionDef | cst.ClassDef, statements: Sequence[Any], is_spaced: bool = False
) -> Any:
    """A function or a class, with these after its docstring. `is_spaced` keeps empty lines around them."""
    body = lines(node.body)
    start = is_docstring(body[0]) if body else 0
    if is_spaced and body[start:] and not body[start].leading_lines:
        body[start] = body[start].with_changes(leading_lines=[cst.EmptyLine(False)])
    if is_spaced and start:
        statements = [statements[0].with_changes(leading_lines=[cst.EmptyLine(False)]), *statements[1:]]
    return with_lines(node, [*body[:start], *statements, *body[start:]])


def lines(suite: cst.BaseSuite) -> list[Any]:
    """The statements of a block, also of one that follows its colon."""
    if isinstance(suite, cst.SimpleStatementSuite):
        return [cst.SimpleStatementLine(suite.body, trailing_whitespace=suite.trailing_whitespace)]
    return list(suite.body)


def with_lines(node: cst.FunctionDef | cst.ClassDef, statements: Sequence[Any]) -> Any:
    block = node.body if isinstance(node.body, cst.IndentedBlock) else cst.IndentedBlock([])
    return node.with_changes(body=block.with_changes(body=statements))
