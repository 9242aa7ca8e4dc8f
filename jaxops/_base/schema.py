"""The description of an op, as users read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Slot:
    """A named input or output."""

    name: str
    optional: bool = False
    repeated: bool = False

    def __str__(self) -> str:
        notes = ["optional"] * self.optional + ["repeated"] * self.repeated
        return f"{self.name} ({', '.join(notes)})" if notes else self.name


@dataclass(frozen=True)
class Attribute:
    """`type` is "bool", "int", "float", "str", "list[int]" or "list[float]". A required one has no default."""

    name: str
    type: str
    default: Any = None
    choices: tuple[Any, ...] = ()

    @property
    def required(self) -> bool:
        return self.default is None

    def __str__(self) -> str:
        kind = " | ".join(map(repr, self.choices)) or self.type
        default = list(self.default) if isinstance(self.default, tuple) else self.default
        return f"{self.name}: {kind}" + ("" if self.required else f" = {default!r}")


@dataclass(frozen=True)
class Checkpoint:
    """What one version changed: attributes renamed, as (old, new) pairs, and inputs or attributes added."""

    note: str
    renamed: tuple[tuple[str, str], ...] = ()
    added: tuple[str, ...] = ()


@dataclass(frozen=True)
class Schema:
    """An op's record. `inputs`, `outputs` and `attrs` are read-only mappings by name."""

    name: str
    inputs: Mapping[str, Slot]
    outputs: Mapping[str, Slot]
    attrs: Mapping[str, Attribute]
    grad: str | None
    checkpoints: tuple[Checkpoint, ...]

    @property
    def version(self) -> int:
        return len(self.checkpoints)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        lines = [f"{self.name}, version {self.version}"]
        for title, items in (("inputs", self.inputs), ("outputs", self.outputs), ("attrs", self.attrs)):
            lines.append(f"{title}: {', '.join(map(str, items.values())) or 'none'}")
        lines.append(f"grad: {self.grad or 'none'}")
        lines += [f"version {n}: {checkpoint.note}" for n, checkpoint in enumerate(self.checkpoints, 1)]
        return "\n  ".join(lines)
