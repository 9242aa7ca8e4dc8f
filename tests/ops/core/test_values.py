"""The core ops against NumPy: seeded shapes, every dtype, every bit, and the extremes of shifts."""

import logging

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import fusion_transpose_flatten_concat as fused
from tests.helpers import assert_equal, counting, fused_by_numpy

seeded = pytest.mark.parametrize("seed", range(3))


def any_array(rng, least_rank=0, start=0):
    shape = rng.choice(6, rng.integers(least_rank, 5), p=[0.05, 0.15, 0.2, 0.2, 0.2, 0.2])
    return counting(*shape, start=start)


@seeded
def test_roll_is_numpys_and_roll_grad_undoes_it(seed):
    rng = np.random.default_rng(seed)
    x = any_array(rng, 1)
    axes = rng.integers(-x.ndim, x.ndim, rng.integers(1, 5))
    shifts = rng.integers(-50, 50, len(axes))
    expected = np.roll(x, shifts, axes)
    assert_equal(jaxops.roll(x, shifts, axes), expected)
    assert_equal(jax.jit(lambda x: jaxops.roll(x, list(shifts), tuple(axes)))(x), expected)
    assert_equal(jax.jit(lambda x, s: jaxops.roll(x, [s[0], *shifts[1:]], axes))(x, shifts), expected)
    assert_equal(jaxops.roll_grad(expected, jnp.asarray(shifts), jnp.asarray(axes)), x)


@seeded
def test_stack_is_numpys_and_stack_grad_undoes_it(seed):
    rng = np.random.default_rng(seed)
    x = any_array(rng)
    arrays, axis = [x + 1000 * n for n in range(rng.integers(1, 12))], rng.integers(-x.ndim - 1, x.ndim + 1)
    assert_equal(jaxops.stack(arrays, axis), np.stack(arrays, axis))
    assert_equal(jaxops.stack_grad(np.stack(arrays, axis), axis), arrays)


@seeded
def test_unsqueeze_is_numpys_in_both_readings(seed):
    rng = np.random.default_rng(seed)
    x, count = any_array(rng), rng.integers(5)
    axes = tuple(rng.permutation(x.ndim + count)[:count] - rng.integers(2, size=count) * (x.ndim + count))
    assert_equal(jaxops.unsqueeze(x, axes), np.expand_dims(x, axes))
    assert_equal(jaxops.unsqueeze_grad(np.expand_dims(x, axes), x.shape), x)
    expected, steps = x, []
    for _ in range(count):
        steps.append(rng.integers(-expected.ndim - 1, expected.ndim + 1))
        expected = np.expand_dims(expected, steps[-1])
    assert_equal(jaxops.unsqueeze(x, steps, sequential=True), expected)


@seeded
@pytest.mark.parametrize("implementation", [None, "pallas"])
def test_fused_op_and_its_gradient_are_numpys(seed, implementation):
    rng = np.random.default_rng(seed)
    shape = np.array(any_array(rng).shape, int)
    order = tuple(rng.permutation(len(shape)))
    flatten_axis, concat_axis = rng.integers(len(shape) + 1), rng.integers(2)
    free = list(order[flatten_axis:] if concat_axis else order[:flatten_axis])
    arrays = []
    for n in range(rng.integers(1, 4)):
        shape[free] = rng.integers(6, size=len(free)) + (n == 0)
        arrays.append(counting(*shape, start=1000 * n))
    attrs = (order, flatten_axis, concat_axis)
    out, pullback = jax.vjp(lambda xs: fused(xs, *attrs, implementation=implementation), arrays)
    assert_equal(out, fused_by_numpy(arrays, *attrs))
    assert_equal(pullback(out), arrays)


def test_fused_op_needs_only_the_flattened_sizes_to_agree():
    assert fused([np.ones((3, 4, 18, 17)), np.ones((6, 12, 9, 5))], (0, 2, 3, 1), 2, 1).shape == (54, 128)
    assert fused([np.ones((0, 2, 3)), np.ones((0, 4, 1))], (0, 2, 1), 1, 1).shape == (0, 10)


MOVES = [
    (lambda x: jaxops.roll(x, (1, 2), (0, 1)), lambda x: np.roll(x, (1, 2), (0, 1))),
    (lambda x: jaxops.unsqueeze(x, 1), lambda x: x[:, None]),
    (lambda x: jaxops.stack([x, x[::-1]], -1), lambda x: np.stack([x, x[::-1]], -1)),
    (lambda x: jaxops.stack_grad(x, 1)[3], lambda x: x[:, 3]),
    (lambda x: fused([x, x], (1, 0), 1, 1), lambda x: np.concatenate([x.T, x.T], 1)),
]
NARROW = [
    "bool",
    "int4",
    "uint8",
    "int16",
    "int32",
    "complex64",
    "float4_e2m1fn",
    "float8_e4m3fn",
    "bfloat16",
    "float16",
]


@pytest.mark.parametrize(
    ("dtype", "x64"),
    [(d, False) for d in NARROW] + [(d, True) for d in ("float32", "uint64", "float64", "complex128")],
)
def test_every_dtype_is_moved_unchanged(dtype, x64):
    x = (counting(3, 8) % 7).astype(jnp.dtype(dtype))
    with jax.enable_x64(x64):
        results = jax.jit(lambda x: [op(x) for op, _ in MOVES])(x)
        for result, (_, reference) in zip(results, MOVES):
            assert result.dtype == x.dtype
            assert_equal(np.asarray(result).astype(complex), reference(x).astype(complex))


