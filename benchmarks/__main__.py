"""Check results, then time jaxops beside its peers: `python -m benchmarks [SUITE ...]`."""

import argparse
import importlib
import os
import sys
from pathlib import Path

OF_OPS = ("core", "blocks", "costs", "scale", "sharding", "functions", "small_calls", "convolutions")
SUITES = (*OF_OPS, "inference", "first_answer", "training", "detection")
SIZES, PEERS = ("large", "small"), ("PyTorch", "Paddle", "JAX")
FOLDERS = {
    "--ocr": "the PP-OCRv4 models, for the inference and first_answer suites",
    "--clas": "PaddleClas exports, each in a folder of its name, for the inference suite",
    "--clas-pdmodel": "the same as .pdmodel files, which OpenVINO needs",
    "--detectors": "PaddleDetection exports, as NAME/legacy with their inputs in io.npz, for the detection suite",
    "--slanet": "the table recogniser SLANet+, for the detection suite",
}

# Without these, page faults on fresh outputs swamp the ops on CPU. glibc reads them at start-up only.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(16 << 30), "MALLOC_ARENA_MAX": "1"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: core)")
    parser.add_argument(
        "--only", default="", help="run the cases whose name contains this; for functions, any of several, with commas"
    )
    parser.add_argument("--batch", type=int, nargs="+", default=[1], help="sizes for the inference suite (default: 1)")
    parser.add_argument("--default-allocator", action="store_true", help="for the suites of ops, as the others have it")
    parser.add_argument(
        "--dtype", choices=("float32", "bfloat16", "float16", "uint8"), help="float32 by default; uint8 is for core"
    )
    parser.add_argument("--sizes", nargs="+", default=SIZES, choices=SIZES, help="for the functions suite")
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS, help="for the functions suite")
    parser.add_argument("--table", metavar="CSV", help="write the timings of the functions suite")
    for option, text in FOLDERS.items():
        parser.add_argument(option, metavar="FOLDER", type=Path, help=text)
    parser.add_argument("--chart", metavar="SVG", help="draw the results of the core, functions or inference suite")
    options = parser.parse_args()
    options.dtypes, options.dtype = [options.dtype] if options.dtype else None, options.dtype or "float32"
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    if options.dtype == "uint8" and set(options.suites) - {"core"}:
        parser.error("only the core suite takes --dtype uint8")
    if min(options.batch) < 1:
        parser.error(f"--batch must be at least 1, got {min(options.batch)}")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX would leave its peers little of a GPU
    suites = options.suites or ["core"]
    if not options.default_allocator and set(suites) <= set(OF_OPS) and not ALLOCATOR.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | ALLOCATOR)
    for suite in suites:
        importlib.import_module(f"benchmarks.{suite}").main(options)


main()
