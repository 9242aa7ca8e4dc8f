"""Follows the sharded axes of a function's arguments through its jaxpr, to say how its results should be sharded.

A mesh axis has a place in an array: the axis that it splits, and the number of blocks that come before its own along
that axis. That number is 1 unless a reshape has merged the axis behind another. Each primitive maps its operands' axes
to its results', and where two operands disagree the first wins. Only a layout depends on the answer, never a value.
"""

import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

from jaxops._base.sizes import Shape, is_static

Spec = tuple[tuple[Any, ...], ...]
"""For each axis of an array, the names of the mesh axes that it is split over."""


class _Place(NamedTuple):
    axis: int
    blocks_before: int = 1


_Places = dict[Any, _Place]  # by the name of a mesh axis
_AxisMap = Mapping[int, int]  # from an operand's axes to the result's


def result_specs(jaxpr: Any, specs: Sequence[Spec], devices: Mapping[Any, int]) -> list[Spec]:
    """`specs` are the arguments', and `devices` has the size of each mesh axis.

    A result that follows from no sharded argument, as that of `zeros_like`, is sharded as one of its shape.
    """
    by_shape = {_shape(x): spec for x, spec in reversed(list(zip(jaxpr.invars, specs))) if any(spec)}
    results = _follow(jaxpr, [_places(spec, devices) for spec in specs])
    sources = _sources(jaxpr, [x for x, spec in zip(jaxpr.invars, specs) if any(spec)])
    return [
        by_shape[_shape(y)] if id(y) not in sources and _shape(y) in by_shape else _spec(places, _shape(y), devices)
        for y, places in zip(jaxpr.outvars, results)
    ]


def _shape(atom: Any) -> Shape:
    return getattr(atom.aval, "shape", ())


def _places(spec: Spec, devices: Mapping[Any, int]) -> _Places:
    return {
        name: _Place(axis, math.prod(devices[outer] for outer in names[:position]))
        for axis, names in enumerate(spec)
        for position, name in enumerate(names)
    }


def _spec(places: _Places, shape: Shape, devices: Mapping[Any, int]) -> Spec:
    """Without the mesh axes that would not cut an axis into equal, contiguous parts."""
    spec: list[tuple[Any, ...]] = [()] * len(shape)
    if 0 in shape:  # JAX cannot read an empty array from its shards
        return tuple(spec)
    for name, (axis, blocks_before) in sorted(places.items(), key=operator.itemgetter(1)):
        parts = math.prod(devices[outer] for outer in spec[axis])
        if blocks_before == parts and shape[axis] % (parts * devices[name]) == 0:
            spec[axis] += (name,)
    return tuple(spec)


def _sources(jaxpr: Any, roots: Sequence[Any]) -> set[int]:
    """The identities of the variables that follow from `roots`."""
    found = set(map(id, roots))
    for equation in jaxpr.eqns:
        if not found.isdisjoint(map(id, equation.invars)):
            found.update(map(id, equation.outvars))
    return found


def _follow(jaxpr: Any, arguments: Sequence[_Places]) -> list[_Places]:
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    known = dict(zip(jaxpr.invars, arguments))

    def read(atom: Any) -> _Places:
        return {} if isinstance(atom, Literal) else known.get(atom, {})

    for equation in jaxpr.eqns:
        operands = list(map(read, equation.invars))
        if any(operands):
            known.update(zip(equation.outvars, _results(equation, operands)))
    return list(map(read, jaxpr.outvars))


def _results(equation: JaxprEqn, operands: list[_Places]) -> list[_Places]:
    name = equation.primitive.name
    if name in _SPECIAL_RULES:
        return _SPECIAL_RULES[name](equation, operands)
    for inner in jaxprs_in_params(equation.params):  # a call, such as `jit` or `custom_vjp`
        if (len(inner.invars), len(inner.outvars)) == (len(equation.invars), len(equation.outvars)):
            return _follow(inner, operands)
    rule = _AXIS_RULES.get(name, _in_place)
    return [_merged(*map(_moved, operands, rule(equation, _shape(y)))) for y in equation.outvars]


