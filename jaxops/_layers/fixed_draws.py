"""Takes the chance out of Paddle's random ops, so that an export and the live layer can be compared behind them.

Paddle's Python calls the same functions whether it runs or traces, so one replacement serves both. Dropout is turned
off. Any other draw gives a fixed pattern that could have been drawn, since a constant might drop a whole branch.
"""

from collections.abc import Callable
from typing import Any

from jaxops._layers import paddle_internals
from jaxops._layers.tensors import imported_paddle

_LEVELS = 31


def fixed(trains: bool) -> Any:
    """A context. Dropout changes only if the layer `trains`: an export for inference lacks it, which has to show."""
    return paddle_internals.ops_replaced((SOURCES | DROPOUTS) if trains else SOURCES)


def _pattern(like: Any) -> Any:
    """Float32 between 0 and 1, which changes along each axis. It starts in the middle, where few masks drop it."""
    paddle = imported_paddle()
    ones = paddle.ones_like(like, "int32")
    level = ones * (_LEVELS // 2 + 1)
    for axis in range(like.ndim):
        level = level + (paddle.cumsum(ones, axis, "int32") - ones) * (12 + 7 * axis)
    return ((level % _LEVELS).astype("float32") + 0.5) / _LEVELS


def _between(like: Any, low: Any, high: Any) -> Any:
    return (_pattern(like) * (high - low) + low).astype(like.dtype)


def _near(x: Any) -> Any:
    return x.detach() * _between(x, 0.5, 1.5)


def _uniform(op: Any, shape: Any, dtype: Any, low: Any, high: Any, *rest: Any, **options: Any) -> Any:
    return _between(op(shape, dtype, low, high, *rest, **options), low, high)


def _uniform_like_batch(op: Any, *arguments: Any) -> Any:
    return _between(op(*arguments), *arguments[4:6])


def _gaussian(op: Any, shape: Any, mean: float, std: float, *rest: Any, **options: Any) -> Any:
    return _between(op(shape, mean, std, *rest, **options), mean - 2 * std, mean + 2 * std)


def _randint(op: Any, low: int, high: int, *rest: Any) -> Any:
    like = op(low, high, *rest)
    return (_pattern(like) * min(high - low, _LEVELS)).astype(like.dtype) + low


def _randperm(op: Any, *arguments: Any, **options: Any) -> Any:
    return op(*arguments, **options).sort(descending=True)


def _bernoulli(_: Any, chance: Any) -> Any:
    return (_pattern(chance) < chance.astype("float32")).astype(chance.dtype).detach()


def _poisson(_: Any, rate: Any) -> Any:
    return (rate.detach() + _between(rate, 0, 1)).floor()


def _binomial(op: Any, count: Any, chance: Any) -> Any:
    return (count.astype("float32") * chance.detach().astype("float32")).round().astype(op(count, chance).dtype)


def _multinomial(op: Any, weights: Any, count: Any, replacement: bool, **options: Any) -> Any:
    likeliest = _near(weights).topk(1 if replacement else count)[1]
    return op(weights, count, replacement, **options) * 0 + likeliest


def _dirichlet(_: Any, concentration: Any) -> Any:
    shares = _near(concentration)
    return shares / shares.sum(-1, keepdim=True)


def _exponential(_: Any, x: Any, rate: float) -> Any:
    paddle, drawn = imported_paddle(), _between(x, 0, 2 / rate)
    return paddle.assign(drawn, x) if paddle.in_dynamic_mode() else drawn


def _gumbel_softmax(_: Any, logits: Any, temperature: float, hard: bool, axis: int) -> Any:
    return imported_paddle().nn.functional.softmax(logits / temperature, axis)


def _dropout(op: Any, x: Any, seed: Any, rate: Any, is_test: bool, *rest: Any) -> Any:
    return op(x, seed, rate if is_test else 0.0, is_test, *rest)


def _rrelu(op: Any, x: Any, lower: float, upper: float, is_test: bool) -> Any:
    return op(x, lower, upper, True)


def _with_no_rate_at(position: int) -> Callable[..., Any]:
    return lambda op, *arguments: op(*arguments[:position], 0.0, *arguments[position + 1 :])


# By their names in `paddle._C_ops`. Each takes Paddle's own function first.
SOURCES: dict[str, Callable[..., Any]] = {
    "uniform": _uniform,
    "uniform_random_batch_size_like": _uniform_like_batch,
    "gaussian": _gaussian,
    "randint": _randint,
    "randperm": _randperm,
    "bernoulli": _bernoulli,
    "poisson": _poisson,
    "binomial": _binomial,
    "multinomial": _multinomial,
    "standard_gamma": lambda _, concentration: _near(concentration),
    "dirichlet": _dirichlet,
    "exponential_": _exponential,
    "gumbel_softmax": _gumbel_softmax,
    "top_p_sampling": lambda op, x, mass, *rest: op(x, mass * 0, *rest),  # no mass leaves the likeliest token
}
DROPOUTS: dict[str, Callable[..., Any]] = {
    "dropout": _dropout,
    "dropout_": _dropout,
    "rrelu": _rrelu,
    "rnn": _with_no_rate_at(5),
    "flash_attn": _with_no_rate_at(5),
    "memory_efficient_attention": _with_no_rate_at(11),
}
