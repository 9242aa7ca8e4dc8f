"""PaddlePaddle's operators as pure JAX functions."""

# ruff: noqa: F403, F405
import importlib as _importlib
import typing as _typing

from jaxops import nn
from jaxops._base.plain import plain as plain
from jaxops._loading import *
from jaxops._ops.core.complex_views import as_complex, as_real
from jaxops._ops.core.roll import roll, roll_grad
from jaxops._ops.core.stack import stack, stack_grad
from jaxops._ops.core.transpose_flatten_concat import fusion_transpose_flatten_concat
from jaxops._ops.core.unsqueeze import unsqueeze, unsqueeze_grad
from jaxops._public_math import *
from jaxops._public_tensor import *

if _typing.TYPE_CHECKING:
    from jaxops import registry as registry
    from jaxops._model.model import Model as Model

__all__ = [
    "roll",
    "unsqueeze",
    "stack",
    "as_complex",
    "as_real",
    "fusion_transpose_flatten_concat",
    "roll_grad",
    "unsqueeze_grad",
    "stack_grad",
    "reshape",
    "flatten",
    "squeeze",
    "split",
    "unstack",
    "slice",
    "strided_slice",
    "expand",
    "gather",
    "gather_nd",
    "index_select",
    "scale",
    "matmul",
    "topk",
    "nn",
    "load",
]


def __getattr__(name: str) -> _typing.Any:
    """The registry and the loader are imported on first use, so that users of the ops never pay for them."""
    if name in ("registry", "fft", "linalg", "signal", "vision"):
        return _importlib.import_module(f"jaxops.{name}")
    if name == "Model":
        return _importlib.import_module("jaxops._model.model").Model
    raise AttributeError(f"module 'jaxops' has no attribute {name!r}")
