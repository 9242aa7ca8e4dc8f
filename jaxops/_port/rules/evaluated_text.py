"""Code in a string is not followed."""

import re

import libcst as cst

from jaxops._port import syntax
from jaxops._port.context import Context


def evaluated(context: Context, original: cst.Call, updated: cst.Call) -> None:
    name = context.builtin(original.func) or context.imported(original.func)
    if name in ("eval", "exec", "__import__", "importlib.import_module") and original.args:
        texts = (
            x.value for x in syntax.walk(original.args[0]) if isinstance(x, cst.SimpleString | cst.FormattedStringText)
        )
        if any(re.search(r"\b(paddle\b|nn\.|F\.)", text) for text in texts):
            context.note(original, "names in this string are not ported: look the function up in a dict")
