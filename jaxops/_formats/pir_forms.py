"""Turns a PIR op, whose operands have no names, into a node, by the form that its declaration gives."""

from typing import Any

from jaxops._base.declare import Pir
from jaxops._base.traits import Aliases, Trains
from jaxops._graph.graph import Op, Origin
from jaxops._registry.records import RECORDS, Record, is_op

_BOOKKEEPING = ("struct_name", "stop_gradient", "persistable", "place", "origin_id", "chunk_id")
FORMS = {
    form.name or op: (record, form) for op, record in RECORDS.items() if is_op(op) for form in record.declaration.pir
}


def translated(
    name: str, origin: Origin, operands: list[list[str]], results: list[list[str]], attrs: dict[str, Any]
) -> Op | None:
    """None for an op that no declaration covers."""
    found = FORMS.get(name) or FORMS.get(name.removesuffix("_"))
    if found is None:
        return None
    record, form = found
    given = _slotted(_operand_names(record, form), operands)
    attrs = {form.renamed.get(key, key): value for key, value in attrs.items() if key not in _BOOKKEEPING}
    attrs.pop("", None)
    attrs |= form.implied(attrs) if callable(form.implied) else form.implied
    in_place = (form.in_place or name.endswith("_")) and not (record.trait(Trains) or record.trait(Aliases))
    return Op(
        origin,
        record.schema.name,
        {slot: names for slot, names in given.items() if slot in record.schema.inputs or slot[0] == "#"},
        _slotted(form.results.split() if form.results else list(record.schema.outputs), results),
        attrs,
        {slot: names for slot, names in given.items() if slot not in record.schema.inputs and slot[0] != "#"},
        overwrites=dict(zip(results[0], operands[form.writes])) if in_place else {},
    )


def _operand_names(record: Record, form: Pir) -> list[str]:
    if form.operands is None:
        return list(record.schema.inputs)
    by_parameter = {parameter: name for name, parameter in record.parameters.items()}
    return [f"#{n}" if name == "#" else by_parameter.get(name, "_") for n, name in enumerate(form.operands.split())]


def _slotted(slots: list[str], values: list[list[str]]) -> dict[str, list[str]]:
    named = ((slots[n] if n < len(slots) else f"#{n}", names) for n, names in enumerate(values))
    return {slot: names for slot, names in named if names and slot != "_"}
