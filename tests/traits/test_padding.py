"""Op by op: `CarriesAxis`, `Reshapes`, `ShapedBy`, `Ignores`, `Indexes` and `Measures`.

Each call is made on operands that are longer along one axis, with NaN or a wild integer there, and are cut back to a
computed end. If the pass accepts the node, it must give what the op gives on the plain operands.
"""

import itertools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops._base.traits import CarriesAxis, Ignores, Indexes, Measures, Reshapes, ShapedBy
from jaxops._graph.graph import Op, Origin
from jaxops._graph.passes.host_nodes import mark_host_nodes
from jaxops._graph.passes.padding import pad_to_fixed_shapes
from jaxops._graph.passes.prune import prune
from jaxops._runtime.integers import as_output
from jaxops._runtime.interpreter import interpret
from tests.helpers import quick_jit, thinned
from tests.traits.calls import assert_same, calls_of, declaring, results_of
from tests.traits.graphs import Builder, uses

MOST_GRAPHS = 12  # for each op


def cut_back(builder, values, axis):
    """`values`, as the start of an array that is twice as long."""
    junk = np.full_like(values, np.nan if values.dtype.kind in "fc" else 99)
    longer, end = builder.given(np.concatenate([values, junk], axis)), builder.given(np.int32(values.shape[axis]))
    name = builder.name([-1 if a == axis else size for a, size in enumerate(values.shape)], values.dtype)
    attrs = {"axes": (axis,), "starts": (0,)}
    builder.nodes.append(Op(Origin("cut"), "slice", {"Input": [longer]}, {"Out": [name]}, attrs, {"ends": [end]}))
    return name


def paddings(call):
    """Ways to pad a call: one axis of an operand, alone or with an axis of that size in each other operand."""
    arrays = jax.tree.leaves([x for slot, x in call.operands.items() if slot not in call.record.static])
    for size in sorted({size for x in arrays for size in x.shape if size > 1}):
        choices = [[*(axis for axis, own in enumerate(x.shape) if own == size), None] for x in arrays]
        for axes in itertools.islice(itertools.product(*choices), 8):
            if any(axis is not None for axis in axes):
                yield {id(x): axis for x, axis in zip(arrays, axes) if axis is not None}


def with_sizes_as_counts(builder, node, shape):
    """The node's shape is read from a padded value."""
    like = cut_back(builder, np.zeros(shape, np.float32), len(shape) - 1)
    sizes = builder.node("shape", {"Input": like}, (len(shape),), np.int32)
    builder.nodes.remove(node)
    builder.nodes.append(replace(node, attr_inputs={"shape": [sizes]}))


def accepted_graph(call, slot, axes, by_count):
    """It gives each of the node's outputs flat, and then its size. It is None if the pass rejects the node."""
    builder = Builder()
    node = builder.call(call, slot, lambda _, x: cut_back(builder, x, axes[id(x)]) if id(x) in axes else None)
    shapes = [builder.types[name].shape for name in node.writes()]
    if by_count:
        with_sizes_as_counts(builder, node, shapes[0])
    ends = []
    for name, shape in zip(node.writes(), shapes):
        builder.types[name] = kind = builder.types[name]._replace(shape=(-1,) * len(shape))
        flat = builder.node("reshape2", {"X": name}, (-1,), kind.dtype, shape=(-1,))
        size = int(np.prod(shape))
        joined = builder.name((-1,), kind.dtype)
        tail = builder.given(np.ones(1, kind.dtype))
        builder.nodes.append(Op(Origin("join"), "concat", {"X": [flat, tail]}, {"Out": [joined]}, {"axis": 0}))
        builder.node(
            "gather", {"X": joined, "Index": builder.given(np.arange(size, dtype=np.int32))}, (size,), kind.dtype
        )
        ends.append(builder.nodes[-1])
        builder.node("size", {"Input": name}, (), np.int64)
        ends.append(builder.nodes[-1])
    graph, obstacles = pad_to_fixed_shapes(prune(builder.graph(ends)))
    return None if obstacles else (builder, mark_host_nodes(prune(graph)))


def accepted_graphs(op):
    for call, slot in uses(calls_of(op)):
        exact = jax.tree.leaves(call.shapes[slot])
        if not all(y.size for y in exact):
            continue
        ways = [(axes, False) for axes in paddings(call)]
        if call.record.trait(ShapedBy) and exact[0].ndim and exact[0].shape[-1] > 1 and "shape" in call.attrs:
            ways += [(axes, True) for axes in ({}, *paddings(call))]
        for axes, by_count in ways:
            if found := accepted_graph(call, slot, axes, by_count):
                yield call, slot, *found


def with_gradient(function, arrays):
    floats = [n for n, x in enumerate(arrays) if x.dtype.kind == "f"]

    def total(*varied):
        outputs = function([dict(zip(floats, varied)).get(n, x) for n, x in enumerate(arrays)])
        terms = (y.ravel() @ jnp.cos(jnp.arange(y.size)) for y in outputs if jnp.issubdtype(y.dtype, jnp.floating))
        return sum(terms, 0.0), outputs

    return (
        jax.grad(total, range(len(floats)), has_aux=True)(*(arrays[n] for n in floats)) if floats else ((), total()[1])
    )


@pytest.mark.parametrize("op", thinned(declaring(CarriesAxis, Reshapes, ShapedBy, Ignores, Indexes, Measures), 12))
def test_padding_changes_no_result_and_gets_no_gradient(op):
    found = list(accepted_graphs(op))
    assert found, "the pass accepts no call"
    for call, slot, builder, graph in found[:: -(-len(found) // MOST_GRAPHS)]:

        def run(arrays, builder=builder, graph=graph):
            return [as_output(y, may_be_large=False) for y in interpret(graph, builder.known, arrays)[0]]

        given = list(builder.inputs.values())
        gradients, outputs = quick_jit(lambda arrays, run=run: with_gradient(run, arrays))(given)
        exact = jax.tree.leaves(results_of([call])[0][slot])
        assert_same(outputs, [part for y in exact for part in (np.ravel(y), np.int32(y.size))], call.label)
        for x, gradient in zip((x for x in given if x.dtype.kind == "f"), gradients):
            if np.isnan(x).sum() * 2 == x.size:
                assert not np.asarray(gradient)[np.isnan(x)].any(), call.label
