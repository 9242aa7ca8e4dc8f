"""Arithmetic on sizes, as nested tuples that can be hashed and pickled."""

import math
import operator
from collections.abc import Callable
from typing import Any

Expression = tuple[Any, ...]  # the name of a function with its operands, ("constant", number), or a watcher's own leaf

BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")
_UNARY: dict[str, Any] = {"neg": operator.neg, "pos": operator.pos, "abs": abs, "round": round}
_UNARY |= {"floor": math.floor, "ceil": math.ceil, "trunc": math.trunc}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
FUNCTIONS: dict[str, Any] = {name: getattr(operator, f"__{name}__") for name in (*BINARY, *_COMPARISONS)} | _UNARY


def evaluated(expression: Expression, leaf: Callable[..., Any]) -> Any:
    name, *operands = expression
    if name in FUNCTIONS:
        return FUNCTIONS[name](*(evaluated(operand, leaf) for operand in operands))
    return operands[0] if name == "constant" else leaf(*operands)


def leaves(expression: Expression) -> list[Expression]:
    name, *operands = expression
    if name in FUNCTIONS:
        return [leaf for operand in operands for leaf in leaves(operand)]
    return [] if name == "constant" else [expression]
