"""Code that asks for float64 gets float32, unless JAX's x64 mode is on."""

from typing import Any

import libcst as cst

from jaxops._port import syntax
from jaxops._port.calls import LibraryCall

NOTE = "float64 is computed in 32 bits: if that is too coarse, turn on jax_enable_x64"


def is_wide(dtype: Any) -> bool:
    return (dtype.attr.value if isinstance(dtype, cst.Attribute) else syntax.literal(dtype)) in ("float64", "double")


def apply(call: LibraryCall) -> None:
    if (dtype := call.bound.get("dtype")) and is_wide(dtype.arg.value):
        call.note(NOTE)
