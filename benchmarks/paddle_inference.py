"""Real Paddle Inference on CPU, as a function."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from paddle import inference

from benchmarks.timing import CORES


def predictor(folder: Path, one_dnn: bool = False) -> Callable[..., Any]:
    """It returns one array, or a tuple if the model has several outputs."""
    graph = next(path for suffix in ("json", "pdmodel") if (path := folder / f"inference.{suffix}").exists())
    config = inference.Config(str(graph), str(folder / "inference.pdiparams"))
    config.disable_gpu()
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(CORES)
    config.enable_mkldnn() if one_dnn else config.disable_mkldnn()
    engine = inference.create_predictor(config)

    def run(*inputs: np.ndarray) -> Any:
        for name, x in zip(engine.get_input_names(), inputs, strict=True):
            engine.get_input_handle(name).copy_from_cpu(x)
        engine.run()
        outputs = tuple(engine.get_output_handle(name).copy_to_cpu() for name in engine.get_output_names())
        return outputs[0] if len(outputs) == 1 else outputs

    return run
