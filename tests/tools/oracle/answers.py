"""Real Paddle's outputs and gradients for a case."""

import math
import operator

import numpy as np
import paddle

from tests import cases
from tests.cases.table import weights
from tests.tools.oracle import programs

# Paddle's strided views have bugs of their own, and exported models never use them.
paddle.set_flags({"FLAGS_use_stride_kernel": False})
F = paddle.nn.functional


def fused(x, trans_axis, flatten_axis, concat_axis):
    """Paddle's own kernel is GPU-only."""
    moved = [item.transpose(list(trans_axis)) for item in x]
    flat = [t.reshape([math.prod(t.shape[:flatten_axis]), math.prod(t.shape[flatten_axis:])]) for t in moved]
    return paddle.concat(flat, concat_axis)


def _unsqueeze(x, axes, inplace=False, sequential=False):
    axes = np.ravel(axes).tolist()
    # Positions in the output are what Paddle inserts when they are increasing and non-negative.
    return paddle.unsqueeze(x, axes if sequential else sorted(a % (x.ndim + len(axes)) for a in axes))


def _roll_grad(out_grad, shifts, axis=None):
    return paddle.roll(out_grad, [-shift for shift in np.ravel(shifts).tolist()], axis)


def _batch_norm(x, mean, variance, weight=None, bias=None, training=False, *options):
    """With the statistics that Paddle updates in place."""
    out = F.batch_norm(x, mean, variance, weight, bias, training, *options)
    updates = training or options[3:] == (False,)
    return (out, mean, variance) if updates and paddle.in_dynamic_mode() else out


def _embedding(x, weight, *args, **options):
    out = F.embedding(x, weight, *args, **options)
    return (out, weight) if "max_norm" in options else out


def _strided(name):
    """These exist only as strided views."""

    def function(*args):
        paddle.set_flags({"FLAGS_use_stride_kernel": True})
        try:
            return getattr(paddle, name)(*args).contiguous()
        finally:
            paddle.set_flags({"FLAGS_use_stride_kernel": False})

    return function


def _program(expression, *inputs):
    return eval(expression, {"paddle": paddle, "F": F, **dict(zip("xyzw", inputs))})


_NAMESPACES = {"nn": "nn.functional", "vision": "vision.ops", "audio": "audio.functional"}
SUBSTITUTES = cases.SUBSTITUTES | {
    "program": _program,
    "nn.batch_norm": _batch_norm,
    "nn.embedding": _embedding,
    "unsqueeze": _unsqueeze,
    "fusion_transpose_flatten_concat": fused,
    "roll_grad": _roll_grad,
    "unsqueeze_grad": paddle.reshape,
    "stack_grad": paddle.unbind,
    **{name: _strided(name) for name in ("view", "view_as", "narrow", "unfold", "as_strided")},
}


def function_of(name):
    if name in SUBSTITUTES:
        return SUBSTITUTES[name]
    namespace, dot, rest = name.partition(".")
    return operator.attrgetter(_NAMESPACES.get(namespace, namespace) + dot + rest)(paddle)


def weighted_sum(outputs):
    terms = []
    for y in outputs:
        parts = [paddle.real(y), paddle.imag(y)] if y.is_complex() else [y] if y.is_floating_point() else []
        for phase, part in enumerate(parts):
            terms.append((part * paddle.to_tensor(weights(part.shape, phase)).astype(part.dtype)).sum())
    return sum(terms) if terms else None


def answer(case):
    """`y0`, `y1`, ... and, for each input that has one, the gradient `g<position>`."""
    if case.description:
        return programs.answer(case)
    if case.name == "program":
        return {}
    tensors = [paddle.to_tensor(x, stop_gradient=not s.has_gradient) for x, s in zip(case.arrays(), case.specs)]
    args, kwargs = case.filled(tensors)
    outputs = paddle.utils.flatten(function_of(case.name)(*args, **kwargs))
    result = {f"y{n}": y.numpy() for n, y in enumerate(outputs)}
    wanted = {f"g{n}": x for n, (x, s) in enumerate(zip(tensors, case.specs)) if s.has_gradient and x.size}
    if wanted and all(y.size for y in outputs) and not all(y.stop_gradient for y in outputs):
        gradients = paddle.grad(weighted_sum(outputs), list(wanted.values()), allow_unused=True)
        result |= {name: g.numpy() for name, g in zip(wanted, gradients) if g is not None}
    return result
