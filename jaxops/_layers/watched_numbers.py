"""A stand-in for a Python number, which reports each thing that code learns of it.

Arithmetic gives another stand-in, and learns nothing. A comparison learns its own result, and any other use learns the
number. The class is no subclass of `int`, since Python reads those without asking, as in `range(n)` or `1.0 / n`.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from jaxops._model.size_expressions import BINARY, FUNCTIONS, Expression

_MAX_STEPS = 200


class Watcher(Protocol):
    def learned(self, expression: Expression, result: Any) -> Any:
        """Takes note that the code is told this `result`, and returns what to tell it."""


class Number:
    def __init__(self, value: Any, expression: Expression, watcher: Watcher, steps: int = 0) -> None:
        if steps > _MAX_STEPS:  # as when a loop counts a dynamic size down from -1
            raise RecursionError(f"Python computes a number from a size in more than {_MAX_STEPS} steps")
        self._value, self._expression, self._watcher, self._steps = value, expression, watcher, steps

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def __index__(self) -> int:
        return operator.index(revealed(self))

    def __int__(self) -> int:
        return revealed(self if isinstance(self._value, int) else _applied("trunc", self))

    def __float__(self) -> float:
        return float(revealed(self))

    def __bool__(self) -> bool:
        return _applied("ne", self, 0)

    def __hash__(self) -> int:
        return hash(revealed(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(revealed(self), dtype)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return _applied("floordiv", self, other), _applied("mod", self, other)

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return _applied("floordiv", other, self), _applied("mod", other, self)

    def __deepcopy__(self, memo: Any) -> "Number":
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._value, name):
            raise AttributeError(name)
        return getattr(revealed(self), name)

    def __repr__(self) -> str:
        """Messages may show it. The brackets keep a cache that is keyed by text from finding an earlier entry."""
        return f"<{self._value}>"

    def __format__(self, spec: str) -> str:
        return f"<{self._value:{spec}}>"


# Paddle's C++ takes a NumPy scalar wherever it takes a number, and knows one by the name of its class.
_CLASSES = {int: type("numpy.int64", (Number,), {}), float: type("numpy.float64", (Number,), {})}


def watched(value: Any, expression: Expression, watcher: Watcher, steps: int = 0) -> Any:
    if type(value) not in _CLASSES:
        return watcher.learned(expression, value)
    return _CLASSES[type(value)](value, expression, watcher, steps)


def revealed(x: Any) -> Any:
    """The number that `x` stands for, or else `x`."""
    return x._watcher.learned(x._expression, x._value) if isinstance(x, Number) else x


def _applied(name: str, *operands: Any) -> Any:
    numbers = [x for x in operands if isinstance(x, Number)]
    watcher = numbers[0]._watcher
    others = [x for x in operands if not isinstance(x, Number)]
    if name in ("eq", "ne") and any(isinstance(x, str | list | tuple | None) for x in others):
        return name == "ne"
    if any(type(x) not in (int, float, bool) for x in others) or any(x._watcher is not watcher for x in numbers):
        return FUNCTIONS[name](*map(revealed, operands))
    result = FUNCTIONS[name](*(x._value if isinstance(x, Number) else x for x in operands))
    expression = (name, *(x._expression if isinstance(x, Number) else ("constant", x) for x in operands))
    return watched(result, expression, watcher, 1 + sum(x._steps for x in numbers))


def _method(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        return _applied(name, *(reversed(operands) if reflected else operands))

    return method


for _name in FUNCTIONS:
    setattr(Number, f"__{_name}__", _method(_name))
for _name in BINARY:
    setattr(Number, f"__r{_name}__", _method(_name, reflected=True))
