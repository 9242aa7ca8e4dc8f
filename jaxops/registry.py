"""Paddle's operator records: slots, attributes, grad ops and versions, keyed by Paddle's own names."""

from collections.abc import Mapping as _Mapping
from typing import Any as _Any

import jax as _jax

from jaxops._api.publishing import publish as _publish
from jaxops._base import auto_cast as _auto_cast
from jaxops._base.any_mesh import on_any_mesh as _on_any_mesh
from jaxops._base.schema import Schema
from jaxops._registry import call as _call, infer as _infer, records as _records

__all__ = ["names", "schema", "run", "infer_shape", "Schema"]


def names() -> list[str]:
    """The registered ops, sorted."""
    return _records.op_names()


def schema(name: str) -> Schema:
    """What an op takes and gives.

    >>> print(jaxops.registry.schema("stack"))
    stack, version 0
      inputs: X (repeated)
      outputs: Y
      attrs: axis: int = 0
      grad: stack_grad
    """
    return _records.find(name).schema


def run(
    name: str, inputs: _Mapping[str, _Any], attrs: _Mapping[str, _Any], *, version: int | None = None
) -> dict[str, _Any]:
    """Run an op description. A repeated slot holds a list of arrays.

    `version` is that of the description, which is upgraded if it is older. `None` is the current one.

    >>> jaxops.registry.run("roll", {"X": jnp.arange(3)}, {"shifts": [1], "dims": [0]}, version=0)["Out"].tolist()
    [2, 0, 1]
    """
    record = _records.find(name)
    inputs, attrs = _call.validated(record, inputs, attrs, version)
    if (policy := _auto_cast.current_policy()) is not None:
        inputs = _auto_cast.cast_operands(inputs, policy.dtype_for(record.declaration.names, record.declaration.traits))
    with _jax.numpy_dtype_promotion("standard"):
        return _on_any_mesh(lambda given: _call.run_function(record, *_call.arguments(record, given, attrs)), (inputs,))


def infer_shape(name: str, input_shapes: _Mapping[str, _Any], attrs: _Mapping[str, _Any]) -> dict[str, _Any]:
    """The shapes of an op's outputs, computing nothing. An unknown size is -1.

    >>> jaxops.registry.infer_shape("stack", {"X": [(-1, 3), (-1, 3)]}, {"axis": 1})
    {'Y': (-1, 2, 3)}
    """
    return _infer.output_shapes(_records.find(name), input_shapes, attrs)


_publish(globals())
