"""Which of jaxops' names stands for one of Paddle's. The signatures are read from the functions themselves."""

import functools
import importlib
import inspect
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import libcst as cst

from jaxops._api.advice import PYTORCH_NAMES as PYTORCH_NAMES

MODULES = {
    "paddle.nn.functional": "jaxops.nn",
    "paddle.vision.ops": "jaxops.vision",
    "paddle.linalg": "jaxops.linalg",
    "paddle.fft": "jaxops.fft",
    "paddle.signal": "jaxops.signal",
    "paddle.audio.functional": "jaxops.audio",
    "paddle.geometric": "jaxops.geometric",
    "paddle.tensor": "jaxops",
    "paddle": "jaxops",
}
# Paddle's files, which people import from too.
_FILES = {
    "paddle.nn.functional": "activation common conv distance extension flash_attention input loss norm pooling vision",
    "paddle.audio.functional": "functional window",
    "paddle.tensor": "attribute creation linalg logic manipulation math ops random search stat tensor",
}
_MODULE_OF = MODULES | {f"{name}.{file}": MODULES[name] for name, files in _FILES.items() for file in files.split()}
# Modules of which jaxops has only these functions. The others may share a name with one of ours, and differ.
_SINGLE_FUNCTIONS = {"paddle.text.viterbi_decode": "jaxops.viterbi_decode"} | {
    f"paddle.incubate.nn.functional.{name}": f"jaxops.nn.{name}"
    for name in ("fused_layer_norm", "fused_rms_norm", "fused_rotary_position_embedding", "swiglu")
}
DIRECT_OP = re.compile(r"paddle\.(?:\w*C_ops|(?:\w+\.)*core\.ops)\.(?P<op>\w+)")
_FALSE_FRIENDS = ("jaxops.load", "jaxops.at")
# PyTorch's keywords, each with what it may stand for. `input` and the like stand for the first argument.
_PYTORCH_KEYWORDS = {
    "dim": "axis", "dims": "perm axis axes repeat_times", "dimension": "axis", "axis": "dim", "other": "y",
    "dim1": "axis1", "dim2": "axis2", "start_dim": "start_axis", "end_dim": "stop_axis", "size": "shape",
    "sizes": "shape", "eps": "epsilon", "target": "label", "end": "stop", "steps": "num", "exponent": "y",
    "mat2": "y", "lambd": "threshold", "return_indices": "return_mask", "ord": "p", "n": "num_rows",
    "m": "num_columns", "boundaries": "sorted_sequence", "test_elements": "test_x", "repeats": "repeat_times",
    "source": "value", "src": "values updates", "index": "indices", "split_sizes": "num_or_sections",
    "input": "values x", "tensors": "x", "elements": "x", "obj": "x", "padding": "pad", "A": "x", "B": "y",
}  # fmt: skip


class Function(NamedTuple):
    path: str  # such as "jaxops.nn.relu"
    signature: inspect.Signature

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def parameters(self) -> Any:
        return self.signature.parameters

    @property
    def positional(self) -> list[str]:
        return [name for name, p in self.parameters.items() if p.kind == p.POSITIONAL_OR_KEYWORD]

    @property
    def variadic(self) -> str:
        return next((name for name, p in self.parameters.items() if p.kind == p.VAR_POSITIONAL), "")

    def annotation(self, parameter: str) -> str:
        return str(self.parameters[parameter].annotation)

    def has_keyword(self, name: str) -> bool:
        """One that cannot be positional, as those that jaxops adds to Paddle's are."""
        return name in self.parameters and self.parameters[name].kind == inspect.Parameter.KEYWORD_ONLY

    def parameter_for(self, keyword: str) -> str:
        """Itself, unless it is PyTorch's for one of ours."""
        if keyword in self.parameters:
            return keyword
        meant = [name for name in _PYTORCH_KEYWORDS.get(keyword, "").split() if name in self.parameters]
        return next(iter(meant or (self.positional if keyword in ("input", "x") else ())), keyword)

    def places(self, arguments: Sequence[cst.Arg]) -> list[str]:
        """The parameter that each argument goes to, or "" where there is none or it cannot be told."""
        names, rest, found = iter(self.positional), self.variadic, []
        for argument in arguments:
            if argument.star:
                names, rest = iter(()), ""
            found.append(self.parameter_for(argument.keyword.value) if argument.keyword else next(names, rest))
        return [name if name in self.parameters else "" for name in found]

    def bind(self, arguments: Sequence[cst.Arg]) -> dict[str, Any]:
        return {name: argument.value for name, argument in zip(self.places(arguments), arguments) if name}


def is_paddle(name: str) -> bool:
    return name.partition(".")[0] == "paddle"


def _member(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return None if name.startswith("_") else vars(importlib.import_module(module)).get(name, None)


@functools.cache
def counterpart(name: str) -> str | None:
    """The path of the function, dtype or constant for a dotted name of Paddle's."""
    owner, _, member = name.rpartition(".")
    if (module := _MODULE_OF.get(owner)) is None:
        return _SINGLE_FUNCTIONS.get(name)
    if name == "paddle.newaxis":
        return "jaxops.newaxis"
    others = ("jaxops.linalg", "jaxops.signal", "jaxops.nn") if module == "jaxops" else ()
    paths = (f"{place}.{PYTORCH_NAMES.get(member, member)}" for place in (module, *others))
    return next((path for path in paths if path not in _FALSE_FRIENDS and _is_value(_member(path))), None)


def _is_value(member: Any) -> bool:
    return member is not None and not inspect.ismodule(member)


@functools.cache
def function(path: str | None) -> Function | None:
    found = _member(path) if path else None
    return Function(path, inspect.signature(found)) if path and inspect.isfunction(found) else None


def function_for(name: str) -> Function | None:
    return function(counterpart(name))


def names_in(module: str) -> list[str]:
    return list(importlib.import_module(module).__all__)
