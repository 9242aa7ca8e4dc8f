"""Models whose results vary in size, over a stream of inputs, beside Paddle Inference. Needs Paddle."""

import argparse
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import paddle

import jaxops
from benchmarks import timing
from benchmarks.paddle_inference import predictor

# In the old format, since Paddle cannot run the new one of these with oneDNN.
DETECTORS = {"PP-YOLOE with its NMS": "ppyoloe/legacy", "Faster R-CNN": "faster_rcnn/legacy"}
COUNT = 6
Stream = list[list[np.ndarray]]


def _pictures(folder: Path) -> Stream:
    """The inputs that were recorded with the export, with the images shifted and dimmed by varying amounts."""
    io = np.load(folder / "io.npz")
    inputs = [io[name] for name in sorted(io) if name.startswith("x")]
    return [[np.roll(x, 13 * n, 3) * (1 - 0.05 * n) if x.ndim == 4 else x for x in inputs] for n in range(COUNT)]


def _table(rows: int, columns: int) -> list[np.ndarray]:
    """A ruled table with a blot in each cell."""
    image, width = np.full((1, 3, 488, 488), 2, np.float32), 448 // columns
    for row, column in np.ndindex(rows, columns):
        cell = image[..., 20 + 60 * row : 82 + 60 * row, 20 + width * column : 22 + width * (column + 1)]
        cell[..., :2, :] = cell[..., -2:, :] = cell[..., :2] = cell[..., -2:] = cell[..., 22:38, 30:-20:3] = -2
    return [image]


def _over(stream: Stream, run: Callable[..., Any]) -> list[Any]:
    return [jax.block_until_ready(run(*inputs)) for inputs in stream]


def _measure(name: str, folder: Path, stream: Stream) -> None:
    start = time.perf_counter()
    runs = {"jaxops": functools.partial(_over, stream, jaxops.load(folder).predictor())}
    results = runs["jaxops"]()
    first_pass = time.perf_counter() - start
    runs["Paddle"] = functools.partial(_over, stream, predictor(folder))
    timing.check(name, results, runs["Paddle"](), 1e-3)
    try:
        (one_dnn := functools.partial(_over, stream, predictor(folder, one_dnn=True)))()
        runs["oneDNN"] = one_dnn
    except (ValueError, RuntimeError, NotImplementedError):
        pass  # Paddle cannot run every model with oneDNN
    times = {each: seconds * 1e3 / len(stream) for each, seconds in timing.race_of_engines(runs, 4, 1).items()}
    gains = (times[peer] / times["jaxops"] if peer in times else None for peer in ("Paddle", "oneDNN"))
    sizes = len({tuple(y.shape for y in jax.tree.leaves(result)) for result in results})
    timing.row(name, sizes, *map(times.get, ("jaxops", "Paddle", "oneDNN")), *gains, first_pass)


def main(options: argparse.Namespace) -> None:
    columns = "jaxops, ms", "Paddle, ms", "oneDNN, ms", "speed-up on Paddle", "speed-up on oneDNN"
    title = f"For each of {COUNT} inputs, beside Paddle Inference {paddle.__version__}"
    timing.header(title, "Model", "sizes of result", *columns, "load and first pass, s")
    for name, folder in DETECTORS.items():
        if options.detectors and options.only in name:
            _measure(name, options.detectors / folder, _pictures(options.detectors / folder))
    if options.slanet and options.only in "SLANet+":
        _measure("SLANet+", options.slanet, [_table(2 + n, 2 + n % 3) for n in range(COUNT)])
