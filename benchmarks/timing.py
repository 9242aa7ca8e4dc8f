"""Interleaved timing, and Markdown tables."""

import importlib
import importlib.util
import os
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
_rng = np.random.default_rng(0)


def random(shape: tuple[int, ...], dtype: str = "float32") -> jax.Array:
    return jnp.asarray(_rng.random(shape, np.float32) - 0.5).astype(dtype)


def installed(name: str) -> Any:
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


def call(function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
    return lambda: jax.block_until_ready(function(*args))


def seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def race(contenders: Mapping[str, Callable[[], Any]], rounds: int = 15) -> dict[str, float]:
    """Median seconds of each. They take turns, so a slow moment of the machine hits them all."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(0.01)  # lets the threads of the previous contender stop spinning
            run()
            times[name].append(seconds(run))
    return {name: statistics.median(values) for name, values in times.items()}


def check(name: str, result: Any, expected: Any, tolerance: float = 0.0) -> None:
    """`tolerance` is a fraction of the largest expected value."""
    for ours, theirs in zip(jax.tree.leaves(result), jax.tree.leaves(expected), strict=True):
        theirs = np.asarray(theirs)
        wide = np.result_type(np.float32, theirs.dtype)
        ours, theirs = np.asarray(ours, wide), theirs.astype(wide)
        bound = tolerance * np.abs(theirs).max(initial=0)
        if ours.shape != theirs.shape or not np.abs(ours - theirs).max(initial=0) <= bound:
            raise AssertionError(f"{name} gives a different result")


def header(title: str, *columns: str) -> None:
    device = jax.devices()[0].device_kind
    print(f"\n{title}. JAX {jax.__version__}, {device}, {CORES} cores.\n")
    row(*columns)
    print("|---" + "|--:" * (len(columns) - 1) + "|")


def row(*cells: Any) -> None:
    texts = ("-" if c is None else f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
