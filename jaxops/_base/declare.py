"""`@op`, which declares an op once, beside its function.

The function's signature is the op's schema. A parameter annotated as an array is an input slot, under its name in
CamelCase: repeated if it is a `Sequence`, and optional if it may be None. Any other parameter is an attribute, with
the type and default that it has there, and its choices if it is a `Literal`. A trailing underscore is dropped.
"""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

from jax import Array

from jaxops._base.schema import Checkpoint

_F = TypeVar("_F", bound=Callable[..., Any])
Attrs = Mapping[str, Any]
_Where = Callable[[Attrs], Collection[int]] | None


class In(NamedTuple):
    """What a slot's type cannot say. It goes in `op`'s `slots`, or in a private function's `Annotated`."""

    name: str = ""  # where Paddle's is not the parameter's in CamelCase
    dtype: str = "float32"  # one that it takes, for shape inference
    known: bool = False  # its values decide a shape, so the function gets a NumPy array


Integers = Annotated[Array, In(dtype="int32")]
Booleans = Annotated[Array, In(dtype="bool")]
Seed = Annotated[Array, In("Seed", dtype="int32")]  # an integer or a JAX key, for an op that `Draws`
Complexes = Annotated[Array, In(dtype="complex64")]


class Static:
    """In an attribute's `Annotated`: optional inputs that replace it, and must be known while tracing.

    The first of `slots` that is given wins, and a `*` after one makes it repeated. With `attribute=False` only they
    supply the parameter, which gets a tuple of their elements, or None.
    """

    def __init__(self, *slots: str, attribute: bool = True) -> None:
        self.slots, self.attribute = slots, attribute


class Traced(Static):
    """As `Static`, but the value may be traced: all of it, or the positions in the list that `where(attrs)` gives."""

    def __init__(self, *slots: str, attribute: bool = True, dtype: str = "float32", where: _Where = None) -> None:
        super().__init__(*slots, attribute=attribute)
        self.dtype, self.where = dtype, where


class Pir(NamedTuple):
    """A form that the op has in PIR, whose operands and results have no names. It covers the in-place form too."""

    name: str = ""  # the op's own by default
    # Parameters, slots or attributes alike, with _ for one without effect and # for an unsupported one.
    # By default they are the slots.
    operands: str | None = None
    results: str | None = None  # output slots, and _ for scratch space; by default the outputs
    renamed: Mapping[str, str] = {}  # PIR's attribute to ours, or to "" if it has no effect
    implied: Attrs | Callable[[Attrs], Attrs] = {}  # attributes that this form does not state
    in_place: bool = False  # it overwrites an operand, though its name does not end in an underscore
    writes: int = 0  # the operand that the in-place form overwrites with its first result


class Before(NamedTuple):
    """A file written before this release of Paddle means the op with these attributes."""

    release: tuple[int, ...]
    attrs: Attrs


def Added(*names: str) -> Checkpoint:
    return Checkpoint(f"added {', '.join(names)}", added=names)


def Renamed(*old: str, to: str) -> Checkpoint:
    return Checkpoint(f"{to} replaced {', '.join(old)}", renamed=tuple((name, to) for name in old))


NO_EFFECT = Checkpoint("changed an option that has no effect on results")


class Declaration(NamedTuple):
    name: str
    function: Callable[..., Any]
    slots: Mapping[str, In]
    outputs: str
    grad: str | None
    pir: tuple[Pir, ...]
    history: Sequence[Checkpoint]
    meanings: Sequence[Before]
    ignored: Collection[str]
    traits: tuple[Any, ...]

    @property
    def names(self) -> set[str]:
        """Its own, and those of its forms in PIR."""
        return {self.name, *(form.name or self.name for form in self.pir)}


class Profile(NamedTuple):
    """Of a public function, with the ops that it stands for."""

    names: frozenset[str]
    traits: tuple[Any, ...]


DECLARED: dict[str, Declaration] = {}
_FUNCTION_TRAITS: dict[Callable[..., Any], tuple[Any, ...]] = {}
_SAME = Pir()


def op(
    name: str,
    *,
    slots: Mapping[str, In] = {},
    outputs: str = "Out",
    grad: str | None = None,
    pir: Pir | list[Pir] | None = _SAME,
    history: Sequence[Checkpoint] = (),
    meanings: Sequence[Before] = (),
    ignored: Collection[str] = (),
    traits: Sequence[Any] = (),
) -> Callable[[_F], _F]:
    """Declare the function below as Paddle's op `name`, and return it unchanged.

    Args:
        name: One that starts with an underscore is for the graph's passes, and is not listed or read from files.
        slots: By parameter, what its annotation does not say, so that a public signature stays plain.
        outputs: The slots that the function returns, alone or as a tuple. A `*` after one makes it a list.
        pir: Its forms in PIR, or None if it has none.
        history: What each version of the op changed.
        meanings: What older releases meant by the same description.
        ignored: Attributes of Paddle's that cannot change a result.
        traits: From `traits.py`: what passes and the runtime need to know of it. A function among them gets the
            op's function, and gives a trait.
    """
    forms = () if pir is None else (pir,) if isinstance(pir, Pir) else tuple(pir)

    def declare(function: _F) -> _F:
        if name in DECLARED:
            raise ValueError(f"the op {name!r} is declared twice")
        operands = {operand for form in forms for operand in (form.operands or "").split()}
        for operand in operands - {"_", "#", *function.__annotations__}:
            raise ValueError(f"{name}: the PIR operand {operand!r} is no parameter of {function.__name__}")
        made = tuple(trait(function) if callable(trait) else trait for trait in traits)
        DECLARED[name] = Declaration(name, function, slots, outputs, grad, forms, history, meanings, ignored, made)
        return function

    return declare


def has_traits(*traits: Any) -> Callable[[_F], _F]:
    """Declare traits of a public function that no op of its name has, and return the function unchanged."""

    def declare(function: _F) -> _F:
        _FUNCTION_TRAITS[function] = traits
        return function

    return declare


def function_traits(function: Callable[..., Any]) -> tuple[Any, ...]:
    return _FUNCTION_TRAITS.get(function, ())


@functools.cache
def profile(function: Callable[..., Any]) -> Profile:
    """A function stands for the ops that it is declared as, that have its name, or that its `RunsOps` lists."""
    traits = function_traits(function)
    listed = {name for trait in traits if hasattr(trait, "ops") for name in trait.ops}
    ops = [op for op in DECLARED.values() if op.function is function or {function.__name__, *listed} & op.names]
    names = {function.__name__, *listed}.union(*(op.names for op in ops))
    return Profile(frozenset(names), (*traits, *(trait for op in ops for trait in op.traits)))