def _moved(places: _Places, axes: _AxisMap) -> _Places:
    return {name: _Place(axes[axis], blocks) for name, (axis, blocks) in places.items() if axis in axes}


def _merged(*candidates: _Places) -> _Places:
    """A mesh axis that two operands have goes to the earlier axis, which is the batch if either is."""
    merged: _Places = {}
    for name, place in itertools.chain.from_iterable(places.items() for places in candidates):
        if place not in merged.values() and (name not in merged or place < merged[name]):
            merged[name] = place
    return merged


def _without(rank: int, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if axis not in axes]


def _numbered(axes: Sequence[int], start: int = 0) -> dict[int, int]:
    return {axis: number for number, axis in enumerate(axes, start)}


def _in_place(equation: JaxprEqn, result: Shape) -> list[_AxisMap]:
    """Axes stay where they are. An operand of another rank shares only the leading axes of equal size."""

    def shared(shape: Shape) -> int:
        pairs = zip(shape, result)
        return len(shape) if len(shape) == len(result) else len(list(itertools.takewhile(_are_equal, pairs)))

    return [_numbered(range(shared(_shape(x)))) for x in equation.invars]


def _are_equal(pair: tuple[Any, Any]) -> bool:
    return pair[0] == pair[1]


def _dropping(setting: str) -> Callable[..., list[_AxisMap]]:
    def rule(equation: JaxprEqn, result: Shape) -> list[_AxisMap]:
        dropped = equation.params[setting]
        dropped = dropped if isinstance(dropped, Sequence) else [dropped]
        return [_numbered(_without(len(_shape(x)), dropped)) for x in equation.invars]

    return rule


def _along(worked: Callable[[JaxprEqn], Sequence[int]]) -> Callable[..., list[_AxisMap]]:
    """The axes that it works along lose their sharding."""
    return lambda equation, result: [{axis: axis for axis in _without(len(result), worked(equation))}]


def _transformed_axes(equation: JaxprEqn) -> range:
    rank = len(_shape(equation.invars[0]))
    return range(rank - len(equation.params["fft_lengths"]), rank)


def _stack(equation: JaxprEqn, result: Shape) -> list[_AxisMap]:
    return [dict(enumerate(_without(len(result), [equation.params["axis"]])))] * len(equation.invars)


def _product(equation: JaxprEqn, result: Shape) -> list[_AxisMap]:
    summed, batch = equation.params["dimension_numbers"]
    left, right = (_without(len(_shape(x)), [*a, *b]) for x, a, b in zip(equation.invars, summed, batch))
    return [_numbered([*batch[0], *left]), _numbered(batch[1]) | _numbered(right, len(result) - len(right))]


def _convolution(equation: JaxprEqn, result: Shape) -> list[_AxisMap]:
    image, filters, out = equation.params["dimension_numbers"]
    kept = dict(zip(image, out))
    if equation.params["feature_group_count"] == 1:
        del kept[image[1]]
    return [kept, {filters[0]: out[1]}]


def _gather(equation: JaxprEqn, result: Shape) -> list[_AxisMap]:
    numbers, rank = equation.params["dimension_numbers"], len(_shape(equation.invars[0]))
    of_indices = dict(enumerate(_without(len(result), numbers.offset_dims)))
    windows = _without(rank, [*numbers.collapsed_slice_dims, *numbers.operand_batching_dims])
    batches = map(of_indices.__getitem__, numbers.start_indices_batching_dims)
    return [dict(zip([*windows, *numbers.operand_batching_dims], [*numbers.offset_dims, *batches])), of_indices]


