"""An unpickler for arrays in plain containers.

`pickletools` parses the stream, and the opcodes are carried out here. Python's own unpickler, even with its globals
restricted, lets a file allocate any size, hash a tuple of any depth, and hand NumPy a dtype that holds pointers.
"""

import math
import pickletools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxops._graph.graph import MAX_RANK, printable

MAX_OPCODES = 4_000_000  # an array takes about 25
MAX_NESTING = 32

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = {"BININT", "BININT1", "BININT2", "INT", "LONG1", "BINFLOAT", "BYTEARRAY8", "BINSTRING", "SHORT_BINSTRING"}
_LITERALS |= {"LONG", "FLOAT", "STRING", "UNICODE"}
_LITERALS |= {form.format(kind) for form in ("SHORT_BIN{}", "BIN{}", "BIN{}8") for kind in ("UNICODE", "BYTES")}


@dataclass(eq=False)
class _Pending:
    """A dtype or an array, which NumPy pickles as an empty object and then its state."""

    value: Any = None


def loads(stream: Any, size: int) -> Any:
    """`stream` has `size` bytes. Damage raises a ValueError, a TypeError, a LookupError or an AttributeError."""
    machine = _Machine(size)
    for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
        if count == MAX_OPCODES:
            raise ValueError(f"it has more than {MAX_OPCODES} opcodes")
        machine.step(opcode.name, argument)
    (result,) = machine.stack
    return machine.finished(result, 0)


class _Machine:
    def __init__(self, size: int) -> None:
        self.stack: list[Any] = []
        self.marked: list[list[Any]] = []
        self.memo: dict[int, Any] = {}
        # A file may refer to a part of itself again and again, so each copy and each visit is counted.
        self.room, self.visits = 4 * size + 2**20, min(MAX_OPCODES, 4 * size + 2**10)

    def step(self, name: str, argument: Any) -> None:
        stack = self.stack
        match name:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _ if name in _LITERALS or name in _CONSTANTS:
                stack.append(_CONSTANTS.get(name, argument))
            case "EMPTY_DICT" | "EMPTY_LIST":
                stack.append({} if name == "EMPTY_DICT" else [])
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT" | "PUT":
                self.memo[len(self.memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self.memo[argument])
            case "MARK":
                self.marked.append(stack)
                self.stack = []
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                items = self.taken(int(name[5:] or 0))
                self.stack.append(tuple(items))
            case "DICT" | "LIST":
                items = self.taken(0)
                self.stack.append(items if name == "LIST" else _keyed(zip(items[::2], items[1::2], strict=True)))
            case "APPEND" | "APPENDS":
                items = self.taken(name == "APPEND")
                list.extend(self.stack[-1], items)
            case "SETITEM" | "SETITEMS":
                items = self.taken(2 * (name == "SETITEM"))
                dict.update(self.stack[-1], _keyed(zip(items[::2], items[1::2], strict=True)))
            case "GLOBAL" | "INST" | "STACK_GLOBAL":
                function = self.allowed(*(self.taken(2) if argument is None else argument.split(" ", 1)))
                if name == "INST":
                    raise ValueError("it holds an object other than an array or a plain container (INST)")
                stack.append(function)
            case "REDUCE":
                function, arguments = self.taken(2)
                self.spend(len(arguments))
                stack.append(function(*arguments))
            case "BUILD":
                (state,) = self.taken(1)
                self.build(stack[-1], state)
            case _:
                raise ValueError(f"it is damaged, or holds more than arrays and plain containers (opcode {name})")

    def taken(self, count: int) -> list[Any]:
        """The top `count` items, or for 0 those since the last mark."""
        if count:
            return [self.stack.pop() for _ in range(count)][::-1]
        items, self.stack = self.stack, self.marked.pop()
        return items

    def spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise ValueError("it unpacks to many times its size")

    def allowed(self, module: str, name: str) -> Callable[..., Any]:
        """Our stand-in for a global. Nothing is imported."""
        match str.replace(module, "numpy._core", "numpy.core").replace("__builtin__", "builtins"), str.strip(name):
            case ("numpy", "ndarray") | ("numpy.core.multiarray", "_reconstruct"):
                return lambda *_: _Pending()
            case "numpy", "dtype":
                return _dtype
            case "numpy.core.multiarray", "scalar":
                return lambda dtype, data: self.array((), dtype, "C", data)[()]
            case "numpy.core.numeric", "_frombuffer":
                return lambda data, dtype, shape, order: self.array(shape, dtype, order, data)
            case "collections", "OrderedDict":
                return lambda pairs=(): _keyed(self.copied(pairs))
            case "builtins", "tuple":
                return self.copied
            case ("_codecs", "encode") | ("builtins", "bytes"):  # protocol 2 spells bytes as Latin-1 text
                return lambda text="", encoding="latin1": self.encoded(text)
        raise ValueError(f"it refers to {printable(module)}.{printable(name)}, and only arrays and containers may load")

    def copied(self, items: Any = ()) -> tuple[Any, ...]:
        self.spend(8 * len(items))
        return tuple(items)

    def encoded(self, text: str) -> bytes:
        self.spend(len(text))
        return str.encode(text, "latin1")

    def build(self, target: Any, state: Any) -> None:
        if isinstance(target, _Pending) and isinstance(target.value, np.dtype):
            target.value = target.value.newbyteorder(">" if state[1] == ">" else "<")
        elif isinstance(target, _Pending):
            _, shape, dtype, is_fortran, data = state
            target.value = self.array(shape, dtype, "F" if is_fortran is True else "C", data)
        else:
            raise ValueError("it is damaged, or sets the state of something other than an array")

    def array(self, shape: Any, pending: _Pending, order: str, data: Any) -> np.ndarray:
        data, dtype = self.encoded(data) if isinstance(data, str) else data, pending.value
        sized = len(shape) <= MAX_RANK and all(type(size) is int and 0 <= size < 2**63 for size in shape)
        if not (sized and isinstance(dtype, np.dtype) and math.prod(shape) * dtype.itemsize == len(data)):
            raise ValueError("it is damaged: an array's shape does not match its data")
        self.spend(len(data))
        return np.frombuffer(data, dtype).reshape(shape, order=order).astype(dtype.newbyteorder("="))  # type: ignore[call-overload]

    def finished(self, value: Any, depth: int) -> Any:
        self.visits -= 1
        if depth > MAX_NESTING or self.visits < 0:
            raise ValueError(f"it is nested more than {MAX_NESTING} deep, or repeats its parts too often")
        if isinstance(value, dict):
            return {key: self.finished(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self.finished(item, depth + 1) for item in value)
        if callable(value) or (isinstance(value, _Pending) and not isinstance(value.value, np.ndarray)):
            raise ValueError("it is damaged, or holds more than arrays and plain containers")
        return value.value if isinstance(value, _Pending) else value


def _dtype(code: str, *_: Any) -> _Pending:
    if not re.fullmatch(r"b1|[iu][1248]|f[248]|c(8|16)", code):
        kind = "an object array" if code.startswith("O") else f"an array of dtype {printable(code)}"
        raise ValueError(f"it holds {kind}, and only arrays of numbers may load")
    return _Pending(np.dtype(code))


def _keyed(pairs: Any) -> dict[Any, Any]:
    result = {}
    for key, value in pairs:
        # Large integers can be chosen to have one hash.
        if not (isinstance(key, str) or (isinstance(key, int) and abs(key) < 2**60)):
            raise ValueError("it is damaged, or has a key that is neither text nor an integer")
        result[key] = value
    return result
