"""Reads Paddle 3's PIR `.json`."""

import json
from collections import ChainMap
from collections.abc import Sequence
from typing import Any

from jaxops._base.dtypes import CODES, DTYPES
from jaxops._formats import pir_forms, releases
from jaxops._graph.graph import (
    MAX_BLOCK_DEPTH,
    UNSET,
    Block,
    Branch,
    Graph,
    Loop,
    Node,
    Op,
    Origin,
    Tensor,
    Type,
    declared_shape,
    printable,
    unary,
)
from jaxops._registry.records import RECORDS

NEWEST_VERSION = 4
_ARRAY_COPIES = ("1.assign_array", "1.assign_array_")
_ELEMENTS = {"bool": "bool", "i8": "int8", "ui8": "uint8", "i16": "int16", "i32": "int32", "i64": "int64"}
_ELEMENTS |= {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
_ELEMENTS |= {"c64": "complex64", "c128": "complex128"}

_Scope = ChainMap[int, list[str]]  # a PIR value is one tensor, or a list of them


def read(data: bytes) -> Graph:
    document = json.loads(data)
    if not isinstance(document, dict) or document.get("base_code", {}).get("magic") != "pir":
        raise ValueError("it is JSON, but not a Paddle program")
    version = document["base_code"]["version"]
    if not 0 <= version <= NEWEST_VERSION:
        raise ValueError(f"its format version {version} is newer than this jaxops reads (up to {NEWEST_VERSION})")
    reader = _Reader(releases.of_pir(version))
    nodes = reader.block(document["program"]["regions"][0], ChainMap({0: []})).nodes
    fetched = [reader.fetches[column] for column in sorted(reader.fetches)]
    inputs = [reader.feeds[column] for column in sorted(reader.feeds)]
    return Graph(
        f"PIR {version}",
        [tensor for _, tensor in inputs],
        [tensor for _, tensor in fetched],
        weights=[reader.weights[name] for name in sorted(reader.weights)],
        buffers=reader.buffers,
        body=Block([value for value, _ in inputs], nodes, [value for value, _ in fetched]),
        types=reader.types,
    )


class _Reader:
    def __init__(self, release: releases.Release) -> None:
        self.release = release
        self.types: dict[str, Type] = {}
        self.feeds: dict[int, tuple[str, Tensor]] = {}
        self.fetches: dict[int, tuple[str, Tensor]] = {}
        self.weights: dict[str, Tensor] = {}
        self.buffers: set[str] = set()
        self.count = 0

    def block(self, region: Any, outer: _Scope, first: Sequence[list[str]] = ()) -> Block:
        if len(outer.maps) > MAX_BLOCK_DEPTH:
            raise ValueError(f"its control flow is nested more than {MAX_BLOCK_DEPTH} deep")
        (block,) = region["blocks"] or [{"args": [], "ops": []}]
        scope = outer.new_child({argument["#"]: [f"%{argument['#']}"] for argument in block["args"]})
        arguments = [names[0] for names in scope.maps[0].values()]
        for name, argument, (value,) in zip(arguments, block["args"], first):  # a loop's state starts with its marks
            self.types[name] = _type(name, argument["TT"], self.types[value].stop_gradient)
        nodes: list[Node] = []
        results: list[str] = []
        for position, op in enumerate(block["ops"]):
            self.count += 1
            if op["#"] == "p":
                scope[op["O"]["%"]] = self._parameter(op)
                continue
            operands = [scope[operand["%"]] for operand in op.get("I", ())]
            attrs = {attr["N"]: _value(attr["AT"]) for attr in op.get("A", ())}
            if op["#"] == "2.yield":
                results = [name for names in operands for name in names or [UNSET]]
            elif op["#"] in _ARRAY_COPIES:
                scope[op["O"][0]["%"]] = results_of = self._results(op)[0]
                origin = self._origin("assign_array", position, attrs)
                nodes.append(unary(origin, "assign", operands[0][0], results_of[0]))
            elif (made := self._plumbing(op, operands, attrs)) is not None:
                scope.update(zip((result["%"] for result in op["O"]), made))
            else:
                nodes.append(self._node(op, position, operands, attrs, scope))
        return Block(arguments, nodes, results)

    def _parameter(self, op: Any) -> list[str]:
        name = op["A"][3]
        stored, stop_gradient, trainable = op.get("OA", [not name.endswith("__non_persistable"), 0, 1])
        if not stored:  # scratch space, such as an LSTM's dropout state
            return []
        self.weights[name] = _tensor(name, op["O"]["TT"])
        self.types[name] = _type(name, op["O"]["TT"], bool(stop_gradient))
        if stop_gradient or not trainable:
            self.buffers.add(name)
        return [name]

    def _plumbing(self, op: Any, operands: list[list[str]], attrs: dict[str, Any]) -> list[list[str]] | None:
        """The results of an op that only names or groups values."""
        match op["#"]:
            case "0.combine":
                return [[name for (name,) in operands]]
            case "0.split":
                return [[name] for name in operands[0]]
            case "0.slice":
                return [[operands[0][attrs["index"]]]]
            case "1.data" | "1.feed":
                tensor = _tensor(attrs["name"], op["O"][0]["TT"])
                ((value,),) = self._results(op)
                if _marks(op, "persistable") == [True]:
                    self.types[tensor.name] = self.types[value]
                    self.weights[tensor.name] = tensor
                    self.buffers.add(tensor.name)
                    return [[tensor.name]]
                self.feeds[attrs.get("col", len(self.feeds))] = (value, tensor)
                return [[value]]
            case "1.fetch":
                self.fetches[attrs["col"]] = (operands[0][0], _tensor(attrs["name"], op["O"][0]["TT"]))
                return operands
        return None

    def _origin(self, name: str, position: int, attrs: dict[str, Any]) -> Origin:
        path = str(attrs.get("struct_name", ""))
        layer = "" if path == "/" else path
        place = f" in {printable(layer)}" if layer else ""
        return Origin(f"node {self.count} ({printable(name)}{place})", position, layer)

    def _control_flow(
        self, op: Any, origin: Origin, operands: list[list[str]], outputs: list[str], scope: _Scope
    ) -> Node:
        blocks = [self.block(region, scope, operands[1:]) for region in op["regions"]]
        (condition,), state, count = operands[0], [value for (value,) in operands[1:]], len(outputs)
        is_loop = op["#"] == "1.while"
        expected = [(count, count + 1)] if is_loop else [(0, count)] * 2
        if [(len(b.arguments), len(b.results)) for b in blocks] != expected or len(state) != expected[0][0]:
            raise ValueError(f"it is damaged: the blocks of {origin.label} do not match its inputs and outputs")
        if is_loop:
            return Loop(origin, condition, outputs, state, blocks[0])
        return Branch(origin, condition, outputs, blocks[0], blocks[1])

    def _node(self, op: Any, position: int, operands: list[list[str]], attrs: dict[str, Any], scope: _Scope) -> Node:
        dialect, _, name = op["#"].partition(".")
        origin, results = self._origin(name, position, attrs), self._results(op)
        made = zip((result["%"] for result in op.get("O", ())), results)
        if op["#"] in ("1.if", "1.while"):
            structure = self._control_flow(op, origin, operands, [value for (value,) in results], scope)
            scope.update(made)  # only now, since its own blocks must not read them
            return structure
        scope.update(made)
        node = pir_forms.translated(name, origin, operands, results, attrs) if dialect == "1" else None
        if node is None:  # under a name that no record has, so that it is listed as unsupported
            read, written = ([value for names in side for value in names] for side in (operands, results))
            overwrites = dict(zip(written, read[:1])) if name.endswith("_") else {}
            title = name if dialect == "1" and name not in RECORDS else op["#"]
            return Op(origin, title, {"X": read}, {"Out": written}, overwrites=overwrites)
        for result, operand in node.overwrites.items():  # later ops name the operand, and took their marks from it
            if self.types[result].stop_gradient is None and self.types[operand].stop_gradient is False:
                self.types[result] = self.types[result]._replace(stop_gradient=False)
        return releases.as_meant(node, self.release)

    def _results(self, op: Any) -> list[list[str]]:
        """Names each result's tensors, and notes their types."""
        results, marks = [], _marks(op, "stop_gradient")
        for position, result in enumerate(op.get("O", ())):
            name, kind = f"%{result['%']}", result["TT"]
            parts = (
                {f"{name}.{n}": part for n, part in enumerate(kind["D"])} if kind["#"] == "0.t_vec" else {name: kind}
            )
            stopped = bool(marks[position]) if len(marks) == len(op["O"]) else None
            self.types |= {part: _type(part, own, stopped) for part, own in parts.items()}
            results.append(list(parts))
        return results


def _marks(op: Any, name: str) -> list[Any]:
    return next((_value(attr["AT"]) for attr in op.get("OA", ()) if attr["N"] == name), [])


def _type(name: str, kind: Any, stop_gradient: bool | None = None) -> Type:
    is_array = kind["#"] == "1.t_dense_tensor_array"
    element = kind["D"][0]["#"].removeprefix("0.t_") if kind["#"] == "0.t_dtensor" or is_array else None
    if element not in _ELEMENTS:
        return Type(is_array=is_array)
    dtype = DTYPES[CODES[_ELEMENTS[element]]]
    return Type(None, dtype, None, True) if is_array else Type(declared_shape(name, kind["D"][1]), dtype, stop_gradient)


def _tensor(name: str, kind: Any) -> Tensor:
    found = _type(name, kind)
    if found.shape is None or found.dtype is None:
        raise ValueError(f"{printable(name)} is not a dense tensor of a supported dtype")
    return Tensor(name, found.shape, found.dtype)


def _value(attr: Any) -> Any:
    if "VD" in attr:  # NaN and the infinities, which JSON lacks
        return float(attr["VD"])
    value = attr.get("D")
    if attr["#"] in ("0.a_c64", "0.a_c128"):
        return complex(*value)
    if attr["#"] == "0.a_array":
        return [_value(item) for item in value]
    if attr["#"] == "1.a_dtype":
        return -1 if value.startswith("Undefined") else CODES.get(value, value)
    if attr["#"] == "1.a_scalar":
        return complex(*value[1:]) if len(value) == 3 else value[1]
    return value
