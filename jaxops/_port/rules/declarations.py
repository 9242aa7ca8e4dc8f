"""A function that now assigns to a name from outside it gets `global` or `nonlocal`."""

import libcst as cst

from jaxops._port import syntax
from jaxops._port.context import Context
from jaxops._port.rules.protocol import Replacement


def declared(context: Context, original: cst.FunctionDef, updated: cst.FunctionDef) -> Replacement:
    names = context.declarations.get(original, {})
    statements = [cst.SimpleStatementLine([kind([cst.NameItem(cst.Name(name))])]) for name, kind in names.items()]
    return syntax.with_statements_first(updated, statements) if statements else None
