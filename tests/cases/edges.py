"""The table's calls of public functions, made again with empty and 0-d inputs, and the form of Paddle's answers."""

import dataclasses
import functools
import gzip
import json

import numpy as np

from tests.cases import EDGE_CASES, FAMILIES


def _shapes(shapes):
    """Axes of one size are emptied together, and so is one axis of all the inputs that have one shape."""
    for size in sorted({n for shape in shapes for n in shape}):
        yield [tuple(0 if n == size else n for n in shape) for shape in shapes]
    for axis in range(len(first := shapes[0])):
        yield [(*shape[:axis], 0, *shape[axis + 1 :]) if shape == first else shape for shape in shapes]
    yield [(0,) * len(shape) for shape in shapes]
    yield [()] * len(shapes)
    for chosen in range(min(len(shapes), 3)):
        yield [() if n == chosen else shape for n, shape in enumerate(shapes)]


def _variants(case):
    if case.specs:
        shapes = [tuple(map(int, spec.shape)) for spec in case.specs]
        for changed in _shapes(shapes):
            if changed != shapes:
                args, kwargs = case.filled(dataclasses.replace(s, shape=new) for s, new in zip(case.specs, changed))
                yield dataclasses.replace(case, args=args, kwargs=kwargs)
    elif case.args and type(first := case.args[0]) in (int, list):  # a function that makes an array, of this size
        for size in [0] if type(first) is int else [[], [0, *first[1:]]]:
            yield dataclasses.replace(case, args=(size, *case.args[1:]))


@functools.cache
def edges(family):
    """By key, each call and the row that it comes from."""
    rows = [case for case in FAMILIES[family].values() if not case.description and case.name != "program"]
    found = {case.key: (case, row) for row in (*rows, *EDGE_CASES[family]) for case in _variants(row)}
    return found | {row.key: (row, row) for row in EDGE_CASES[family]}


def packed(array, is_set=True):
    """An output as its dtype, shape and values: one if all are alike, and None if Paddle left them unset."""
    values = np.ravel(array)
    alike = values.tobytes() == values[:1].tobytes() * values.size
    return [array.dtype.name, array.shape, values[: 1 if alike else None].tobytes().hex() if is_set else None]


def unpacked(dtype, shape, values):
    """The output, and whether its values count."""
    if values is None:
        return np.zeros(shape, dtype), False
    return np.resize(np.frombuffer(bytes.fromhex(values), dtype), shape), True


def read(path):
    """By key, Paddle's packed outputs, or None where it rejected, crashed or hung."""
    return json.loads(gzip.decompress(path.read_bytes()))


def write(path, answers):
    path.write_bytes(gzip.compress(json.dumps(answers, separators=(",", ":")).encode(), mtime=0))
