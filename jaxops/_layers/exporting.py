"""Has Paddle export a layer, and notes how its inputs and outputs are nested."""

import contextlib
import re
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jaxops._base.checks import describe
from jaxops._formats import files
from jaxops._formats.export import Export
from jaxops._graph import cut, pipelines
from jaxops._graph.graph import Tensor, printable
from jaxops._layers import call_stack, copies, paddle_internals, same_graph
from jaxops._layers.size_watching import SizeWatcher
from jaxops._layers.tensors import imported_paddle, is_array
from jaxops._layers.watched_numbers import revealed
from jaxops._model import nesting
from jaxops._model.keywords import Keywords
from jaxops._model.program import LayerNotes, Program
from jaxops._model.size_guards import Measured
from jaxops.errors import LayerExportError

_FRAME = re.compile(r'File "([^"]+)", line (\d+), in ')


class Exported(NamedTuple):
    source: Path  # the graph's file, with the weights beside it
    export: Export  # with `state_dict` names, and without the outputs and inputs that were only there to please Paddle
    notes: LayerNotes
    paths: list[nesting.Path]  # where each of the graph's outputs is in the layer's
    weights: list[Tensor]  # all that the weights file holds


def export(copy: Callable[[], Any], examples: tuple[Any, ...], folder: Path, *, trains: bool, nested: bool) -> Exported:
    """`copy` gives a layer to use up. If it `trains`, its nodes keep their modes. `nested` is for `training=True`."""
    if any(isinstance(example, Keywords) for example in examples):
        raise LayerExportError("from_layer: Paddle cannot export a layer whose inputs have no position")
    reset_generators = copies.generators_reset()

    def attempt(name: str, sizes: SizeWatcher) -> Exported:
        reset_generators()
        return _export(copy(), examples, folder / name, trains, nested, sizes)

    # Code may take nothing but a true `int` for a size, and then fail, or go another way.
    try:
        sizes = SizeWatcher(follows_fixed=True)
        watched = attempt("watched", sizes)
    except LayerExportError:
        watched = None
    if watched and not sizes.was_read_by_layer:
        return watched
    with warnings.catch_warnings(action="ignore" if watched else None):
        plain = attempt("plain", SizeWatcher(follows_fixed=False))
    return watched if watched and _are_alike(watched, plain) else plain


def _are_alike(a: Exported, b: Exported) -> bool:
    (first, problems), (second, more) = (Program.with_problems(each.export, each.notes) for each in (a, b))
    if problems or more or a.notes.outputs != b.notes.outputs:
        return False
    return same_graph.are_alike(first.graph, second.graph)


def _export(
    clone: Any, examples: tuple[Any, ...], folder: Path, trains: bool, nested: bool, sizes: SizeWatcher
) -> Exported:
    paddle, is_pir = imported_paddle(), paddle_internals.writes_pir()
    names, watcher = copies.first_names(clone), _Watcher(paddle, sizes, nested, pads=is_pir and not trains)
    paddle_internals.add_first_pre_hook(clone, watcher.before)
    clone.register_forward_post_hook(watcher.after)
    specs, as_traced = paddle.utils.map_structure(_spec, list(examples)), trains and is_pir
    options = {"skip_prune_program": True} if as_traced else {}  # pruning would drop the writes to buffers
    mode = "training" if trains else "eval()"
    with _explained(mode), paddle_internals.exporter_mended(as_traced), sizes.watching(watcher.traced):
        paddle.jit.save(clone, str(folder / "inference"), input_spec=specs or None, **options)
    source = Path(str(files.find_graph(folder)))
    written = Export(source.name, source.read_bytes())
    graph = written.read()
    weights = [weight._replace(name=names.get(weight.name, weight.name)) for weight in graph.weights]
    added = watcher.padding + watcher.measured
    kept = _without_last_outputs(written, added, as_traced) if added else written
    measured = Measured(is_pir, written.renamed(names).data, watcher.measured) if watcher.measured else None
    notes = watcher.notes._replace(as_traced=as_traced, measured=measured)
    return Exported(source, kept.renamed(names), notes, watcher.paths(len(graph.outputs) - added), weights)


def _without_last_outputs(written: Export, count: int, as_traced: bool) -> Export:
    """Drop the last `count` outputs, and what only they use. A graph `as_traced` keeps its nodes, for their writes."""
    read = written.read()
    graph = pipelines.assign(read)
    positions, fetches = cut.plan(read, {y.name: value for y, value in zip(graph.outputs[:-count], graph.body.results)})
    if as_traced:
        positions = {node.origin.position for node in read.body.nodes if node.origin.position is not None}
    return written.cut(positions, fetches).without_unread_inputs()


