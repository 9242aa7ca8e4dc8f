"""Changes a PIR `.json`. Values keep their numbers, and whatever we do not read stays as Paddle wrote it."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxops._formats.edits import kept_ops
from jaxops._graph.graph import Fetch

_INPUTS = ("1.data", "1.feed")


parse = json.loads


def encode(program: Any) -> bytes:
    return json.dumps(program, separators=(",", ":")).encode()


def cut(program: Any, positions: set[int], fetches: Sequence[Fetch]) -> None:
    main = _main(program)
    made = {name: (op, result) for op in _walk(main["ops"]) for name, result in _named_results(op)}
    numbers = itertools.count(1 + max(result["%"] for op in _walk(main["ops"]) for result in _results(op)))
    added, ends = defaultdict(list), []
    # Paddle runs a loop in the memory of its first condition and state.
    loops = (op for op in _walk([main["ops"][position] for position in positions]) if op["#"] == "1.while")
    looped = {operand["%"] for op in loops for operand in op["I"]}

    def new(kind: str, operand: Any, type_: Any, attrs: Sequence[Any], marks: Sequence[Any]) -> dict[str, Any]:
        op = {"#": kind, "A": attrs, "I": [{"%": operand["%"]}], "O": [{"%": next(numbers), "TT": type_}]}
        return op | {"OA": marks} if program["base_code"].get("trainable") else op

    for column, fetch in enumerate(fetches):
        whole, _, index = (fetch.variable, "", "") if fetch.variable in made else fetch.variable.rpartition(".")
        maker, value = made[whole]
        marks = [_flags("stop_gradient", _is_stopped(maker, value))]
        if index:  # one tensor of a list
            attrs = [_attr("index", "0.a_i32", int(index))]
            added[fetch.position].append(new("0.slice", value, value["TT"]["D"][int(index)], attrs, marks))
            (value,) = added[fetch.position][-1]["O"]
        if fetch.overwritten or (value["%"] in looped and fetch.position in positions):
            added[fetch.position].append(new("1.assign", value, value["TT"], [], marks))
            (value,) = added[fetch.position][-1]["O"]
        attrs = [_attr("name", "0.a_str", fetch.name), _attr("col", "0.a_i32", column)]
        ends.append(new("1.fetch", value, value["TT"], attrs, [_flags("persistable", True), *marks]))

    inputs = {position for position, op in enumerate(main["ops"]) if op["#"] in _INPUTS and not _weight_name(op)}
    wanted = _operands([*ends, *itertools.chain(*added.values())])
    kept = kept_ops(main["ops"], positions | inputs, added, wanted, lambda op: _operands([op]), _result_numbers)
    main["ops"] = kept + ends


def drop_unread_inputs(program: Any) -> None:
    main = _main(program)
    read = _operands(main["ops"])
    main["ops"] = [op for op in main["ops"] if op["#"] not in _INPUTS or op["O"][0]["%"] in read]


def reshape(program: Any, shapes: Mapping[str, tuple[int, ...]]) -> None:
    types = {}
    for op in _walk(_main(program)["ops"]):
        arguments = [(f"%{value['#']}", value) for block in _blocks(op) for value in block["args"]]
        for name, value in (*_named_results(op), *arguments):
            is_list = value["TT"]["#"] == "0.t_vec"
            parts = {f"{name}.{n}": part for n, part in enumerate(value["TT"]["D"])} if is_list else {name: value["TT"]}
            for part in parts.keys() & shapes.keys():
                parts[part]["D"][1] = list(shapes[part])
            types[value.get("%", value.get("#"))] = value["TT"]
        if (weight := _weight_name(op)) in shapes and op["#"] != "p":
            _attrs(op)["shape"]["D"] = list(shapes[weight])
        # Paddle checks that an op which only groups or names values repeats their types.
        operands = [types.get(operand["%"]) for operand in op.get("I", ())]
        for result, type_ in zip(_results(op), _repeated_types(op, operands)):
            result["TT"] = types[result["%"]] = type_


def _repeated_types(op: Any, operands: list[Any]) -> list[Any]:
    match op["#"]:
        case "0.combine":
            return [{"#": "0.t_vec", "D": operands}]
        case "0.split":
            return operands[0]["D"]
        case "0.slice":
            return [operands[0]["D"][_attrs(op)["index"]["D"]]]
        case "1.fetch":
            return operands
    return []


def rename(program: Any, weights: Mapping[str, str]) -> None:
    for op in _walk(_main(program)["ops"]):
        if (name := _weight_name(op)) in weights:
            holder, key = (op["A"], 3) if op["#"] == "p" else (_attrs(op)["name"], "D")
            holder[key] = weights[name]


def _main(program: Any) -> Any:
    return program["program"]["regions"][0]["blocks"][0]


def _blocks(op: Any) -> list[Any]:
    return [block for region in op.get("regions", ()) for block in region["blocks"] or ()]


def _walk(ops: Sequence[Any]) -> Iterator[Any]:
    for op in ops:
        yield op
        for block in _blocks(op):
            yield from _walk(block["ops"])


def _operands(ops: Sequence[Any]) -> set[int]:
    """The numbers of the values that they read, at any depth. 0 stands for an absent operand."""
    return {operand["%"] for op in _walk(ops) for operand in op.get("I", ())} - {0}


def _result_numbers(op: Any) -> list[int]:
    return [result["%"] for result in _results(op)]


def _results(op: Any) -> list[Any]:
    return [op["O"]] if op["#"] == "p" else op.get("O", [])


def _named_results(op: Any) -> list[tuple[str, Any]]:
    """By the reader's names."""
    return [(_weight_name(op) or f"%{result['%']}", result) for result in _results(op)]


def _weight_name(op: Any) -> Any:
    if op["#"] == "p":
        return op["A"][3]
    return _attrs(op)["name"]["D"] if op["#"] in _INPUTS and _marks(op, "persistable") == [True] else None


def _attrs(op: Any) -> dict[str, Any]:
    return {attr["N"]: attr["AT"] for attr in op["A"]}


def _marks(op: Any, name: str) -> list[bool]:
    found = (attr["AT"]["D"] for attr in op.get("OA", ()) if op["#"] != "p" and attr["N"] == name)
    return [mark["D"] for mark in next(found, ())]


def _is_stopped(op: Any, value: Any) -> bool:
    return any(mark for mark, result in zip(_marks(op, "stop_gradient"), _results(op)) if result is value)


def _attr(name: str, kind: str, value: Any) -> dict[str, Any]:
    return {"AT": {"#": kind, "D": value}, "N": name}


def _flags(name: str, value: bool) -> dict[str, Any]:
    return _attr(name, "0.a_array", [{"#": "0.a_bool", "D": value}])
