"""A call of one of jaxops' functions, while its arguments are being ported."""

import inspect
from dataclasses import dataclass
from typing import Any

import libcst as cst

from jaxops._port import library, syntax
from jaxops._port.analysis import kinds
from jaxops._port.context import Context


@dataclass(eq=False)
class Argument:
    arg: cst.Arg  # as it is now
    original: Any  # its value as it was, by which its type is known

    @property
    def keyword(self) -> str:
        return self.arg.keyword.value if self.arg.keyword else ""

    def named(self, keyword: str) -> "Argument":
        spacing = syntax.keyword(keyword, self.arg.value).equal if not self.keyword else self.arg.equal
        return Argument(self.arg.with_changes(keyword=cst.Name(keyword), equal=spacing), self.original)


@dataclass
class LibraryCall:
    """The rules for arguments change it in turn."""

    context: Context
    node: cst.Call  # as it was
    paddle_name: str  # the name of the function or method in Paddle's code
    function: library.Function
    arguments: list[Argument]
    is_partial: bool = False  # a layer's settings, to which the inputs are added later

    @property
    def positional(self) -> list[Argument]:
        return [x for x in self.arguments if not x.keyword and x.arg.star != "**"]

    @property
    def bound(self) -> dict[str, Argument]:
        places = self.function.places([x.arg for x in self.arguments])
        return {name: x for name, x in zip(places, self.arguments) if name}

    @property
    def is_open(self) -> bool:
        """Whether `*` or `**` hides some arguments."""
        return any(x.arg.star for x in self.arguments)

    def given(self, keyword: str) -> Argument | None:
        return next((x for x in self.arguments if x.keyword == keyword), None)

    def type(self, argument: Argument) -> kinds.Type:
        return self.context.types[argument.original]

    def literal(self, parameter: str) -> Any:
        """The argument's or its default's value, or `...` if only the running code knows it."""
        if argument := self.bound.get(parameter):
            return syntax.literal(argument.arg.value)
        found = self.function.parameters.get(parameter)
        return None if found is None else ... if self.is_open else found.default

    def add(self, keyword: str, code: str) -> None:
        self.arguments.append(Argument(syntax.keyword(keyword, cst.parse_expression(code)), None))

    def use(self, path: str) -> None:
        self.function = library.function(path) or self.function

    def note(self, text: str) -> None:
        self.context.note(self.node, text)

    def replace(self, old: Argument, new: Argument) -> None:
        self.arguments = [new if x is old else x for x in self.arguments]

    def mismatch(self) -> str:
        """Why the function would reject the arguments, or ""."""
        places = self.function.places([x.arg for x in self.arguments])
        for place, argument in zip(places, self.arguments):
            if argument.keyword and argument.keyword != place:
                return f"takes no `{argument.keyword}`"
            if not (place or self.is_open):
                return f"takes at most {len(self.function.positional)} positional arguments"
        required = (
            p for p in self.function.positional if self.function.parameters[p].default is inspect.Parameter.empty
        )
        missing = [name for name in required if name not in places and not (self.is_open or self.is_partial)]
        return f"needs `{missing[0]}`" if missing else ""


def arguments_of(original: cst.Call, updated: cst.Call) -> list[Argument]:
    return [Argument(now, before.value) for before, now in zip(original.args, updated.args)]


def with_receiver(original: cst.Call, updated: cst.Call) -> list[Argument]:
    """A method's arguments, as its function takes them."""
    rest = arguments_of(original, updated)
    if len(rest) == 1 and isinstance(rest[0].arg.value, cst.GeneratorExp):
        rest[0].arg = rest[0].arg.with_changes(value=syntax.bare(rest[0].arg.value))
    return [Argument(syntax.first_argument(updated, syntax.receiver(updated)), syntax.receiver(original)), *rest]
