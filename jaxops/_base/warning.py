"""Warnings that point at the user's line, however deep in the package they arise."""

import inspect
import warnings
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def warn(text: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and Path(frame.f_code.co_filename).is_relative_to(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)
