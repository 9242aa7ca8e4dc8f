"""Paddle's answers to calls with empty and 0-d inputs."""

import ctypes

import numpy as np
import paddle

from tests.cases import edges
from tests.tools.oracle import answers
from tests.tools.oracle.forks import forked

_M_PERTURB, _FRESH_BYTE = -6, 0x7B


def _answer(case):
    ctypes.CDLL(None).mallopt(_M_PERTURB, _FRESH_BYTE ^ 0xFF)  # so that memory which no kernel wrote can be told
    args, kwargs = case.filled([paddle.to_tensor(x) for x in case.arrays()])
    outputs = paddle.utils.flatten(answers.function_of(case.name)(*args, **kwargs))
    arrays = [np.asarray(y) for y in outputs if y is not None]
    return [edges.packed(y, bytes([_FRESH_BYTE]) * max(y.itemsize, 2) not in y.tobytes()) for y in arrays]


def record(family, path, keep):
    old = edges.read(path) if keep and path.exists() else {}
    paddle.to_tensor([1.0]).sum()  # the first op is slow, so the children should not each run it
    asked = edges.edges(family).items()
    edges.write(path, {key: old[key] if key in old else forked(_answer, case, seconds=5) for key, (case, _) in asked})