def test_random_keys_are_moved_too():
    keys = jax.random.split(jax.random.key(0), (3, 8))
    words = np.asarray(jax.random.key_data(keys))
    for op, reference in MOVES:
        assert_equal(jax.random.key_data(op(keys))[..., 1], reference(words[..., 1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values_keep_every_bit(dtype):
    specials = np.array([1, np.inf, -np.inf, np.nan, -np.nan, 0, -0.0, np.finfo(dtype).smallest_subnormal], dtype)
    pairs = np.stack(np.meshgrid(specials, specials), -1)
    with jax.enable_x64():
        points = jaxops.as_complex(pairs)
        assert points.dtype == np.result_type(dtype, np.complex64)
        assert np.asarray(points).tobytes() == pairs.tobytes()
        assert np.asarray(jaxops.as_real(points)).tobytes() == pairs.tobytes()
        for op, reference in MOVES:
            assert np.asarray(op(pairs[..., 0])).tobytes() == reference(pairs[..., 0]).tobytes()


@pytest.mark.parametrize(("first", "narrow", "wide"), [(False, np.int32, np.int64), (True, np.float32, np.float64)])
def test_a_reused_numpy_array_follows_the_current_x64_setting(first, narrow, wide):
    x, alive = counting(3, 4).astype(wide), []
    for x64 in (first, not first):
        with jax.enable_x64(x64):
            for op, reference in MOVES[::2]:
                closed_over = jax.jit(lambda op=op: op(x))
                alive.append(closed_over)  # JAX remembers the dtype for as long as a trace holds the array
                for result in (closed_over(), op(x)):
                    assert result.dtype == (wide if x64 else narrow)
                    np.testing.assert_array_equal(result, reference(x))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_shifts_are_exact_over_their_whole_range(dtype):
    x = counting(301)

    def both_ways(shift):
        out, pullback = jax.vjp(lambda x: jaxops.roll(x, [shift, shift], [0, 0]), x)
        return out, *pullback(x)

    for shift in np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max // 2 + 1], dtype):
        expected = [np.roll(x, sign * 2 * int(shift) % 301) for sign in (1, -1)]
        assert_equal(both_ways(shift), expected)  # a host value, which JAX would narrow
        with jax.enable_x64(dtype.endswith("64")):
            assert_equal(jax.jit(both_ways)(shift), expected)


def test_traced_shift_of_more_elements_than_int32_counts_is_rejected():
    x = jax.ShapeDtypeStruct((2**16, 2**16), np.int8)
    assert jax.eval_shape(lambda x: jaxops.roll(x, 2**31 + 5), x).shape == x.shape
    with pytest.raises(ValueError, match=r"roll: `shifts`.*jax_enable_x64"):
        jax.eval_shape(jaxops.roll, x, 1)


def test_weak_values_take_the_other_dtype():
    for stack in (jaxops.stack, jax.jit(jaxops.stack)):
        assert stack([1.5, jnp.bfloat16(2), 3]).dtype == jnp.bfloat16
        assert stack([np.int8(1), 2]).dtype == jnp.int8
        assert stack([1, 2.5]).tolist() == [1.0, 2.5]


def test_traced_axes_are_rejected():
    for op in (jaxops.unsqueeze, lambda x, a: jaxops.roll(x, 1, a), lambda x, a: jaxops.stack([x], a)):
        with pytest.raises(TypeError, match="must be known while tracing"):
            jax.jit(op)(np.ones(3), 0)


def test_eager_roll_compiles_once_for_all_shifts(caplog):
    x = jnp.ones((5, 13))

    def use(shift):
        jaxops.roll(x, shift, 1)
        jax.grad(lambda x: jaxops.roll(x, shift, 1).sum())(x)
        jax.vmap(lambda row: jaxops.roll(row, shift))(x)

    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        use(1)
        assert "Compiling" in caplog.text
        caplog.clear()
        use(2)
        assert "Compiling" not in caplog.text


@pytest.mark.parametrize("inplace", [False, True])
def test_unsqueeze_copies_nothing(inplace):
    def op(x):
        return jaxops.unsqueeze(x, [0, 2], inplace=inplace)

    x = jnp.asarray(counting(64, 64)) + 0
    op(x)
    assert_equal(x, counting(64, 64))
    inside = jax.jit(lambda x: jnp.sin(op(jnp.cos(x)))).lower(x).compile()
    entry = inside.as_text().partition("ENTRY")[2]
    assert entry.count(" = ") - entry.count(" bitcast(") == 2  # the parameter and one fused pass
    assert inside.memory_analysis().temp_size_in_bytes == 0
    address = x.unsafe_buffer_pointer()
    assert jax.jit(op, donate_argnums=0)(x).unsafe_buffer_pointer() == address


def test_ops_work_with_jit_disabled_and_strict_promotion():
    x = counting(3, 8)
    with jax.disable_jit(), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        for op, reference in MOVES:
            assert_equal(op(x), reference(x))
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert_equal(jax.jit(jaxops.roll)(x, np.uint8(5)), np.roll(x, 5))
