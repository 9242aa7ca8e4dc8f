"""`predictor` beside Paddle Inference, plain and with oneDNN, and beside OpenVINO. Needs Paddle."""

import argparse
import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import paddle

import jaxops
from benchmarks import networks, timing
from benchmarks.paddle_inference import predictor

OCR = {
    "PP-OCRv4 det, 640x640": ("ch_PP-OCRv4_det_infer", (1, 3, 640, 640)),
    "PP-OCRv4 rec, 48x320": ("ch_PP-OCRv4_rec_infer", (1, 3, 48, 320)),
}
CLASSIFIERS = {
    "ResNet18_vd": "ResNet18_vd",
    "PPLCNetV2_small": "PPLCNetV2_small",
    "PPHGNetV2_B0": "PPHGNetV2_B0",
    "ResNeXt50_32x4d": "ResNeXt50_32x4d",
    "DeiT tiny": "DeiT_tiny_distilled_patch16_224",
    "Swin tiny": "SwinTransformer_tiny_patch4_window7_224",
}
UNET = "UNet, 256x256"
PEERS = ("Paddle", "oneDNN", "OpenVINO")


def _models(options: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, Path, Path, tuple[int, ...]]]:
    """Each one's name, its folder, its folder in the old format, and the shape of its input."""
    for name, (folder, shape) in OCR.items() if options.ocr else ():
        yield name, options.ocr / folder, options.ocr / folder, shape
    for name, folder in CLASSIFIERS.items() if options.clas else ():
        yield name, options.clas / folder, (options.clas_pdmodel or options.clas) / folder, (1, 3, 224, 224)
    if options.only in UNET:
        networks.exported("unet", scratch / "unet", 256)
        networks.export_as_pdmodel("unet", scratch / "old", 256)
        yield UNET, scratch / "unet", scratch / "old", (1, 3, 256, 256)


def _openvino(folder: Path, x: np.ndarray) -> Callable[[], Any] | None:
    openvino, graph = timing.installed("openvino"), folder / "inference.pdmodel"
    if openvino is None or not graph.exists():
        return None
    core = openvino.Core()
    try:
        model = core.read_model(graph)
        model.reshape(x.shape)
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": timing.CORES,
            "ENABLE_CPU_PINNING": False,
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()
    except (RuntimeError, openvino.frontend.OpConversionFailure):
        return None
    return functools.partial(request.infer, [x])


def _measure(name: str, folder: Path, old: Path, shape: tuple[int, ...]) -> dict[str, float]:
    """Prints a row, and returns how many times as fast as each peer jaxops is."""
    x, start = np.asarray(timing.random(shape)), time.perf_counter()
    runs = {"jaxops": timing.call(jaxops.load(folder).predictor(), x)}
    result = runs["jaxops"]()
    first_call = time.perf_counter() - start
    runs["Paddle"], runs["oneDNN"] = (functools.partial(predictor(folder, one_dnn), x) for one_dnn in (False, True))
    timing.check(name, result, runs["Paddle"](), 1e-3)
    if openvino := _openvino(old, x):
        runs["OpenVINO"] = openvino
    times = timing.race(runs, rounds=9)
    gains = {peer: times[peer] / times["jaxops"] for peer in PEERS if peer in times}
    milliseconds = (times[each] * 1e3 if each in times else None for each in ("jaxops", *PEERS))
    timing.row(name, *milliseconds, *map(gains.get, PEERS), first_call)
    return gains


def _chart(path: str, gains: dict[str, dict[str, float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 5.5), layout="constrained")
    axes = figure.subplots()
    for place, label in enumerate(("jaxops", *PEERS)):
        speeds = [row["oneDNN"] / (row | {"jaxops": 1}).get(label, np.nan) for row in gains.values()]
        axes.barh(np.arange(len(gains)) + 0.2 * (place - 1.5), speeds, 0.2, label=label)
    axes.set_yticks(range(len(gains)), gains)
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Speed, where Paddle with oneDNN is 1")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main(options: argparse.Namespace) -> None:
    columns = [f"{each}, ms" for each in ("jaxops", *PEERS)] + [f"speed-up on {peer}" for peer in PEERS]
    title = f"Batch 1, float32, beside Paddle Inference {paddle.__version__}"
    timing.header(title, "Model", *columns, "load and first call, s")
    with tempfile.TemporaryDirectory() as scratch:
        gains = {model[0]: _measure(*model) for model in _models(options, Path(scratch)) if options.only in model[0]}
        ratios = ([row[peer] for row in gains.values() if peer in row] for peer in PEERS)
        timing.row("Geometric mean", *[""] * 4, *(statistics.geometric_mean(r) if r else None for r in ratios), "")
        if options.chart:
            _chart(options.chart, gains)
        if options.only in "memory":
            networks.exported("resnet18", Path(scratch), 64)
            subprocess.run([sys.executable, "-m", "benchmarks.memory", scratch], check=True)
