"""Inspect or run an exported Paddle model."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from jaxops._version import __version__


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="jaxops", description=__doc__)
    parser.add_argument("--version", action="version", version=f"jaxops {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    inspect = commands.add_parser("inspect", help="list inputs, outputs and ops; exit 1 if any is unsupported")
    run = commands.add_parser("run", help="run the model on .npy files")
    compare = commands.add_parser("compare", help="run it in jaxops and in Paddle; exit 1 if they differ")
    for command in (inspect, run, compare):
        command.add_argument(
            "model", type=Path, metavar="MODEL", help="its folder, archive, prefix or any of its files"
        )
    for command in (run, compare):
        command.add_argument("inputs", type=Path, nargs="*", metavar="INPUT.npy", help="one for each input, in order")
    inspect.add_argument("--tensors", action="store_true", help="also list what each node computes")
    run.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.npz", help="gets y0, y1, ...")
    run.add_argument("--seed", type=int, metavar="N", help="for a model that draws random numbers")
    compare.add_argument("--tolerance", type=float, default=1e-3, help="of an output's largest value (%(default)s)")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    try:
        from jaxops._model import commands

        return getattr(commands, options.pop("command"))(**options)
    except (ValueError, TypeError, OSError, ImportError) as error:
        print(f"jaxops: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
