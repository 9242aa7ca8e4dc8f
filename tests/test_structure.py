"""The layout of the source: imports run one way, and an op is named where it is declared."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from jax import Array

from jaxops._base import declare
from tests.helpers import ROOT

PACKAGE = ROOT / "jaxops"
SOURCES = {
    path.relative_to(PACKAGE).as_posix(): path.read_text(encoding="utf-8") for path in sorted(PACKAGE.rglob("*.py"))
}
_BELOW_THE_GRAPH = {"_base", "_registry"}
_GRAPH_TYPES = {"_graph.graph", "_graph.facts", "_graph.passes.scalars"}
_MODEL_CODE = _BELOW_THE_GRAPH | {"_graph", "_formats", "_runtime"}
MAY_IMPORT = {
    "_base": set(),
    "_kernels": {"_base"},
    "_ops": {"_base", "_kernels"},
    "_registry": {"_base", "_ops"},
    "_graph": _BELOW_THE_GRAPH,
    "_formats": _BELOW_THE_GRAPH | _GRAPH_TYPES,
    "_runtime": _BELOW_THE_GRAPH | {"_graph"},
    "_model": _MODEL_CODE,
    "_layers": _MODEL_CODE | {"_model"},
    "_port": {"_api.advice", "registry"},
    "_cli": _MODEL_CODE | {"_model", "_layers", "_port", "_version"},
}


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    assert {path.partition("/")[0] for path in SOURCES if "/" in path} == MAY_IMPORT.keys() | {"_api"}
    wrong = []
    for path, source in SOURCES.items():
        folder = path.partition("/")[0]
        for name in imports(source) if folder in MAY_IMPORT else ():
            allowed = tuple(f"jaxops.{other}." for other in (folder, "errors", *MAY_IMPORT[folder]))
            if name.startswith("jax._src") or (name.startswith("jaxops") and not f"{name}.".startswith(allowed)):
                wrong.append(f"{path}: {name}")
    assert wrong == []


@pytest.mark.parametrize("name", ["pixel_shuffle", "pool2d", "maxout", "sinh"])
def test_an_op_is_named_in_one_file(name):
    assert (
        len([path for path, source in SOURCES.items() if "/" in path and re.search(f"""["']{name}["']""", source)]) == 1
    )


def test_importing_jaxops_loads_no_model_code():
    code = "import sys, jaxops; print([m for m in sys.modules if any(p in m for p in sys.argv[1:])])"
    parts = [
        f"jaxops.{part}"
        for part in ("registry", "_registry", "_graph", "_formats", "_runtime", "_model", "_layers", "_port", "_cli")
    ]
    found = subprocess.run(
        [sys.executable, "-c", code, *parts, "protobuf", "libcst", "experimental.pallas"],
        capture_output=True,
        text=True,
    )
    assert found.stdout == "[]\n"


def test_importing_jaxops_needs_nothing_experimental():
    """JAX loads some of those modules itself, so this reads the imports of the files that are loaded."""
    code = (
        "import sys, jaxops; print(*(m.__file__ for n, m in sys.modules.items() if n.startswith('jaxops')), sep='\\n')"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    experimental = re.compile(r"^\w.*jax\.experimental", re.MULTILINE)
    assert [path for path in loaded if experimental.search(Path(path).read_text(encoding="utf-8"))] == []


def test_a_bad_declaration_raises_at_once():
    def function(x: Array) -> Array:
        return x

    with pytest.raises(ValueError, match="'roll' is declared twice"):
        declare.op("roll")(function)
    with pytest.raises(ValueError, match="operand 'y' is no parameter"):
        declare.op("novel", pir=declare.Pir(operands="x y"))(function)


def test_only_one_file_touches_paddles_private_parts():
    """Elsewhere in `_layers`, a private attribute is one of our own."""
    files = {path: ast.parse(source) for path, source in SOURCES.items() if path.startswith("_layers/")}
    del files["_layers/paddle_internals.py"]
    attributes = [node for tree in files.values() for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    ours = {node.attr for node in attributes if ast.unparse(node.value) == "self"} | {
        "_program",
        "_replace",
        "_getframe",
    }
    assert {node.attr for node in attributes if re.fullmatch(r"_[a-zA-Z].*", node.attr)} <= ours
