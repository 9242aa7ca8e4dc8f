"""Pickles of arrays in plain containers, read and written without a second copy of the arrays.

`pickletools` parses the stream, and the opcodes are carried out here. Python's own unpickler, even with its globals
restricted, lets a file allocate any size, hash a tuple of any depth, and hand NumPy a dtype that holds pointers.
"""

import codecs
import math
import os
import pickle
import pickletools
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from jaxops._formats.checkpoint.names import TABLE
from jaxops._graph.graph import MAX_RANK, printable

MAX_OPCODES = 4_000_000  # an array takes about 25
MAX_DEPTH = 32
MAX_INTEGER_BITS = 2039  # a longer one has an opcode that is not read

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = {"BININT", "BININT1", "BININT2", "INT", "LONG1", "BINFLOAT", "BYTEARRAY8", "BINSTRING", "SHORT_BINSTRING"}
_LITERALS |= {"LONG", "FLOAT", "STRING", "UNICODE"}
_LITERALS |= {form.format(kind) for form in ("SHORT_BIN{}", "BIN{}", "BIN{}8") for kind in ("UNICODE", "BYTES")}
_OPCODES = {opcode.code.encode("latin1"): opcode for opcode in pickletools.opcodes}
_LENGTH_BYTES = {"BINBYTES": 4, "BINBYTES8": 8, "BYTEARRAY8": 8, "BINSTRING": 4, "BINUNICODE": 4, "BINUNICODE8": 8}
_LENGTH_BYTES |= {"LONG4": 4}
_CHUNK = 2**16


@dataclass(frozen=True, slots=True)
class _Span:
    """Bytes or text, left in the file until it is known whether an array wants them."""

    stream: IO[bytes]
    start: int
    size: int
    encoding: str | None  # of the file's bytes, where they spell text
    is_text: bool  # or else bytes, which protocol 2 spells as text

    def chunks(self) -> Iterator[bytes]:
        self.stream.seek(self.start)
        for done in range(0, self.size, _CHUNK):
            wanted = min(_CHUNK, self.size - done)
            chunk = self.stream.read(wanted)
            if len(chunk) < wanted:
                raise ValueError("it was truncated while it was being read")
            yield chunk

    def data(self) -> Iterator[bytes]:
        if self.encoding != "utf-8":
            return self.chunks()
        return (text.encode("latin1") for text in codecs.iterdecode(self.chunks(), "utf-8"))

    def value(self) -> str | bytes:
        position = self.stream.tell()
        whole = b"".join(self.chunks() if self.is_text else self.data())
        self.stream.seek(position)
        return whole.decode(str(self.encoding), "surrogatepass") if self.is_text else whole


@dataclass(eq=False, slots=True)
class Stored:
    """An array that is still in the file, which must stay open."""

    shape: tuple[int, ...]
    dtype: np.dtype
    order: Any
    data: _Span | bytes
    values: np.ndarray | None = None

    def read(self) -> np.ndarray:
        if self.values is None:
            self.values = np.empty(self.shape, self.dtype.newbyteorder("="), self.order)
            self.read_into(self.values.reshape(-1, order=self.order))
        return self.values

    def read_into(self, flat: np.ndarray) -> None:
        target, filled = flat.view(np.uint8).data, 0
        for chunk in self.data.data() if isinstance(self.data, _Span) else [self.data]:
            if (filled := filled + len(chunk)) <= len(target):
                target[filled - len(chunk) : filled] = chunk
        if filled != len(target):
            raise ValueError("it is damaged: an array's shape does not match its data")
        if not self.dtype.isnative:
            flat.byteswap(inplace=True)


@dataclass(eq=False, slots=True)
class _Pending:
    """A dtype or an array, which NumPy pickles as an empty object and then its state."""

    value: Any = None


def load(stream: IO[bytes], size: int) -> Any:
    """The value in `stream`, of `size` bytes, with a `Stored` for each array.

    Damage raises a ValueError, a TypeError, a LookupError or an AttributeError.
    """
    machine = _Machine(size)
    for _ in range(MAX_OPCODES):
        code = stream.read(1)
        if (opcode := _OPCODES.get(code)) is None:
            raise ValueError(f"it is damaged, or no pickle (opcode {code!r})" if code else "it is truncated")
        if opcode.name == "STOP":
            (result,) = machine.stack
            return machine.finished(result, 0)
        if opcode.name in _LENGTH_BYTES:
            machine.step(opcode.name, _skipped(stream, size, opcode.name))
        else:
            machine.step(opcode.name, opcode.arg and opcode.arg.reader(stream))
    raise ValueError(f"it has more than {MAX_OPCODES} opcodes")