def _spec(x: Any) -> Any:
    if not is_array(x):
        return x  # such as a flag, which the export holds as a constant
    paddle = imported_paddle()
    dtype = x.dtype if isinstance(x, paddle.Tensor) else x.dtype.name
    return paddle.static.InputSpec([None, *x.shape[1:]] if x.ndim else [], dtype)


class _Watcher:
    """Hooks around `forward`, while Paddle traces it."""

    def __init__(self, paddle: Any, sizes: SizeWatcher, nested: bool, pads: bool) -> None:
        self.paddle, self.sizes, self.nested, self.pads = paddle, sizes, nested, pads
        self.traced = paddle_internals.traced_class()
        self.notes, self.padding, self.measured = LayerNotes(), 0, 0
        self.inputs: list[Any] = []
        self.outputs: list[tuple[nesting.Path, Any]] = []

    def before(self, _: Any, inputs: Any) -> None:
        given = dict(nesting.leaves(inputs))
        arrays = {path: x for path, x in given.items() if isinstance(x, self.traced)}
        names = Counter(x.name for x in arrays.values())
        for path, x in arrays.items():
            if names[x.name] > 1:  # Paddle names an input after its last key alone
                x.name = "_".join(map(str, (x.name, *path)))
        constants = tuple((path, repr(x)) for path, x in given.items() if path not in arrays)
        self.notes = LayerNotes(tuple((path, x.name) for path, x in arrays.items()), constants)
        self.inputs = list(arrays.values())
        self.sizes.start(self.inputs)

    def after(self, _: Any, __: Any, outputs: Any) -> list[Any]:
        given = list(nesting.leaves(outputs))
        if self.nested:
            self.outputs = [(path, y) for path, y in given if isinstance(y, self.traced | self.paddle.Tensor)]
            self.notes = self.notes._replace(outputs=nesting.outline(outputs, self.position, revealed))
            results = [self.paddle.assign(y) for _, y in self.outputs]  # Paddle would drop an output that repeats
        else:
            results = [y for y in self.paddle.utils.flatten(outputs) if isinstance(y, self.traced)]
            self.outputs = [next(leaf for leaf in given if leaf[1] is y) for y in results]
        if not results:
            raise TypeError(f"`forward` must return a tensor, alone or in dicts and lists, got {describe(outputs)}")
        self.padding = len(self.inputs) * self.pads  # Paddle rejects an input that no output needs
        guards, measured = self.sizes.stop()
        self.notes, self.measured = self.notes._replace(guards=guards), len(measured)
        return [*results, *map(self.paddle.assign, [*self.inputs[: self.padding], *measured])]

    def position(self, leaf: Any) -> int | None:
        found = next((n for n, (_, y) in enumerate(self.outputs) if y is leaf), None)
        if found is None and not isinstance(leaf, bool | int | float | str | None):
            raise TypeError(f"`forward` must return tensors and plain values, got {describe(leaf)}")
        return found

    def paths(self, count: int) -> list[nesting.Path]:
        paths = [path for path, _ in self.outputs]
        return paths if len(paths) == count else list(dict.fromkeys(paths))


@contextlib.contextmanager
def _explained(mode: str) -> Iterator[None]:
    """Whatever the layer's code or Paddle's raises, with the last line of the former that ran."""
    try:
        yield
    except Exception as error:
        # Paddle runs a rewritten copy of the code, and puts the original's frames in its message.
        frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        frames = _FRAME.findall(str(error).partition("<--- HERE")[0]) or frames
        own = (f" at {file}:{line}" for file, line in reversed(frames) if _is_users(file))
        place, reason = next(own, ""), _reason(error)
        text = f"from_layer: Paddle cannot export the layer in {mode} mode{place}: {reason}"
        raise LayerExportError(text) from error


def _is_users(file: str) -> bool:
    return Path(file).is_file() and call_stack.is_users(file)


def _reason(error: Exception) -> str:
    found = re.findall(r"^\s*(\w*(?:Error|Exception)\b.*(?:\n.+)*)", str(error), re.MULTILINE)
    text = found[-1] if found else f"{type(error).__name__}: {error}"
    return printable(" ".join(text.split())).rstrip(". ")
