"""Inspect or run an exported Paddle model."""

import argparse
import io
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

import jaxops


def _inspect(options: argparse.Namespace) -> int:
    from jaxops._formats import files
    from jaxops._graph import support
    from jaxops._graph.graph import printable
    from jaxops._model import model

    source = files.find_graph(options.model)
    data, graph, problems = model.read_graph(source)
    print(model.summary(source, graph))
    print("ops")
    unsupported = {op for op, _ in problems}
    for op, count in sorted(Counter(printable(node.op) for node in graph.body.walk()).items()):
        print(f"  {count:6}  {op}{'  UNSUPPORTED' if op in unsupported else ''}")
    if problems:
        print(f"unsupported\n{support.listing(problems)}")
        return 1
    model.Model(source, data, graph)  # checks the weights
    return 0


def _array(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, EOFError, MemoryError) as error:
            raise ValueError(f"cannot read {path} as a .npy array: {error}") from error


def _run(options: argparse.Namespace) -> int:
    from jaxops._formats import files

    if options.output.exists() and any(options.output.samefile(path) for path in options.inputs):
        raise ValueError(f"the output {options.output} would replace an input")
    model = jaxops.load(options.model)
    outputs = jax.tree.leaves(model.apply(model.params, *map(_array, options.inputs)))
    archive = io.BytesIO()
    np.savez(archive, **{f"y{n}": y for n, y in enumerate(outputs)})
    files.replace(options.output.parent, {options.output.name: [archive.getbuffer()]})
    for n, y in enumerate(outputs):
        print(f"y{n}: {y.dtype}{list(y.shape)}")
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="jaxops", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    inspect = commands.add_parser("inspect", help="list inputs, outputs and ops; exit 1 if any is unsupported")
    run = commands.add_parser("run", help="run the model on .npy files")
    for command, function in ((inspect, _inspect), (run, _run)):
        command.add_argument("model", type=Path, metavar="MODEL", help="its folder, one of its files, or its prefix")
        command.set_defaults(function=function)
    run.add_argument("inputs", type=Path, nargs="*", metavar="INPUT.npy", help="one for each input, in order")
    run.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.npz", help="gets y0, y1, ...")
    options = parser.parse_args(arguments)
    try:
        return options.function(options)
    except (ValueError, TypeError, OSError, ImportError) as error:
        print(f"jaxops: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
