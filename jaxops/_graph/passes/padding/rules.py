"""How each kind of node takes padded values. A rule adds the nodes that replace it, or raises `Obstacle`."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp

from jaxops._base.traits import Broadcasts, Ignores, Indexes, Measures, Reshapes, SizedByValues
from jaxops._graph import axes, facts
from jaxops._graph.graph import Op
from jaxops._graph.passes.padding import sizes
from jaxops._graph.passes.padding.rewriter import Obstacle, Padding, Rewriter, Rule
from jaxops._registry.records import ROW_COUNT, padded_name

_Position = Callable[[str, str, int], int | None]  # from a slot, a value in it and one of its axes
_INT32_MAX = 2**31 - 1


def rule_for(rewriter: Rewriter, node: Op) -> Rule | None:
    """None for a node that stays as it is."""
    padded = [name for name in node.reads() if name in rewriter.padded]
    if any(name in padded for names in node.attr_inputs.values() for name in names):
        raise Obstacle
    if facts.has_trait(node, SizedByValues):
        return _select if padded or _has_padded_form(rewriter, node) else None
    if sizes.passes_sizes_on(rewriter, node):
        return sizes.pass_sizes_on
    if node.op == "slice" and _dynamic_bounds(rewriter, node):
        return _slice
    if node.op == "range" and node.inputs.get("End", [""])[0] in rewriter.sizes:
        return _range
    if sizes.has_count_in_shape(rewriter, node):
        return _reshape if facts.has_trait(node, Reshapes) else _shape_by_count
    if not padded:
        return None
    if facts.has_trait(node, Measures):
        return sizes.measure
    if facts.has_trait(node, Indexes):
        return _index
    slot = next(slot for slot, names in node.inputs.items() if padded[0] in names)
    if axes.output_axis(rewriter.graph, node, slot, padded[0], rewriter.padded[padded[0]].axis, node.id) is not None:
        return _carry
    if node.op == "concat":
        return _join
    return _reshape if facts.has_trait(node, Reshapes) else _ignore


def _common_axis(rewriter: Rewriter, node: Op, position: _Position, wanted: int | None = None) -> int | None:
    """Where the padded axes go. They must all go to one place, and every other operand must broadcast there."""
    operands = [(slot, name) for slot, names in node.inputs.items() for name in names]
    found = {position(slot, name, rewriter.padded[name].axis) for slot, name in operands if name in rewriter.padded}
    found = (found | ({wanted} - {None})) - {axes.INDEXED}
    if None in found or len(found) > 1:
        raise Obstacle
    for slot, name in operands:
        shape, padding = rewriter.graph.type(name).shape, rewriter.padded.get(name)
        for axis, size in enumerate((-1,) if shape is None else shape):
            is_padded = padding and padding.axis == axis
            if size != 1 and not is_padded and position(slot, name, axis) in found:
                raise Obstacle
    return found.pop() if found else None


def _positions_in(rewriter: Rewriter, node: Op, output: str) -> _Position:
    return functools.partial(axes.output_axis, rewriter.graph, node, output=output)


def _aligned(rewriter: Rewriter, node: Op, names: list[str]) -> tuple[Op, Padding]:
    """The node on operands that share a count."""
    renamed = rewriter.aligned(names)
    return node.reading(lambda name: renamed.get(name, name)), rewriter.padded[renamed[names[0]]]


def _moved(padding: Padding, axis: int | None) -> Padding:
    assert axis is not None
    return replace(padding, axis=axis, may_be_output=padding.may_be_output and axis == 0)


def _is_float(rewriter: Rewriter, name: str) -> bool:
    dtype = rewriter.graph.type(name).dtype
    return dtype is not None and jnp.issubdtype(dtype, jnp.inexact)


def _carry(rewriter: Rewriter, node: Op) -> None:
    """The node treats each position along the padded axis alone."""
    found = {name: _common_axis(rewriter, node, _positions_in(rewriter, node, name)) for name in node.writes()}
    node, padding = _aligned(rewriter, node, [name for name in node.reads() if name in rewriter.padded])
    if facts.has_trait(node, Broadcasts):
        beside = (name for name in node.reads() if name not in rewriter.padded and name in rewriter.from_data)
        gated = {
            name: rewriter.insert("_unless_empty", name, {"X": name, "Count": padding.count})
            for name in beside
            if _is_float(rewriter, name)
        }
        node = node.reading(lambda name: gated.get(name, name))
    rewriter.emit_padded(node, {name: _moved(padding, axis) for name, axis in found.items()})


def _ignore(rewriter: Rewriter, node: Op) -> None:
    """The node works along the padded axis, as a sum does, and gets padding that does not count there."""
    ignores, (name, *others) = facts.trait(node, Ignores), node.reads()
    if ignores is None or name not in rewriter.padded or any(other in rewriter.padded for other in others):
        raise Obstacle
    padding, worked = rewriter.padded[name], facts.operating_axes(rewriter.graph, node)
    value = facts.of_fixed_attributes(node, ignores.value) if callable(ignores.value) else ignores.value
    # An op that is given no axis flattens its input, and only the padding of axis 0 then stays at the end.
    flattens_padding = not worked and (padding.axis or (ignores.keeps_axis and rewriter.graph.type(name).rank != 1))
    is_unsure = value is None or (others and not worked) or (worked and padding.axis not in worked)
    if is_unsure or (flattens_padding and ignores.is_ordered) or (ignores.averages and not _is_float(rewriter, name)):
        raise Obstacle
    assert value is not None
    filled = rewriter.filled(name, value, widens=ignores.averages)
    node = node.reading(lambda read: filled if read == name else read)
    if ignores.averages:
        mean = rewriter.names.like(node.id)
        rewriter.emit(node.writing(lambda _: mean))
        inputs = {"Mean": mean, "X": name, "Count": padding.count}
        rewriter.emit(rewriter.node("_mean_of_real", inputs, {"Out": node.id}, axis=padding.axis))
    else:
        rewriter.emit_padded(node, dict.fromkeys(node.writes() if ignores.keeps_axis else (), padding))


def _has_padded_form(rewriter: Rewriter, node: Op) -> bool:
    sized = facts.applicable_trait(rewriter.graph, node, SizedByValues)
    if sized is None or sized.padded is None or any(name in rewriter.from_data for _, name in facts.static_reads(node)):
        return False
    return not sized.mask or any(name in rewriter.from_data for name in node.reads())  # or the host selects


def _select(rewriter: Rewriter, node: Op) -> None:
    """The node becomes its padded form. It selects nothing from the padding of its operands."""
    sized, source = facts.trait(node, SizedByValues), node
    assert sized
    if padded := [name for name in node.reads() if name in rewriter.padded]:
        if not sized.mask or node.inputs[sized.mask][0] not in padded:
            raise Obstacle
        rank = max(rewriter.graph.type(name).rank for name in node.reads())
        _common_axis(rewriter, node, lambda _, name, axis: axis + rank - rewriter.graph.type(name).rank)
        node, _ = _aligned(rewriter, node, padded)
        node = replace(node, inputs=node.inputs | {sized.mask: [rewriter.filled(node.inputs[sized.mask][0], 0)]})
    count = rewriter.new_count()
    results = (name for slot in sized.slots for name in node.outputs.get(slot, ()))
    paddings = dict.fromkeys(results, Padding(0, count, source, may_be_output=not sized.mask))
    rewriter.from_data.add(count)
    rewriter.emit_padded(replace(node, op=padded_name(node.op), outputs=node.outputs | {ROW_COUNT: [count]}), paddings)


def _join(rewriter: Rewriter, node: Op) -> None:
    """A concatenation along the padded axis. The counts add up."""
    parts, worked = node.inputs["X"], facts.operating_axes(rewriter.graph, node)
    paddings = [rewriter.padded[name] for name in parts if name in rewriter.padded]
    if worked is None or {padding.axis for padding in paddings} != set(worked):
        raise Obstacle
    joined = rewriter.names.like(node.id)
    rewriter.emit(node.writing(lambda _: joined))
    inputs = {"Joined": joined, "X": parts, "Count": [rewriter.count(name, worked[0]) for name in parts]}
    rewriter.emit_counted("_joined", inputs, node.id, paddings[0].source, axis=worked[0])


def _reshape(rewriter: Rewriter, node: Op) -> None:
    """The padded axis is merged or split. It becomes the one whose size is left open, or is a count."""
    name, reshapes = node.inputs["X"][0], facts.trait(node, Reshapes)
    shape, padding = rewriter.graph.type(name).shape, rewriter.padded.get(name)
    if shape is None or padding is None or reshapes is None or len(node.writes()) > 1:
        raise Obstacle
    entries = sizes.shape_entries(rewriter, node)
    known = tuple(sizes.constant(rewriter, entry) if isinstance(entry, str) else None for entry in entries)
    axis: int | None
    if sizes.has_count_in_shape(rewriter, node):
        axis, counted = sizes.counted_entry(rewriter, node)
        if -1 in known and rewriter.padded[counted].count != padding.count:  # then that size is not fixed either
            raise Obstacle
        if -1 not in known:  # the other value may have another capacity
            entries[axis] = rewriter.insert("fill_constant", rewriter.new_count(), {}, dtype=2, value=-1.0)
        node = sizes.with_capacities(rewriter, node, entries)
    else:
        given = {sizes.shape_attribute(node): known} if entries else {}
        stated = replace(node, attrs=node.attrs | given, attr_inputs={} if entries else node.attr_inputs)
        axis = facts.of_fixed_attributes(stated, lambda attrs: reshapes.position(attrs, shape, padding.axis))
    if axis is None:
        raise Obstacle
    reshaped = rewriter.names.like(node.id)
    rewriter.emit(node.writing(lambda _: reshaped))
    inputs = {"Reshaped": reshaped, "X": name, "Count": padding.count}
    rewriter.emit_counted("_reshaped_rows", inputs, node.id, padding.source, old_axis=padding.axis, axis=axis)


def _shape_by_count(rewriter: Rewriter, node: Op) -> None:
    """The node fills, or broadcasts to, a shape that has a count."""
    axis, counted = sizes.counted_entry(rewriter, node)
    entries = sizes.shape_entries(rewriter, node)
    _common_axis(rewriter, node, lambda _, name, own: own + len(entries) - rewriter.graph.type(name).rank, axis)
    renamed = rewriter.aligned([counted, *(name for name in node.reads() if name in rewriter.padded)])
    padding = rewriter.padded[renamed[counted]]
    entries[axis] = rewriter.capacity(renamed[counted], padding.axis)
    node = sizes.with_capacities(rewriter, node.reading(lambda name: renamed.get(name, name)), entries)
    rewriter.emit_padded(node, {node.id: _moved(padding, axis)})


def _range(rewriter: Rewriter, node: Op) -> None:
    """The numbers of the real entries."""
    (size,) = rewriter.sizes[node.inputs["End"][0]]
    if [sizes.constant(rewriter, name) for slot in ("Start", "Step") for name in node.inputs.get(slot, ())] != [0, 1]:
        raise Obstacle
    node = replace(node, inputs=node.inputs | {"End": [rewriter.capacity(*size)]})
    rewriter.emit_padded(node, {node.id: _moved(rewriter.padded[size.value], 0)})


def _dynamic_bounds(rewriter: Rewriter, node: Op) -> list[int]:
    """The positions among a slice's bounds that are on the padded axis, or that data give a size to."""
    name, attrs = node.inputs["Input"][0], facts.attributes(node)
    rank, padding = rewriter.graph.type(name).rank, rewriter.padded.get(name)
    computed = node.attr_inputs.values()
    if rank < 1 or any(len(names) != len(attrs["axes"]) for names in computed):
        return []
    return [
        position
        for position, axis in enumerate(attrs["axes"])
        if (padding and padding.axis == axis % rank)
        or (axis not in attrs["decrease_axis"] and any(names[position] in rewriter.from_data for names in computed))
    ]


