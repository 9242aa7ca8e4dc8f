"""Whose code is running while Paddle traces or runs a layer."""

import contextlib
import dis
import functools
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import numpy as np

from jaxops._base.warning import PACKAGE
from jaxops._layers import patches
from jaxops._layers.tensors import imported_paddle

_STANDARD_LIBRARY, _NUMPY = Path(contextlib.__file__).parent, Path(np.__file__).parent


@functools.cache
def is_paddles(file: str) -> bool:
    return Path(file).is_relative_to(Path(imported_paddle().__file__).parent)


@functools.cache
def _is_ours(file: str) -> bool:
    return Path(file).is_relative_to(PACKAGE)


@functools.cache
def is_users(file: str) -> bool:
    is_pythons = file.startswith("<frozen") or Path(file).parent == _STANDARD_LIBRARY
    is_wrapper = "decorator" in (Path(file).stem, Path(file).parent.name) and "site-packages" in file  # of Paddle 3.0
    return not (is_paddles(file) or _is_ours(file) or is_pythons or is_wrapper or Path(file).is_relative_to(_NUMPY))


def callers() -> Iterator[FrameType]:
    """From the innermost outward, without our own."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if not _is_ours(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def users_line() -> str:
    """The innermost line of the user's that is running."""
    frame = next((frame for frame in callers() if is_users(frame.f_code.co_filename)), None)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "the layer"


def paddle_caller() -> str:
    """The name of the function that called us, if it is Paddle's."""
    code = next(callers()).f_code
    return code.co_qualname.partition(".<locals>")[0] if is_paddles(code.co_filename) else ""


def is_inside(name: str) -> bool:
    """Whether Paddle's function of that name is running."""
    return any(frame.f_code.co_name == name and is_paddles(frame.f_code.co_filename) for frame in callers())


def is_called_by_user() -> bool:
    return is_users(next(callers()).f_code.co_filename)


def is_patch_called_by_user() -> bool:
    """Whether the innermost replacement of Paddle's code was called by the user's code, and not by ours."""
    frames = (
        frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_filename == patches.__file__
    )
    caller = next(frames).f_back
    return caller is not None and is_users(caller.f_code.co_filename)


def is_subscripting() -> bool:
    """Whether our caller is at `x[i]`, and not iterating over `x`. From Python 3.14 that is a `BINARY_OP`."""
    frame = next(callers())
    return _instructions(frame.f_code.co_code[: frame.f_lasti + 2])[-1] in ("BINARY_SUBSCR", "BINARY_OP")


def is_iterating() -> bool:
    return not is_subscripting() and "__getitem__" not in next(callers()).f_code.co_names


def discards_result() -> bool:
    """Whether our caller's call is a statement of its own."""
    frame = next(callers())
    return _instructions(frame.f_code.co_code[frame.f_lasti + 2 :])[0] == "POP_TOP"


def _instructions(bytecode: bytes) -> list[str]:
    return [dis.opname[code] for code in bytecode[::2] if dis.opname[code] != "CACHE"]
