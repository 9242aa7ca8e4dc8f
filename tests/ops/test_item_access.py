"""`jaxops.at` and `jaxops.detach_all`, which ported code calls."""

import collections
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._base.declare import function_traits
from jaxops._base.traits import TakesAnyValue
from tests.helpers import assert_close, assert_equal, thinned

X = np.arange(24, dtype="float32").reshape(2, 3, 4)


def drawn_index(rng, shape):
    """One on which Paddle and NumPy agree: it has integers or arrays, but not both, and no place twice."""
    kinds = ["slice", "all", rng.choice(["int", "array", "mask"])]
    index, has_array = [], False
    for size in shape:
        match rng.choice(kinds[:2] if has_array and kinds[2] == "mask" else kinds):
            case "slice":
                index.append(slice(*[(1, None), (None, -1), (None, None, -1), (None, None, 2)][rng.integers(4)]))
            case "all":
                index.append(slice(None))
            case "int":
                index.append(int(rng.integers(-size, size)))
            case kind:
                places = rng.permutation(size)
                index.append(places < 2 if kind == "mask" else (places[:2] - size * rng.integers(2)).tolist())
                has_array = True
    return tuple(index[: rng.integers(1, 4)]) if rng.random() < 0.7 else (..., *index[rng.integers(3) :])


@pytest.mark.parametrize("seed", thinned(range(60), 6))
def test_reads_writes_and_gradients_are_numpys(seed):
    rng = np.random.default_rng(seed)
    index = drawn_index(rng, X.shape)
    value, expected, kept = rng.normal(size=X[index].shape).astype("float32"), X.copy(), X.copy()
    expected[index], kept[index] = value, 0

    @jax.jit
    def results(x, value):
        written, pullback = jax.vjp(lambda x, value: jaxops.at(x)[index].set(value), x, value)
        return jaxops.at(x)[index].get(), written, pullback(x)

    assert_equal(results(X, value), (X[index], expected, (kept, X[index])))


def test_integers_are_applied_before_arrays():
    """Paddle gives these shapes, where NumPy gives (2, 3)."""
    x, index = jnp.asarray(X), jnp.array([3, 0])
    assert_equal(jaxops.at(x)[1, :, index].get(), X[1][:, [3, 0]])
    assert_equal(jaxops.at(x)[1, :, index].set(-X[0, :, :2])[1, :, 3], -X[0, :, 0])


def test_a_value_is_cast_and_may_have_leading_ones():
    assert jaxops.at(jnp.zeros(2, int))[0].set(1.7).tolist() == [1, 0]
    assert jaxops.at(jnp.zeros(2, bool))[1].set(1).tolist() == [False, True]
    assert jaxops.at(jnp.zeros((2, 2)))[0].set(np.ones((1, 1, 2))).tolist() == [[1, 1], [0, 0]]
    assert jaxops.at(jnp.zeros(3))[[0, 0, 2]].set([1, 2, 3]).tolist() == [2, 0, 3]


def test_a_traced_mask_takes_one_value_under_jit():
    written = jax.jit(lambda x: jaxops.at(x)[x > 5].set(-1))
    assert_equal(written(X), np.where(X > 5, -1, X))
    assert_equal(jax.jit(lambda x, rows: jaxops.at(x)[:, rows].set(0))(X, np.array([True, False, True]))[:, 1], X[:, 1])


def test_a_list_a_dict_and_a_numpy_array_are_written_in_place():
    for container in ([1, 2], {0: 1}, np.array([1, 2])):
        assert jaxops.at(container)[0].set(5) is container
        assert jaxops.at(container)[0].get() == 5


def test_a_numpy_array_takes_a_traced_value():
    assert_close(jax.grad(lambda v: jaxops.at(np.ones(3, "float32"))[1].set(v * 2).sum())(1.0), np.float32(2))


@pytest.mark.parametrize(
    ("index", "value", "error", "message"),
    [
        (2, 0, IndexError, r"at: `index` must be in \[-2, 2\) on axis 0, got 2"),
        ((0, 0, 0, 0), 0, IndexError, "fit the 3 axes"),
        ((..., ...), 0, IndexError, "one `...` at most"),
        (np.float32([1]), 0, TypeError, "hold integers or booleans"),
        ((0, 0), np.ones((2, 4)), ValueError, r"broadcast to 1 dimensions, got shape \(2, 4\)"),
        ([5], 0, IndexError, "on axis 0, got 5"),
    ],
)
def test_a_bad_write_is_rejected(index, value, error, message):
    with pytest.raises(error, match=message):
        jaxops.at(jnp.asarray(X))[index].set(value)


@pytest.mark.parametrize("index", [[5], (0, np.array([-4])), (..., jnp.array([0, 4]))], ids=range(3))
def test_a_read_out_of_range_is_rejected(index):
    with pytest.raises(IndexError, match="at: `index` must be in"):
        jaxops.at(jnp.asarray(X))[index].get()


def test_detach_all_keeps_containers_their_order_and_other_values():
    Pair = collections.namedtuple("Pair", "first second")

    def total(x):
        given = collections.OrderedDict(z=Pair(x, "text"), a=[x, None])
        result = jaxops.detach_all(given)
        assert list(result) == ["z", "a"] and type(result) is type(given) and given["a"][0] is x
        assert (result["z"].second, result["a"][1]) == ("text", None)
        return result["z"].first * result["a"][0] * x

    assert jax.grad(total)(3.0) == 9


def test_the_functions_that_take_any_value_get_it_as_it_is_under_auto_cast():
    public = (function for function in vars(jaxops).values() if inspect.isfunction(function))
    declaring = [f for f in public if any(isinstance(trait, TakesAnyValue) for trait in function_traits(f))]
    assert set(declaring) == {jaxops.at, jaxops.detach_all}
    mixed = collections.OrderedDict(half=jnp.ones(2, "bfloat16"), single=jnp.ones(2))
    assert jaxops.auto_cast(jaxops.at)(mixed)["half"].get() is mixed["half"]
    detached = jaxops.auto_cast(jaxops.detach_all)(mixed)
    assert type(detached) is collections.OrderedDict and detached["half"].dtype == jnp.bfloat16
