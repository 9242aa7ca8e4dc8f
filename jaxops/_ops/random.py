"""Random arrays. Each takes a JAX `key` in place of Paddle's global seed, so its numbers are not Paddle's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxops._base import checks, dtypes
from jaxops._base.checks import Ints, describe, type_error, value_error
from jaxops._base.declare import In, Pir, Seed, Traced, op
from jaxops._base.dtypes import dtype_of, wide_dtype, widened
from jaxops._base.numbers import Integer, Real
from jaxops._base.sharding import may_be_partitioned, vary_alike, varying_like
from jaxops._base.sizes import Shape, broadcast_shapes, is_static, require_at_least, require_equal
from jaxops._base.traits import Draws
from jaxops._kernels import ordering
from jaxops._kernels.threefry import fast_key
from jaxops._ops.creation.filling import ComputedShape, new_shape, with_batch
from jaxops._ops.shared.arguments import required_key, required_seed
from jaxops._ops.shared.host import as_count, is_known


def _key(op: str, key: Any) -> Array:
    key = checks.unwrapped(key)
    is_array = isinstance(key, Array | np.ndarray)
    if not is_array or not (key.dtype == np.uint32 or jnp.issubdtype(key.dtype, jax.dtypes.prng_key)):
        raise type_error(op, "key", "come from jax.random.key", describe(key))
    return key


def _float_dtype(op: str, dtype: Any, otherwise: Any = "float32") -> np.dtype:
    result = dtypes.from_argument(op, dtype, otherwise)
    if not jnp.issubdtype(result, jnp.inexact):
        raise type_error(op, "dtype", "be a floating or complex dtype", result)
    return result


def _uniform(key: Array, shape: Shape, dtype: np.dtype, low: Any = 0.0, high: Any = 1.0) -> Array:
    if dtype.kind != "c":
        return jax.random.uniform(fast_key(key), shape, dtype, low, high)
    return lax.complex(*(_uniform(part, shape, jnp.finfo(dtype).dtype, low, high) for part in jax.random.split(key)))


def rand(shape: Ints, dtype: DTypeLike | None = None, *, key: Array) -> Array:
    """Uniform in [0, 1), and float32 by default. Each part of a complex number is drawn apart.

    Paddle draws from a global generator. Here the `jax.random` key decides, and the same key gives the same numbers.

    >>> x = jaxops.rand([2, 3], key=jax.random.key(0))
    >>> x.shape, 0 <= x.min().item() < x.max().item() < 1
    ((2, 3), True)
    """
    return _uniform(_key("rand", key), new_shape("rand", shape), _float_dtype("rand", dtype))


def rand_like(input: ArrayLike, *, dtype: DTypeLike | None = None, key: Array) -> Array:
    """As `rand`, in the shape of `input`, and by default in its dtype."""
    input = checks.array("rand_like", "input", input)
    return rand(input.shape, _float_dtype("rand_like", dtype, input.dtype), key=key)


def uniform(
    shape: Ints, dtype: DTypeLike | None = None, min: ArrayLike = 0, max: ArrayLike = 1.0, seed: int = 0, *, key: Array
) -> Array:
    """Uniform in [`min`, `max`), and float32 by default. A `seed` other than 0 replaces the key.

    >>> x = jaxops.uniform([10000], min=-3, max=3, key=jax.random.key(0))
    >>> round(x.min().item()), round(x.max().item())
    (-3, 3)
    """
    op = "uniform"
    seed = checks.integer(op, "seed", seed)
    key = jax.random.key(seed) if seed else key
    dtype = _float_dtype(op, dtype)
    if is_known(min) and is_known(max) and checks.number(op, "min", min) > checks.number(op, "max", max):
        raise value_error(op, "min", f"not exceed max={max}", min)
    real = jnp.finfo(dtype).dtype
    low, high = checks.scalar(op, "min", min, real), checks.scalar(op, "max", max, real)
    return _uniform(_key(op, key), new_shape(op, shape), dtype, low, high)


def _flat_diagonal(op: str, x: Array, count: int, step: int, value: float) -> Array:
    """With `value` in `count` elements that lie `step` others apart."""
    if count <= 0:
        return x
    last = (count - 1) * (checks.at_least(op, "diag_step", step, 0) + 1)
    require_at_least(op, "diag_num", f"fit in the shape {x.shape}, with diag_step={step}", count, x.size, last + 1)
    return x.ravel().at[: last + 1 : step + 1].set(value).reshape(x.shape)


@op("uniform_random", pir=Pir("uniform", "shape min max"), traits=[Draws()])
def _uniform_op(
    key: Seed | None = None,
    shape: ComputedShape = (),
    min: Annotated[float, Traced()] = -1.0,
    max: Annotated[float, Traced()] = 1.0,
    seed: int = 0,
    dtype: int = 5,
    diag_num: int = 0,
    diag_step: int = 0,
    diag_val: float = 1.0,
) -> Array:
    op = "uniform_random"
    drawn = uniform(shape, dtype_of(op, dtype), min, max, key=required_seed(op, key, seed))
    return _flat_diagonal(op, lax.stop_gradient(drawn), diag_num, diag_step, diag_val)


@op("uniform_random_batch_size_like", pir=Pir(operands="input"), traits=[Draws()])
def _uniform_like_batch(
    input: Array,
    shape: Sequence[int],
    key: Seed | None = None,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
    dtype: int = 5,
    diag_num: int = 0,
    diag_step: int = 0,
    diag_val: float = 1.0,
) -> Array:
    op = "uniform_random_batch_size_like"
    shape = with_batch(op, input, shape, input_dim_idx, output_dim_idx)
    return _uniform_op(required_seed(op, key, seed), shape, min, max, 0, dtype, diag_num, diag_step, diag_val)


def randn(shape: Ints, dtype: DTypeLike | None = None, *, key: Array) -> Array:
    """Normal with mean 0 and variance 1, and float32 by default. Complex parts have half the variance each.

    >>> x = jaxops.randn([10000], key=jax.random.key(0))
    >>> round(x.mean().item()), round(x.std().item())
    (0, 1)
    """
    return jax.random.normal(_key("randn", key), new_shape("randn", shape), _float_dtype("randn", dtype))


@op("gaussian_random", pir=Pir("gaussian", "shape"), traits=[Draws()])
def _gaussian_op(
    key: Seed | None = None,
    shape: ComputedShape = (),
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: int = 5,
) -> Array:
    op = "gaussian_random"
    noise = randn(shape, dtype_of(op, dtype), key=required_seed(op, key, seed))
    return noise * std + (complex(mean, mean) if noise.dtype.kind == "c" else mean)


@op("gaussian_random_batch_size_like", pir=None, traits=[Draws()])
def _gaussian_like_batch(
    input: Array,
    shape: Sequence[int],
    key: Seed | None = None,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: int = 5,
) -> Array:
    op = "gaussian_random_batch_size_like"
    shape = with_batch(op, input, shape, input_dim_idx, output_dim_idx)
    return _gaussian_op(required_seed(op, key, seed), shape, mean, std, 0, dtype)


def standard_normal(shape: Ints, dtype: DTypeLike | None = None, *, key: Array) -> Array:
    """Another name for `randn`."""
    return randn(shape, dtype, key=key)


def randn_like(x: ArrayLike, dtype: DTypeLike | None = None, *, key: Array) -> Array:
    """As `randn`, in the shape of `x`, and by default in its dtype."""
    x = checks.array("randn_like", "x", x)
    return randn(x.shape, _float_dtype("randn_like", dtype, x.dtype), key=key)


def normal(mean: ArrayLike = 0.0, std: ArrayLike = 1.0, shape: Ints | None = None, *, key: Array) -> Array:
    """Normal with this mean and standard deviation. If either is an array, it gives the shape, and gets a gradient.

    A complex mean gives complex noise, with half the variance in each part.

    Args:
        mean: A number or an array.
        std: A number or an array.
        shape: The shape of the result, if both are numbers.
        key: A `jax.random` key.

    Returns:
        An array of `shape`, or of the shape of `mean` or `std`.

    >>> x = jaxops.normal(5.0, 2.0, [10000], key=jax.random.key(0))
    >>> round(x.mean().item()), round(x.std().item())
    (5, 2)
    """
    op = "normal"
    given = {
        name: checks.array(op, name, v)
        for name, v in (("mean", mean), ("std", std))
        if not isinstance(v, int | float | complex | np.generic)
    }
    # Under jit a number arrives as a 0-d array, which must not override `shape`.
    like = next((value for value in given.values() if value.ndim or shape is None), None)
    dtype = np.dtype(np.float32) if like is None else _float_dtype(op, like.dtype)
    if jnp.iscomplexobj(given.get("mean", mean)):
        dtype = jnp.promote_types(dtype, np.complex64)
    shape = new_shape(op, shape) if like is None else like.shape
    mean, std = (
        given[name].astype(dtype) if name in given else checks.scalar(op, name, v, dtype)
        for name, v in (("mean", mean), ("std", std))
    )
    if std.ndim:
        require_equal(
            op, "std", f"have an element for each of mean, {shape}", f"shape {std.shape}", std.size, math.prod(shape)
        )
    return mean + (std.reshape(shape) if std.ndim else std) * jax.random.normal(fast_key(_key(op, key)), shape, dtype)


def _integers(op: str, low: Any, high: Any, shape: Shape, dtype: np.dtype, key: Array) -> Array:
    low, high = (0, low) if high is None else (low, high)
    if is_known(low) and is_known(high):
        low, high = checks.integer(op, "low", low, symbolic=True), checks.integer(op, "high", high, symbolic=True)
        require_at_least(op, "high", f"be above low={low}", high, high, low + 1)
    wide = dtype if dtype.kind == "i" and dtype.itemsize >= 4 else np.dtype(np.int32)
    bounds = checks.scalar(op, "low", low, wide), checks.scalar(op, "high", high, wide)
    return jax.random.randint(fast_key(_key(op, key)), shape, *bounds, wide).astype(dtype)


def randint(
    low: Integer = 0, high: Integer | None = None, shape: Ints = (1,), dtype: DTypeLike | None = None, *, key: Array
) -> Array:
    """Integers in [`low`, `high`), or without `high` in [0, `low`)."""
    op = "randint"
    return _integers(op, low, high, new_shape(op, shape), dtypes.from_argument(op, dtype, "int64"), key)


@op("randint", pir=Pir(operands="shape"), traits=[Draws()])
def _randint_op(
    key: Seed | None = None, shape: ComputedShape = (), low: int = 0, high: int = 0, seed: int = 0, dtype: int = 3
) -> Array:
    return randint(low, high, shape, dtype_of("randint", dtype), key=required_seed("randint", key, seed))


def randint_like(
    x: ArrayLike, low: Integer = 0, high: Integer | None = None, dtype: DTypeLike | None = None, *, key: Array
) -> Array:
    """As `randint`, in the shape of `x`, and by default in its dtype.

    >>> set(jaxops.randint_like(jnp.zeros(100, int), 3, 5, key=jax.random.key(0)).tolist())
    {3, 4}
    """
    op = "randint_like"
    x = checks.array(op, "x", x)
    return _integers(op, low, high, x.shape, dtypes.from_argument(op, dtype, x.dtype), key)


def randperm(n: int, dtype: DTypeLike = "int64", *, key: Array) -> Array:
    """The integers below `n`, in random order.

    >>> sorted(jaxops.randperm(4, key=jax.random.key(0)).tolist())
    [0, 1, 2, 3]
    """
    op = "randperm"
    (n,) = new_shape(op, checks.integer(op, "n", n, symbolic=True), "n")
    key, order, dtype = _key(op, key), jnp.arange(n), dtypes.from_argument(op, dtype)
    if not is_static([n]):
        return jnp.argsort(jax.random.bits(key, (n,))).astype(dtype)
    # As `jax.random.permutation`, it sorts by random bits until ties are unlikely to have stayed.
    for _ in range(math.ceil(3 * math.log(max(n, 1)) / math.log(2**32 - 1))):
        key, own = jax.random.split(key)
        order = order[ordering.order(jax.random.bits(fast_key(own), (n,), np.uint32))]
    return order.astype(dtype)


@op("randperm", pir=Pir(operands=""), traits=[Draws()])
def _randperm_op(n: int, key: Seed | None = None, seed: int = 0, dtype: int = 3) -> Array:
    return randperm(n, dtype_of("randperm", dtype), key=required_seed("randperm", key, seed))


def bernoulli(x: ArrayLike, p: Real | None = None, *, key: Array) -> Array:
    """Ones with the probabilities in `x`, or all with `p`, and otherwise zeros, in the dtype of `x`."""
    op = "bernoulli"
    x = checks.floating(op, "x", x)
    dtype = wide_dtype(x.dtype)
    chance = x.astype(dtype) if p is None else checks.scalar(op, "p", p, dtype)
    return jax.random.bernoulli(fast_key(_key(op, key)), chance, x.shape).astype(x.dtype)


@op("bernoulli", pir=Pir(operands="x"), traits=[Draws()])
def _bernoulli_op(x: Array, key: Seed | None = None) -> Array:
    return bernoulli(x, key=required_seed("bernoulli", key))


def poisson(x: ArrayLike, *, key: Array) -> Array:
    """Poisson counts with the rates in `x`, in its dtype."""
    x = lax.stop_gradient(checks.floating("poisson", "x", x))
    rates = jnp.where(x > 0, x, 0).astype(np.float32)  # JAX draws -1 for a negative rate or NaN
    key, rates = vary_alike([_key("poisson", key), rates])
    return jax.random.poisson(key, rates).astype(x.dtype)


@op("poisson", pir=Pir(operands="x"), traits=[Draws()])
def _poisson_op(x: Array, key: Seed | None = None) -> Array:
    return poisson(x, key=required_seed("poisson", key))


def multinomial(x: ArrayLike, num_samples: int = 1, replacement: bool = False, *, key: Array) -> Array:
    """For a vector of weights, or each row of a matrix, `num_samples` indices drawn in proportion to them."""
    op, given = "multinomial", checks.unwrapped(x)
    x, count = checks.floating(op, "x", x), checks.at_least(op, "num_samples", as_count(num_samples, truncate=True), 1)
    if x.ndim not in (1, 2):
        raise value_error(op, "x", "have 1 or 2 dimensions", f"shape {x.shape}")
    needed = 1 if checks.flag(op, "replacement", replacement) else count
    require_at_least(op, "num_samples", f"not exceed the {x.shape[-1]} categories", count, x.shape[-1], needed)
    if is_known(given) and ((np.asarray(given) < 0).any() or ((np.asarray(given) > 0).sum(-1) < needed).any()):
        raise value_error(op, "x", f"hold no negative weight, and {needed} above zero in each row", describe(given))
    logits = jnp.log(widened(lax.stop_gradient(x)))
    if replacement:
        shape = new_shape(op, (*x.shape[:-1], count), "num_samples")
        return jax.random.categorical(fast_key(_key(op, key)), logits[..., None, :], shape=shape).astype(int)
    noisy = logits + jax.random.gumbel(fast_key(_key(op, key)), x.shape, logits.dtype)
    if may_be_partitioned():  # XLA gathers the batch for `top_k`, but not for a sort
        return jnp.argsort(noisy, descending=True)[..., :count].astype(int)
    return ordering.top_places(noisy, k=count)


@op("multinomial", pir=Pir(operands="x num_samples"), traits=[Draws()])
def _multinomial_op(x: Array, key: Seed | None = None, num_samples: int = 1, replacement: bool = False) -> Array:
    return multinomial(x, num_samples, replacement, key=required_seed("multinomial", key))


def binomial(count: ArrayLike, prob: ArrayLike, *, key: Array) -> Array:
    """The number of successes in `count` trials of chance `prob`. As in Paddle, both are brought into range.

    >>> jaxops.binomial(jnp.array([5, 7]), jnp.array([0.0, 1.0]), key=jax.random.key(0)).tolist()
    [0, 7]
    """
    op = "binomial"
    count, prob = checks.array(op, "count", count), checks.floating(op, "prob", prob)
    shape, dtype = broadcast_shapes(op, "count and prob", count.shape, prob.shape), wide_dtype(prob.dtype)
    count, prob = (jnp.broadcast_to(lax.stop_gradient(x).astype(dtype), shape) for x in (count, prob))
    trials = jnp.maximum(jnp.floor(count), 0)
    if any(jax.typeof(x).manual_axis_type.varying for x in (required_key(op, key), trials, prob)):
        rule = "not vary over a mesh, which JAX's sampler cannot follow; give shard_map `check_vma=False`"
        raise checks.type_error(op, "count, prob and key", rule, "one that does")
    return jax.random.binomial(key, trials, jnp.clip(prob, 0, 1), dtype=dtype).astype(int)


@op("binomial", outputs="out", pir=Pir(operands="count prob"), traits=[Draws()])
def _binomial_op(
    count: Annotated[Array, In("count")], prob: Annotated[Array, In("prob")], key: Seed | None = None
) -> Array:
    return binomial(count, prob, key=required_seed("binomial", key))


def standard_gamma(x: ArrayLike, *, key: Array) -> Array:
    """Gamma draws of scale 1, with the concentrations in `x`. As in Paddle, they are never 0, and have no gradient.

    >>> jaxops.standard_gamma(jnp.ones((2, 3)), key=jax.random.key(0)).shape
    (2, 3)
    """
    op = "standard_gamma"
    x = lax.stop_gradient(checks.floating(op, "x", x))
    dtype = wide_dtype(x.dtype)
    draws = jax.random.gamma(varying_like(required_key(op, key), x), jnp.where(x <= 0, 1, x).astype(dtype), dtype=dtype)
    return jnp.maximum(jnp.where(x <= 0, 0, draws).astype(x.dtype), jnp.finfo(x.dtype).tiny)


@op("standard_gamma", outputs="out", pir=Pir(operands="x"), traits=[Draws()])
def _standard_gamma_op(x: Annotated[Array, In("x")], key: Seed | None = None) -> Array:
    return standard_gamma(x, key=required_seed("standard_gamma", key))


@op("dirichlet", pir=Pir(operands="alpha"), traits=[Draws()])
def _dirichlet(alpha: Array, key: Seed | None = None) -> Array:
    """With the concentrations along the last axis. As in Paddle, it has no gradient."""
    op = "dirichlet"
    alpha = lax.stop_gradient(checks.floating(op, "Alpha", alpha))
    require_at_least(op, "Alpha", "have an axis of categories", f"shape {alpha.shape}", alpha.ndim, 1)
    return jax.random.dirichlet(
        varying_like(required_seed(op, key), alpha), alpha, dtype=wide_dtype(alpha.dtype)
    ).astype(alpha.dtype)


@op("exponential", pir=Pir(operands="x", renamed={"lam": "lambda"}), traits=[Draws()])
def _exponential(x: Array, key: Seed | None = None, lambda_: float = 1.0) -> Array:
    """In the shape and dtype of `x`, at the rate `lambda`."""
    op = "exponential"
    x = checks.floating(op, "X", x)
    if not lambda_ > 0:
        raise checks.value_error(op, "lambda", "be positive", lambda_)
    return (jax.random.exponential(required_seed(op, key), x.shape, wide_dtype(x.dtype)) / lambda_).astype(x.dtype)


def log_normal(mean: ArrayLike = 1.0, std: ArrayLike = 2.0, shape: Ints | None = None, *, key: Array) -> Array:
    """The exponential of `normal(mean, std, shape)`.

    >>> jaxops.log_normal(0.0, 0.0, [2], key=jax.random.key(0)).tolist()
    [1.0, 1.0]
    """
    return jnp.exp(normal(mean, std, shape, key=required_key("log_normal", key)))
