"""A weight has two names in Paddle: its variable's (`linear_0.w_0`), and its key in a `state_dict` (`head.weight`)."""

from collections.abc import Iterable
from typing import Any

TABLE = "StructuredToParameterName@@"  # where a checkpoint lists the variable of each key


class Name(str):
    """A dict's key that remembers its weight's other names.

    They ride on the key because keys, unlike the dict and the arrays, come unchanged through `|`, comprehensions,
    `jax.tree.map` and an optimiser.
    """

    __slots__ = ("aliases", "variable")
    variable: str
    aliases: tuple[str, ...]  # its keys in a `state_dict`, where it is not one itself

    def __new__(cls, text: str, variable: str, aliases: Iterable[str] = ()) -> "Name":
        name = super().__new__(cls, text)
        name.variable, name.aliases = str(variable), tuple(dict.fromkeys(str(a) for a in aliases if a != text))
        return name

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # a user's pickle must open without jaxops

    def __copy__(self) -> "Name":
        return self

    def __deepcopy__(self, memo: Any) -> "Name":
        return self
