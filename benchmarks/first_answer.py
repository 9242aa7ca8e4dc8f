"""From a model's files to its first result, in new processes: with JAX's persistent cache empty, and then full."""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import timing
from benchmarks.engines import OCR, openvino_predictor
from jaxops import load

_ROUNDS = 3


def _seconds(engine: str, folder: Path, name: str, cache: str) -> float:
    settings = {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    command = [sys.executable, "-m", __name__, engine, str(folder), name]
    return float(subprocess.check_output(command, env=os.environ | settings))


def _round(folder: Path, name: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        return [_seconds(engine, folder, name, cache) for engine in ("jaxops", "jaxops", "OpenVINO")]


def main(options: argparse.Namespace) -> None:
    if not options.ocr or not timing.installed("openvino"):
        raise SystemExit("The first_answer suite needs --ocr and OpenVINO.")
    columns = "first process, s", "later process, s", "OpenVINO, s", "first over OpenVINO", "later over OpenVINO"
    timing.header("The first answer, without the imports", "Model", *columns)
    for name, (folder, _) in OCR.items():
        rounds = [_round(options.ocr / folder, name) for _ in range(_ROUNDS)]
        first, later, peer = map(statistics.median, zip(*rounds))
        timing.row(name, first, later, peer, first / peer, later / peer)


def _time_this_process(engine: str, folder: str, name: str) -> float:
    x = np.zeros((1, *OCR[name][1]), np.float32)
    importlib.import_module(engine.lower())
    start = time.perf_counter()
    run = timing.call(load(folder).predictor(), x) if engine == "jaxops" else openvino_predictor(Path(folder), x)
    assert run is not None, f"OpenVINO cannot read {folder}"
    run()
    return time.perf_counter() - start


if __name__ == "__main__":
    print(_time_this_process(*sys.argv[1:]))
