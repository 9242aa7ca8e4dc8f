"""Inspect or run an exported Paddle model, or port Paddle source code."""

import argparse
import importlib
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
    port = commands.add_parser("port", help="rewrite Paddle source code as JAX code")
    port.add_argument("source", type=Path, metavar="IN", help="a .py file or a notebook, or a folder of them")
    port.add_argument("-o", "--output", type=Path, metavar="OUT", help="a file or a folder; without it, print a diff")
    port.add_argument("--force", action="store_true", help="overwrite outputs that exist")
    port.add_argument("--strict", action="store_true", help="exit 1 if any line has a note")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    try:
        module = importlib.import_module("jaxops._cli.port" if command == "port" else "jaxops._cli.models")
        return getattr(module, command)(**options)
    except (ValueError, TypeError, OSError, ImportError) as error:
        print(f"jaxops: {error}", file=sys.stderr)
        return 2
