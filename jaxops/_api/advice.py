"""What to write in place of a name that Paddle has and jaxops lacks. The porter and `AttributeError` both say it."""

import difflib
import importlib
import re

PYTORCH_NAMES = {
    "as_tensor": "to_tensor", "asarray": "to_tensor", "from_numpy": "to_tensor",
    "clamp": "clip", "concatenate": "concat", "ger": "outer", "take_along_dim": "take_along_axis",
    "mul": "multiply", "sub": "subtract", "div": "divide", "true_divide": "divide",
    "eq": "equal", "ne": "not_equal", "lt": "less_than", "le": "less_equal", "ge": "greater_equal",
    "gt": "greater_than", "greater": "greater_than",
    "permute": "transpose", "swapaxes": "transpose", "swapdims": "transpose",
    "view_as_complex": "as_complex", "view_as_real": "as_real", "repeat": "tile", "split_with_sizes": "split",
}  # fmt: skip

_FROM_LAYER = "keep the layer that holds it in Paddle, and pass that to jaxops.from_layer"
_FOR_PARAMETERS = r"(.*\.)?(ParamAttr|create_parameter)|nn\.(init|initializer|utils)(\..*)?|regularizer.*"
_ADVICE = {
    _FOR_PARAMETERS: f"is for parameters: {_FROM_LAYER}",
    r"nn\.Clip.*|optimizer.*": "is an optimiser's: use optax",
    r"nn\.(\w+\.)*_?[A-Z]\S+": f"is a layer: if it has parameters, {_FROM_LAYER}",
    r"(.*\.)?PyLayer": "has a gradient of its own: write it as a jax.custom_vjp",
    r"autograd|(autograd\.)?(grad|backward|enable_grad|.*_grad_enabled)": "is for Paddle's autograd: use jax.grad",
    r"no_grad": "is for Paddle's autograd: use jaxops.detach",
    r"(manual_)?seed|.*_rng_state": "is for a global generator: pass a jax.random.key to each random call",
    r"distribution(\..*)?": "has no counterpart: write its formula, or use jax.random",
    r"load|save": "reads or writes a checkpoint: use jaxops.load_checkpoint or save_checkpoint",
    r"(jit|static)(\..*)?|inference.*": "is for exports: run them with jaxops.load, and compile with jax.jit",
    r"distributed.*|DataParallel": "is for several devices: shard the arrays, and jax.jit does the communication",
    r"io(\..*)?|vision\.(transforms|datasets).*": "loads data: have it give NumPy arrays, or use another loader",
    r"amp(\..*)?|autocast": "is for mixed precision: wrap the function in jaxops.auto_cast",
    r"device.*|\w*Place|set_device|is_compiled_with_\w+": "is about devices: JAX chooses one, so remove it",
    r"\w*C_ops.*|fluid.*": "is not Paddle's public interface: call its function, or jaxops.registry.run",
    r"(hann|hamming|kaiser|blackman|bartlett)_window": "is a window: use jaxops.audio.get_window",
    r"audio\.features.*": "is a layer: build it from jaxops.signal.stft and the functions of jaxops.audio",
    r"Tensor": "is a class: the functions take and give jax.Array",
}
_MODULES = ("jaxops", "jaxops.nn", "jaxops.linalg", "jaxops.signal", "jaxops.fft", "jaxops.vision")


def advice(name: str) -> str:
    """The rest of a sentence about a dotted name within `paddle`, or "" if there is nothing to say."""
    return next((text for pattern, text in _ADVICE.items() if re.fullmatch(pattern, name)), "")


def missing_attribute(module: str, name: str) -> AttributeError:
    text = f"module {module!r} has no attribute {name!r}"
    hint = "" if name.startswith("_") else _hint(module, name)
    return AttributeError(f"{text}. {hint}" if hint else text)


def _hint(module: str, name: str) -> str:
    paths = {place: f"{place}.{PYTORCH_NAMES.get(name, name)}" for place in (module, *_MODULES)}
    for place, path in paths.items():
        if PYTORCH_NAMES.get(name, name) in _functions(place):
            return f"Write {path}."
    if name == "functional":
        return f"Its functions are in {module} itself."
    if name.endswith("_") and name[:-1] in _functions(module):
        return f"Arrays cannot be changed in place: write x = {module}.{name[:-1]}(x, ...)."
    in_paddle = f"{module}.{name}".removeprefix("jaxops.")
    by_letters = {function.replace("_", ""): function for function in _functions(module)}
    function = by_letters.get(name.lower()) or by_letters.get(name.lower().removesuffix("loss"))
    if said := advice(in_paddle):
        call = f" Otherwise call {module}.{function}, with the weights as arguments." if function else ""
        return f"paddle.{in_paddle} {said}.{call}"
    nearest = difflib.get_close_matches(name, _functions(module), 1, 0.8)
    return f"Did you mean {module}.{nearest[0]}?" if nearest else ""


def _functions(module: str) -> list[str]:
    return [name for name, value in vars(importlib.import_module(module)).items() if name[0] != "_" and callable(value)]
