"""Runs a graph in segments, on real values: each as one compiled program, and what lies between on the host."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxops._base import checks
from jaxops._graph.graph import Branch, Loop, Node, Op, Segment
from jaxops._registry import call, host
from jaxops._registry.records import RECORDS
from jaxops._runtime.integers import with_large_as_pairs
from jaxops._runtime.interpreter import Interpreter
from jaxops._runtime.predictor.compiler_options import is_outermost
from jaxops._runtime.predictor.trace_caches import Sweeper
from jaxops._runtime.predictor.working_memory import CpuProgram, WorkingMemory
from jaxops._runtime.values import Scope

MAX_PROGRAMS = 32  # for each segment; the one that was used longest ago goes first


class _Program(NamedTuple):
    run: Callable[[list[Any]], list[Any]]
    compile: Callable[[list[Any]], Any]
    known: dict[int, np.ndarray]  # results that follow from the shapes, and stay on the host


@dataclass(frozen=True)
class SegmentRunner(Interpreter):
    reserved: int = 0  # more programs to keep, for the shapes that are compiled ahead
    sweeper: Sweeper = field(default_factory=Sweeper)
    cpu: Any = None  # the device that holds all the weights, if that is a CPU
    programs: dict[str, OrderedDict[Any, _Program]] = field(default_factory=dict)  # by a segment's id
    memory: WorkingMemory = field(default_factory=WorkingMemory)
    lock: threading.Lock = field(default_factory=threading.Lock)

    @functools.cached_property
    def weight_names(self) -> set[str]:
        return self.graph.weight_names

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
        if results := host.run_numpy_impl(record, *arguments):
            return results
        results = call.run_function(record, *arguments)  # JAX compiles it for these very shapes
        self.sweeper.count_if_new((node.id, *map(np.shape, jax.tree.leaves((values, results)))))
        return results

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
        program, leaves = self.program_for(node, values, static)
        results = [program.known.get(n, y) for n, y in enumerate(program.run(leaves))]
        return [np.asarray(y)[tuple(slice(sizes.get(a)) for a in range(y.ndim))] for y in results] if sizes else results

    def compile_first_segment(self, scope: Scope) -> None:
        """Without running it. What comes after it has shapes that depend on values."""
        for node in self.graph.body.nodes[:1]:
            if isinstance(node, Segment) and not node.static and not node.padded_axes:
                program, leaves = self.program_for(node, {name: scope[name] for name in node.inputs}, {})
                program.compile(leaves)

    def program_for(self, node: Segment, values: dict[str, Any], static: dict[str, Any]) -> tuple[_Program, list[Any]]:
        """With its arguments."""
        on_host = [name for name, x in values.items() if isinstance(x, np.ndarray | list)]
        values = values | {name: with_large_as_pairs(values[name]) for name in on_host}
        leaves, tree = jax.tree.flatten(list(values.values()))
        leaves = [in_jax_dtype(x) if isinstance(x, np.ndarray) else x for x in leaves]
        varying = jax.tree.leaves([x for name, x in values.items() if name not in self.weight_names])
        constants = tuple((x.shape, x.dtype, x.tobytes()) for x in jax.tree.leaves(static))
        is_alone = self.cpu is not None and is_outermost() and all(_is_on(self.cpu, x) for x in varying)
        key = tree, tuple((x.shape, jax.dtypes.canonicalize_dtype(x.dtype, True)) for x in varying), constants, is_alone
        with self.lock:
            programs = self.programs.setdefault(node.id, OrderedDict())
            program = programs.pop(key, None) or self.program(node, list(values), tree, static, is_alone)
            programs[key] = program
            if len(programs) > MAX_PROGRAMS + self.reserved:
                programs.popitem(last=False)
                self.sweeper.count()
        return program, leaves

    def are_as_declared(self, values: dict[str, Any]) -> bool:
        """The declared shapes decided what may be padded, and inputs of other sizes void them."""
        return all(self.graph.type(name).admits(x.shape) for name, x in values.items() if getattr(x, "shape", None))

    def program(self, node: Segment, names: list[str], tree: Any, static: dict[str, Any], is_alone: bool) -> _Program:
        known: dict[int, np.ndarray] = {}

        @jax.jit
        def compiled(leaves: list[Any]) -> list[Any]:
            scope = dict(zip(names, jax.tree.unflatten(tree, leaves))) | static
            results = Interpreter(self.graph).block(node.body, [], scope)
            known.update((n, y) for n, y in enumerate(results) if isinstance(y, np.ndarray))
            return [None if n in known else y for n, y in enumerate(results)]

        if is_alone:
            program = CpuProgram(compiled, self.memory)
            return _Program(program, program.compile, known)
        return _Program(compiled, lambda leaves: compiled.lower(leaves).compile(), known)


def _is_on(device: Any, x: Any) -> bool:
    return isinstance(x, np.ndarray) or x.devices() == {device}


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
