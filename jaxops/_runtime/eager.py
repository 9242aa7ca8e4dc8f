"""Runs a graph in stretches, on real values: each as one compiled program, and what lies between on the host."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from jaxops._base import checks
from jaxops._graph.graph import Node, fits
from jaxops._registry import call, host
from jaxops._registry.records import RECORDS
from jaxops._runtime.control import Scope
from jaxops._runtime.interpreter import Interpreter

MAX_PROGRAMS = 32  # for each stretch; the one that was used longest ago goes first


@dataclass(frozen=True)
class Eager(Interpreter):
    programs: dict[int, OrderedDict[Any, Callable[..., list[Any]]]] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def structure(self, node: Node, scope: Scope) -> dict[str, Any]:
        if node.op == "stretch":
            return {"Out": self.stretch(node, scope)}
        condition = np.all(np.asarray(scope[node.inputs["Condition"][0]]))
        if node.op == "if":
            return {"Out": self.block(node.blocks[0 if condition else 1], [], scope)}
        state = [scope[name] for name in node.inputs["X"]]
        while np.all(np.asarray(condition)):
            condition, *state = self.block(node.blocks[0], state, scope)
        return {"Out": state}

    def op(self, node: Node, scope: Scope) -> dict[str, Any]:
        record = RECORDS[node.op]
        arguments = self.arguments(node, {name: self.fetched(name, scope[name]) for name in node.reads()})
        return host.by_twin(record, *arguments) or call.apply(record, *arguments)

    def fetched(self, name: str, value: Any) -> Any:
        """On the host, where integers are as wide as the file has them."""
        if isinstance(value, list):
            return [self.fetched(name, item) for item in value]
        if value is None or isinstance(value, np.ndarray):
            return value
        return np.asarray(
            value, np.int64 if value.dtype == np.int32 and self.graph.type(name).dtype == np.int64 else None
        )

    def stretch(self, node: Node, scope: Scope) -> list[Any]:
        values = {name: scope[name] for name in node.inputs["X"]}
        static = {name: self.fetched(name, values.pop(name)) for name in node.attrs["static"]}
        sizes = _sizes(values, node.attrs["padded"]) if node.attrs["padded"] and self.as_declared(values) else {}
        for name in node.attrs["padded"] if sizes else ():
            values[name] = _padded(np.asarray(values[name]), sizes)
        leaves, tree = jax.tree.flatten(values)
        leaves = [narrowed(x) if isinstance(x, np.ndarray) else x for x in leaves]
        constants = tuple((x.shape, x.dtype, x.tobytes()) for x in jax.tree.leaves(static))
        key = tree, tuple((x.shape, x.dtype) for x in leaves), constants
        with self.lock:
            programs = self.programs.setdefault(id(node), OrderedDict())
            program = programs[key] = programs.pop(key) if key in programs else self.program(node, tree, static)
            if len(programs) > MAX_PROGRAMS:
                programs.popitem(last=False)
        results = program(leaves)
        if not sizes:
            return results
        return [np.asarray(y)[tuple(slice(sizes.get(axis)) for axis in range(y.ndim))] for y in results]

    def as_declared(self, values: dict[str, Any]) -> bool:
        """The declared shapes decided what may be padded, and inputs of other sizes void them."""
        shapes = ((getattr(x, "shape", None), self.graph.type(name).shape) for name, x in values.items())
        return all(fits(shape, declared) for shape, declared in shapes if shape and declared is not None)

    def program(self, node: Node, tree: Any, static: dict[str, Any]) -> Callable[..., list[Any]]:
        known: dict[int, np.ndarray] = {}  # results that follow from the shapes, and stay on the host

        @jax.jit
        def compiled(leaves: list[Any]) -> list[Any]:
            results = Interpreter(self.graph).block(node.blocks[0], [], jax.tree.unflatten(tree, leaves) | static)
            known.update((n, y) for n, y in enumerate(results) if isinstance(y, np.ndarray))
            return [None if n in known else y for n, y in enumerate(results)]

        return lambda leaves: [known.get(n, y) for n, y in enumerate(compiled(leaves))]


def narrowed(value: np.ndarray) -> np.ndarray:
    """In the dtype that JAX gives it. NumPy converts, since JAX would compile a conversion for each shape."""
    dtype = jax.dtypes.canonicalize_dtype(value.dtype)
    checks.fits("predictor", "a value", value, dtype)
    return value.astype(dtype, copy=False)


def _sizes(values: dict[str, Any], padded: dict[str, tuple[int, ...]]) -> dict[int, int]:
    """The true size along each padded axis. Where the inputs do not agree on it, nothing is padded."""
    sizes: dict[int, int] = {}
    for name, axes in padded.items():
        for axis in axes:
            if name not in values or axis >= values[name].ndim:
                return {}
            size = values[name].shape[axis]
            if size != 1 and sizes.setdefault(axis, size) != size:
                return {}
    return sizes


def _padded(x: np.ndarray, sizes: dict[int, int]) -> np.ndarray:
    """To a power of two. A size of 1 stays, as it may broadcast."""
    shape = [n if axis not in sizes or n == 1 else max(1 << (n - 1).bit_length(), 8) for axis, n in enumerate(x.shape)]
    result = np.zeros(shape, x.dtype)
    result[tuple(map(slice, x.shape))] = x
    return result
