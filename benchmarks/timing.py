"""Interleaved timing, and Markdown tables."""

import functools
import importlib
import importlib.util
import itertools
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._base.cores import CORES

ON_GPU = jax.default_backend() == "gpu"
PAUSE = 0.3  # seconds; oneDNN's idle threads spin for about 0.2
_seeds = itertools.count()

Runs = Mapping[str, Callable[[], Any]]


def random(shape: tuple[int, ...], dtype: str = "float32") -> jax.Array:
    """Uniform in [-0.5, 0.5), or over an integer type. It is drawn on the device."""
    return _drawn(next(_seeds), shape, dtype)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _drawn(seed: int, shape: tuple[int, ...], dtype: str) -> jax.Array:
    values = jax.random.uniform(jax.random.key(seed), shape)
    return (values * jnp.iinfo(dtype).max if jnp.issubdtype(dtype, jnp.integer) else values - 0.5).astype(dtype)


def installed(name: str) -> Any:
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


def call(function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
    return lambda: jax.block_until_ready(function(*args))


def seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def settle() -> None:
    """Pause if the last contender's threads still spin, as they would take a core from the next."""
    before = time.process_time()
    time.sleep(0.01)
    if time.process_time() - before > 0.003:
        time.sleep(PAUSE)


def settle_briefly() -> None:
    """For PyTorch's threads, which spin for some milliseconds."""
    before = None
    while before is None or time.process_time() - before > 0.002:
        before = time.process_time()
        time.sleep(0.005)


def race(contenders: Runs, rounds: int = 6, calls: int = 3, pause: Callable[[], None] = settle) -> dict[str, float]:
    """Median seconds of each. They take turns, so a slow moment of the machine hits them all.

    A turn is a pause, a call that is not timed, and `calls` that are. Every other round runs backwards, since one that
    follows another on the same arrays finds them in the cache.
    """
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            pause()
            contenders[name]()
            times[name] += [seconds(contenders[name]) for _ in range(calls)]
    return {name: statistics.median(values) for name, values in times.items()}


def race_of_engines(contenders: Runs, rounds: int = 4, calls: int = 2) -> dict[str, float]:
    """With the full pause before every turn."""
    return race(contenders, rounds, calls, lambda: time.sleep(PAUSE))


def alone(run: Callable[[], Any]) -> float:
    """Median seconds of the calls that fit into half a second, with no turns."""
    time.sleep(PAUSE)
    run()
    times = [seconds(run)]
    while sum(times) < 0.5:
        times.append(seconds(run))
    return statistics.median(times)


@jax.jit
def _agree(ours: jax.Array, theirs: jax.Array, tolerance: float) -> jax.Array:
    wide = jnp.complex64 if jnp.iscomplexobj(theirs) else jnp.float32
    ours, theirs = ours.astype(wide), theirs.astype(wide)
    return abs(ours - theirs).max(initial=0) <= tolerance * abs(theirs).max(initial=0)


def agree(result: Any, expected: Any, tolerance: float) -> bool:
    """On the device. `tolerance` is a fraction of the largest expected value."""
    pairs = zip(jax.tree.leaves(result), jax.tree.leaves(expected), strict=True)
    return all(np.shape(ours) == np.shape(theirs) and _agree(ours, theirs, tolerance) for ours, theirs in pairs)


def check(name: str, result: Any, expected: Any, tolerance: float = 0.0) -> None:
    if not agree(result, expected, tolerance):
        raise AssertionError(f"{name} gives a different result")


def header(title: str, *columns: str) -> None:
    device = jax.devices()[0].device_kind
    print(f"\n{title}. JAX {jax.__version__}, {device}, {CORES} cores.\n")
    row(*columns)
    print("|---" + "|--:" * (len(columns) - 1) + "|")


def row(*cells: Any) -> None:
    texts = ("-" if c is None else f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
