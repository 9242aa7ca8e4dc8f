"""`jaxops.nn.conv2d` on the layers of real models, beside `lax.conv_general_dilated`."""

import argparse
import functools
import itertools
import statistics
from typing import Any

import jax
from jax import lax

import jaxops
from benchmarks import timing

# Batch, channels in and out, the side of the image and of the kernel, stride, and groups.
LAYERS = {
    "stem": (2, 3, 32, 224, 3, 2, 1),
    "patches": (2, 3, 192, 224, 16, 16, 1),
    "1x1": (2, 128, 256, 28, 1, 1, 1),
    "3x3": (2, 64, 64, 56, 3, 1, 1),
    "3x3, strided": (2, 64, 128, 56, 3, 2, 1),
    "3x3, small image": (2, 512, 512, 7, 3, 1, 1),
    "32 groups": (1, 256, 256, 14, 3, 1, 32),
    "depthwise 3x3, strided": (1, 32, 32, 56, 3, 2, 32),
    "depthwise 5x5": (1, 96, 96, 14, 5, 1, 96),
}


def _ours(stride: int, padding: int, groups: int, layout: str, x: Any, weight: Any) -> Any:
    return jaxops.nn.conv2d(x, weight, None, stride, padding, 1, groups, layout)


def _lax(stride: int, padding: int, groups: int, layout: str, x: Any, weight: Any) -> Any:
    sides = [(padding, padding)] * 2
    return lax.conv_general_dilated(x, weight, (stride, stride), sides, None, None, (layout, "OIHW", layout), groups)


def _backward(conv: Any, x: Any, weight: Any, cotangent: Any) -> Any:
    return jax.vjp(conv, x, weight)[1](cotangent)


def _measure(name: str, layout: str, dtype: str) -> list[float]:
    batch, inputs, outputs, side, kernel, stride, groups = LAYERS[name]
    sizes = {"N": batch, "C": inputs, "H": side, "W": side}
    shapes = tuple(sizes[axis] for axis in layout), (outputs, inputs // groups, kernel, kernel)
    arrays, padding = [timing.random(shape, dtype) for shape in shapes], kernel // 2 * (kernel % 2)
    convs = [functools.partial(conv, stride, padding, groups, layout) for conv in (_ours, _lax)]
    cotangent = timing.random(jax.eval_shape(convs[1], *arrays).shape, dtype)
    cells = []
    for ours, theirs in (
        [timing.call(jax.jit(conv), *arrays) for conv in convs],
        [timing.call(jax.jit(functools.partial(_backward, conv)), *arrays, cotangent) for conv in convs],
    ):
        timing.check(name, ours(), theirs(), 1e-4 if dtype == "float32" else 5e-2)
        our_time, lax_time = timing.race({"jaxops": ours, "lax": theirs}, rounds=2).values()
        cells += [our_time * 1e3, lax_time / our_time]
    timing.row(f"{name}, {layout}", *cells)
    return cells


def main(options: argparse.Namespace) -> None:
    timing.header(f"conv2d beside lax, {options.dtype}", "Layer", "forward, ms", "speed-up", "backward, ms", "speed-up")
    cases = itertools.product(LAYERS, ("NCHW", "NHWC"))
    if rows := [_measure(name, layout, options.dtype) for name, layout in cases if options.only in name]:
        _, forward, _, backward = map(statistics.geometric_mean, zip(*rows))
        timing.row("Geometric mean", "", forward, "", backward)