def _slice(rewriter: Rewriter, node: Op) -> None:
    """A window is cut from the one axis, and the node keeps its other bounds."""
    name, attrs = node.inputs["Input"][0], facts.attributes(node)
    (position, *others), padding = _dynamic_bounds(rewriter, node), rewriter.padded.get(name)
    axis, is_index = (
        attrs["axes"][position] % rewriter.graph.type(name).rank,
        attrs["axes"][position] in attrs["decrease_axis"],
    )
    if others or (padding and padding.axis != axis):
        raise Obstacle

    def number(value: int) -> str:
        clamped = max(-_INT32_MAX, min(value, _INT32_MAX))
        return rewriter.insert("assign_value", rewriter.new_count(), {}, shape=(), dtype=2, values=(clamped,))

    def bound(key: str) -> str:
        return node.attr_inputs[key][position] if key in node.attr_inputs else number(attrs[key][position])

    inputs = {"X": name, "Count": rewriter.count(name, axis), "Start": bound("starts")}
    inputs["End"] = number(_INT32_MAX) if is_index else bound("ends")
    if sizes.constant(rewriter, inputs["Start"]) == 0:
        del inputs["Start"]
    shape = rewriter.graph.type(name).shape or ()
    window = rewriter.names.like(name, shape=(*shape[:axis], -1, *shape[axis + 1 :]))
    rewriter.emit_counted("_window", inputs, window, padding.source if padding else node, axis=axis)
    # An index out of range reads NaN, as it does on any axis.
    rest = replace(node, inputs={"Input": [rewriter.filled(window, math.nan) if is_index else window]})
    for key, whole in (("starts", 0), ("ends", 1 if is_index else _INT32_MAX)):
        if key in node.attr_inputs:
            names = [number(whole) if n == position else own for n, own in enumerate(node.attr_inputs[key])]
            rest = replace(rest, attr_inputs=rest.attr_inputs | {key: names})
        else:
            rest = replace(
                rest, attrs=rest.attrs | {key: tuple(whole if n == position else v for n, v in enumerate(attrs[key]))}
            )
    dropped = sum(other % len(shape) < axis for other in attrs["decrease_axis"])
    rewriter.emit_padded(rest, {} if is_index else {node.id: _moved(rewriter.padded[window], axis - dropped)})


