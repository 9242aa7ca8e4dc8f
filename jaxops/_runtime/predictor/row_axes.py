"""Proves that a program treats the rows of a batch alone, by comparing its jaxprs for two sizes of batch.

A value's row axis is the one whose size follows the batch. The claim is that each row has a block of its own along it,
the same in a batch of any size. That holds of the inputs. An equation keeps it true if it is the same in both jaxprs,
and does not work along that axis. Whatever is not known to do so fails the proof.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxprs_in_params

# Each of these mixes rows only if it also loses the row axis, or gains a second one.
_SHAPES_TELL = """
    abs acos acosh add and asin asinh atan atan2 atanh cbrt ceil clamp complex conj convert_element_type copy cos cosh
    digamma div eq erf erf_inv erfc exp exp2 expm1 floor ge gt imag integer_pow is_finite le lgamma log log1p logistic
    lt max min mul ne neg not or pow real rem round rsqrt select_n sign sin sinh sqrt square stop_gradient sub tan tanh
    xor argmax argmin reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum dot_general
    broadcast_in_dim squeeze stack transpose unstack optimization_barrier shift_left shift_right_arithmetic
"""
_CALLS = ("jit", "custom_jvp_call", "custom_vjp_call", "cond", "while", "scan")
_SIZES = ("shape", "new_sizes", "limit_indices", "slice_sizes")  # settings that the result's shape repeats


class _Unproven(Exception):
    pass


class _Use(NamedTuple):
    """An equation of the larger batch, with the row axis of each operand and of its results."""

    equation: JaxprEqn
    operands: list[int | None]
    result: int

    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return _shape(self.equation.invars[0]), _shape(self.equation.outvars[0])

    def keeps_axis(self) -> bool:
        before, after = self.shapes()
        return self.operands[0] == self.result and before[self.result] == after[self.result]


def _shape(atom: Any) -> tuple[int, ...]:
    return atom.aval.shape


def _not_along(setting: str) -> Callable[..., bool]:
    return lambda use, settings: use.result not in np.atleast_1d(settings[setting])


def _reshapes(use: _Use, settings: Any) -> bool:
    before, after = use.shapes()
    return not settings["dimensions"] and math.prod(before[: use.operands[0]]) == math.prod(after[: use.result])


def _convolves(use: _Use, settings: Any) -> bool:
    return use.operands == [settings["dimension_numbers"].lhs_spec[0], None] and settings["batch_group_count"] == 1


def _gathers(use: _Use, settings: Any) -> bool:
    axis, numbers = use.operands[0], settings["dimension_numbers"]
    if axis is None or axis in numbers.operand_batching_dims:
        return True
    return axis not in numbers.start_index_map and settings["slice_sizes"][axis] == use.shapes()[0][axis]


def _pools(use: _Use, settings: Any) -> bool:
    is_lone = settings["window_dimensions"][use.result] == 1 and not any(settings["padding"][use.result])
    return use.keeps_axis() and is_lone


_RULES: dict[str, Callable[..., bool]] = {
    **dict.fromkeys(_SHAPES_TELL.split(), lambda use, settings: True),
    **dict.fromkeys(("cumsum", "cumprod", "cummax", "cummin", "split", "top_k"), _not_along("axis")),
    **dict.fromkeys(("concatenate", "sort", "iota"), _not_along("dimension")),
    **dict.fromkeys(("slice", "dynamic_slice"), lambda use, settings: use.keeps_axis()),
    **dict.fromkeys(("reduce_window_max", "reduce_window_sum"), _pools),
    "rev": _not_along("dimensions"),
    "pad": lambda use, settings: not any(settings["padding_config"][use.result]),
    "reshape": _reshapes,
    "conv_general_dilated": _convolves,
    "gather": _gathers,
}


def row_axes(whole: ClosedJaxpr, part: ClosedJaxpr, batch: int, rows: int) -> list[int | None] | None:
    """The row axis of each result, or None for one that all rows share. None if the proof fails."""
    proof = _Proof(batch, rows)
    try:
        proof.jaxprs(whole, part)
        return list(map(proof.axis, whole.jaxpr.outvars, part.jaxpr.outvars))
    except _Unproven:
        return None


def _require(condition: Any) -> None:
    if not condition:
        raise _Unproven


class _Proof(NamedTuple):
    batch: int
    rows: int

    def axis(self, whole: Any, part: Any) -> int | None:
        _require(type(whole) is type(part) and whole.aval.dtype == part.aval.dtype)
        _require(len(_shape(whole)) == len(_shape(part)))
        axes = [axis for axis, (a, b) in enumerate(zip(_shape(whole), _shape(part))) if a != b]
        for axis in axes:
            block, rest = divmod(_shape(whole)[axis], self.batch)
            _require(len(axes) == 1 and not rest and _shape(part)[axis] == block * self.rows)
        found = axes[0] if axes else None
        if isinstance(whole, Literal):
            self.constants(whole.val, part.val, found)
        return found

    def constants(self, whole: Any, part: Any, axis: int | None) -> None:
        """They are equal, or repeat one block for each row."""
        blocks = [np.asarray(whole), np.asarray(part)]
        if axis is not None:
            blocks = [*np.split(blocks[0], self.batch, axis), *np.split(blocks[1], self.rows, axis)]
        _require(len({block.tobytes() for block in blocks}) == 1)

    def jaxprs(self, whole: Any, part: Any) -> None:
        values = getattr(whole, "consts", ()), getattr(part, "consts", ())
        whole, part = getattr(whole, "jaxpr", whole), getattr(part, "jaxpr", part)
        _require(_wiring(whole) == _wiring(part) and len(values[0]) == len(values[1]) == len(whole.constvars))
        for a, b, first, second in zip(whole.constvars, part.constvars, *values):
            self.constants(first, second, self.axis(a, b))
        for pair in zip(whole.outvars, part.outvars):
            self.axis(*pair)
        for pair in zip(whole.eqns, part.eqns):
            self.equations(*pair)

    def equations(self, whole: JaxprEqn, part: JaxprEqn) -> None:
        name, settings = whole.primitive.name, whole.params
        operands = list(map(self.axis, whole.invars, part.invars))
        results = set(map(self.axis, whole.outvars, part.outvars))
        if name in _CALLS:
            _require(all(value == part.params[key] for key, value in settings.items() if isinstance(value, int)))
            for pair in zip(_inner(whole), _inner(part)):
                self.jaxprs(*pair)
            return
        _require(all(key in _SIZES or _same(value, part.params[key]) for key, value in settings.items()))
        if {*operands, *results} != {None}:
            axis = results.pop()
            _require(not results and name in _RULES)
            _require(axis is not None and _RULES[name](_Use(whole, operands, axis), settings))


def _same(a: Any, b: Any) -> bool:
    return a == b or (a != a and b != b)  # a gather fills with NaN


def _inner(equation: JaxprEqn) -> list[Any]:
    """With their constants, which `jaxprs_in_params` drops."""
    values = [item for value in equation.params.values() for item in (value if isinstance(value, tuple) else [value])]
    return [value for value in values if isinstance(value, Jaxpr | ClosedJaxpr)]


def _wiring(jaxpr: Jaxpr) -> list[Any]:
    """Each equation's primitive, and which values it reads."""
    made = [*jaxpr.constvars, *jaxpr.invars, *(var for equation in jaxpr.eqns for var in equation.outvars)]
    numbers = {id(var): number for number, var in enumerate(made)}
    steps = [(eqn.primitive, [numbers.get(id(atom)) for atom in eqn.invars], len(eqn.outvars)) for eqn in jaxpr.eqns]
    return [len(jaxpr.constvars), len(jaxpr.invars), *steps, [numbers.get(id(atom)) for atom in jaxpr.outvars]]


class Work(NamedTuple):
    multiplications: int  # in products and convolutions
    largest: int  # the elements of the largest result of one


def work_of(jaxpr: Jaxpr) -> Work:
    parts = [Work(0, 0)]
    for equation in jaxpr.eqns:
        name, settings = equation.primitive.name, equation.params
        for inner in map(work_of, jaxprs_in_params(settings)):
            parts.append(Work(inner.multiplications * settings.get("length", 1), inner.largest))
        if name in ("dot_general", "conv_general_dilated"):
            numbers, right = settings["dimension_numbers"], _shape(equation.invars[1])
            summed = numbers[0][1] if name == "dot_general" else numbers.rhs_spec[1:]
            size = math.prod(_shape(equation.outvars[0]))
            parts.append(Work(size * math.prod(right[axis] for axis in summed), size))
    return Work(sum(part.multiplications for part in parts), max(part.largest for part in parts))
