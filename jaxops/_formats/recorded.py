"""A graph that was recorded from a layer, as JSON. Only a pickled `Model` holds one.

It has the ops of the registry under their own names, and so also those that the recorder inserts.
"""

import json
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxops._graph.graph import Block, Branch, Graph, Node, Op, Origin, Tensor, Type

NAME = "forward.recorded"


def encode(graph: Graph) -> bytes:
    nodes = list(graph.body.walk())
    names = {*graph.body.arguments, *graph.weight_names, *(name for node in nodes for name in node.writes())}
    document = {
        "inputs": graph.inputs,
        "outputs": graph.outputs,
        "weights": graph.weights,
        "buffers": sorted(graph.buffers),
        "updates": dict(graph.updates),
        "types": {name: graph.type(name)[:2] for name in sorted(names)},
        "body": graph.body,
    }
    return json.dumps(document, default=_plain, separators=(",", ":")).encode()


def _plain(value: Any) -> Any:
    match value:
        case Block():
            return [value.arguments, value.nodes, value.results]
        case Branch():
            return [value.origin.label, value.op, value.condition, value.outputs, value.then, value.otherwise]
        case Op():
            return [value.origin.label, value.op, value.inputs, value.outputs, value.attrs, value.attr_inputs]
        case complex():
            return {"complex": [value.real, value.imag]}
        case np.dtype():
            return value.name
    return value.tolist()


def read(data: bytes) -> Graph:
    document = json.loads(data)
    inputs, outputs, weights = (
        [Tensor(name, tuple(shape), jnp.dtype(dtype)) for name, shape, dtype in document[title]]
        for title in ("inputs", "outputs", "weights")
    )
    types = {
        name: Type() if shape is None else Type(tuple(shape), jnp.dtype(dtype))
        for name, (shape, dtype) in document["types"].items()
    }
    buffers, body = set(document["buffers"]), _block(*document["body"])
    return Graph("recorded", inputs, outputs, weights, buffers, body, types, updates=document["updates"])


def _block(arguments: list[str], nodes: list[Any], results: list[str]) -> Block:
    return Block(arguments, [_node(*parts) for parts in nodes], results)


def _node(label: str, op: str, *parts: Any) -> Node:
    if op == Branch.op:
        condition, outputs, then, otherwise = parts
        return Branch(Origin(label), condition, outputs, _block(*then), _block(*otherwise))
    inputs, outputs, attrs, attr_inputs = parts
    attrs = {name: complex(*value["complex"]) if isinstance(value, dict) else value for name, value in attrs.items()}
    return Op(Origin(label), op, inputs, outputs, attrs, attr_inputs)
