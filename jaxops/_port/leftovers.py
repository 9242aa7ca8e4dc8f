"""Gives a note to each use of Paddle that no rule replaced."""

import re
from typing import Any

import libcst as cst

from jaxops._port import library, syntax
from jaxops._port.context import Context

_FROM_LAYER = "keep the layer that holds it in Paddle, and pass that to jaxops.from_layer"
_FOR_PARAMETERS = r"(.*\.)?(ParamAttr|create_parameter)|nn\.(init|initializer|utils)\..*|regularizer.*"
_ADVICE = {
    _FOR_PARAMETERS: f"is for parameters: {_FROM_LAYER}",
    r"nn\.Clip.*|optimizer.*": "is an optimiser's: use optax",
    r"nn\.(\w+\.)*_?[A-Z]\S+": f"is a layer: if it has parameters, {_FROM_LAYER}",
    r"(.*\.)?PyLayer": "has a gradient of its own: write it as a jax.custom_vjp",
    r"(autograd\.)?(grad|backward|enable_grad|.*_grad_enabled)": "is for Paddle's autograd: use jax.grad",
    r"(manual_)?seed|.*_rng_state": "is for a global generator: pass a jax.random.key to each random call",
    r"distribution\..*": "has no counterpart: write its formula, or use jax.random",
    r"load|save": "reads or writes a checkpoint: use jaxops.load_checkpoint or save_checkpoint",
    r"jit\..*|static\..*|inference.*": "is for exports: run them with jaxops.load, and compile with jax.jit",
    r"distributed.*|DataParallel": "is for several devices: shard the arrays, and jax.jit does the communication",
    r"io\..*|vision\.(transforms|datasets).*": "loads data: have it give NumPy arrays, or use another loader",
    r"amp\..*": "is for mixed precision: cast the weights and inputs to bfloat16",
    r"device.*|\w*Place|set_device|is_compiled_with_\w+": "is about devices: JAX chooses one, so remove it",
    r"\w*C_ops.*|fluid.*": "is not Paddle's public interface: call its function, or jaxops.registry.run",
}


def noted(context: Context, result: syntax.Tree, became: dict[Any, Any]) -> list[cst.Name]:
    """The names that still stand for Paddle."""
    remaining, parents = [], context.parents
    for node, name in context.bindings.imported.items():
        if not library.is_paddle(name) or isinstance(parents[node], cst.Attribute):
            continue
        if (root := syntax.root(node)) in result.parents:
            remaining.append(root)
            context.note(root, "stays in Paddle, for from_layer" if node in context.kept_nodes else _advice(name))
    for scope in context.classes.kept:
        text = "has parameters, or layers that may, so it stays in Paddle: pass it to jaxops.from_layer"
        context.note(scope.node.name, f"`{scope.node.name.value}` {text}")
    for node in context.kept_nodes:
        if isinstance(node, cst.Name) and (used := context.classes.defined(node)) and used.node in became:
            context.note(node, f"`{node.value}` is now JAX code, so give from_layer this layer from the original file")
    return remaining


def _advice(name: str) -> str:
    found = (text for pattern, text in _ADVICE.items() if re.fullmatch(pattern, name.removeprefix("paddle.")))
    return f"`{name}` {next(found, 'has no counterpart: write it with other functions of jaxops')}"
