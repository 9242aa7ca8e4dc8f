"""`jaxops port`: which files are read and written, and the summary."""

import difflib
import os
import sys
from pathlib import Path
from typing import TextIO

from jaxops._formats import writing
from jaxops._port import notebooks
from jaxops._port.source import Ported, port as port_source
from jaxops.errors import PortError

_PYTHON = (".py", ".pyi", ".pyw")


def port(source: Path, output: Path | None, force: bool, strict: bool) -> int:
    """The exit status is 2 if a file could not be ported, and with `strict` 1 if any has a note."""
    targets = _targets(source, output)
    if output is not None:
        _require_room(source, output, targets, force)
    results: dict[Path, Ported] = {}
    changed = failed = 0
    for path, target in targets.items():
        try:
            data = path.read_bytes()
            result = _ported(data, path, None if output is None else target)
        except (PortError, OSError) as error:
            print(f"jaxops: {error}", file=sys.stderr)
            failed += 1
            continue
        results[target], changed = result, changed + (result.data != data)
        if output is None:
            _print_diff(path, data, result.data)
        else:
            writing.write(target, [result.data])
    if results:
        is_stdout_taken = output is None or not (output.is_file() or output.is_dir())
        _print_summary(results, changed, failed, sys.stderr if is_stdout_taken else sys.stdout)
    return 2 if failed else int(strict and any(result.notes for result in results.values()))


def _ported(data: bytes, path: Path, target: Path | None) -> Ported:
    is_notebook = notebooks.is_notebook(data, str(path))
    if target and target.suffix.lower() in (_PYTHON if is_notebook else (".ipynb",)):
        raise PortError(f"{path} is {'a' if is_notebook else 'no'} notebook, so it cannot be written as {target}")
    if is_notebook:
        return notebooks.port(data, str(path), lines_of_input=target is None)
    result = port_source(data, str(path), lines_of_input=target is None)
    if path.suffix.lower() not in _PYTHON and result.data == data and not result.notes:  # JSON parses as Python too
        raise PortError(f"{path} is neither a .py file nor a notebook, and no Paddle code was found in it")
    return result


def _targets(source: Path, output: Path | None) -> dict[Path, Path]:
    """For each file to port, where it goes. Without an output, itself."""
    if not source.is_dir():
        return {source: source if output is None else output / source.name if output.is_dir() else output}
    paths = []
    for folder, inner, names in os.walk(source):
        inner[:] = [name for name in inner if name[0] != "." and not Path(folder, name, "pyvenv.cfg").exists()]
        paths += [Path(folder, name) for name in names if name.endswith((".py", ".ipynb")) and name[0] != "."]
    if not paths:
        raise ValueError(f"{source} holds no .py file and no notebook")
    return {path: (output or source) / path.relative_to(source) for path in sorted(paths)}


def _require_room(source: Path, output: Path, targets: dict[Path, Path], force: bool) -> None:
    """Checked for all files before any is written."""
    if source.is_dir() and output.resolve().is_relative_to(source.resolve()):
        raise ValueError(f"the output {output} must lie outside the input folder {source}")
    if source.is_dir() and output.exists() and not output.is_dir():
        raise ValueError(f"the output for the folder {source} must be a folder, and {output} is a file")
    inputs = {_identity(path) for path in targets if path.exists()}
    existing = [target for target in targets.values() if target.is_file()]
    for target in existing:
        if _identity(target) in inputs:
            raise ValueError(f"the output {target} would replace an input")
    if existing and not force:
        more = f", as do {len(existing) - 1} more of the outputs" if len(existing) > 1 else ""
        raise FileExistsError(f"{existing[0]} exists{more}; pass --force to overwrite")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _print_diff(path: Path, before: bytes, after: bytes) -> None:
    """In the file's own bytes, so that `patch` takes it."""
    name = os.fsencode(path)
    for line in difflib.diff_bytes(difflib.unified_diff, before.splitlines(True), after.splitlines(True), name, name):
        sys.stdout.buffer.write(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
    sys.stdout.buffer.flush()


def _print_summary(results: dict[Path, Ported], changed: int, failed: int, stream: TextIO) -> None:
    notes = [f"{path}:{x.place(line)}: {text}" for path, x in results.items() for line, text in x.notes]
    eager = [f"{path}:{x.place(line)}: {text}" for path, x in results.items() for line, text in x.not_jittable]
    for title, entries in (("Left to do:", notes), ("Runs, but not under jit:", eager)):
        if entries:
            print(title, *entries, "", sep="\n", file=stream)
    noted = sum(bool(result.notes) for result in results.values())
    files = f"{len(results)} file{'s' * (len(results) != 1)}"
    print(f"{files}: {changed} changed, {noted} with notes" + f"; {failed} more failed" * bool(failed), file=stream)
