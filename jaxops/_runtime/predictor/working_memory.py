"""Keeps a large program's working memory on CPU from one call to the next.

XLA allocates it anew for each call, and glibc maps anything above 32 MB afresh. The page faults can then double the
time. But XLA also puts temporaries into any output that is written after their last use. So the program gets spare
outputs, which it fills last of all, and the next call donates them back to it.
"""

import collections
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxops._base.cores import CORES
from jaxops._runtime.predictor import compiler_options
from jaxops._runtime.predictor.temporaries import spare_sizes

MOST_IDLE_BYTES = 256 << 20  # kept for other shapes than the last

_Sizes = tuple[int, ...]


class WorkingMemory:
    """The spare buffers of one predictor: a set for each call that is under way, up to one for each core."""

    def __init__(self) -> None:
        self._sets: collections.OrderedDict[_Sizes, collections.deque[list[Any]]] = collections.OrderedDict()
        self._lock = threading.Lock()

    def take(self, sizes: _Sizes) -> list[Array]:
        with self._lock:
            sets = self._sets.get(sizes)
            spares = sets.popleft() if sets and (len(sets) >= CORES or sets[0][0].is_ready()) else None
        if spares is None:
            return jax.device_put([np.zeros(size, np.uint8) for size in sizes], may_alias=False)
        return jax.block_until_ready(spares)  # a call that failed must not fail all later ones through them

    def give_back(self, sizes: _Sizes, spares: list[Array]) -> None:
        with self._lock:
            self._sets.setdefault(sizes, collections.deque(maxlen=CORES)).append(spares)
            self._sets.move_to_end(sizes)
            while sum(sum(other) * len(sets) for other, sets in self._sets.items() if other != sizes) > MOST_IDLE_BYTES:
                self._sets.popitem(last=False)


class CpuProgram:
    """`jitted(arguments)`, for arguments of one shape on one CPU, outside any trace."""

    def __init__(self, jitted: Any, memory: WorkingMemory) -> None:
        self._inner, self._memory = jitted, memory
        self._sizes: _Sizes | None = None
        options = compiler_options.to_run_often()
        self._jitted = jax.jit(_with_spares(jitted), donate_argnums=1, compiler_options=options)

    def __call__(self, arguments: list[Any]) -> list[Any]:
        if not (sizes := self._sizes_for(arguments)):
            return self._jitted(arguments, [])[0]
        results, spares = self._jitted(arguments, self._memory.take(sizes))
        self._memory.give_back(sizes, spares)
        return results

    def compile(self, arguments: list[Any]) -> None:
        spares = [jax.ShapeDtypeStruct((size,), np.uint8) for size in self._sizes_for(arguments)]
        self._jitted.lower(arguments, spares).compile()

    def _sizes_for(self, arguments: list[Any]) -> _Sizes:
        if self._sizes is None:
            self._sizes = spare_sizes(self._inner.trace(arguments).jaxpr.jaxpr)
        return self._sizes


def _with_spares(function: Callable[[list[Any]], list[Any]]) -> Callable[..., Any]:
    def compiled(arguments: list[Any], spares: list[Array]) -> tuple[list[Any], list[Array]]:
        results = function(arguments)
        # Each is filled from the results, so that XLA does it last, and with a value of its own.
        last = sum((y.ravel()[0] == 0).astype(np.uint8) for y in jax.tree.leaves(results) if spares and y.size)
        # XLA drops `0 * x`. Without it JAX would drop the argument, and under `keep_unused` JAX 0.12 leaks the trace.
        return results, [0 * x + (last + number) for number, x in enumerate(spares)]

    return compiled
