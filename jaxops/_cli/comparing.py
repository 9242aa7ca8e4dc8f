"""Runs a model beside Paddle Inference, and finds where the two part."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from jaxops._formats import files
from jaxops._graph.cut import TensorInfo
from jaxops._layers.differences import error
from jaxops._layers.tensors import imported_paddle, values_of
from jaxops._model.model import Model


class PaddleFailed(Exception):
    """Paddle Inference itself cannot run the model."""


def errors(model: Model, inputs: Sequence[np.ndarray]) -> list[float]:
    """For each output."""
    imported_paddle("jaxops compare")
    if node := model._program.first_draw:
        raise ValueError(f"{node.origin.label} draws random numbers, which are not Paddle's, so no output can agree")
    with jax.default_matmul_precision("highest"):
        ours = model.predictor()(*inputs)
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        theirs = run_paddle(Path(folder), {t.name: x.astype(t.dtype) for t, x in zip(model.inputs, inputs)})
    return [error(a, b) for a, b in zip(ours if isinstance(ours, tuple) else [ours], theirs, strict=True)]


def first_departure(model: Model, inputs: Sequence[np.ndarray], tolerance: float) -> tuple[TensorInfo, float] | None:
    found = errors(model.cut(*(tensor.name for tensor in model.tensors)), inputs)
    return next(((tensor, size) for tensor, size in zip(model.tensors, found) if size > tolerance), None)


def run_paddle(folder: Path, feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
    """On CPU and with no graph passes, so that it runs the file's ops as they are."""
    inference, graph = imported_paddle("jaxops compare").inference, files.find_graph(folder)
    try:
        config = inference.Config(str(graph), str(files.find_weights(graph) or ""))
        config.disable_glog_info()
        config.switch_ir_optim(False)
        config.delete_pass("common_subexpression_elimination_pass")  # it loses one of two equal outputs
        config.disable_mkldnn()
        engine = inference.create_predictor(config)
        for name in engine.get_input_names():
            engine.get_input_handle(name).copy_from_cpu(np.asarray(feeds[name], order="C"))
        engine.run()
        outputs = [engine.get_output_handle(name).copy_to_cpu() for name in engine.get_output_names()]
    except (RuntimeError, ValueError, OSError, IndexError) as failure:
        raise PaddleFailed(f"Paddle cannot run the model: {str(failure).strip()[-1000:]}") from failure
    return list(map(values_of, outputs))
