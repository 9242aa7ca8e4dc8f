"""What Paddle's Tensor class has, and which other kinds of value have the same names."""

import functools
import re

import numpy as np

from jaxops._port import library
from jaxops._port.analysis.kinds import Kind

CLASSES = re.compile(
    r"paddle\.((tensor\.)?Tensor|(static|common_ops_import|(base|fluid)\.framework)\.Variable|pir\.Value)"
)
CASTS = {
    "float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16", "bool": "bool",
    "long": "int64", "int": "int32", "short": "int16", "char": "int8", "byte": "uint8",
}  # fmt: skip
MOVES = ("cpu", "cuda", "contiguous", "pin_memory")
_CONVERSIONS = {*MOVES, *CASTS, "astype", "to", "type_as"}
# Functions and methods that may return the tensor that they are given. All others copy, but for `VIEWS`.
MAY_RETURN_INPUT = {
    *_CONVERSIONS, "alpha_dropout", "as_tensor", "asarray", "atleast_1d", "atleast_2d", "atleast_3d", "dropout",
    "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout", "increment", "positive", "reshape", "rot90", "view",
}  # fmt: skip
VIEWS_OF_EACH = {"atleast_1d", "atleast_2d", "atleast_3d", "broadcast_tensors", "einsum", "meshgrid", "where_"}
# Those whose result may have its input's memory, in some release or on some device.
VIEWS = {
    *VIEWS_OF_EACH, "as_complex", "as_real", "as_strided", "broadcast_to", "cartesian_prod", "detach", "diagonal",
    "dsplit", "expand", "expand_as", "flatten", "hsplit", "imag", "matrix_transpose", "moveaxis", "narrow", "permute",
    "ravel", "real", "slice", "split_with_sizes", "squeeze", "strided_slice", "swapaxes", "swapdims", "t",
    "tensor_split", "transpose", "unbind", "unflatten", "unfold", "unsqueeze", "view_as", "view_as_complex",
    "view_as_real", "vsplit",
}  # fmt: skip
VIEW_ATTRIBUTES = ("T", "mT", "data")
CREATORS = ("new_zeros", "new_ones", "new_full", "new_empty")
OVERWRITES = ("set_value", "copy_", "fill_", "zero_", "fill_diagonal_")
DRAWS_IN_PLACE = re.compile("(uniform|normal|log_normal|bernoulli|exponential|cauchy|geometric|random)_")
AUTOGRAD = ("backward", "clear_grad", "clear_gradient", "gradient", "register_hook", "retain_grads", "requires_grad_")
_READERS = ("numpy", "item", "dim", "ndimension", "size", "element_size")
_OTHER_METHODS = {*_CONVERSIONS, *CREATORS, *OVERWRITES, *AUTOGRAD, *_READERS}
_FUNCTIONS_ONLY = re.compile(r"(.*_like|.*_grad|.*load.*|.*_checkpoint|at|range|shape|empty|full|eye|zeros|ones)")
# Words that other objects use for their methods too.
_COMMON = {
    "add", "all", "angle", "any", "backward", "bool", "byte", "char", "concat", "corrcoef", "cov", "crop", "diff",
    "dim", "dist", "div", "double", "eq", "equal", "float", "frame", "gather", "gradient", "half", "increment", "int",
    "inverse", "is_empty", "item", "kron", "less", "log", "mode", "mul", "norm", "normal", "outer", "inner", "rank",
    "register_hook", "reverse", "scale", "scatter", "set_value", "short", "size", "slice", "solve", "sort", "split",
    "stack", "stft", "istft", "sub", "subtract", "t", "take", "to", "trace", "uniform", "unique", "view", "where",
}  # fmt: skip
_UNMISTAKABLE = re.compile(r"unsqueeze_?|numpy|masked_\w+|\w+_as|gather_nd|index_(select|sample)|logical_\w+")
_OWNERS = {
    Kind.NUMPY: np.ndarray, Kind.NUMBER: float, Kind.TEXT: str, Kind.LIST: list, Kind.TUPLE: tuple,
    Kind.DICT: dict, Kind.OTHER: set,
}  # fmt: skip


def copies(function: str) -> bool:
    return function not in MAY_RETURN_INPUT and function not in VIEWS


@functools.cache
def function_of(method: str) -> library.Function | None:
    """The function that does what the method does, with the tensor as its first argument."""
    found = library.function_for(f"paddle.{method}")
    if not found or _FUNCTIONS_ONLY.fullmatch(method) or not found.positional:
        return None
    is_layers = found.path.startswith("jaxops.nn.") and method != "softmax"
    return found if found.annotation(found.positional[0]) == "ArrayLike" and not is_layers else None


def in_place_function(method: str) -> library.Function | None:
    return function_of(method[:-1]) if method.endswith("_") else None


@functools.cache
def owners(method: str, has_rivals: bool) -> Kind:
    """The kinds of value that have this method. With rivals, such as pandas or PyTorch, few names prove a tensor."""
    found = Kind(sum(kind.value for kind, owner in _OWNERS.items() if callable(getattr(owner, method, None))))
    is_function = function_of(method) or in_place_function(method)
    if not (is_function or method in _OTHER_METHODS or DRAWS_IN_PLACE.fullmatch(method)):
        return found | Kind.OTHER
    is_common = method in _COMMON or (has_rivals and not _UNMISTAKABLE.fullmatch(method))
    return found | Kind.TENSOR | (Kind.OTHER if is_common and not found & Kind.NUMPY else Kind.NONE)
