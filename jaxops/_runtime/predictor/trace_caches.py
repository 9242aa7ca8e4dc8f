"""Keeps JAX's caches from growing with each shape that a predictor sees.

A jitted function keeps its trace for every shape, without limit, for as long as it lives. Most of `jax.numpy` and our
ops are jitted and live for good, so dropping a compiled program frees nothing of the traces that went into it.
`jax.clear_caches` would, but the user's own programs would then compile again. So only the libraries' functions are
cleared. A compiled program that used them does not need them again, but an op that is called eagerly compiles anew.
"""

import functools
import gc
import itertools
import sys
import weakref
from collections.abc import Hashable
from types import FunctionType, ModuleType
from typing import Any

import jax

SHAPES_PER_SWEEP = 64

_LIBRARIES = ("jax.", "jaxops._ops.", "jaxops._kernels.")
_JITTED = type(jax.jit(abs))
_DEPTH = 5  # references, from a module's namespace to a function in a cache in a closure


class Sweeper:
    """Counts the shapes whose traces no kept program needs, and clears the caches now and then.

    The first `reserved` shapes are compiled ahead, and do not count.
    """

    def __init__(self, reserved: int = 0) -> None:
        self._shapes = itertools.count(1 - reserved)
        self._count_once = functools.lru_cache(1024)(lambda signature: self.count())

    def count(self) -> None:
        shapes = next(self._shapes)
        if shapes > 0 and shapes % SHAPES_PER_SWEEP == 0:
            _clear_library_functions()

    def count_if_new(self, signature: Hashable) -> None:
        self._count_once(signature)


def _clear_library_functions() -> None:
    for function in _library_functions():
        if type(function) is not FunctionType:
            function.clear_cache()
        elif weakref.getweakrefcount(function):  # a cache may hold it: `einsum` and loops trace plain functions too
            jax.jit(function).clear_cache()  # type: ignore[attr-defined]


def _library_functions() -> list[Any]:
    """JAX has no public list of them, and keeps many inside other objects, such as ufuncs and closures.

    They are found from the modules, since `gc.get_objects` lacks them in a server that has called `gc.freeze`.
    """
    modules = [module for name, module in sys.modules.copy().items() if name.startswith(_LIBRARIES)]
    found: dict[int, Any] = {}
    level = gc.get_referents(*modules)
    for _ in range(_DEPTH):
        new = {id(each): each for each in gc.get_referents(*level) if id(each) not in found}
        found |= new
        level = [each for each in new.values() if type(each) is not ModuleType]
    functions = (each for each in found.values() if type(each) is _JITTED or type(each) is FunctionType)
    return [function for function in functions if str(function.__module__).startswith(_LIBRARIES)]
