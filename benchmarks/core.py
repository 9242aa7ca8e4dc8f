"""The core ops alone, beside jax.numpy, PyTorch, Paddle and a copy of the same bytes."""

import argparse
import functools
import statistics
import types
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from benchmarks import peers, plain, timing
from benchmarks.cases import Case, cases, compiled, is_tuned, operands
from benchmarks.timing import ON_GPU

PEERS = ("jnp", "torch", "paddle")
KERNEL = types.SimpleNamespace(
    fusion_transpose_flatten_concat=functools.partial(jaxops.fusion_transpose_flatten_concat, implementation="pallas")
)


def _eager(name: str, case: Case, operand: Any, dtype: str, expected: Any) -> Any:
    peer = peers.on_our_device(name)
    if peer is None or case.eager is None or (name == "paddle" and dtype != "float32" and not ON_GPU):
        return None  # on CPU, Paddle has few kernels for the narrow types
    run = peers.call(peer, case.eager, peer, peers.tensors(peer, operand))
    timing.check(f"{name} {case.name}", peers.arrays(run()), expected)
    return run


def measure(case: Case, dtype: str) -> tuple[dict[str, float], dict[str, float]]:
    """Times over a copy's time, and temporary bytes over the output's bytes."""
    operand, x, *shifts = operands(case, plain)
    libraries = {"jaxops": jaxops, "jnp": plain}
    if (
        ON_GPU
        and case.name.startswith("fused")
        and dtype != "uint8"
        and timing.installed("jax.experimental.pallas.triton")
    ):
        libraries["pallas"] = KERNEL
    programs = {name: compiled(case, ops, operand, x, *shifts) for name, ops in libraries.items()}
    contenders = {name: timing.call(program, operand, *shifts) for name, program in programs.items()}
    expected = contenders["jnp"]()
    for name, run in contenders.items():
        timing.check(f"{name} {case.name}", run(), expected)
    contenders |= {name: run for name in PEERS[1:] if (run := _eager(name, case, operand, dtype, expected))}
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(expected))
    contenders["copy"] = timing.call(jax.jit(jnp.copy), timing.random((size // 4,)))
    times = timing.race(contenders)
    temporaries = {name: p.memory_analysis().temp_size_in_bytes / size for name, p in programs.items()}
    return {name: time / times["copy"] for name, time in times.items()}, temporaries


def main(options: argparse.Namespace) -> None:
    columns = ("jaxops", *(["pallas"] if ON_GPU else []), *PEERS)
    timing.header(f"Time over a copy's time, {options.dtype}", "Case", *columns, "temporaries, ours / jnp")
    results = {}
    for case in cases(16 if ON_GPU else 1, options.dtype):
        if options.only in case.name and (case.mode == "forward" or options.dtype != "uint8"):
            times, temporaries = measure(case, options.dtype)
            results[case.name] = times
            memory = f"{temporaries['jaxops']:.1f} / {temporaries['jnp']:.1f}"
            timing.row(case.name, *map(times.get, columns), memory)
    scored = {name: times for name, times in results.items() if not name.endswith("jvp")}
    for title, prefix in (("roll", "roll"), ("all", "")):
        rows = [times for name, times in scored.items() if name.startswith(prefix)]
        values = ([times[column] for times in rows if column in times] for column in columns)
        means = (statistics.geometric_mean(column) if column else None for column in values)
        timing.row(f"**geometric mean, {title} ({len(rows)})**", *means, "")
    if gains := [times["jnp"] / times["jaxops"] for name, times in scored.items() if is_tuned(name)]:
        mean = statistics.geometric_mean(gains)
        print(
            f"\nSpeed over jnp's, geometric mean of {len(gains)} roll, interleaved stack and fused cases: {mean:.2f}."
        )
    _list("Above 3 copies", [name for name, times in results.items() if times["jaxops"] > 3])
    _list(
        "More than 15% behind jnp", [name for name, times in results.items() if times["jaxops"] > 1.15 * times["jnp"]]
    )
    lost = [n for n, times in results.items() if times["jaxops"] > 1.1 * min(times.get(p, np.inf) for p in PEERS)]
    _list("More than 10% behind the fastest peer", lost)
    if options.chart:
        draw(scored, options.chart)


def _list(title: str, names: list[str]) -> None:
    print(f"\n{title}: {', '.join(names) or 'none'}.")


def draw(results: dict[str, dict[str, float]], path: str) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(8, 0.22 * len(results) + 1), layout="constrained")
    for name, marker in zip(("jaxops", *PEERS), "osx+"):
        rows = {row: times[name] for row, times in enumerate(results.values()) if name in times}
        if rows:
            axes.plot(list(rows.values()), list(rows), marker, label=name, zorder=3 if name == "jaxops" else 2)
    axes.axvline(1, color="gray")
    axes.set(xscale="log", xlabel="time over a copy's time (left is faster)", ylim=(len(results), -1))
    axes.set_xticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
    axes.set_yticks(range(len(results)), list(results))
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4)
    figure.savefig(path, metadata={"Date": None})
