"""Ports a Jupyter notebook's code cells as one file, since each uses the imports and the names of those above it."""

import ast
import io
import json
import re
import warnings
from typing import Any

from jaxops._port import source
from jaxops._port.source import Ported
from jaxops.errors import PortError

# They stand for a cell's start and for one of IPython's lines. They are imports, so that new imports go below them.
_BOUNDARY, _STAND_IN = "import __jaxops_cell__\n", "import __jaxops_magic_{}__"
_RUNS_NO_PYTHON = re.compile(
    r"\s*(!|\?|[\w.]+\?\??\s*$"  # the shell, and help
    r"|%(autoreload|cat|cd|conda|config|cp|env|(re)?load_ext|ls|matplotlib|mkdir|mv|pip|pwd|rm)\b)"
)
_PYTHON_CELL = re.compile(r"\s*%%(capture|time|timeit)[-\w ]*\s*")
_OTHER_CELL = re.compile(r"\s*%%(bash|html|javascript|js|latex|markdown|sh|svg)\b")


def is_notebook(data: bytes, name: str) -> bool:
    return name.lower().endswith(".ipynb") or bool(re.match(rb'(?s)\s*\{\s*".*"nbformat"\s*:', data))


def port(data: bytes, name: str, lines_of_input: bool = False) -> Ported:
    """Outputs, other cells and metadata stay."""
    notebook, magics = _read(data, name), list[str]()
    cells = {n: cell for n, cell in enumerate(notebook["cells"], 1) if _is_python(cell)}
    before = "".join(_BOUNDARY + _as_python(_text(cell), f"{name}:cell {n}", magics) for n, cell in cells.items())
    result = source.port(before.encode(), name, lines_of_input)
    after = result.data.decode()
    lines = io.StringIO(before if lines_of_input else after, newline="").readlines()
    starts = [n for n, line in enumerate(lines, 1) if line == _BOUNDARY]
    result = result._replace(cells=tuple(zip(starts, cells)))
    if after == before:
        return result._replace(data=data)
    _, *texts = after.split(_BOUNDARY)
    for cell, text in zip(cells.values(), texts, strict=True):
        _set_text(cell, re.sub(_STAND_IN.format(r"(\d+)"), lambda found: magics[int(found[1])], text))
    return result._replace(data=_written(notebook, like=data))


def _read(data: bytes, name: str) -> Any:
    try:
        notebook = json.loads(data.decode("utf-8-sig"))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise PortError(f"{name}: a notebook must be JSON: {error}") from error
    cells = notebook.get("cells") if isinstance(notebook, dict) else None
    if not (isinstance(cells, list) and all(map(_is_cell, cells))):
        raise PortError(f"{name}: this is not a notebook of format 4; save it again from Jupyter")
    match notebook.get("metadata"):
        case {"kernelspec": {"language": str(language)}} | {"language_info": {"name": str(language)}}:
            if "python" not in language.lower():
                raise PortError(f"{name}: the notebook's language is {language}, and only Python is ported")
    return notebook


def _is_cell(cell: Any) -> bool:
    match cell:
        case {"cell_type": str(), "source": str() | list() as lines}:
            return all(isinstance(line, str) for line in lines)
    return False


def _is_python(cell: Any) -> bool:
    return cell["cell_type"] == "code" and not _OTHER_CELL.match(_text(cell))


def _text(cell: Any) -> str:
    return "".join(cell["source"])


def _set_text(cell: Any, text: str) -> None:
    text = text.removesuffix("\n")  # which `_as_python` added
    if text != _text(cell):
        cell["source"] = text if isinstance(cell["source"], str) else io.StringIO(text, newline="").readlines()


def _as_python(text: str, place: str, magics: list[str]) -> str:
    """IPython's own lines are moved to `magics`. They are found by failing to parse, as a string may look like one."""
    lines = io.StringIO(text + "\n", newline="").readlines()
    while error := _syntax_error("".join(lines)):
        number = min(error.lineno or 1, len(lines))
        line = lines[number - 1]
        is_header = _PYTHON_CELL.fullmatch("".join(lines[:number]))
        if not (is_header or _RUNS_NO_PYTHON.match(line)):
            is_magic = line.lstrip().startswith("%")
            reason = f"what `{line.split()[0]}` runs is not ported; write it as plain Python" if is_magic else error.msg
            raise PortError(f"{place}:{number}: {reason}") from error
        lines[number - 1] = line.replace(line.strip(), _STAND_IN.format(len(magics)), 1)
        magics.append(line.strip())
    return "".join(lines)


def _syntax_error(code: str) -> SyntaxError | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # of the cell's own escape sequences
            ast.parse(code)
    except SyntaxError as error:
        return error
    except (RecursionError, MemoryError):
        return SyntaxError("the code is nested too deep")
    return None


def _written(notebook: Any, like: bytes) -> bytes:
    """With the indentation, the escapes and the line ends of `like`."""
    indent = re.match(rb"\s*\{\r?\n([ \t]*)", like)
    is_escaped = like.isascii() and b"\\u" in like
    text = json.dumps(notebook, indent=indent[1].decode() if indent else None, ensure_ascii=is_escaped)
    text = text.replace("\n", "\r\n") if b"\r\n" in like else text
    return text.encode(errors="backslashreplace") + like[len(like.rstrip()) :]
