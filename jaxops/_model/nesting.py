"""The dicts, lists and tuples around a layer's inputs and outputs, as plain values that can be hashed and pickled."""

import collections
import copy
import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

Path = tuple[Any, ...]  # the keys and positions that lead to a leaf
Outline = tuple[Any, ...]  # a kind, and then what `filled` needs for that kind
CONTAINERS = (Mapping, list, tuple)


def leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """In the containers' own order. None is a leaf."""
    if not isinstance(tree, CONTAINERS):
        yield path, tree
        return
    for key, item in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
        yield from leaves(item, (*path, key))


def mapped(function: Callable[[Path, Any], Any], tree: Any, path: Path = ()) -> Any:
    """A copy with each leaf replaced by what `function` gives for its path and itself."""
    if isinstance(tree, Mapping):
        return like(tree, {key: mapped(function, item, (*path, key)) for key, item in tree.items()})
    if isinstance(tree, CONTAINERS):
        return like(tree, [mapped(function, item, (*path, n)) for n, item in enumerate(tree)])
    return function(path, tree)


def like(container: Any, items: Any) -> Any:
    """The dict or the list `items`, in a container of the same class."""
    if not isinstance(container, Mapping):
        return getattr(container, "_make", type(container))(items)
    if not isinstance(container, dict):
        return items
    new = copy.copy(container)  # a subclass may take other arguments
    new.clear()
    for key, item in items.items():
        new[key] = item
    return new


def at(tree: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, tree)


def path_text(root: str, path: Path) -> str:
    return root + "".join(f"[{key!r}]" for key in path)


def outline(tree: Any, position: Callable[[Any], int | None], constant: Callable[[Any], Any]) -> Outline:
    """`position` says where a leaf is among the arrays, or gives None for one whose value `constant` gives."""
    if isinstance(tree, Mapping):
        return "dict", tuple(outline(item, position, constant) for item in tree.values()), tuple(tree)
    if not isinstance(tree, CONTAINERS):
        return ("constant", constant(tree)) if (number := position(tree)) is None else ("array", number)
    items = tuple(outline(item, position, constant) for item in tree)
    if fields := getattr(tree, "_fields", None):
        return "namedtuple", items, type(tree).__name__, fields
    return "list" if isinstance(tree, list) else "tuple", items


def filled(outline: Outline, arrays: list[Any]) -> Any:
    kind, content, *names = outline
    if kind in ("array", "constant"):
        return arrays[content] if kind == "array" else content
    items = [filled(item, arrays) for item in content]
    if kind == "namedtuple":
        return _namedtuple(*names)(*items)
    return dict(zip(names[0], items)) if kind == "dict" else items if kind == "list" else tuple(items)


def arranged(outline: Outline, arrays: list[Any]) -> Any:
    """Without an outline, one array comes alone, and several come as a tuple."""
    return filled(outline, arrays) if outline else arrays[0] if len(arrays) == 1 else tuple(arrays)


@functools.cache
def _namedtuple(name: str, fields: tuple[str, ...]) -> Any:
    """The layer's own class would tie a pickle to the layer's code."""
    return collections.namedtuple(name, fields, rename=True)