def _scatter(equation: JaxprEqn, result: Shape) -> list[_AxisMap]:
    numbers, rank = equation.params["dimension_numbers"], len(_shape(equation.invars[2]))
    of_indices = dict(zip(numbers.scatter_indices_batching_dims, numbers.operand_batching_dims))
    windows = _without(len(result), [*numbers.inserted_window_dims, *numbers.operand_batching_dims])
    positions = _without(rank, numbers.update_window_dims)
    batches = {positions[axis]: target for axis, target in of_indices.items()}
    return [_numbered(range(len(result))), of_indices, dict(zip(numbers.update_window_dims, windows)) | batches]


def _reshape(equation: JaxprEqn, operands: list[_Places]) -> list[_Places]:
    before, after, places = _shape(equation.invars[0]), _shape(equation.outvars[0]), operands[0]
    if order := equation.params["dimensions"]:
        before, places = tuple(before[axis] for axis in order), _moved(places, _numbered(order))
    if not is_static((*before, *after)):
        return [_moved(places, {0: 0} if after else {})]
    found = {}
    for name, (axis, blocks) in places.items():
        position = math.prod(before[:axis]) * blocks
        for target, size in enumerate(after):
            start = math.prod(after[:target])
            if start <= position < start * size and position % start == 0:
                found[name] = _Place(target, position // start)
    return [found]


def _loop(body: Any, constants: list[_Places], carry: list[_Places], items: Sequence[_Places] = ()) -> list[_Places]:
    """Two steps, as the first shards a carry that starts as zeros."""
    first = _follow(body, [*constants, *carry, *items])
    return _follow(body, [*constants, *map(_merged, carry, first), *items])


def _scan(equation: JaxprEqn, operands: list[_Places]) -> list[_Places]:
    """A body's argument or result lacks the leading axis if it is an item of a sequence."""
    body = next(iter(jaxprs_in_params(equation.params)))
    is_item = [len(_shape(outer)) > len(_shape(inner)) for outer, inner in zip(equation.invars, body.invars)]
    is_stacked = [len(_shape(outer)) > len(_shape(inner)) for outer, inner in zip(equation.outvars, body.outvars)]
    last = is_item.count(False)
    first = last - is_stacked.count(False)
    items = [_shifted(places, -1) for places in operands[last:]]
    results = _loop(body, operands[:first], operands[first:last], items)
    steps = _merged(*(_moved(places, {0: 0}) for places in operands[last:]))
    return [_merged(steps, _shifted(places, 1)) if stacked else places for places, stacked in zip(results, is_stacked)]


def _shifted(places: _Places, by: int) -> _Places:
    return {name: _Place(axis + by, blocks) for name, (axis, blocks) in places.items() if axis + by >= 0}


def _while(equation: JaxprEqn, operands: list[_Places]) -> list[_Places]:
    first = len(operands) - len(equation.outvars)
    return _loop(equation.params["body_jaxpr"], operands[equation.params["cond_nconsts"] : first], operands[first:])


def _cond(equation: JaxprEqn, operands: list[_Places]) -> list[_Places]:
    return list(map(_merged, *(_follow(branch, operands[1:]) for branch in equation.params["branches"])))


_REDUCTIONS = [f"reduce_{name}" for name in ("sum", "prod", "max", "min", "and", "or", "xor")]
_AXIS_RULES: dict[str, Callable[..., list[_AxisMap]]] = {
    **dict.fromkeys((*_REDUCTIONS, "argmax", "argmin"), _dropping("axes")),
    **dict.fromkeys(("reduce", "squeeze"), _dropping("dimensions")),
    **dict.fromkeys(("scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max"), _scatter),
    "unstack": _dropping("axis"),
    "stack": _stack,
    "fft": _along(_transformed_axes),
    "top_k": _along(lambda equation: [equation.params["axis"]]),
    "transpose": lambda equation, _: [_numbered(equation.params["permutation"])],
    "broadcast_in_dim": lambda equation, _: [dict(enumerate(equation.params["broadcast_dimensions"]))],
    "dot_general": _product,
    "conv_general_dilated": _convolution,
    "gather": _gather,
}
_SPECIAL_RULES = {"reshape": _reshape, "scan": _scan, "while": _while, "cond": _cond}
