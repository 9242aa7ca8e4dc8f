"""Paddle's layers without parameters, each as the function that it calls."""

import functools
import re
from typing import NamedTuple

from jaxops._port import library

BASE = re.compile(r"paddle\.(nn\.(layer\.(layers\.)?)?(Layer|Module)|fluid\.dygraph\.(layers\.)?Layer)")
_PUBLIC = re.compile(
    r"paddle\.nn\.(?:layer\.)?(?:(?:activation|common|container|distance|loss|pooling|vision)\.)?([A-Z]\w+)"
)
CONTAINERS = {"LayerList": "list", "ModuleList": "list", "LayerDict": "dict", "ModuleDict": "dict"}
_FUNCTIONS = {
    "BCELoss": "binary_cross_entropy", "BCEWithLogitsLoss": "binary_cross_entropy_with_logits", "KLDivLoss": "kl_div",
    "CrossEntropyLoss": "cross_entropy", "Upsample": "interpolate", "UpsamplingNearest2D": "interpolate",
    "UpsamplingBilinear2D": "interpolate", "Softmax2D": "softmax",
}  # fmt: skip
# Where the constructor's arguments do not come in the function's order.
_ORDERS = {
    "Unfold": "kernel_sizes dilations paddings strides",
    "Fold": "output_sizes kernel_sizes dilations paddings strides",
    "UpsamplingNearest2D": "size scale_factor data_format",
    "UpsamplingBilinear2D": "size scale_factor data_format",
    "CTCLoss": "blank reduction zero_infinity",
    "MultiMarginLoss": "p margin weight reduction",
    "Dropout": "p",  # the rest differ between Paddle's releases
    "Softmax": "axis", "LogSoftmax": "axis", "Softmax2D": "", "Hardsigmoid": "",
}  # fmt: skip
_DEFAULTS = {
    "UpsamplingBilinear2D": {"mode": '"bilinear"', "align_corners": "True"},
    "Softmax2D": {"axis": "-3"},
    "Flatten": {"start_axis": "1"},
    "CTCLoss": {"blank": "0"},  # or a fifth input would be taken for it
}
_PADDING = re.compile(r"(|Zero|Constant|Circular|Replication|Reflection)Pad([123])[Dd]")
_MODES = {"Circular": '"circular"', "Replication": '"replicate"', "Reflection": '"reflect"'}
_WITH_PARAMETERS = re.compile(
    r"(Conv|Linear|Bilinear|Embedding|PReLU|HSigmoid|AdaptiveLog|(Batch|Group|Instance|Layer|RMS)Norm).*"
)


class Layer(NamedTuple):
    function: library.Function
    order: list[str]  # the function's parameters that the constructor's positional arguments go to
    defaults: dict[str, str]  # as code, where the layer's are not the function's
    padded_axes: int = 0


def class_name(name: str) -> str:
    """The "ReLU" of "paddle.nn.ReLU", or ""."""
    return found[1] if (found := _PUBLIC.fullmatch(name)) else ""


def is_parameter_free(name: str) -> bool:
    return class_name(name) in (*CONTAINERS, "Sequential", "Identity") or layer(class_name(name)) is not None


@functools.cache
def layer(name: str) -> Layer | None:
    if padding := _PADDING.fullmatch(name):
        style, rank = padding[1], int(padding[2])
        order = ["pad", *{"": ["mode", "value"], "Constant": ["value"]}.get(style, []), "data_format"]
        defaults = ({"mode": _MODES[style]} if style in _MODES else {}) | {"data_format": f'"NC{"DHW"[-rank:]}"'}
        function = library.function("jaxops.nn.pad")
        return function and Layer(function, order, defaults | ({"data_format": '"NCL"'} if rank == 1 else {}), rank)
    by_letters = {other.replace("_", ""): other for other in sorted(library.names_in("jaxops.nn"), key=len)}
    found = _FUNCTIONS.get(name) or by_letters.get(name.lower())
    function = library.function(f"jaxops.{name.lower()}" if name.endswith("latten") else found and f"jaxops.nn.{found}")
    if not function or _WITH_PARAMETERS.fullmatch(name):
        return None
    required = (p for p in function.parameters.values() if p.default is p.empty)
    inputs = {p.name for p in required if function.annotation(p.name) == "ArrayLike"} | {"training"}
    order = _ORDERS[name].split() if name in _ORDERS else [p for p in function.positional if p not in inputs]
    return Layer(function, order, _DEFAULTS.get(name, {}))
