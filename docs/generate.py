"""Write op-table.md and reference.md from the source: `python -m docs.generate`."""

import importlib
import inspect
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

import jaxops
from jaxops import registry

FOLDER = Path(__file__).parent
HEADER = """# Registered ops

Generated from the [registry](registry.md) by `python -m docs.generate`. After a slot, `?` means optional
and `*` repeated. An attribute without a default is required.

| Op | Inputs | Outputs | Attributes | Grad op | Version |
|---|---|---|---|---|--:|
"""
INTRODUCTION = """# Function reference

Every public function, by module and topic, from `python -m docs.generate`. `help(jaxops.gather)` gives a whole
docstring, and for the commoner functions an example. The examples assume `import jax, jax.numpy as jnp, jaxops`.

In a signature, `ArrayLike` is a JAX or NumPy array or a Python number, and `Ints` is an integer, a list or tuple of
them, or an integer array. A `Real` or an `Integer` is one number, which
[may be traced](writing-a-model.md#traced-arguments). The last column says where a function returns several arrays.
"""
_TUPLES = {2: "a pair", 3: "a triple", 4: "a tuple of four"}
# By public module, each topic with the source files of its functions. The first topic that fits takes a function.
TOPICS = {
    "jaxops": {
        "The core ops": "core.*",
        "Models and checkpoints": "_api.models _base.plain",
        "Mixed precision": "_api.mixed_precision",
        "Creating and converting arrays": "creation.*",
        "Random arrays": "random search.top_p_sampling",
        "Shapes and dtypes": "attribute",
        "Reshaping and repeating": "manipulation.shapes manipulation.repeating manipulation.views",
        "Joining and splitting": "manipulation.joining manipulation.splitting",
        "Sorting, searching and counting": "search.* stat.* manipulation.unique nn.sequences",
        "Slicing and indexing": "manipulation.*",
        "Arithmetic": "math.arithmetic math.scaling math.complex_parts",
        "Elementwise functions": "math.unary math.special nn.activation",
        "Comparisons and logic": "logic",
        "Reductions and running totals": "math.reductions math.cumulative",
        "Products, norms and matrices": "linalg.*",
    },
    "jaxops.nn": {
        "Activations": "nn.activation nn.softmax math.unary",
        "Linear layers, convolutions and attention": "nn.linear nn.conv nn.attention.*",
        "Fused layers of language models": "nn.fused",
        "Pooling": "nn.pooling.*",
        "Normalisation and distances": "nn.norm nn.distance linalg.norms",
        "Dropout": "nn.dropout",
        "Resizing, padding and rearranging": "nn.interpolation nn.padding nn.unfold nn.shuffles vision.sampling",
        "Losses": "nn.loss.*",
        "Embeddings and sequences": "nn.embedding nn.sequences creation.matrices",
    },
    "jaxops.linalg": {
        "Factorisations": "linalg.decompositions",
        "Solving and inverting": "linalg.solvers",
        "Products and norms": "*",
    },
    "jaxops.fft": {"Fourier transforms": "*"},
    "jaxops.signal": {"Frames and short-time transforms": "*"},
    "jaxops.audio": {"Windows, mel filters and decibels": "*"},
    "jaxops.geometric": {"Segments and message passing": "*"},
    "jaxops.vision": {
        "Sampling regions": "vision.roi_pooling vision.sampling",
        "Anchors and boxes": "vision.anchors vision.boxes vision.yolo_loss",
        "Suppression and proposals": "*",
    },
}


def table() -> str:
    rows = []
    for schema in map(registry.schema, registry.names()):
        inputs, outputs = (
            " ".join(f"`{slot.name}{'*' * slot.repeated}{'?' * slot.optional}`" for slot in slots.values())
            for slots in (schema.inputs, schema.outputs)
        )
        attrs = ", ".join(f"`{attribute}`" for attribute in schema.attrs.values()).replace("|", "\\|")
        rows.append(f"| `{schema.name}` | {inputs} | {outputs} | {attrs} | {schema.grad or ''} | {schema.version} |\n")
    return HEADER + "".join(rows)


def _entry(name: str, function: object) -> str:
    signature = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    arguments = signature.replace(parameters=bare, return_annotation=signature.empty)
    summary = " ".join(inspect.getdoc(function).partition("\n\n")[0].split())
    return "| `{}{}` | {} | {} |\n".format(name, arguments, summary.replace("|", "\\|"), _several(signature))


def _several(signature: inspect.Signature) -> str:
    """Words for a result that is more than one array."""
    returned = str(signature.return_annotation)
    alone, _, several = returned.partition(" | ") if returned.startswith("Array | ") else ("", "", returned)
    if several.startswith("tuple["):
        kind = "a tuple" if "..." in several else _TUPLES[several.count(",") + 1]
    elif several == "list[Array]":
        kind = "a list"
    else:
        return ""
    return f"an array, or {kind}" if alone else kind


def _section(title: str, functions: dict[str, object]) -> str:
    rows = "".join(_entry(name, functions[name]) for name in sorted(functions))
    return f"\n{title}\n\n| Function | What it gives | Returns |\n|---|---|---|\n{rows}"


def _source(function: object) -> str:
    """The folder and file that define it, such as `nn.pooling`."""
    return inspect.unwrap(function).__globals__["__name__"].removeprefix("jaxops.").removeprefix("_ops.")


def reference() -> str:
    text = INTRODUCTION
    for title, kinds in (("Dtypes", np.dtype), ("Constants", float | None)):
        names = (name for name, value in vars(jaxops).items() if name[0] != "_" and isinstance(value, kinds))
        text += f"\n{title} in `jaxops`: {', '.join(f'`{name}`' for name in names)}.\n"
    for path, topics in TOPICS.items():
        members = vars(importlib.import_module(path)).items()
        functions = {name: value for name, value in members if name[0] != "_" and inspect.isfunction(value)}
        text += f"\n## `{path}`\n"
        for title, patterns in topics.items():
            chosen = [name for name, f in functions.items() if any(fnmatch(_source(f), p) for p in patterns.split())]
            text += _section(f"### {title}", {name: functions.pop(name) for name in chosen})
        if functions:
            raise ValueError(f"no topic has {', '.join(functions)}")
    return text


PAGES = {"op-table.md": table, "reference.md": reference}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (FOLDER / page).write_text(write(), encoding="utf-8")
