"""The type of what an operator or one of the library's functions gives."""

import re

import libcst as cst

from jaxops._port.analysis import kinds
from jaxops._port.analysis.kinds import Dtype, Kind, Type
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


def of_function(function: Function, given: dict[str, Type], dtypes: Dtype | None) -> Type:
    """`dtypes` are those that a `dtype` argument names."""
    returned = str(function.signature.return_annotation)
    if returned.startswith("np."):
        return Type(Kind.TENSOR, Dtype.INT, True)
    if "Array" not in returned:
        return Type(
            {"bool": Kind.NUMBER, "str": Kind.TEXT}.get(returned, Kind.LIST if "list" in returned else Kind.OTHER)
        )
    array = Type(Kind.TENSOR, dtypes or _dtypes(function, given))
    if "|" in returned:
        asks_more = any(name.startswith(("return_", "as_tuple")) for name in given)
        is_several = asks_more or (function.name == "where" and len(given) == 1)
        return Type(Kind.TENSOR | Kind.TUPLE, item=kinds.ANY_TENSOR) if is_several else array
    if returned == "tuple[Array, Array]" and "axis" in function.parameters:  # values, and their indices
        return kinds.container(Kind.TUPLE, [array, Type(Kind.TENSOR, Dtype.INT)], is_fixed=True)
    if returned.startswith("tuple"):
        return Type(Kind.TUPLE, item=kinds.ANY_TENSOR)
    return Type(Kind.LIST, item=array) if returned.startswith("list") else array


def _dtypes(function: Function, given: dict[str, Type]) -> Dtype:
    name, first = function.name, next(iter(function.parameters), "")
    if _GIVES_MASK.fullmatch(name):
        return Dtype.BOOL
    if _GIVES_INDICES.fullmatch(name):
        return Dtype.INT
    if _GIVES_FLOATS.fullmatch(name):
        return Dtype.FLOAT
    if name == "arange":
        return Dtype.INT if all(x.dtypes == Dtype.INT for x in given.values()) else Dtype.INT | Dtype.FLOAT
    source = given.get("x" if name == "where" else first, kinds.ANYTHING)
    while source.is_only(Kind.SEQUENCES) and source.item:
        source = source.item
    dtypes = source.dtypes if source.is_only(Kind.ARRAYS | Kind.NUMBER) and first != "shape" else Dtype.ANY
    if name in ("sum", "cumsum", "prod"):
        return Dtype.INT if dtypes == Dtype.BOOL else dtypes
    return dtypes if dtypes == Dtype.FLOAT or _KEEPS_DTYPE.fullmatch(name) else Dtype.ANY


def of_operator(operator: cst.CSTNode, left: Type, right: Type) -> Type:
    """Of arithmetic, an augmented assignment or a comparison."""
    name = type(operator).__name__.removesuffix("Assign")
    if not (left.kinds and right.kinds) or isinstance(operator, cst.Is | cst.IsNot | cst.In | cst.NotIn):
        return kinds.TRUTH if isinstance(operator, cst.BaseCompOp) else kinds.NOTHING
    either, compares = left.kinds | right.kinds, isinstance(operator, cst.BaseCompOp)
    is_surely_tensor = Kind.TENSOR in (left.kinds, right.kinds)
    for side in (left, right):
        if side.is_only(Kind.TEXT | Kind.CONTAINERS) and compares:
            return kinds.TRUTH
        if (
            side.is_only(Kind.TEXT | Kind.SEQUENCES)
            and not (is_surely_tensor and side is right)
            and left.kinds != Kind.NUMPY
        ):
            other = right if side is left else left
            is_joined = name == "Add" and side.kinds != Kind.TEXT
            return kinds.container(side.kinds, map(kinds.item_of, (side, other) if is_joined else (side,)))
    found = either & (Kind.ARRAYS | Kind.OTHER)
    if (left.kinds & right.kinds & Kind.NUMBER or compares) and Kind.NUMPY not in (left.kinds, right.kinds):
        found |= Kind.NUMBER
    if name in ("Add", "Multiply") and left.kinds & ~(Kind.ARRAYS | Kind.NUMBER):
        found |= either & (Kind.TEXT | Kind.SEQUENCES)
    if is_surely_tensor:
        found = Kind.TENSOR
    is_size = left.is_size and right.is_size
    if is_surely_tensor:
        is_size = all(side.is_size for side in (left, right) if side.kinds == Kind.TENSOR)
    return Type(found or Kind.ANY, Dtype.BOOL if compares else _promoted(name, left, right), is_size)


def _promoted(operator: str, left: Type, right: Type) -> Dtype:
    if operator.startswith("Bit"):
        return (
            (left.dtypes | right.dtypes) & ~Dtype.FLOAT if Dtype.BOOL not in (left.dtypes, right.dtypes) else Dtype.BOOL
        )
    if (
        operator == "Divide"
        or left.dtypes == Dtype.FLOAT
        or (right.dtypes == Dtype.FLOAT and right.kinds == Kind.NUMBER)
    ):
        return Dtype.FLOAT
    return Dtype.INT if left.dtypes == Dtype.INT and not right.dtypes & Dtype.FLOAT else Dtype.ANY
