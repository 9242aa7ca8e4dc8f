"""What the edits of both formats share. Each format's module says how to parse, read and extend its own ops."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any


def kept_ops(
    ops: Sequence[Any],
    positions: Collection[int],
    added: Mapping[int, list[Any]],
    wanted: Iterable[Any],
    reads: Callable[[Any], Iterable[Any]],
    writes: Callable[[Any], Iterable[Any]],
) -> list[Any]:
    """The ops at `positions`, and those that write what these read or what is `wanted`, in their order.

    `added` has new ops, by the position that they follow. Those at -1 come first.
    """
    kept, wanted = [], set(wanted)
    for position, op in reversed(list(enumerate(ops))):
        kept += reversed(added.get(position, []))
        if position in positions or not wanted.isdisjoint(writes(op)):
            kept.append(op)
            wanted.difference_update(writes(op))
            wanted.update(reads(op))
    return [*added.get(-1, []), *reversed(kept)]