def _skipped(stream: IO[bytes], size: int, opcode: str) -> _Span | str | bytes:
    length, start = int.from_bytes(stream.read(_LENGTH_BYTES[opcode]), "little"), stream.tell()
    if length > size - start:
        raise ValueError(f"it is truncated or damaged: a value needs {length} bytes, but only {size - start} remain")
    stream.seek(length, os.SEEK_CUR)
    encoding = "utf-8" if "UNICODE" in opcode else "latin1" if opcode == "BINSTRING" else None
    span = _Span(stream, start, length, encoding, encoding is not None)
    return span if length > 255 else span.value()


class _Machine:
    def __init__(self, size: int) -> None:
        self.stack: list[Any] = []
        self.marked: list[list[Any]] = []
        self.memo: dict[int, Any] = {}
        self.literals: dict[_Span, str | bytes] = {}
        # A file may refer to a part of itself again and again, so each copy and each visit is counted.
        self.room, self.visits = 4 * size + 2**20, min(MAX_OPCODES, 4 * size + 2**10)

    def step(self, name: str, argument: Any) -> None:
        stack = self.stack
        match name:
            case "PROTO" | "FRAME":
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
                self.stack.append(items if name == "LIST" else self.keyed(zip(items[::2], items[1::2], strict=True)))
            case "APPEND" | "APPENDS":
                items = self.taken(name == "APPEND")
                list.extend(self.stack[-1], items)
            case "SETITEM" | "SETITEMS":
                items = self.taken(2 * (name == "SETITEM"))
                dict.update(self.stack[-1], self.keyed(zip(items[::2], items[1::2], strict=True)))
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
                return lambda dtype, data: self.array((), dtype, "C", self.resolved(data)).read()[()]
            case "numpy.core.numeric", "_frombuffer":
                return lambda data, dtype, shape, order: self.array(shape, dtype, order, data)
            case "collections", "OrderedDict":
                return lambda pairs=(): self.keyed(self.copied(pairs))
            case "builtins", "tuple":
                return self.copied
            case "builtins", "eval":
                return _static_tensor
            case ("_codecs", "encode") | ("builtins", "bytes"):  # protocol 2 spells bytes as Latin-1 text
                return lambda text="", encoding="latin1": self.encoded(text)
        raise ValueError(f"it refers to {printable(module)}.{printable(name)}, and only arrays and containers may load")

    def copied(self, items: Any = ()) -> tuple[Any, ...]:
        self.spend(8 * len(items))
        return tuple(items)

    def resolved(self, value: Any) -> Any:
        if not isinstance(value, _Span):
            return value
        if value not in self.literals:
            self.spend(value.size)
            self.literals[value] = value.value()
        return self.literals[value]

    def keyed(self, pairs: Any) -> dict[Any, Any]:
        result = {}
        for stored, value in pairs:
            key = self.resolved(stored)
            # Large integers can be chosen to have one hash.
            if not (isinstance(key, str) or (isinstance(key, int) and abs(key) < 2**60)):
                raise ValueError("it is damaged, or has a key that is neither text nor an integer")
            result[key] = value
        return result

    def encoded(self, text: str | _Span) -> bytes | _Span:
        if isinstance(text, _Span):
            self.spend(text.size)
            return replace(text, is_text=False)
        self.spend(len(text))
        return str.encode(text, "latin1")

    def build(self, target: Any, state: Any) -> None:
        if isinstance(target, _Pending) and isinstance(target.value, np.dtype):
            target.value = target.value.newbyteorder(">" if state[1] == ">" else "<")
        elif isinstance(target, _Pending):
            _, shape, dtype, is_fortran, data = state
            target.value = self.array(shape, dtype, "F" if is_fortran is True else "C", data)
        elif isinstance(target, dict) and isinstance(state, dict) and state.keys() == {TABLE}:  # see `StateDict`
            target.update(state)
        else:
            raise ValueError("it is damaged, or sets the state of something other than an array")

    def array(self, shape: Any, pending: _Pending, order: str, data: Any) -> Stored:
        data, dtype = self.encoded(data) if isinstance(data, str) else data, pending.value
        sized = len(shape) <= MAX_RANK and all(type(size) is int and 0 <= size < 2**63 for size in shape)
        if not (sized and isinstance(dtype, np.dtype) and isinstance(data, _Span | bytes) and order in ("C", "F")):
            raise ValueError("it is damaged: an array has no proper shape, dtype or data")
        needed = math.prod(shape) * dtype.itemsize
        if needed > (data.size if isinstance(data, _Span) else len(data)):  # reading checks the exact size
            raise ValueError("it is damaged: an array's shape does not match its data")
        self.spend(data.size if isinstance(data, _Span) else needed)
        return Stored(tuple(shape), dtype, order, data)

    def finished(self, value: Any, depth: int) -> Any:
        self.visits -= 1
        if depth > MAX_DEPTH or self.visits < 0:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep, or repeats its parts too often")
        if isinstance(value, dict):
            return {key: self.finished(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self.finished(item, depth + 1) for item in value)
        if callable(value) or (isinstance(value, _Pending) and not isinstance(value.value, Stored)):
            raise ValueError("it is damaged, or holds more than arrays and plain containers")
        return value.value if isinstance(value, _Pending) else self.resolved(value)


def _static_tensor(*arguments: Any) -> _Pending:
    """Paddle pickles a static program's tensor as `eval("data", {"data": array})`. Nothing is evaluated here."""
    match arguments:
        case "data", {"data": _Pending() as array}:
            return array
    raise ValueError("it refers to builtins.eval, and only arrays and containers may load")


def _dtype(code: str, *_: Any) -> _Pending:
    if not re.fullmatch(r"b1|[iu][1248]|f[248]|c(8|16)", code):
        kind = "an object array" if code.startswith("O") else f"an array of dtype {printable(code)}"
        raise ValueError(f"it holds {kind}, and only arrays of numbers may load")
    return _Pending(np.dtype(code))


def dumped(value: Any, hollow: bool = False) -> Iterator[Any]:
    """The chunks of a pickle of plain containers, literals, and arrays in C order.

    Python's pickler would copy each array, and name a module of NumPy 2 that is not in the NumPy 1 of Paddle 2.
    A `hollow` pickle has the same opcodes, but its arrays are empty.
    """
    seen: dict[int, int] = {}

    def literal(item: Any) -> bytes:
        return pickle.dumps(item, 3)[2:-1]  # without its PROTO and STOP

    def chunks(item: Any) -> Iterator[Any]:
        if isinstance(item, dict):
            yield pickle.EMPTY_DICT + pickle.MARK
            yield from (chunk for pair in item.items() for part in pair for chunk in chunks(part))
            yield pickle.SETITEMS
        elif isinstance(item, list | tuple):
            yield pickle.MARK
            yield from (chunk for part in item for chunk in chunks(part))
            yield pickle.LIST if isinstance(item, list) else pickle.TUPLE
        elif isinstance(item, np.generic):
            yield b"cnumpy.core.multiarray\nscalar\n" + literal((item.dtype, item.tobytes())) + pickle.REDUCE
        elif not isinstance(item, np.ndarray):
            yield literal(item)
        elif id(item) in seen:
            yield pickle.LONG_BINGET + struct.pack("<I", seen[id(item)])
        else:
            seen[id(item)] = slot = 256 + len(seen)  # the literals use the first few
            if hollow and item.ndim:
                item = np.empty((0,) * item.ndim, item.dtype)
            yield literal(np.ndarray) + literal(((0,), "b")) + pickle.REDUCE + pickle.MARK + literal(1)
            yield literal(item.shape) + literal(item.dtype) + pickle.NEWFALSE
            yield from (pickle.BINBYTES8 + struct.pack("<Q", item.nbytes), item.reshape(-1).view(np.uint8))
            yield pickle.TUPLE + pickle.BUILD + pickle.LONG_BINPUT + struct.pack("<I", slot)

    yield pickle.PROTO + b"\4"
    yield from chunks(value)
    yield pickle.STOP
