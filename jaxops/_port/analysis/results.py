"""The type of what an operator or one of the library's functions gives."""

import re
from typing import Any

import libcst as cst

from jaxops._port.analysis import kinds
from jaxops._port.analysis.kinds import (
    ANY_DTYPE,
    ARRAYS,
    BOOL,
    FLOAT,
    INT,
    NUMBER,
    NUMPY,
    OTHER,
    SEQUENCES,
    TENSOR,
    TEXT,
    Type,
)
from jaxops._port.library import Function

_GIVES_MASK = re.compile(r"logical_\w+|is\w+|(not_)?equal\w*|less\w*|greater\w*|all|any|allclose")
_GIVES_INDICES = re.compile(r"arg\w+|nonzero|count_nonzero|searchsorted|bucketize|rand(int|perm)|sequence_mask")
_GIVES_FLOATS = re.compile(
    r"one_hot|zeros|ones|eye|linspace|.*(loss|entropy|softmax|sigmoid).*|exp|log(1p|2|10)?|r?sqrt|a?(sin|cos|tan)h?"
)
# Integers stay integers. Of other functions we only know that floats stay floats.
_KEEPS_DTYPE = re.compile(
    r"(un)?squeeze|reshape|flatten|transpose|tile|expand(_as)?|broadcast_to|concat|(un)?stack|split|chunk|unbind|flip|"
    r"roll|gather(_nd)?|index_\w+|masked_\w+|take_along_axis|slice|clone|detach|assign|max|min|abs|sort|tri[lu]|"
    r"(zeros|ones|full)_like|to_tensor|arange|meshgrid"
)


def of_function(function: Function, given: dict[str, Type], dtypes: int | None) -> Type:
    """`dtypes` are those that a `dtype` argument names."""
    returned = str(function.signature.return_annotation)
    if returned.startswith("np."):
        return Type(TENSOR, INT, True)
    if "Array" not in returned:
        return Type({"bool": NUMBER, "str": TEXT}.get(returned, kinds.LIST if "list" in returned else OTHER))
    array = Type(TENSOR, dtypes or _dtypes(function, given))
    if "|" in returned:
        asks_more = any(name.startswith(("return_", "as_tuple")) for name in given)
        is_several = asks_more or (function.name == "where" and len(given) == 1)
        return Type(TENSOR | kinds.TUPLE, item=kinds.ANY_TENSOR) if is_several else array
    if returned == "tuple[Array, Array]" and "axis" in function.parameters:  # values, and their indices
        return kinds.container(kinds.TUPLE, [array, Type(TENSOR, INT)], is_fixed=True)
    if returned.startswith("tuple"):
        return Type(kinds.TUPLE, item=kinds.ANY_TENSOR)
    return Type(kinds.LIST, item=array) if returned.startswith("list") else array


def _dtypes(function: Function, given: dict[str, Type]) -> int:
    name, first = function.name, next(iter(function.parameters), "")
    if _GIVES_MASK.fullmatch(name):
        return BOOL
    if _GIVES_INDICES.fullmatch(name):
        return INT
    if _GIVES_FLOATS.fullmatch(name):
        return FLOAT
    if name == "arange":
        return INT if all(x.dtypes == INT for x in given.values()) else INT | FLOAT
    source = given.get("x" if name == "where" else first, kinds.ANYTHING)
    while source.is_only(SEQUENCES) and source.item:
        source = source.item
    dtypes = source.dtypes if source.is_only(ARRAYS | NUMBER) and first != "shape" else ANY_DTYPE
    if name in ("sum", "cumsum", "prod"):
        return INT if dtypes == BOOL else dtypes
    return dtypes if dtypes == FLOAT or _KEEPS_DTYPE.fullmatch(name) else ANY_DTYPE


def of_operator(operator: Any, left: Type, right: Type) -> Type:
    """Of arithmetic, an augmented assignment or a comparison."""
    name = type(operator).__name__.removesuffix("Assign")
    if not (left.kinds and right.kinds) or isinstance(operator, cst.Is | cst.IsNot | cst.In | cst.NotIn):
        return kinds.TRUTH if isinstance(operator, cst.BaseCompOp) else kinds.NOTHING
    either, compares = left.kinds | right.kinds, isinstance(operator, cst.BaseCompOp)
    is_surely_tensor = TENSOR in (left.kinds, right.kinds)
    for side in (left, right):
        if side.is_only(TEXT | kinds.CONTAINERS) and compares:
            return kinds.TRUTH
        if side.is_only(TEXT | SEQUENCES) and not (is_surely_tensor and side is right) and left.kinds != NUMPY:
            other = right if side is left else left
            is_joined = name == "Add" and side.kinds != TEXT
            return kinds.container(side.kinds, map(kinds.item_of, (side, other) if is_joined else (side,)))
    numbers = NUMBER if left.kinds & right.kinds & NUMBER or compares else 0
    numbers *= NUMPY not in (left.kinds, right.kinds)
    sequences = either & (TEXT | SEQUENCES) * (name in ("Add", "Multiply") and bool(left.kinds & ~(ARRAYS | NUMBER)))
    found = TENSOR if is_surely_tensor else either & (ARRAYS | OTHER) | numbers | sequences
    is_size = left.is_size and right.is_size
    if is_surely_tensor:
        is_size = all(side.is_size for side in (left, right) if side.kinds == TENSOR)
    return Type(found or kinds.ALL, BOOL if compares else _promoted(name, left, right), is_size)


def _promoted(operator: str, left: Type, right: Type) -> int:
    if operator.startswith("Bit"):
        return (left.dtypes | right.dtypes) & ~FLOAT if BOOL not in (left.dtypes, right.dtypes) else BOOL
    if operator == "Divide" or left.dtypes == FLOAT or (right.dtypes == FLOAT and right.kinds == NUMBER):
        return FLOAT
    return INT if left.dtypes == INT and not right.dtypes & FLOAT else ANY_DTYPE
