"""A weight has two names in Paddle: its variable's (`linear_0.w_0`), and its key in a `state_dict` (`head.weight`).

`save_checkpoint` needs both, and gets only a dict. A dict's key objects come unchanged through `|`, comprehensions,
`jax.tree.map` and an optimiser, so the other names are looked up by the key's identity. A subclass of `str` would be
simpler, but msgpack and YAML refuse one.
"""

from collections.abc import Iterable
from typing import NamedTuple

TABLE = "StructuredToParameterName@@"  # where a checkpoint lists the variable of each key


class OtherNames(NamedTuple):
    variable: str | None = None
    aliases: tuple[str, ...] = ()  # its keys in a `state_dict`, where it is not one itself


_KEYS: dict[tuple[str, OtherNames], str] = {}  # never emptied, so that no id is used again
_BY_ID: dict[int, OtherNames] = {}


class _Copy(str):
    """`str` of this is a new object, even for one letter, which Python otherwise shares."""


def key_with(text: str, variable: str, aliases: Iterable[str] = ()) -> str:
    """A plain string equal to `text`, of which `other_names` knows."""
    names = OtherNames(variable, tuple(dict.fromkeys(alias for alias in aliases if alias != text)))
    key = _KEYS.setdefault((text, names), str(_Copy(text)))
    if key:  # there is only one empty string
        _BY_ID[id(key)] = names
    return key


def other_names(key: object) -> OtherNames:
    return _BY_ID.get(id(key), OtherNames())
