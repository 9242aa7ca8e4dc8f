"""A model from a live Paddle layer."""

import copy
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxops._base.checks import describe, message
from jaxops._model import loading
from jaxops._model.model import Model, assembled
from jaxops._model.program import Program


def imported_paddle(user: str) -> Any:
    try:
        import paddle  # type: ignore[import-not-found]
    except ImportError as error:
        raise ImportError(f"{user} needs Paddle: pip install paddlepaddle") from error
    return paddle


def export_layer(layer: Any, examples: tuple[Any, ...]) -> Model:
    paddle = imported_paddle("jaxops.from_layer")
    if not isinstance(layer, paddle.nn.Layer):
        raise TypeError(message("from_layer", "layer", "be a paddle.nn.Layer", describe(layer)))

    def spec(x: Any) -> Any:
        if not isinstance(x, paddle.Tensor | jax.Array | np.ndarray):
            return x  # such as a flag, which the export holds as a constant
        dtype = x.dtype if isinstance(x, paddle.Tensor) else x.dtype.name
        return paddle.static.InputSpec([None, *x.shape[1:]] if x.ndim else [], dtype)

    # Exporting patches `forward` and switches to evaluation, so it gets a copy.
    clone = copy.deepcopy(layer)
    clone.eval()
    names = {tensor.name: key for key, tensor in reversed(clone.to_static_state_dict().items())}
    with tempfile.TemporaryDirectory() as folder:
        specs = paddle.utils.map_structure(spec, list(examples))
        paddle.jit.save(clone, str(Path(folder, "inference")), input_spec=specs or None)
        model = loading.load_model(Path(folder))
    old = model._program

    def renamed(entries: Any) -> dict[str, Any]:
        return {names.get(name, name): value for name, value in entries.items()}

    program = Program.of(old.export.renamed(names), renamed(model.state), renamed(old.unnarrowed))
    return assembled(program, renamed(model.params | model.state))
