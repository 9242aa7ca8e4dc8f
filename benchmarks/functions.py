"""Every public function that does real work, jitted, beside plain JAX and beside eager PyTorch and Paddle."""

import argparse
import csv
import itertools
import statistics
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import peers, timing
from benchmarks.calls import SIZES, calls
from benchmarks.calls.call import Call

PEERS = ("PyTorch", "Paddle", "JAX")
_TOLERANCES = {"float32": 2e-3, "bfloat16": 1e-1, "float16": 2e-2}  # of the largest value
_Run = Callable[[], Any]


class Timing(NamedTuple):
    call: str
    size: str
    dtype: str
    backward: bool
    seconds: dict[str, float]

    @property
    def name(self) -> str:
        return self.call + " grad" * self.backward

    def speed_over(self, peer: str) -> float | None:
        return self.seconds[peer] / self.seconds["jaxops"] if peer in self.seconds else None


def _first(result: Any) -> Any:
    return _first(result[0]) if isinstance(result, list | tuple) else result


def _jitted(function: Callable[..., Any], arrays: list[Any], cotangent: Any) -> _Run:
    """`function(key, *arrays)`, and with a `cotangent` the gradients of its first result too."""
    floats = [n for n, x in enumerate(arrays) if jnp.issubdtype(x.dtype, jnp.inexact)]

    def both(key: Any, arrays: list[Any], cotangent: Any) -> Any:
        def of_floats(given: dict[int, Any]) -> Any:
            return _first(function(key, *(given.get(n, x) for n, x in enumerate(arrays))))

        out, pullback = jax.vjp(of_floats, {n: arrays[n] for n in floats})
        return out, pullback(cotangent)

    if cotangent is None:
        return timing.call(jax.jit(function), jax.random.key(0), *arrays)
    return timing.call(jax.jit(both), jax.random.key(0), arrays, cotangent)


def _eager(peer: Any, function: Callable[..., Any], arrays: list[Any], cotangent: Any, widen: bool) -> _Run:
    tensors = peers.tensors(peer, arrays, widen)
    if cotangent is None:
        return peers.call(peer, function, *tensors)
    floats = [tensor for tensor, x in zip(tensors, arrays) if jnp.issubdtype(x.dtype, jnp.inexact)]
    seed, grad = peers.tensors(peer, cotangent), peer.autograd.grad if peer.__name__ == "torch" else peer.grad
    for tensor in floats:
        tensor.requires_grad = True

    def both() -> Any:
        out = _first(function(*tensors))
        return out, grad([out], floats, [seed], allow_unused=True)

    return peers.call(peer, both)


def _contenders(call: Call, arrays: list[Any], cotangent: Any, chosen: list[str]) -> Iterator[tuple[str, _Run]]:
    yield "jaxops", _jitted(lambda key, *arrays: call.ours(key)(*arrays), arrays, cotangent)
    if "JAX" in chosen and (plain := call.in_plain_jax()):
        yield "JAX", _jitted(lambda _, *arrays: plain(*arrays), arrays, cotangent)
    for name, module, spelled in (("PyTorch", "torch", call.in_torch), ("Paddle", "paddle", call.in_paddle)):
        if name in chosen and (peer := peers.on_our_device(module)) and (function := spelled(peer)):
            yield name, _eager(peer, function, arrays, cotangent, widen=not call.takes_int32)


