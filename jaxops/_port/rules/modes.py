"""Questions about Paddle's mode and devices get their answer, and switches that mean nothing to JAX go."""

import re

import libcst as cst

from jaxops._port import blocks, library, syntax
from jaxops._port.context import Context
from jaxops._port.rules.protocol import Replacement

_ANSWERS = {
    r"in_(dynamic|dygraph|dynamic_or_pir)_mode|_non_static_mode": "True",
    r"in_(declarative|to_static|pir)_mode|is_compiled_with_\w+": "False",
    r"get_(all|available)_custom_device(_type)?": "[]",
}
_FOR_STATIC_GRAPHS = ("paddle.static.amp.fp16_guard", "paddle.static.name_scope", "paddle.static.device_guard")
_ONE_PROCESS = {"paddle.distributed.get_world_size": "1", "paddle.distributed.get_rank": "0"}


def question(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    if not (name := context.imported(original.func)).startswith("paddle."):
        return None
    if name in _ONE_PROCESS:
        context.note(original, f"was `{name}()`: JAX code sees the whole batch, and jax.jit does the communication")
        return cst.Integer(_ONE_PROCESS[name])
    if name in ("paddle.get_device", "paddle.device.get_device"):
        return context.call("jax.default_backend")
    found = (answer for pattern, answer in _ANSWERS.items() if re.fullmatch(rf"paddle\.(\w+\.)*({pattern})", name))
    return next(map(cst.parse_expression, found), None)


def feature(context: Context, original: cst.Call, updated: cst.Call) -> Replacement:
    """As in `hasattr(paddle.framework, "x")`. A module that jaxops has can answer for itself."""
    name = context.imported(original.args[0].value) if original.args else ""
    is_gone = library.is_paddle(name) and name.islower() and not (name in library.MODULES or library.counterpart(name))
    return cst.Name("False") if is_gone and context.builtin(original.func) == "hasattr" else None


def switch(context: Context, original: cst.Expr, updated: cst.Expr) -> Replacement:
    is_switch = re.fullmatch(
        r"paddle\.(disable_static|(device\.)?set_device)", blocks.switch_name(context, original.value)
    )
    return [] if is_switch else None


def export_marker(context: Context, original: cst.FunctionDef, updated: cst.FunctionDef) -> Replacement:
    names = ("paddle.jit.to_static", "paddle.jit.not_to_static")
    return blocks.without_decorators(original, updated, lambda node: blocks.switch_name(context, node) in names)


def guard(context: Context, original: cst.With, updated: cst.With) -> Replacement:
    def is_off(node: cst.CSTNode) -> bool:
        if blocks.switch_name(context, node) in _FOR_STATIC_GRAPHS:
            return True
        if blocks.switch_name(context, node) != "paddle.amp.auto_cast" or not isinstance(node, cst.Call):
            return False
        given = [*syntax.positional(node), syntax.keywords(node).get("enable")]
        return syntax.literal(given[0]) is False

    return blocks.without_items(original, updated, is_off)