def _index(rewriter: Rewriter, node: Op) -> None:
    """A gather or a scatter. Padding among the indices is out of range, so that it writes nothing."""
    indexes, source_slot = facts.trait(node, Indexes), facts.first_slot(node)
    assert indexes
    node = _with_masks_as_indices(rewriter, node, indexes.slot)
    position = functools.partial(axes.picked_axis, rewriter.graph, node)
    axis = _common_axis(rewriter, node, position)
    (source,), indices = node.inputs[source_slot], node.inputs[indexes.slot]
    own = rewriter.padded.get(source)
    is_indexed = own is not None and position(source_slot, source, own.axis) == axes.INDEXED
    inputs, padding = dict(node.inputs), None
    along = [slot for slot in inputs if not (is_indexed and slot == source_slot)]
    if axis is not None:
        renamed = rewriter.aligned([name for slot in along for name in inputs[slot] if name in rewriter.padded])
        inputs |= {slot: [renamed.get(name, name) for name in inputs[slot]] for slot in along}
        padding = rewriter.padded[next(iter(renamed.values()))]
    indices = inputs[indexes.slot]
    has_padded_indices = any(name in rewriter.padded for name in indices)
    if indexes.updates and has_padded_indices:
        indices = [rewriter.filled(name, math.inf) if name in rewriter.padded else name for name in indices]
    if own and is_indexed:
        n, column = (
            (own.axis, -1) if indexes.form == "arrays" else (0, own.axis if indexes.form == "coordinates" else -1)
        )
        counted = rewriter.insert("_index_from_start", indices[n], {"X": indices[n], "Count": own.count}, column=column)
        indices = [*indices[:n], counted, *indices[n + 1 :]]
        inputs[source_slot] = [source if indexes.updates else rewriter.filled(source, math.nan)]
    node = replace(node, inputs=inputs | {indexes.slot: indices})
    if not indexes.updates:
        rewriter.emit_padded(node, {node.id: _moved(padding, axis)} if padding else {})
    elif padding and not has_padded_indices and (is_indexed or not own):  # only the updates are padded
        raise Obstacle
    else:
        rewriter.emit_padded(node, {node.id: rewriter.padded[inputs[source_slot][0]]} if own else {})


def _with_masks_as_indices(rewriter: Rewriter, node: Op, slot: str) -> Op:
    indices: list[str] = []
    for name in node.inputs[slot]:
        mask = rewriter.graph.type(name)
        if mask.dtype != bool:
            indices.append(name)
            continue
        if mask.rank < 1:
            raise Obstacle
        found = rewriter.names.like(name, shape=(-1, mask.rank), dtype=jnp.dtype("int64"))
        _select(rewriter, rewriter.node("where_index", {"Condition": name}, {"Out": found}))
        columns = [rewriter.names.like(found, shape=(-1,)) for _ in range(mask.rank)]
        _carry(rewriter, rewriter.node("unbind", {"X": found}, {"Out": columns}, axis=1))
        indices += columns
    return replace(node, inputs=node.inputs | {slot: indices})
