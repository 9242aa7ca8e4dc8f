"""What a rule is: `rule(context, original, updated)` returns what replaces the node, or None to leave it.

`original` is the node as it was read, by which the analysis knows it. Its annotation says which nodes the rule is for.
`updated` is what the children's rules and the earlier ones have made of it. For the arguments of a call of one of
jaxops' functions, that is a `LibraryCall`.
"""

import typing
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import libcst as cst

from jaxops._port.context import Context

Replacement = cst.CSTNode | Sequence[cst.CSTNode] | None  # a statement may become several, or none
Rule = Callable[[Context, Any, Any], Replacement]


def by_node_type(rules: Iterable[Rule]) -> dict[type, list[Rule]]:
    found = defaultdict(list)
    for rule in rules:
        annotation = typing.get_type_hints(rule)["original"]
        for node_type in typing.get_args(annotation) or [annotation]:
            found[node_type].append(rule)
    return dict(found)


def apply_rules(rules: Iterable[Rule], context: Context, original: cst.CSTNode, updated: Any) -> Any:
    """Each in turn, until one gives something of another type than `updated`."""
    result = updated
    for rule in rules:
        replacement = rule(context, original, result)
        result = result if replacement is None else replacement
        if type(result) is not type(updated):
            break
    return result
