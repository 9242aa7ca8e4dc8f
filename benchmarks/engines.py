"""What the suites of inference share, and that needs no Paddle: the OCR models, and OpenVINO."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import timing

OCR = {
    "PP-OCRv4 det, 640x640": ("ch_PP-OCRv4_det_infer", (3, 640, 640)),
    "PP-OCRv4 rec, 48x320": ("ch_PP-OCRv4_rec_infer", (3, 48, 320)),
}


def openvino_predictor(folder: Path, x: np.ndarray) -> Callable[[], Any] | None:
    """None if it is not installed, or cannot read the model."""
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
