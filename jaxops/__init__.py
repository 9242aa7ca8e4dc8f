"""PaddlePaddle's operators as pure JAX functions."""

import importlib as _importlib
import os as _os
import typing as _typing

from jaxops import nn
from jaxops._core.complex_views import as_complex, as_real
from jaxops._core.roll import roll, roll_grad
from jaxops._core.stack import stack, stack_grad
from jaxops._core.transpose_flatten_concat import fusion_transpose_flatten_concat
from jaxops._core.unsqueeze import unsqueeze, unsqueeze_grad
from jaxops._ops.arithmetic import matmul, scale
from jaxops._ops.indexing import gather, gather_nd, index_select, topk
from jaxops._ops.shapes import expand, flatten, reshape, split, squeeze, unstack
from jaxops._ops.slicing import slice, strided_slice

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


def load(path: str | _os.PathLike[str]) -> "Model":
    """Read a model that `paddle.jit.save` exported, from Paddle 2 or 3.

    `path` is its folder, its `.json` or `.pdmodel`, its `.pdiparams`, or the prefix that it was saved under.
    A file that is damaged, or uses what jaxops lacks, raises a `ValueError` that says so.
    """
    from jaxops._model import model

    return model.load(path)


def __getattr__(name: str) -> _typing.Any:
    """The registry and the loader are imported on first use, so that users of the ops never pay for them."""
    if name == "registry":
        return _importlib.import_module("jaxops.registry")
    if name == "Model":
        return _importlib.import_module("jaxops._model.model").Model
    raise AttributeError(f"module 'jaxops' has no attribute {name!r}")
