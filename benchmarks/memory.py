"""What `predictor` holds after each new input shape. It needs Linux, and runs alone on a model of 64x64 images."""

import resource
import sys
from pathlib import Path

import jax
import numpy as np

import jaxops
from benchmarks import timing


def _row(stage: str) -> None:
    resident = int(Path("/proc/self/statm").read_text(encoding="utf-8").split()[1]) * resource.getpagesize()
    timing.row(stage, sum(x.nbytes for x in jax.live_arrays()) / 1e6, round(resident / 1e6))


if __name__ == "__main__":
    timing.header("Memory of ResNet-18's predictor", "After", "JAX's arrays, MB", "the process, MB")
    model = jaxops.load(sys.argv[1])
    _row("load")
    run = model.predictor()
    _row("predictor()")
    for batch in range(1, 7):
        run(np.zeros((batch, 3, 64, 64), np.float32)).block_until_ready()
        _row(f"batch {batch}")
