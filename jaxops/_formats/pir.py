"""Reads Paddle 3's PIR `.json`."""

import json
from collections import ChainMap
from typing import Any

from jaxops._base.dtypes import CODES, DTYPES
from jaxops._formats.pir_ops import SIGNATURES, Signature, implied_attrs
from jaxops._graph.graph import MAX_NESTING, Block, Graph, Node, Tensor, declared, printable

NEWEST_VERSION = 4
_ELEMENTS = {"bool": "bool", "i8": "int8", "ui8": "uint8", "i16": "int16", "i32": "int32", "i64": "int64"}
_ELEMENTS |= {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
_ELEMENTS |= {"c64": "complex64", "c128": "complex128"}
_BOOKKEEPING = ("struct_name", "stop_gradient", "persistable", "place", "origin_id", "chunk_id")

_Scope = ChainMap[int, list[str]]  # a PIR value is one tensor, or a list of them


def read(data: bytes) -> Graph:
    document = json.loads(data)
    if not isinstance(document, dict) or document.get("base_code", {}).get("magic") != "pir":
        raise ValueError("it is JSON, but not a Paddle program")
    version = document["base_code"]["version"]
    if not 0 <= version <= NEWEST_VERSION:
        raise ValueError(f"its format version {version} is newer than this jaxops reads (up to {NEWEST_VERSION})")
    reader = _Reader()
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
    )


class _Reader:
    def __init__(self) -> None:
        self.feeds: dict[int, tuple[str, Tensor]] = {}
        self.fetches: dict[int, tuple[str, Tensor]] = {}
        self.weights: dict[str, Tensor] = {}
        self.buffers: set[str] = set()
        self.count = 0

    def block(self, region: Any, outer: _Scope) -> Block:
        if len(outer.maps) > MAX_NESTING:
            raise ValueError(f"its control flow is nested more than {MAX_NESTING} deep")
        (block,) = region["blocks"] or [{"args": [], "ops": []}]
        scope = outer.new_child({argument["#"]: [f"%{argument['#']}"] for argument in block["args"]})
        arguments = [names[0] for names in scope.maps[0].values()]
        nodes: list[Node] = []
        results: list[str] = []
        for op in block["ops"]:
            self.count += 1
            if op["#"] == "p":
                scope[op["O"]["%"]] = self._parameter(op)
                continue
            operands = [scope[operand["%"]] for operand in op.get("I", ())]
            attrs = {attr["N"]: _value(attr["AT"]) for attr in op.get("A", ())}
            if op["#"] == "2.yield":
                results = [name for names in operands for name in names]
            elif (made := self._plumbing(op, operands, attrs)) is not None:
                scope.update(zip((result["%"] for result in op["O"]), made))
            else:
                nodes.append(self._node(op, operands, attrs, scope))
        return Block(arguments, nodes, results)

    def _parameter(self, op: Any) -> list[str]:
        name = op["A"][3]
        stored, stop_gradient, trainable = op.get("OA", [not name.endswith("__non_persistable"), 0, 1])
        if not stored:  # scratch space, such as an LSTM's dropout state
            return []
        self.weights[name] = _tensor(name, op["O"]["TT"])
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
                if any(a["N"] == "persistable" and _value(a["AT"]) == [True] for a in op.get("OA", ())):
                    self.weights[tensor.name] = tensor
                    self.buffers.add(tensor.name)
                    return [[tensor.name]]
                value = f"%{op['O'][0]['%']}"
                self.feeds[attrs.get("col", len(self.feeds))] = (value, tensor)
                return [[value]]
            case "1.fetch":
                self.fetches[attrs["col"]] = (operands[0][0], _tensor(attrs["name"], op["O"][0]["TT"]))
                return operands
        return None

    def _node(self, op: Any, operands: list[list[str]], attrs: dict[str, Any], scope: _Scope) -> Node:
        dialect, _, name = op["#"].partition(".")
        label = f"node {self.count} ({printable(name)}"
        label += f" in {printable(attrs['struct_name'])})" if attrs.get("struct_name", "/") != "/" else ")"
        results = [_names(result) for result in op.get("O", ())]
        if op["#"] in ("1.if", "1.while"):
            blocks = tuple(self.block(region, scope) for region in op["regions"])
            inputs = {"Condition": operands[0], "X": [value for (value,) in operands[1:]]}
            node = Node(name, label, inputs, {"Out": [value for (value,) in results]}, blocks=blocks)
        else:
            signature = SIGNATURES.get(name) or SIGNATURES.get(name.removesuffix("_"))
            if dialect != "1" or signature is None:
                # Under a name that no record has, so that it is listed as unsupported.
                signature = Signature(name if dialect == "1" else op["#"], [], [], {})
            node = _translated(name, label, signature, operands, results, attrs)
        scope.update(zip((result["%"] for result in op.get("O", ())), results))
        if name.endswith("_") and operands and node.op != "batch_norm":  # later readers see the new value
            scope[op["I"][1 if name == "assign_out_" else 0]["%"]] = results[0]
        return node


def _translated(
    name: str,
    label: str,
    signature: Signature,
    operands: list[list[str]],
    results: list[list[str]],
    attrs: dict[str, Any],
) -> Node:
    def slotted(slots: list[str], values: list[list[str]]) -> dict[str, list[str]]:
        named = ((slots[n] if n < len(slots) else f"#{n}", names) for n, names in enumerate(values))
        return {slot: names for slot, names in named if names and slot != "_"}

    inputs = slotted(signature.operands, operands)
    attr_inputs = {slot[1:]: inputs.pop(slot) for slot in list(inputs) if slot[0] == "="}
    attrs = {signature.renamed.get(key, key): value for key, value in attrs.items() if key not in _BOOKKEEPING}
    attrs.pop("", None)
    attrs |= implied_attrs(name.removesuffix("_"), attrs)
    return Node(signature.record, label, inputs, slotted(signature.results, results), attrs, attr_inputs)


def _names(result: Any) -> list[str]:
    kind = result["TT"]
    if kind["#"] == "0.t_vec":
        return [f"%{result['%']}.{n}" for n in range(len(kind["D"]))]
    return [f"%{result['%']}"]


def _tensor(name: str, kind: Any) -> Tensor:
    element = kind["D"][0]["#"].removeprefix("0.t_") if kind["#"] == "0.t_dtensor" else None
    if element not in _ELEMENTS:
        raise ValueError(f"{printable(name)} is not a dense tensor of a supported dtype")
    return declared(name, kind["D"][1], DTYPES[CODES[_ELEMENTS[element]]])


def _value(attr: Any) -> Any:
    if "VD" in attr:  # NaN and the infinities, which JSON lacks
        return float(attr["VD"])
    value = attr.get("D")
    if attr["#"] == "0.a_array":
        return [_value(item) for item in value]
    if attr["#"] == "1.a_dtype":
        return -1 if value.startswith("Undefined") else CODES.get(value, value)
    return value[1] if attr["#"] == "1.a_scalar" else value
