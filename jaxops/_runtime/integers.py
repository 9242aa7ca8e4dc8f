"""A model's int64 arithmetic in 64 bits, while JAX's x64 mode is off.

A node that may leave the range of int32 runs with that mode on. Outside it JAX would narrow an int64 array at the next
operation, so the result travels as an `Int64`, a pair of 32-bit arrays that `jit`, `cond` and `scan` carry unharmed.
Each integer op that reads one runs in 64 bits too. An op on floats can only use it as an index, and gets it narrowed.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from jaxops._base import checks
from jaxops._base.dtypes import dtype_kind, has_int64
from jaxops._base.traits import Draws, Elementwise, IntegerBound, ReadsShape
from jaxops._base.x64 import call_in_x64
from jaxops._graph.facts import has_trait
from jaxops._graph.graph import Graph, Op

_INT32 = np.iinfo(np.int32)
_Values = dict[str, Any]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Int64:
    """The upper and the lower 32 bits of an int64 array, each as int32."""

    high: Any
    low: Any

    dtype = np.dtype(np.int64)

    @classmethod
    def of(cls, x: Any) -> "Int64":
        """Of integers of any width, on the host or the device."""
        with jax.enable_x64(True):
            wide = x.astype(np.int64)
            return cls((wide >> 32).astype(np.int32), wide.astype(np.int32))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @property
    def ndim(self) -> int:
        return self.low.ndim

    def joined(self) -> Any:
        """A traced array, or else one of NumPy's."""
        high, low = (self.high, self.low) if _is_traced(self) else jax.device_get((self.high, self.low))
        with jax.enable_x64(True):
            return _as_array((high.astype(np.int64) << 32) | (low.astype(np.int64) & 0xFFFFFFFF))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.joined(), dtype)

    def saturated(self) -> Array:
        """As int32. A value that does not fit becomes an extreme, and so stays out of range as an index."""
        extreme = jnp.where(self.high < 0, np.int32(_INT32.min), np.int32(_INT32.max))
        return jnp.where(self.high == self.low >> 31, self.low, extreme)


def is_pair(value: Any) -> bool:
    return isinstance(value, Int64)


def _is_traced(value: Any) -> bool:
    return any(isinstance(x, Tracer) for x in jax.tree.leaves(value))


def _as_array(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, np.generic) else x


def _exceeds_int32(value: Any) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype != np.int64:
        return False
    return value.min(initial=0) < _INT32.min or value.max(initial=0) > _INT32.max


def with_large_as_pairs(values: Any) -> Any:
    """Host values that are about to go to the device, with an `Int64` for each that int32 cannot hold."""

    def paired(x: Any) -> Any:
        return jax.tree.map(_as_array, Int64.of(x)) if _exceeds_int32(x) and not has_int64() else x

    return paired(values) if isinstance(values, np.ndarray) else jax.tree.map(paired, values)


def run_op(graph: Graph, node: Op, values: _Values, run: Callable[[Op, _Values], _Values]) -> _Values:
    """`run(node, values)`, in 64 bits if it needs them."""
    may_be_int64 = any(graph.type(name).dtype in (np.int64, None) for name in (*values, *node.writes()))
    if has_int64() or not (may_be_int64 or any(map(is_pair, values.values()))):
        return run(node, values)
    if not _needs_int64(graph, node, values):
        return run(node, jax.tree.map(_narrowed, values, is_leaf=is_pair))

    def run_widened(values: _Values) -> _Values:
        operands = {name: _widened(value, graph.type(name).dtype) for name, value in values.items()}
        return jax.tree.map(_without_x64, run(node, operands))

    return _with_x64(run_widened, values)


def _with_x64(function: Callable[[_Values], _Values], values: _Values) -> _Values:
    """Only the tracers pass through the primitive, so that what is known while tracing stays known."""
    traced, with_traced = _tracers_of(values)
    if not traced:
        with jax.enable_x64(True):
            return function(values)
    rebuild: list[Callable[[list[Any]], Any]] = []

    def on_tracers(*arrays: Array) -> list[Array]:
        results, with_results = _tracers_of(function(with_traced(list(arrays))))
        rebuild.append(with_results)
        return results

    results = call_in_x64(on_tracers, traced)
    return rebuild[0](results)


def _tracers_of(tree: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """The tracers among its leaves, and a function that gives the tree with others in their place."""
    leaves, structure = jax.tree.flatten(tree)

    def with_others(others: list[Any]) -> Any:
        remaining = iter(others)
        return jax.tree.unflatten(structure, [next(remaining) if isinstance(x, Tracer) else x for x in leaves])

    return [x for x in leaves if isinstance(x, Tracer)], with_others


def _needs_int64(graph: Graph, node: Op, values: _Values) -> bool:
    if has_trait(node, Draws):  # its numbers would depend on the mode
        return False
    in_slots = jax.tree.leaves([values[name] for names in node.inputs.values() for name in names], is_pair)
    reads_floats = any(x.dtype != object and dtype_kind(x.dtype) in ("floating", "complex") for x in in_slots)
    if any(graph.type(name).dtype == np.int64 for name in node.writes()):
        numbers = (value for value in jax.tree.leaves(node.attrs) if isinstance(value, int | float))
        is_cast = reads_floats and has_trait(node, Elementwise)
        if is_cast or has_trait(node, IntegerBound) or any(abs(number) > _INT32.max for number in numbers):
            return True
    if reads_floats or has_trait(node, ReadsShape):
        return False
    return any(map(is_pair, jax.tree.leaves(values, is_pair))) or any(map(_exceeds_int32, in_slots))


def _narrowed(x: Any) -> Any:
    if not is_pair(x):
        return x
    if isinstance(x.low, jax.ShapeDtypeStruct):  # in a trial run
        return x.low
    return x.saturated() if _is_traced(x) else x.joined()


def _widened(value: Any, declared: np.dtype | None) -> Any:
    def widen(x: Any) -> Any:
        if is_pair(x):
            return x.low if isinstance(x.low, jax.ShapeDtypeStruct) else x.joined()
        if not isinstance(x, Array) or (x.dtype, declared) != (np.int32, np.int64):
            return x
        return x.astype(np.int64) if isinstance(x, Tracer) else np.asarray(x, np.int64)

    return jax.tree.map(widen, value, is_leaf=is_pair)


def _without_x64(result: Any) -> Any:
    if not isinstance(result, Array):
        return result
    if result.dtype == np.int64:
        return Int64.of(result) if isinstance(result, Tracer) else np.asarray(result)
    return result.astype({"float64": np.float32, "complex128": np.complex64}.get(result.dtype.name, result.dtype))


def as_output(value: Any, may_be_large: bool) -> Any:
    """An `Int64` as the int32 that JAX works with if it fits, and else as int64. For a traced one that is a guess."""
    if not is_pair(value):
        return value
    if may_be_large if _is_traced(value) else _exceeds_int32(value.joined()):
        with jax.enable_x64(True):
            return jnp.asarray(value.joined())
    return value.saturated() if _is_traced(value) else value.low


def as_state(op: str, name: str, value: Any) -> Any:
    """An `Int64` as int32, since the next call takes it back."""
    if is_pair(value) and not _is_traced(value):
        checks.require_fit(op, name, value.joined(), _INT32.dtype)
    return as_output(value, may_be_large=False)
