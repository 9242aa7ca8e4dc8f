"""Losses, sampling, scatter and attention, beside eager Paddle and PyTorch."""

import argparse
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxops
from benchmarks import peers, timing


class Case(NamedTuple):
    name: str
    floats: list[jax.Array]  # differentiated
    others: list[np.ndarray]
    run: Callable[..., Any]  # takes the package, its layers and its vision ops, then the arrays
    in_torch: Callable[..., Any] | None  # takes torch.nn.functional, then the arrays


def _attention(functional: Any, *heads: Any, **options: Any) -> Any:
    return functional.scaled_dot_product_attention(*(x.transpose(1, 2) for x in heads), **options).transpose(1, 2)


def _cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)

    def normal(*shape: int) -> jax.Array:
        return jax.random.normal(jax.random.key(rng.integers(2**31)), shape)

    for steps, batch, classes, length in ((40, 64, 6625, 15), (300, 16, 32, 80)):
        labels = rng.integers(1, classes, (batch, length), np.int32)
        yield Case(
            f"ctc_loss, {steps} steps, batch {batch}, {classes} classes",
            [normal(steps, batch, classes)],
            [labels, np.full(batch, steps), rng.integers(length // 2, length + 1, batch)],
            lambda _, nn, __, *arrays: nn.ctc_loss(*arrays),
            lambda nn, x, *arrays: nn.ctc_loss(x.log_softmax(2), *arrays),
        )
    for shape in ((256, 1000), (512, 32000), (4, 19, 128, 256)):
        yield Case(
            f"cross_entropy, {shape}",
            [normal(*shape)],
            [rng.integers(0, shape[1], (shape[0], *shape[2:]))],
            lambda _, nn, __, *arrays: nn.cross_entropy(*arrays, axis=1),
            lambda nn, *arrays: nn.cross_entropy(*arrays),
        )
    for shape, points in (((4, 3, 256, 256), (256, 256)), ((16, 32, 80, 80), (300, 4))):
        yield Case(
            f"grid_sample, {shape} at {points}",
            [normal(*shape), 2 * timing.random((shape[0], *points, 2))],
            [],
            lambda _, nn, __, *arrays: nn.grid_sample(*arrays, align_corners=False),
            lambda nn, *arrays: nn.grid_sample(*arrays, align_corners=False),
        )
    corners = rng.uniform(0, 280, (256, 2))
    yield Case(
        "roi_align, 256 boxes on (2, 256, 100, 100)",
        [normal(2, 256, 100, 100)],
        [np.hstack([corners, corners + rng.uniform(20, 112, (256, 2))]).astype(np.float32), np.int32([128, 128])],
        lambda _, __, vision, *arrays: vision.roi_align(*arrays, 7, 0.25),
        None,
    )
    yield Case(
        "scatter, 4096 rows into (32768, 128)",
        [normal(32768, 128), normal(4096, 128)],
        [rng.permutation(32768)[:4096]],
        lambda package, _, __, x, rows, index: package.scatter(x, index, rows),
        lambda _, x, rows, index: x.index_copy(0, index, rows),
    )
    yield Case(
        "scaled_dot_product_attention, (8, 197, 6, 64)",
        [normal(8, 197, 6, 64) for _ in range(3)],
        [],
        lambda _, nn, __, *arrays: nn.scaled_dot_product_attention(*arrays),
        _attention,
    )
    yield Case(
        "scaled_dot_product_attention, causal, (1, 4096, 8, 64)",
        [normal(1, 4096, 8, 64) for _ in range(3)],
        [],
        lambda _, nn, __, *arrays: nn.scaled_dot_product_attention(*arrays, is_causal=True),
        functools.partial(_attention, is_causal=True),
    )


def _ours(case: Case, others: Any, cotangent: Any) -> tuple[Callable[[], Any], Callable[[], Any]]:
    def forward(floats: Any, others: Any) -> Any:
        return case.run(jaxops, jaxops.nn, jaxops.vision, *floats, *others)

    def both(floats: Any, others: Any, cotangent: Any) -> Any:
        out, pullback = jax.vjp(lambda floats: forward(floats, others), floats)
        return out, pullback(cotangent)[0]

    return timing.call(jax.jit(forward), case.floats, others), timing.call(
        jax.jit(both), case.floats, others, cotangent
    )


def _eager(peer: Any, run: Any, grad: Any, floats: list[Any], others: list[Any], cotangent: Any) -> Any:
    def both() -> Any:
        out = run(*floats, *others)
        return out.detach(), list(grad([out], floats, [cotangent]))

    return peers.call(peer, peer.no_grad()(run), *floats, *others), peers.call(peer, both)


def _contenders(case: Case, paddle: Any, torch: Any) -> dict[str, Any]:
    others = jax.device_put(case.others)
    out = jax.eval_shape(lambda *xs: case.run(jaxops, jaxops.nn, jaxops.vision, *xs), *case.floats, *others)
    cotangent = timing.random(out.shape)
    found = {"jaxops": _ours(case, others, cotangent)}
    if paddle:
        floats, weights = peers.tensors(paddle, (case.floats, cotangent))
        for x in floats:
            x.stop_gradient = False
        run = functools.partial(case.run, paddle, paddle.nn.functional, paddle.vision.ops)
        found["Paddle"] = _eager(paddle, run, paddle.grad, floats, list(map(paddle.to_tensor, case.others)), weights)
    if torch and case.in_torch:
        floats, *rest = peers.tensors(torch, (case.floats, others, cotangent))
        run = functools.partial(case.in_torch, torch.nn.functional)
        found["PyTorch"] = _eager(torch, run, torch.autograd.grad, [x.requires_grad_() for x in floats], *rest)
    return found


@jax.default_matmul_precision("highest")  # as the peers have it on a GPU
def main(options: argparse.Namespace) -> None:
    torch, paddle = peers.on_our_device("torch"), peers.on_our_device("paddle")
    columns = ("speed-up on Paddle", "on PyTorch")
    timing.header("Functions, float32", "Case", "forward, ms", *columns, "with backward, ms", *columns)
    for case in (case for case in _cases() if options.only in case.name):
        contenders, cells = _contenders(case, paddle, torch), []
        expected = contenders["jaxops"][1]()
        for name in contenders.keys() - {"jaxops"}:
            timing.check(f"{case.name} in {name}", peers.arrays(contenders[name][1]()), expected, 2e-3)
        for direction in range(2):
            times = timing.race({name: runs[direction] for name, runs in contenders.items()}, 4, 1)
            cells += [times["jaxops"] * 1e3]
            cells += [times[name] / times["jaxops"] if name in times else None for name in ("Paddle", "PyTorch")]
        timing.row(case.name, *cells)
