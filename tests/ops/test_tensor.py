"""What the case table cannot show of the tensor functions: traced positions, padded results and wrapped arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jaxops as ops
from jaxops import registry
from jaxops._base.traits import OnHost, OutputShape
from jaxops._registry import call
from jaxops._registry.records import RECORDS
from tests.cases import FAMILIES
from tests.helpers import answer, assert_close, assert_equal, counting

X = counting(2, 4, 3)


def at_position(name, t, inputs, end=3, **attrs):
    """The op on `[:, t, 1:3]`, as Paddle describes it."""
    bounds = {"StartsTensorList": [t, np.array(1)], "EndsTensorList": [t + 1, np.array(end)]}
    return registry.run(name, inputs | bounds, {"axes": [1, 2], **attrs})["Out"]


@pytest.mark.parametrize("step", [1, 2])
def test_a_position_may_be_traced_in_a_loop(step):
    def copy(t, out):
        row = at_position("strided_slice", t, {"Input": X}, strides=[1, step], decrease_axis=[1])
        return at_position("set_value", t, {"Input": out, "ValueTensor": row}, steps=[1, step], decrease_axes=[1])

    expected = np.zeros_like(X)
    expected[:, [-2, 0], 1:3:step] = X[:, [-2, 0], 1:3:step]  # at a computed -1, Paddle writes nothing
    assert_equal(jax.lax.fori_loop(-2, 1, copy, np.zeros_like(X)), expected)


def test_a_traced_position_out_of_range_reads_nan_and_writes_nothing():
    def both(t):
        read = at_position("slice", t, {"Input": X}, decrease_axis=[1])
        return read, at_position("set_value", t, {"Input": X}, values=[9.0], steps=[1, 1], decrease_axes=[1])

    reads, written = jax.jit(jax.vmap(both))(np.array([4, -5]))
    assert np.isnan(reads).all()
    assert_equal(written, np.stack([X, X]))


def test_a_computed_index_of_minus_one_is_the_last():
    assert_equal(at_position("slice", np.array(-1), {"Input": X}, decrease_axis=[1]), X[:, -1, 1:3])
    for scatter in (ops.select_scatter, jax.jit(ops.select_scatter, static_argnums=2)):
        assert scatter(np.zeros(2), 1.0, 0, -1).tolist() == [0, 1]
    assert ops.slice(X, [1], [-1], [0]).shape == (2, 0, 3)


VALUES = np.array([3, 3, 0, 1, 3])
PADDED = {
    "nonzero": (lambda x, **size: ops.nonzero(x, True, **size), [[0, 1, 3, 4, 0]]),
    "masked_select": (lambda x, **size: [ops.masked_select(x, x < 2, **size)], [[0, 1, 0, 0, 0]]),
    "unique": (
        lambda x, **size: ops.unique(x, False, True, True, **size),
        [[0, 1, 3, 0, 0], [2, 2, 0, 1, 2], [1, 1, 3, 0, 0]],
    ),
    "unique_consecutive": (
        lambda x, **size: ops.unique_consecutive(x, False, True, **size),
        [[3, 0, 1, 3, 3], [2, 1, 1, 1, 0]],
    ),
    "bincount": (lambda x, **size: [ops.bincount(x, **size)], [[1, 1, 0, 3, 0]]),
}


@pytest.mark.parametrize("name", PADDED)
def test_a_size_that_depends_on_values_is_given_under_jit(name):
    function, expected = PADDED[name]
    assert [y.tolist() for y in jax.jit(lambda x: function(x, size=5))(VALUES)] == expected
    with pytest.raises(TypeError, match=f"{name}.*`size=`"):
        jax.jit(function)(VALUES)


def test_a_known_mask_needs_no_size():
    assert jax.jit(lambda x: ops.masked_select(x, VALUES < 2))(VALUES).tolist() == [0, 1]
    assert jax.grad(lambda x: ops.gather_nd(x, ops.nonzero(x)).sum())(np.array([2.0, 0.0])).tolist() == [1, 0]


@pytest.mark.parametrize("accumulate", [False, True])
def test_index_put_takes_traced_masks(accumulate):
    rows, columns, none = np.array([0, 1, 0, 1], bool), np.array([1, 0, 0], bool), np.zeros(4, bool)
    keys = [(rows, columns), (rows, np.array([-1])), (none, columns), (np.array([[0], [2]]), ~columns)]
    found = jax.jit(lambda keys: [ops.index_put(X[0], key, 50.0, accumulate) for key in keys])(keys)
    for key, result in zip(keys, found):
        expected = X[0].copy()
        expected[key] = 50 + accumulate * expected[key]
        assert_equal(result, expected)


def test_only_the_last_write_to_a_position_gets_a_gradient():
    total = lambda x, updates: ops.scatter(x, np.array([1, -1, 0]), updates).sum()  # noqa: E731
    assert [g.tolist() for g in jax.jit(jax.grad(total, (0, 1)))(np.ones(2), np.ones(3))] == [[0, 0], [0, 1, 1]]


def test_the_last_of_many_writes_wins():
    index = np.random.RandomState(0).randint(0, 50, 200_000)
    last = [np.flatnonzero(index == row)[-1] for row in range(50)]
    updates = np.arange(index.size, dtype=np.float32)
    assert_equal(jax.jvp(lambda u: ops.scatter(np.ones(50), index, u), [updates], [updates]), [np.array(last)] * 2)


def test_a_product_with_a_zero_has_a_finite_gradient():
    total = lambda values: ops.put_along_axis(np.array([5.0]), np.zeros(3, int), values, 0, "mul").sum()  # noqa: E731
    assert jax.jit(jax.grad(total))(np.array([0.0, 2, 3])).tolist() == [30, 0, 0]


def test_only_assign_and_clone_pass_a_gradient():
    total = lambda x: ops.detach(x) + 2 * ops.to_tensor(x) + 4 * ops.to_tensor([x, 1.0], stop_gradient=False)[0]  # noqa: E731
    assert jax.grad(total)(1.0) == 4


def test_indices_in_range_pass_checkify():
    def everything(x, index):
        put = ops.index_put(x, [index > 0, index], 1.0), ops.select_scatter(x, x[0], 0, index[0])
        return (
            put,
            ops.nonzero(index, size=2),
            ops.unique(index, size=1),
            ops.scatter(x, index, x),
            ops.bincount(index, size=2),
            ops.histogram(x, 3, 1, 2),
        )

    error, _ = jax.jit(checkify.checkify(everything, checkify.index_checks))(X[0, :3], np.array([2, 1, 1]))
    assert error.get() is None


def test_views_match_numpy():
    def views(x):
        cut = ops.narrow(x, 1, -3, 2), ops.unfold(x, 1, 2, 2), ops.as_strided(x, [2, 2], [5, 2], 4)
        return *cut, ops.view(x, "uint8"), ops.view_as(x, x.T), ops.empty([2]), ops.empty_like(x, "int8")

    windows = np.lib.stride_tricks.sliding_window_view(X, 2, 1)[:, ::2]
    cut = X[:, 1:3], windows, np.array([[1, 3], [6, 8]])
    assert_equal(jax.jit(views)(X), (*cut, X.view(np.uint8), X.reshape(3, 4, 2), np.zeros(2), 0 * X))


class Wrapped:
    def __init__(self, value):
        self.value = jnp.asarray(value)

    def __jax_array__(self):
        return self.value


def test_wrapped_arrays_serve_as_arrays_integers_and_scalars():
    def uses(wrap):
        x, index = wrap(np.arange(4.0)), wrap(np.array([3, 0]))
        made = ops.full(index, wrap(2.0)), ops.to_tensor([wrap(1.0), 2.0]), ops.arange(wrap(3)), ops.shape(x)
        return (
            *made,
            ops.concat([x, x], wrap(0)),
            ops.gather(x, index),
            ops.nonzero(x),
            ops.index_fill(x, index, 0, wrap(1.0)),
        )

    assert_equal(uses(Wrapped), uses(jnp.asarray))


def test_int64_constants_stay_exact():
    with jax.enable_x64():
        assert registry.run("fill_constant", {}, {"value": 2.0**63, "dtype": 3})["Out"] == 2**63 - 1
        assert ops.arange(2**60, 2**60 + 2).tolist() == [2**60, 2**60 + 1]
        assert ops.to_tensor(0.5).dtype == ops.where(True, 1.0, 0.0).dtype == np.float32


def test_a_float_tensor_may_be_a_count():
    assert ops.eye(jnp.array(2.0)).tolist() == [[1, 0], [0, 1]]
    assert ops.topk(VALUES, jnp.array(2.0))[0].tolist() == [3, 3]


def test_complex_constants():
    assert registry.run("fill_constant", {}, {"value": 1 + 2j, "dtype": 23})["Out"] == 1 + 2j
    assert registry.run("assign_value", {}, {"values": [1j, 2], "shape": [2], "dtype": 23})["Out"].tolist() == [1j, 2]


def test_before_paddle_3_1_a_zero_copied_a_size_of_an_empty_array():
    (meaning,), empty = RECORDS["reshape2"].declaration.meanings, {"X": np.zeros((1, 0, 4))}
    assert meaning.release == (3, 1)
    assert registry.run("reshape2", empty, {"shape": [0, -1, 4], **meaning.attrs})["Out"].shape == (1, 0, 4)
    assert registry.run("reshape2", empty, {"shape": [0, -1, 4]})["Out"].shape == (0, 1, 4)


def test_numpy_impls_decline_what_numpy_cannot_do():
    (n,), index = jax.export.symbolic_shape("n"), np.zeros((1, 1, 1), int)
    calls = {
        "gather": {"x": X, "index": np.array([n - 1], object), "axis": 0},
        "scatter": {"x": X, "ids": np.array([n - 1], object), "updates": X[:1], "overwrite": True},
        "put_along_axis": {"input": X, "index": index, "value": X, "Axis": 0, "Reduce": "mul", "Include_self": True},
        "expand_v2": {"x": X, "shape": (n, 2, 4, 3)},
        "slice": {"input": X, "axes": (0,), "starts": (0,), "ends": (n,), "decrease_axis": ()},
        "fill_any_like": {"x": jax.ShapeDtypeStruct((n,), np.float32), "value": 1.0, "dtype": -1},
        "eye": {"num_rows": n, "num_columns": -1, "dtype": 5},
        "clip": {"x": X, "min": 0.0, "max": n},
        "pow": {"x": index + 2, "factor": -1.0},
    }
    assert [name for name, given in calls.items() if RECORDS[name].trait(OnHost).numpy_impl(**given) is not None] == []


DESCRIBED = [case for case in FAMILIES["tensor"].values() if case.description]


def test_sizes_are_foreseen_and_numpy_impls_leave_their_inputs_alone():
    for case in DESCRIBED:
        record, arrays = RECORDS[case.description], case.arrays()
        for array in arrays:
            array.flags.writeable = False
        (inputs, attrs), _ = case.filled(arrays)
        arguments = call.by_parameter(record, *call.arguments(record, *call.validated(record, inputs, attrs, None)))
        expected = answer(case)["y0"]
        if on_host := record.trait(OnHost):
            assert_close(jax.tree.leaves(on_host.numpy_impl(**arguments))[0], expected)
        if (makes := record.trait(OutputShape)) and not case.description.endswith("_indices"):
            assert tuple(makes.shape(**arguments)) == expected.shape, case
