"""Write op-table.md and reference.md from the source: `python -m docs.generate`."""

import inspect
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
    return "| `{}{}` | {} |\n".format(name, arguments, summary.replace("|", "\\|"))


def _section(title: str, module: object, names: list[str]) -> str:
    rows = "".join(_entry(name, getattr(module, name)) for name in names)
    return f"\n## {title}\n\n| Function | What it gives |\n|---|---|\n{rows}"


def reference() -> str:
    def functions(module: object) -> list[str]:
        return sorted(name for name, value in vars(module).items() if name[0] != "_" and inspect.isfunction(value))

    core = [name for name in jaxops.__all__ if "._ops.core." in getattr(getattr(jaxops, name), "__module__", "")]
    text = "# Function reference\n\nFrom `python -m docs.generate`. `help` gives a whole docstring.\n"
    for title, kinds in (("Dtypes", np.dtype), ("Constants", float | None)):
        names = (name for name, value in vars(jaxops).items() if name[0] != "_" and isinstance(value, kinds))
        text += f"\n{title} in `jaxops`: {', '.join(f'`{name}`' for name in names)}.\n"
    text += _section("The core", jaxops, core)
    text += _section("`jaxops`", jaxops, [name for name in functions(jaxops) if name not in core])
    for name in ("nn", "linalg", "fft", "signal", "vision"):
        text += _section(f"`jaxops.{name}`", module := getattr(jaxops, name), functions(module))
    return text


PAGES = {"op-table.md": table, "reference.md": reference}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (FOLDER / page).write_text(write(), encoding="utf-8")
