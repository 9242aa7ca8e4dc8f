"""Shape inference: the op itself, traced on symbolic sizes.

So there is no second copy of any shape rule. Each unknown size is a symbol, and then:

1. Trace the op. If that succeeds, each output size that is a number is known, and the others are -1.
2. Where the op cannot decide a check on symbols, it raises `SymbolicSizeError` with the relation that it needs.
3. If that is an equality which fixes one symbol, substitute it. Otherwise assume it, as a constraint of JAX's.
4. Go back to 1, until an assumption does not help.

JAX shows a symbolic size only as text, so `_solve_for_symbol` and `_as_rewrite_rule` parse that.
"""

import itertools
import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.export import SymbolicScope, is_symbolic_dim, symbolic_shape
from jax.extend.core import InconclusiveDimensionOperation

from jaxops._base import checks
from jaxops._base.checks import describe, type_error, value_error
from jaxops._base.sizes import Shape
from jaxops._registry import call
from jaxops._registry.records import Record
from jaxops.errors import SymbolicSizeError

_MOST_ASSUMPTIONS = 64  # beyond one for each unknown size


def output_shapes(record: Record, input_shapes: Any, attrs: Any) -> dict[str, Any]:
    op = record.schema.name
    if not isinstance(input_shapes, Mapping):
        raise type_error(op, "input_shapes", "be a dict keyed by name", describe(input_shapes))
    # A scalar's shape, (), is no absent input.
    repeated = {name for name, slot in record.schema.inputs.items() if slot.repeated}
    wrapped = {name: v if name in repeated or v is None else [v] for name, v in input_shapes.items()}
    given, attrs = call.validated(record, wrapped, attrs, None)
    shapes = {slot: [_shape(op, slot, shape) for shape in group] for slot, group in given.items()}

    # An attribute that comes from a tensor has an unknown value, so only the results' ranks can be known.
    stand_ins = {slot: _stand_in(record, slot, shapes.pop(slot)) for slot in record.static & shapes.keys()}
    symbols = (f"u{n}" for n in itertools.count())

    def size_of(slot: str, size: int) -> str:
        if size == -1 and slot in record.overrides:  # as many traced values as the op could want
            return str(max(len(attrs.get("axis", ())), 1))
        return next(symbols) if size == -1 or (stand_ins and size > 1 and slot not in record.overrides) else str(size)

    sizes = {slot: [[size_of(slot, n) for n in shape] for shape in group] for slot, group in shapes.items()}

    def run(inputs: dict[str, Any]) -> dict[str, Any]:
        inputs = {slot: group if slot in repeated else group[0] for slot, group in (inputs | stand_ins).items()}
        return call.run_function(record, *call.arguments(record, inputs, attrs))

    results = _trace_with_assumptions(record, run, sizes)

    def known_shape(y: Any) -> Shape:
        return tuple(-1 if stand_ins or is_symbolic_dim(size) else int(size) for size in y.shape)

    return {name: jax.tree.map(known_shape, results[name]) for name in record.schema.outputs if name in results}


def _shape(op: str, slot: str, shape: Any) -> Shape:
    if not isinstance(shape, list | tuple):
        raise type_error(op, slot, "be a shape, or for a repeated slot a list of shapes", describe(shape))
    return tuple(checks.at_least(op, slot, size, -1) for size in shape)


def _stand_in(record: Record, slot: str, shapes: list[Shape]) -> list[np.ndarray]:
    if any(-1 in shape for shape in shapes):
        raise value_error(record.schema.name, slot, "have a known length, to decide the rank", shapes)
    name = record.overrides.get(slot)
    values = itertools.count() if name in ("axes", "axis") else itertools.repeat(2 if name == "ends" else 1)
    return [np.fromiter(values, int, int(np.prod(shape))).reshape(shape) for shape in shapes]


def _trace_with_assumptions(record: Record, run: Any, sizes: dict[str, list[list[str]]]) -> Any:
    """`run`'s results, under whatever it has to assume of the symbols in `sizes`."""
    constraints: list[str] = []
    scope, attempts = SymbolicScope(), _MOST_ASSUMPTIONS + len(jax.tree.leaves(sizes))
    while True:
        inputs = {slot: [_abstract(record, slot, shape, scope) for shape in group] for slot, group in sizes.items()}
        try:
            return jax.eval_shape(lambda inputs: run(inputs), inputs)  # a new function, so traced anew
        except InconclusiveDimensionOperation as error:  # one of JAX's own comparisons
            raise ValueError(f"{record.schema.name}: cannot decide its shapes unless more sizes are known") from error
        except SymbolicSizeError as mismatch:
            attempts -= 1
            if not attempts:
                raise
            left, relation, right = mismatch.constraint
            if relation == "==" and (solved := _solve_for_symbol(left, right)):
                sizes = jax.tree.map(lambda size: solved.get(size, size), sizes)
                constraints = []  # they may name the solved symbol, and the op asks again for those it needs
            else:
                constraints.append(_as_rewrite_rule(left, right) if relation == "==" else f"{left} {relation} {right}")
                if constraints[-1] in constraints[:-1]:  # assuming it did not help
                    raise
            try:
                scope = SymbolicScope(constraints)
            except (ValueError, NotImplementedError):  # JAX cannot hold these assumptions together
                raise mismatch from None


def _solve_for_symbol(left: Any, right: Any) -> dict[str, str]:
    """The symbol that an equality fixes, with the number or other symbol that replaces it."""
    if str(left).isidentifier() and str(right).isidentifier():
        return {str(left): str(right)}
    if line := re.fullmatch(r"(- ?)?(?:(\d+)\*)?(u\d+)( [+-] \d+)?", str(left - right)):
        slope = int(line[2] or 1) * (-1 if line[1] else 1)
        value, remainder = divmod(-int((line[4] or "0").replace(" ", "")), slope)
        if value >= 0 and not remainder:
            return {line[3]: str(value)}
    return {}


def _as_rewrite_rule(left: Any, right: Any) -> str:
    """JAX reads an equality as a rule that rewrites its left side, which must be one term."""
    left, right = sorted(map(str, (left, right)), key=_rewrite_priority)
    if left in re.findall(r"\w+", right):  # that rule would never end
        left, right = right, left
    if shifted := re.fullmatch(r"(.+) ([+-]) (\d+)", left):
        left, right = shifted[1], f"{right} {'-' if shifted[2] == '+' else '+'} {shifted[3]}"
    return f"{left} == {right}"


def _rewrite_priority(size: str) -> tuple[bool, ...]:
    """Sorts first the side of an equality that is best replaced by the other."""
    return size.isdigit(), not size.isidentifier(), " + " in size or " - " in size, "floordiv" not in size


def _abstract(record: Record, slot: str, sizes: list[str], scope: SymbolicScope) -> jax.ShapeDtypeStruct:
    shape = symbolic_shape(",".join(sizes), scope=scope) if sizes else ()
    return jax.ShapeDtypeStruct(shape, np.dtype(record.dtypes.get(slot, "float32")))
