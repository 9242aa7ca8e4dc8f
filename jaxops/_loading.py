"""The functions that work on model files. Each imports the model code when it is first called."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxops._model.model import Model

__all__ = ["load"]


def load(path: str | os.PathLike[str]) -> "Model":
    """Read a model that `paddle.jit.save` exported, from Paddle 2 or 3.

    `path` is its folder, its `.json` or `.pdmodel`, its `.pdiparams`, or the prefix that it was saved under.
    A file that is damaged, or uses what jaxops lacks, raises a `ValueError` that says so.
    """
    from jaxops._model import model

    return model.load(path)
