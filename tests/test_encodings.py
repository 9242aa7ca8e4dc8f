"""Text is read and written in a named encoding, as Windows' default is not UTF-8. Ruff's rule misses most paths."""

import ast

from tests.helpers import ROOT

FOLDERS = ("benchmarks", "docs", "examples", "jaxops", "tests")


def uses_default_encoding(call):
    keywords = {keyword.arg for keyword in call.keywords}
    if "encoding" in keywords:
        return False
    match call:
        case ast.Call(func=ast.Attribute(attr="read_text" | "write_text" as name)):
            return len(call.args) == (name == "write_text")
        case ast.Call(func=ast.Name(id="open"), args=[_]) | ast.Call(func=ast.Attribute(attr="open"), args=[]):
            return "mode" not in keywords
        case ast.Call(func=ast.Name(id="open") | ast.Attribute(attr="open"), args=[*_, ast.Constant(value=mode)]):
            return mode in ("r", "w", "a", "x") and not ast.unparse(call.func).startswith(("tarfile.", "gzip."))
    return False


def test_no_text_file_is_opened_in_the_default_encoding():
    paths = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")]
    suspects = [path for path in paths if any(word in path.read_bytes() for word in (b"_text(", b"open("))]
    found = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in suspects
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and uses_default_encoding(node)
    ]
    assert found == []
