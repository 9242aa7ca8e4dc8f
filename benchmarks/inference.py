"""Loaded models beside Paddle Inference, plain and with oneDNN. Needs Paddle."""

import argparse
import functools
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import paddle

import jaxops
from benchmarks import timing
from benchmarks.paddle_inference import predictor


def _export_resnet(folder: Path) -> None:
    network = paddle.vision.models.resnet18()
    network.eval()
    paddle.jit.save(network, str(folder / "inference"), [paddle.static.InputSpec([None, 3, 224, 224])])


def _measure(name: str, folder: Path, shape: tuple[int, ...]) -> None:
    x = np.asarray(timing.random(shape))
    start = time.perf_counter()
    model = jaxops.load(folder)
    runs = {"jaxops": timing.call(jax.jit(model.apply), model.params, x)}
    result = runs["jaxops"]()
    first_call = time.perf_counter() - start
    for label, one_dnn in (("plain", False), ("oneDNN", True)):
        runs[label] = functools.partial(predictor(folder, one_dnn), x)
    timing.check(name, result, runs["plain"](), 1e-3)
    ours, plain, one_dnn = timing.race(runs).values()
    timing.row(name, ours * 1e3, plain * 1e3, one_dnn * 1e3, plain / ours, one_dnn / ours, first_call)


def main(options: argparse.Namespace) -> None:
    columns = (
        "jaxops, ms",
        "Paddle, ms",
        "oneDNN, ms",
        "speed-up",
        "speed-up on oneDNN",
        "load and first call, s",
    )
    timing.header(f"Batch 1, beside Paddle Inference {paddle.__version__}", "Model", *columns)
    with tempfile.TemporaryDirectory() as temporary:
        _export_resnet(Path(temporary))
        models = {"ResNet-18, 224x224": (Path(temporary), (1, 3, 224, 224))}
        if options.ocr:
            models["PP-OCRv4 det, 640x640"] = (Path(options.ocr, "ch_PP-OCRv4_det_infer"), (1, 3, 640, 640))
            models["PP-OCRv4 rec, 48x320"] = (Path(options.ocr, "ch_PP-OCRv4_rec_infer"), (1, 3, 48, 320))
        for name, (folder, shape) in models.items():
            if options.only in name:
                _measure(name, folder, shape)
