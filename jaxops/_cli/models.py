"""What the command line does. Each command prints its results, and returns the exit status."""

import io
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxops._cli import comparing
from jaxops._formats import files, weights, writing
from jaxops._graph.cut import TensorInfo
from jaxops._graph.graph import Graph, printable
from jaxops._graph.passes import support
from jaxops._model import loading, shape_inference
from jaxops._model.model import summary
from jaxops._runtime import one_program
from jaxops.errors import DynamicShapeError, NodeInputError


def inspect(model: Path, tensors: bool) -> int:
    found = loading.read_graph(model)
    graph = found.program.graph
    print(summary(found.program))
    print("ops")
    unsupported = {op for op, _ in found.problems}
    for op, count in sorted(Counter(printable(node.op) for node in graph.body.walk()).items()):
        print(f"  {count:6}  {op}{'  UNSUPPORTED' if op in unsupported else ''}")
    if tensors:
        print("tensors", *(f"  {_line(tensor)}" for tensor in found.program.described[2]), sep="\n")
    if found.problems:
        print(f"unsupported\n{support.listing(found.problems)}")
        return 1
    loading.read_weights(found)  # checks the weights
    if node := found.program.first_draw:
        print(f"it needs a `key`, or `--seed`, as {node.origin.label} draws random numbers")
    if obstacles := one_program.obstacles(graph) or _met_while_tracing(graph):
        print("`apply` cannot run this model; use `model.predictor()`, as `jaxops run` does")
        print(*(f"  {obstacle.explanation}" for obstacle in obstacles[:5]), sep="\n")
    return 0


def _line(tensor: TensorInfo) -> str:
    return f"{tensor!s:48}  {printable(tensor.op):24}  {printable(tensor.layer)}".rstrip()


def _met_while_tracing(graph: Graph) -> list[DynamicShapeError]:
    """Whether a branch or a loop keeps its shapes shows only for given sizes."""
    if not any(node.blocks for node in graph.body.nodes):
        return []
    values = {weight.name: shape_inference.abstract(weight.shape, weight.dtype) for weight in graph.weights}
    for inputs in shape_inference.trial_inputs(graph.inputs):
        try:
            jax.eval_shape(one_program.as_function(graph, None, None), values, shape_inference.with_key(inputs))
        except DynamicShapeError as error:
            return [error]
        except NodeInputError:
            continue  # these sizes do not suit the model
        break
    return []


def run(model: Path, inputs: Sequence[Path], output: Path, seed: int | None) -> int:
    if seed is not None and not 0 <= seed < 2**32:
        raise ValueError(f"the seed must lie between 0 and {2**32 - 1}, got {seed}")
    found = loading.read_graph(model)
    for title, paths in (("an input", inputs), ("one of the model's files", _files_of(found))):
        if output.exists() and any(path.exists() and output.samefile(path) for path in paths):
            raise ValueError(f"the output {output} would replace {title}")
    loaded = loading.read_weights(found)
    if seed is None and (node := found.program.first_draw):
        raise ValueError(f"{node.origin.label} draws random numbers, so give a --seed")
    results = loaded.predictor()(*map(_array, inputs), key=None if seed is None else jax.random.key(seed))
    arrays: dict[str, Any] = {}
    for n, y in enumerate(results if isinstance(results, tuple) else [results]):
        arrays |= {f"y{n}_{k}": item for k, item in enumerate(y)} if isinstance(y, list) else {f"y{n}": y}
    # NumPy's format has no bfloat16.
    arrays = {name: np.asarray(y, np.float32 if y.dtype.name == "bfloat16" else None) for name, y in arrays.items()}
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    writing.write(output, [archive.getbuffer()])
    for name, y in arrays.items():
        print(f"{name}: {y.dtype}{list(y.shape)}", file=sys.stdout if output.is_file() else sys.stderr)
    return 0


def _files_of(found: loading.Opened) -> list[Path]:
    source = found.source
    if not isinstance(source, Path):
        return [source.archive]
    suffixes = (*files.GRAPH_SUFFIXES, files.WEIGHTS_SUFFIX, files.INFO_SUFFIX)
    beside = [path for suffix in suffixes for path in files.siblings(source, source.stem, suffix)]
    held = [] if found.problems else [path for path, _ in weights.paths(source, found.whole.weights)]
    paths = [source, *beside, *held, *files.find_settings(source)]
    return [path for path in paths if isinstance(path, Path)]


def _array(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, EOFError, MemoryError) as error:
            raise ValueError(f"cannot read {path} as a .npy array: {error}") from error


def compare(model: Path, inputs: Sequence[Path], tolerance: float) -> int:
    if not 0 <= tolerance < np.inf:
        raise ValueError(f"the tolerance must be a finite number of at least 0, got {tolerance}")
    loaded, arrays = loading.load_model(model), [_array(path) for path in inputs]
    try:
        errors = comparing.errors(loaded, arrays)
        for tensor, error in zip(loaded.outputs, errors):
            print(f"{tensor}  error {error:.1e}")
        if max(errors) <= tolerance:
            print(f"jaxops and Paddle agree to {tolerance:g}")
            return 0
        print(f"jaxops and Paddle differ by more than {tolerance:g}", flush=True)
        if departure := comparing.first_departure(loaded, arrays, tolerance):
            print(f"first at {' '.join(_line(departure[0]).split())}  error {departure[1]:.1e}")
    except comparing.PaddleFailed as failure:
        print(f"jaxops: {failure}", file=sys.stderr)
    return 1
