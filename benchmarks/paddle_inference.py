"""Real Paddle Inference on CPU, as a function."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from paddle import inference


def predictor(folder: Path, one_dnn: bool = False) -> Callable[[np.ndarray], np.ndarray]:
    graph = next(path for suffix in ("json", "pdmodel") if (path := folder / f"inference.{suffix}").exists())
    config = inference.Config(str(graph), str(folder / "inference.pdiparams"))
    config.disable_gpu()
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(len(os.sched_getaffinity(0)))
    config.enable_mkldnn() if one_dnn else config.disable_mkldnn()
    engine = inference.create_predictor(config)

    def run(x: np.ndarray) -> np.ndarray:
        engine.get_input_handle(engine.get_input_names()[0]).copy_from_cpu(x)
        engine.run()
        return engine.get_output_handle(engine.get_output_names()[0]).copy_to_cpu()

    return run
