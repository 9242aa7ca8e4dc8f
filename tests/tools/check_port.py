"""Ports every file of real libraries, and checks what must hold for any file. It needs no Paddle.

    python -m tests.tools.check_port FOLDER ... [--output FOLDER]

Each result must compile, must not change when it is ported again, and must have a note wherever it names Paddle.
"""

import argparse
import ast
import sys
import time
import traceback
import warnings
from pathlib import Path

from jaxops._port.source import port
from jaxops.errors import PortError


def _imports(tree):
    """For each import of Paddle, its node and the name that it binds."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            for alias in node.names:
                if (getattr(node, "module", None) or alias.name).partition(".")[0] == "paddle":
                    yield alias, alias.asname or alias.name.partition(".")[0]


def _local_names(function):
    stored = (x.id for x in ast.walk(function) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store))
    return {*stored, *(x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg))}


def unnoted(before, after):
    """The lines of `after` that use Paddle, in a statement without a note. Python's own parser finds them."""
    tree, lines = ast.parse(after), after.splitlines()
    kept = list(_imports(tree))
    bound = {x.asname or x.name for x in ast.walk(tree) if isinstance(x, ast.alias)}
    names = {name for _, name in kept} | ({name for _, name in _imports(ast.parse(before))} - bound)
    aliases, pending = {alias for alias, _ in kept}, [(tree, tree, names)]
    while pending:
        node, statement, visible = pending.pop()
        statement = node if isinstance(node, ast.stmt) else statement
        visible = visible - _local_names(node) if isinstance(node, ast.FunctionDef | ast.Lambda) else visible
        is_read = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
        is_use = node in aliases or (is_read and node.id in visible)
        if is_use and not any(b"# jaxops: " in line for line in lines[node.lineno - 1 : statement.end_lineno]):
            yield node.lineno
        pending += [(child, statement, visible) for child in ast.iter_child_nodes(node)]


def faults(before, after, name):
    with warnings.catch_warnings(action="ignore"):
        compile(after, name, "exec")
        yield from (f"{name}:{line}: Paddle has no note" for line in unnoted(before, after))
    if port(after, name).data != after:
        yield f"{name}: porting it again changes it"


def check(folder, output):
    """Prints a row of figures, and returns the number of faults."""
    found, seconds, lines, results = [], 0.0, 0, []
    for path in sorted(folder.rglob("*.py")):
        before, start = path.read_bytes(), time.perf_counter()
        try:
            result = port(before, str(path))
            seconds, lines = seconds + time.perf_counter() - start, lines + before.count(b"\n")
            if output:
                (target := output / folder.name / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(result.data)
            found += faults(before, result.data, str(path))
            results.append((result.data != before, not result.notes))
        except PortError as error:
            print(f"not Python: {error}")
        except Exception:
            found.append(f"{path}: {traceback.format_exc(-3)}")
    changed = [is_clean for is_changed, is_clean in results if is_changed]
    clean = sum(is_clean for _, is_clean in results)
    print(*found, sep="\n")
    print(
        f"{folder.name}: {len(results)} files, {clean} without a note; {len(changed)} changed, {sum(changed)} of those "
        f"without a note; {lines} lines in {seconds:.0f} s; {len(found)} faults",
        flush=True,
    )
    return len(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, help="keep the results there")
    options = parser.parse_args()
    sys.exit(bool(sum(check(folder, options.output) for folder in options.folders)))
