"""From an op description to a call of its function."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from jaxops._base import checks
from jaxops._base.checks import describe, traced_error, type_error, value_error
from jaxops._registry import attributes
from jaxops._registry.records import Record, suggestion
from jaxops.errors import ArgumentError

Values = dict[str, Any]
_Arguments = tuple[Values, Values]  # arrays by slot, and the others by name
_Names = dict[str, list[str]]


def validated(record: Record, inputs: Any, attrs: Any, version: Any) -> _Arguments:
    """The inputs that are present, and the attributes that matter, at the current version."""
    schema = record.schema
    op = schema.name
    for name, given in (("inputs", inputs), ("attrs", attrs)):
        if not isinstance(given, Mapping):
            raise type_error(op, name, "be a dict keyed by name", describe(given))
    optional = {name for name, slot in schema.inputs.items() if slot.optional}
    empty = {name for name in optional & inputs.keys() if isinstance(inputs[name], list | tuple) and not inputs[name]}
    present = {name: value for name, value in inputs.items() if value is not None and name not in empty}
    if version is not None:
        version = checks.integer(op, "version", version)
        written, attrs = attrs, attributes.upgraded(schema, attrs, version)
        attributes.reject_anachronisms(schema, [*present, *written], version)
    typed = {name: attributes.typed_value(record, name, value) for name, value in attrs.items()}
    typed = {name: value for name, value in typed.items() if value is not None}
    check_names(record, present, typed)
    for name, value in present.items():
        if schema.inputs[name].repeated and not isinstance(value, list | tuple):
            raise type_error(op, name, "be a list or tuple, as the slot is repeated", describe(value))
    return present, typed


def check_names(record: Record, slots: Any, attrs: Any) -> None:
    schema = record.schema
    for name in slots:
        if name not in schema.inputs:
            known = suggestion(name, schema.inputs) or f"; it takes {', '.join(schema.inputs)}"
            raise ArgumentError(f"{schema.name}: unknown input {describe(name)}{known}")
    for name, slot in schema.inputs.items():
        if not slot.optional and name not in slots:
            raise ArgumentError(f"{schema.name}: missing input {name!r}")
    supplied = {*attrs, *(record.overrides.get(name) for name in slots)}
    for name, attribute in schema.attrs.items():
        if attribute.required and name not in supplied:
            raise ArgumentError(f"{schema.name}: missing attribute {name!r}")


def arguments(record: Record, inputs: Values, attrs: Values) -> _Arguments:
    """The function's array arguments by slot, None where absent, and its other arguments by name."""
    schema = record.schema
    options = {name: attrs.get(name, attribute.default) for name, attribute in schema.attrs.items()}
    options |= {name: attrs.get(name) for name in (*record.overrides.values(), *record.traced) if name not in options}
    for slot, name in reversed(record.overrides.items()):
        if slot in inputs:
            options[name] = _as_attribute(record, name, inputs[slot], slot)
    return {slot: inputs.get(slot) for slot in schema.inputs if slot not in record.overrides}, options


def _as_attribute(record: Record, name: str, tensors: Any, slot: str) -> Any:
    """The elements of a tensor, or of a list of them: Python numbers, unless they are traced."""
    op = record.schema.name
    items: list[Any] = []
    for tensor in tensors if isinstance(tensors, list | tuple) else (tensors,):
        if not isinstance(tensor, np.ndarray | np.generic | Array | int | float):
            raise type_error(op, slot, "be a JAX or NumPy array", describe(tensor))
        if sum(size != 1 for size in np.shape(tensor)) > 1:  # a list of one-element tensors arrives as a column
            raise value_error(op, slot, "be 0-d or 1-D", describe(tensor))
        items += list(tensor.ravel()) if isinstance(tensor, Tracer) else np.asarray(tensor).ravel().tolist()
    attribute = record.schema.attrs.get(name)
    if attribute is None or attribute.type.startswith("list"):
        return tuple(items)
    if len(items) != 1:
        raise value_error(op, slot, "hold one value", len(items))
    return items[0]


def computed_attribute(record: Record, name: str, tensors: list[Any]) -> Any:
    """An attribute from the tensors that a graph computes it in."""
    attribute = record.schema.attrs.get(name)
    if attribute and "int" in attribute.type:  # PIR writes some integers as float constants
        tensors = [x.astype(int) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x for x in tensors]
    return _as_attribute(record, name, tensors, name)


def node_arguments(record: Record, inputs: _Names, attrs: Values, attr_inputs: _Names, values: Values) -> _Arguments:
    """`arguments` for a node, whose slots name `values`. A tensor array fills a repeated slot by itself."""
    computed = {key: computed_attribute(record, key, [values[n] for n in names]) for key, names in attr_inputs.items()}
    given = {}
    for slot, names in inputs.items():
        first = values[names[0]]
        is_one = isinstance(first, list) or not record.schema.inputs[slot].repeated
        given[slot] = first if is_one else [values[name] for name in names]
    return arguments(record, given, attrs | computed)


def to_device(op: str, slot: str, value: Any) -> Array:
    if isinstance(value, np.ndarray) and value.dtype == object:  # symbolic sizes, from a model's shape arithmetic
        return jnp.array(value.tolist())
    return checks.array(op, slot, value)


def by_parameter(record: Record, operands: Values, options: Values) -> Values:
    """The arguments by the names of the function's parameters."""
    return {record.parameters[name]: value for name, value in (operands | options).items()}


def by_slot(record: Record, results: Any) -> Values:
    outputs = record.schema.outputs
    return dict(zip(outputs, results if len(outputs) > 1 else (results,)))


def run_function(record: Record, operands: Values, options: Values) -> Values:
    """The op's outputs by slot. Its function gets each operand on the device, unless the values must be known."""
    op, arrays = record.schema.name, dict(operands)

    def place(slot: str, value: Any) -> Any:
        if slot not in record.static:
            return to_device(op, slot, value)
        if isinstance(value, Tracer):
            raise traced_error(op, slot, "be known while tracing, as it decides a shape", describe(value))
        return np.asarray(value)

    for slot, value in operands.items():
        if value is not None:
            repeated = record.schema.inputs[slot].repeated
            arrays[slot] = [place(slot, item) for item in value] if repeated else place(slot, value)
    return by_slot(record, record.declaration.function(**by_parameter(record, arrays, options)))