def _gives(run: _Run) -> Any:
    """None where a peer lacks the dtype, the device or the gradient, which each says with an error of its own."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = _first(run())
    except Exception:
        return None
    return result if isinstance(result, jax.Array) else peers.arrays(result)


def _timings(call: Call, size: str, dtype: str, chosen: list[str]) -> Iterator[Timing]:
    rng = np.random.default_rng(0)
    given = [make(rng) for make in call.inputs]
    is_wide = call.path.startswith(("linalg.", "fft.", "signal.")) or call.path in ("complex", "polar")
    if dtype != "float32" and (is_wide or all(x.dtype != np.float32 for x in given)):
        return
    arrays = [jnp.asarray(x, dtype if x.dtype == np.float32 else None) for x in given]
    cotangent = None
    for backward in (False, True):
        runs = dict(_contenders(call, arrays, cotangent, chosen))
        expected = _first(runs["jaxops"]())
        for name in runs.keys() - {"jaxops"}:
            found = _gives(runs[name])
            if found is None or not (call.draws or timing.agree(found, expected, _TOLERANCES[dtype])):
                if found is not None:
                    print(f"{call.name} in {name} gives another result, and is left out.")
                del runs[name]
        # The first calls also grow the heap.
        is_quick = min(timing.seconds(runs["jaxops"]) for _ in range(4)) < 0.005
        yield Timing(
            call.name, size, dtype, backward, timing.race(runs, 2, 4 if is_quick else 1, timing.settle_briefly)
        )
        has_gradient = any(jnp.issubdtype(x.dtype, jnp.inexact) for x in arrays) and not call.path.endswith("nms")
        if not (has_gradient and jnp.issubdtype(expected.dtype, jnp.inexact)):
            return
        cotangent = timing.random(expected.shape).astype(expected.dtype)


def _summarise(timings: list[Timing]) -> None:
    for peer in PEERS:
        speeds = {each.name: speed for each in timings if (speed := each.speed_over(peer))}
        if speeds:
            limit = 1 / 1.15 if peer == "JAX" else 0.5
            lost = sorted((name for name in speeds if speeds[name] < limit), key=speeds.__getitem__)
            print(
                f"\n{statistics.geometric_mean(speeds.values()):.2f} times {peer}'s speed over {len(speeds)} timings."
            )
            print(f"Under {limit:.2f}: {', '.join(f'{name} {speeds[name]:.2f}' for name in lost) or 'none'}.")


def _write(timings: list[Timing], path: str) -> None:
    with open(path, "w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["call", "size", "dtype", "jaxops, ms", *(f"speed over {peer}'s" for peer in PEERS)])
        for each in timings:
            speeds = ("" if (speed := each.speed_over(peer)) is None else f"{speed:.2f}" for peer in PEERS)
            table.writerow([each.name, each.size, each.dtype, f"{each.seconds['jaxops'] * 1e3:.3f}", *speeds])


def _draw(groups: dict[str, list[Timing]], path: str) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, peer in zip(figure.subplots(1, len(PEERS), sharey=True), PEERS):
        for label, timings in groups.items():
            speeds = sorted(speed for each in timings if (speed := each.speed_over(peer)))
            axes.plot(np.linspace(0, 100, len(speeds)), speeds, label=label)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set(title=f"Beside {peer}", xlabel="Calls, from the slowest (%)", yscale="log", ylim=(1 / 8, 32))
        axes.set_yticks([0.25, 0.5, 1, 2, 4, 8, 16], ["¼", "½", "1", "2", "4", "8", "16"])
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("jaxops's speed over the peer's")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, metadata={"Date": None})


@jax.default_matmul_precision("highest")  # as the peers have it on a GPU
def main(options: argparse.Namespace) -> None:
    groups: dict[str, list[Timing]] = {}
    for dtype, size in itertools.product(options.dtypes or ("float32", "bfloat16"), options.sizes):
        columns = (f"speed over {peer}'s" for peer in PEERS)
        timing.header(f"Functions, {size}, {dtype}", "Call", "jaxops, ms", *columns)
        timings = groups[f"{size}, {dtype}"] = []
        for call in (call for call in calls(SIZES[size]) if any(word in call.name for word in options.only.split(","))):
            for each in _timings(call, size, dtype, options.peers):
                timing.row(each.name, each.seconds["jaxops"] * 1e3, *map(each.speed_over, PEERS))
                timings.append(each)
        _summarise(timings)
        # After each group, so that a run that is stopped keeps what it has measured.
        if options.table:
            _write(list(itertools.chain(*groups.values())), options.table)
        if options.chart:
            _draw(groups, options.chart)
