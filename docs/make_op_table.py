"""Write op-table.md from the registry: `python -m docs.make_op_table`."""

from pathlib import Path

from jaxops import registry

PATH = Path(__file__).with_name("op-table.md")
HEADER = """# Registered ops

Generated from the [registry](registry.md) by `python -m docs.make_op_table`. After a slot, `?` means optional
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


if __name__ == "__main__":
    PATH.write_text(table(), encoding="utf-8")
