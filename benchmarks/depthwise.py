"""Depthwise convolution on the layer shapes of PP-OCRv4, beside `lax.conv_general_dilated`."""

import argparse
import functools
from typing import Any

import jax
from jax import lax

import jaxops
from benchmarks import timing

# Channels, height, width, kernel side and stride: from det at 640x640, then from rec at 48x320.
LAYERS = (
    (16, 320, 320, 3, (1, 1)),
    (32, 320, 320, 3, (2, 2)),
    (48, 160, 160, 3, (1, 1)),
    (192, 40, 40, 5, (1, 1)),
    (384, 20, 20, 5, (1, 1)),
    (64, 24, 160, 3, (2, 1)),
    (240, 12, 80, 5, (1, 1)),
    (480, 6, 80, 5, (2, 1)),
)


def _ours(stride: Any, x: Any, weight: Any) -> Any:
    return jaxops.nn.conv2d(x, weight, None, stride, weight.shape[2] // 2, groups=len(weight))


def _plain(stride: Any, x: Any, weight: Any) -> Any:
    padding = [(weight.shape[2] // 2,) * 2] * 2
    return lax.conv_general_dilated(x, weight, stride, padding, feature_group_count=len(weight))


def _backward(conv: Any, x: Any, weight: Any, cotangent: Any) -> Any:
    return jax.vjp(conv, x, weight)[1](cotangent)


def main(options: argparse.Namespace) -> None:
    timing.header(
        f"Depthwise convolution, {options.dtype}",
        "Layer",
        "forward, ms",
        "speed-up",
        "backward, ms",
        "speed-up",
    )
    for channels, height, width, side, stride in LAYERS:
        inputs = [
            timing.random(shape, options.dtype) for shape in ((1, channels, height, width), (channels, 1, side, side))
        ]
        convs = {"jaxops": functools.partial(_ours, stride), "lax": functools.partial(_plain, stride)}
        cotangent = timing.random(jax.eval_shape(convs["lax"], *inputs).shape, options.dtype)
        cells = []
        for runs in (
            {name: timing.call(jax.jit(conv), *inputs) for name, conv in convs.items()},
            {
                name: timing.call(jax.jit(_backward, static_argnums=0), conv, *inputs, cotangent)
                for name, conv in convs.items()
            },
        ):
            timing.check("depthwise", runs["jaxops"](), runs["lax"](), 1e-4 if options.dtype == "float32" else 5e-2)
            ours, theirs = timing.race(runs, rounds=5).values()
            cells += [ours * 1e3, theirs / ours]
        timing.row(f"{channels}x{height}x{width}, {side}x{side}, stride {stride}", *cells)
