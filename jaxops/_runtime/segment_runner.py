"""Runs a graph in segments, on real values: each as one compiled program, and what lies between on the host."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from jaxops._base import checks
from jaxops._graph.graph import Branch, Loop, Node, Op, Segment
from jaxops._registry import call, host
from jaxops._registry.records import RECORDS
from jaxops._runtime.interpreter import Interpreter
from jaxops._runtime.values import Scope

MAX_PROGRAMS = 32  # for each segment; the one that was used longest ago goes first


@dataclass(frozen=True)
class SegmentRunner(Interpreter):
    programs: dict[str, OrderedDict[Any, Callable[..., list[Any]]]] = field(default_factory=dict)  # by a segment's id
    lock: threading.Lock = field(default_factory=threading.Lock)

    def node(self, node: Node, scope: Scope) -> list[Any]:
        match node:
            case Segment():
                return self.segment(node, {name: scope[name] for name in node.inputs})
            case Branch():
                return self.block(node.then if np.asarray(scope[node.condition]).all() else node.otherwise, [], scope)
            case Loop():
                condition, *state = (scope[name] for name in node.reads())
                while np.asarray(condition).all():
                    condition, *state = self.block(node.body, state, scope)
                return state
        return super().node(node, scope)

    def op(self, node: Op, values: dict[str, Any]) -> dict[str, Any]:
        record, values = RECORDS[node.op], {name: self.to_host(name, value) for name, value in values.items()}
        arguments = call.node_arguments(record, node.inputs, node.attrs, node.attr_inputs, values)
        return host.run_numpy_impl(record, *arguments) or call.run_function(record, *arguments)

    def to_host(self, name: str, value: Any) -> Any:
        """There integers are as wide as the file has them."""
        if isinstance(value, list):
            return [self.to_host(name, item) for item in value]
        if value is None or isinstance(value, np.ndarray):
            return value
        was_narrowed = value.dtype == np.int32 and self.graph.type(name).dtype == np.int64
        return np.asarray(value, np.int64 if was_narrowed else None)

    def segment(self, node: Segment, values: dict[str, Any]) -> list[Any]:
        static = {name: self.to_host(name, values.pop(name)) for name in node.static}
        sizes = true_sizes(values, node.padded_axes) if node.padded_axes and self.are_as_declared(values) else {}
        for name in node.padded_axes if sizes else ():
            values[name] = padded_up(np.asarray(values[name]), sizes)
        leaves, tree = jax.tree.flatten(values)
        leaves = [in_jax_dtype(x) if isinstance(x, np.ndarray) else x for x in leaves]
        constants = tuple((x.shape, x.dtype, x.tobytes()) for x in jax.tree.leaves(static))
        key = tree, tuple((x.shape, x.dtype) for x in leaves), constants
        with self.lock:
            programs = self.programs.setdefault(node.id, OrderedDict())
            program = programs[key] = programs.pop(key) if key in programs else self.program(node, tree, static)
            if len(programs) > MAX_PROGRAMS:
                programs.popitem(last=False)
        results = program(leaves)
        return [np.asarray(y)[tuple(slice(sizes.get(a)) for a in range(y.ndim))] for y in results] if sizes else results

    def are_as_declared(self, values: dict[str, Any]) -> bool:
        """The declared shapes decided what may be padded, and inputs of other sizes void them."""
        return all(self.graph.type(name).admits(x.shape) for name, x in values.items() if getattr(x, "shape", None))

    def program(self, node: Segment, tree: Any, static: dict[str, Any]) -> Callable[..., list[Any]]:
        known: dict[int, np.ndarray] = {}  # results that follow from the shapes, and stay on the host

        @jax.jit
        def compiled(leaves: list[Any]) -> list[Any]:
            results = Interpreter(self.graph).block(node.body, [], jax.tree.unflatten(tree, leaves) | static)
            known.update((n, y) for n, y in enumerate(results) if isinstance(y, np.ndarray))
            return [None if n in known else y for n, y in enumerate(results)]

        return lambda leaves: [known.get(n, y) for n, y in enumerate(compiled(leaves))]


def in_jax_dtype(value: np.ndarray) -> np.ndarray:
    """NumPy converts it, since JAX would compile a conversion for each shape."""
    dtype = jax.dtypes.canonicalize_dtype(value.dtype)
    checks.require_fit("predictor", "a value", value, dtype)
    return value.astype(dtype, copy=False)


def true_sizes(values: dict[str, Any], padded_axes: dict[str, tuple[int, ...]]) -> dict[int, int]:
    """Along each padded axis. Where the inputs do not agree on one, nothing is padded."""
    sizes: dict[int, int] = {}
    for name, axis in ((name, axis) for name, axes in padded_axes.items() for axis in axes):
        if axis >= getattr(values.get(name), "ndim", 0):
            return {}
        if (size := values[name].shape[axis]) != 1 and sizes.setdefault(axis, size) != size:
            return {}
    return sizes


def padded_up(x: np.ndarray, sizes: dict[int, int]) -> np.ndarray:
    """To a power of two along the axes in `sizes`. A size of 1 stays, as it may broadcast."""
    shape = [n if axis not in sizes or n == 1 else max(1 << (n - 1).bit_length(), 8) for axis, n in enumerate(x.shape)]
    result = np.zeros(shape, x.dtype)
    result[tuple(map(slice, x.shape))] = x
    return result
