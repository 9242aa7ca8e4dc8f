"""Activations: each at its kinks, and draws over their arguments."""

import dataclasses

from tests.cases.dice import drawn
from tests.cases.table import B, call, exactly, f, i, op, program, refused

KINKS = exactly([-1, -0.5, 0, 0.5, 1])
wide = f(B, 5, low=-8, high=8)
image = f(B, 4, 2, 3)

_PLAIN = ("log_sigmoid", "logsigmoid", "mish", "softsign", "tanhshrink", "selu", "celu", "swish", "tanh")
_KINKED = ("relu", "leaky_relu", "elu", "hardtanh", "hardshrink", "softshrink", "thresholded_relu")
_OPS = "celu elu gelu hard_shrink hard_sigmoid hard_swish logsigmoid mish relu relu6 selu sigmoid silu softshrink"
_OPS += " softsign stanh swish tanh_shrink thresholded_relu log_softmax"

CASES = [
    *(call(f"nn.{name}", wide) for name in _PLAIN),
    *(call(f"nn.{name}", KINKS).at_kink() for name in _KINKED),
    *(op(name, f(5, low=-8, high=8)) for name in _OPS.split()),
    op("brelu", wide, t_min=-1.0, t_max=4.0),
    call("nn.celu", wide, -2.0),
    call("nn.silu", f(B, 3, dtype="complex64")).full_width(),
    call("nn.softsign", f(B, 3, dtype="complex64", differentiate=False)).full_width(),
    call("nn.sigmoid", i(B, 3)),
    call("nn.softmax", f()),
    call("nn.glu", image, 1),
    call("nn.swiglu", f(B, 6)),
    op("swiglu", {"x": wide, "y": wide}),
    call("nn.maxout", exactly([[[[1]], [[1]], [[0]], [[2]]]]), 2).at_kink(),
    op("maxout", image, groups=3, axis=-1),
    call("nn.rrelu", KINKS, 0.1, 0.3, False).at_kink(),
    op("rrelu", wide, is_test=True),
    call("nn.gumbel_softmax", f(), hard=True).unexported(),
    program("paddle.stanh(x, 0.5, 2.0)", wide),
]

REFUSALS = [
    refused(call("nn.celu", wide, 0), ValueError, "`alpha`"),
    refused(call("nn.softshrink", wide, -1), ValueError, "`threshold`", "-1"),
    refused(call("nn.elu", i(2)), TypeError, "`x`", "int32"),
    refused(call("nn.softmax", wide, 2), ValueError, "`axis`", "got 2"),
    refused(call("nn.glu", wide), ValueError, "`x`", "even"),
    refused(call("nn.maxout", image, 3), ValueError, "`groups`", "4 channels"),
    refused(call("nn.rrelu", wide), TypeError, "`key`"),
    refused(call("nn.rrelu", wide, 0.5, 0.2), ValueError, "`upper`"),
    refused(call("nn.gumbel_softmax", wide), TypeError, "`key`"),
    refused(call("nn.gumbel_softmax", wide, 0), ValueError, "`temperature`"),
]


def anything(d):
    return f(*d.shape(0, 3), low=-8, high=8)


@drawn
def rectifier(d):
    name, options = d.pick(
        ("relu", ()),
        ("relu6", ()),
        ("leaky_relu", (d.pick(0.01, 0.2, 1.5, -0.5),)),
        ("elu", (d.pick(1.0, 0.2, -0.5),)),
        ("hardtanh", (d.pick(-1.0, 0.5), d.pick(1.0, 3.0))),
        ("thresholded_relu", (d.pick(1.0, -2.0), d.pick(0.0, 0.5))),
        ("hardshrink", (d.pick(0.5, 3.0, -1.0),)),
        ("hardsigmoid", (d.pick(0.2, 0.1), d.pick(0.5, 0.3))),
    )
    return call(f"nn.{name}", anything(d), *options)


@drawn
def gate(d):
    return call(f"nn.{d.pick('sigmoid', 'silu', 'swish', 'hardswish', 'mish')}", anything(d))


@drawn
def softplus(d):
    return call("nn.softplus", anything(d), d.pick(1, 2.0, 0.5, -1.0), d.pick(20, 3.0))


@drawn
def softmax(d):
    x = f(B, *d.shape(0, 3), low=-8, high=8)
    axis, dtype = d.axis(len(x.shape)), d.pick(None, "float32")
    return dataclasses.replace(call("nn.softmax", x, axis, dtype).full_width(), smooth=not dtype)  # a cast rounds


@drawn
def log_softmax(d):
    x = f(B, *d.shape(0, 3), low=-8, high=8)
    return call("nn.log_softmax", x, d.axis(len(x.shape)))
