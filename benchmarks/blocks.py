"""The core ops inside models: each block of the example, written with jaxops and with jax.numpy."""

import argparse
import functools
from typing import Any
from unittest import mock

import jax
import numpy as np

import jaxops
from benchmarks import plain, timing
from examples import blocks


def _compiled(block: Any, ops: Any, backward: bool, params: Any, x: Any) -> Any:
    def loss(params: Any, x: Any) -> Any:
        return (block(params, x).astype("float32") ** 2).sum()

    function = jax.grad(loss, (0, 1)) if backward else lambda params, x: block(params, x)
    with mock.patch.object(blocks, "jaxops", ops):
        return jax.jit(function).lower(params, x).compile()


def main(options: argparse.Namespace) -> None:
    rng, batch = np.random.RandomState(0), 64 if timing.ON_GPU else 4
    models = {
        "Swin block": (
            functools.partial(blocks.shifted_window_block, window=7, heads=3),
            blocks.attention_params(rng, 96),
            timing.random((batch, 56, 56, 96)),
        ),
        "rotary attention": (
            functools.partial(blocks.rotary_attention, heads=8),
            blocks.attention_params(rng, 512),
            timing.random((batch, 256, 512)),
        ),
        "YOLO head, 1x1": (
            blocks.detection_head,
            blocks.head_params(rng, 128, 255, levels=3, side=1),
            [timing.random((batch, 128, s, s)) for s in (80, 40, 20)],
        ),
        "RetinaNet head, 3x3, power-of-two maps": (
            blocks.detection_head,
            blocks.head_params(rng, 64, 144, levels=3),
            [timing.random((batch, 64, s, s)) for s in (64, 32, 16)],
        ),
        "YOLO head, 1x1, power-of-two maps": (
            blocks.detection_head,
            blocks.head_params(rng, 128, 255, levels=3, side=1),
            [timing.random((batch, 128, s, s)) for s in (64, 32, 16)],
        ),
        "SSD head, 3x3": (
            blocks.detection_head,
            blocks.head_params(rng, 64, 84, levels=6),
            [timing.random((batch, 64, s, s)) for s in (38, 19, 10, 5, 3, 1)],
        ),
    }
    tolerance = 1e-4 if options.dtype == "float32" and not timing.ON_GPU else 5e-2  # a GPU multiplies in fewer bits
    timing.header(f"Inside models, {options.dtype}", "Block", "jaxops, ms", "jnp, ms", "ratio")
    for name, (block, *inputs) in models.items():
        inputs = jax.tree.map(lambda x: x.astype(options.dtype), inputs)
        for backward in (False, True) if options.only in name else ():
            runs = {
                label: timing.call(_compiled(block, ops, backward, *inputs), *inputs)
                for label, ops in (("jaxops", jaxops), ("jnp", plain))
            }
            timing.check(name, runs["jaxops"](), runs["jnp"](), tolerance)
            ours, theirs = timing.race(runs, rounds=10).values()
            timing.row(name + " grad" * backward, ours * 1e3, theirs * 1e3, ours / theirs)
