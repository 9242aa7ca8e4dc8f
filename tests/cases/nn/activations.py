"""Activations: each at its kinks, and draws over their arguments."""

import dataclasses

from tests.cases.dice import drawn
from tests.cases.table import BATCH, array, call, exactly, int_array, invalid, op, program

KINKS = exactly([-1, -0.5, 0, 0.5, 1])
wide = array(BATCH, 5, low=-8, high=8)
image = array(BATCH, 4, 2, 3)

_PLAIN = ("log_sigmoid", "logsigmoid", "mish", "softsign", "tanhshrink", "selu", "celu", "swish", "tanh")
_KINKED = ("relu", "leaky_relu", "elu", "hardtanh", "hardshrink", "softshrink", "thresholded_relu")
_OPS = "celu elu gelu hard_shrink hard_sigmoid hard_swish logsigmoid mish relu relu6 selu sigmoid silu softshrink"
_OPS += " softsign stanh swish tanh_shrink thresholded_relu log_softmax"

CASES = [
    *(call(f"nn.{name}", wide) for name in _PLAIN),
    *(call(f"nn.{name}", KINKS).at_kink() for name in _KINKED),
    *(op(name, array(5, low=-8, high=8)) for name in _OPS.split()),
    op("brelu", wide, t_min=-1.0, t_max=4.0),
    call("nn.celu", wide, -2.0),
    call("nn.silu", array(BATCH, 3, dtype="complex64")).full_width(),
    call("nn.softsign", array(BATCH, 3, dtype="complex64", differentiate=False)).full_width(),
    call("nn.sigmoid", int_array(BATCH, 3)),
    call("nn.softmax", array()),
    call("nn.glu", image, 1),
    call("nn.swiglu", array(BATCH, 6)),
    op("swiglu", {"x": wide, "y": wide}),
    call("nn.maxout", exactly([[[[1]], [[1]], [[0]], [[2]]]]), 2).at_kink(),
    op("maxout", image, groups=3, axis=-1),
    call("nn.rrelu", KINKS, 0.1, 0.3, False).at_kink(),
    op("rrelu", wide, is_test=True),
    call("nn.gumbel_softmax", array(), hard=True).unexported(),
    program("paddle.stanh(x, 0.5, 2.0)", wide),
]

INVALID_CALLS = [
    invalid(call("nn.celu", wide, 0), ValueError, "`alpha`"),
    invalid(call("nn.softshrink", wide, -1), ValueError, "`threshold`", "-1"),
    invalid(call("nn.elu", int_array(2)), TypeError, "`x`", "int32"),
    invalid(call("nn.softmax", wide, 2), ValueError, "`axis`", "got 2"),
    invalid(call("nn.glu", wide), ValueError, "`x`", "even"),
    invalid(call("nn.maxout", image, 3), ValueError, "`groups`", "4 channels"),
    invalid(call("nn.rrelu", wide), TypeError, "`key`"),
    invalid(call("nn.rrelu", wide, 0.5, 0.2), ValueError, "`upper`"),
    invalid(call("nn.gumbel_softmax", wide), TypeError, "`key`"),
    invalid(call("nn.gumbel_softmax", wide, 0), ValueError, "`temperature`"),
]


def anything(dice):
    return array(*dice.shape(0, 3), low=-8, high=8)


@drawn
def rectifier(dice):
    name, options = dice.pick(
        ("relu", ()),
        ("relu6", ()),
        ("leaky_relu", (dice.pick(0.01, 0.2, 1.5, -0.5),)),
        ("elu", (dice.pick(1.0, 0.2, -0.5),)),
        ("hardtanh", (dice.pick(-1.0, 0.5), dice.pick(1.0, 3.0))),
        ("thresholded_relu", (dice.pick(1.0, -2.0), dice.pick(0.0, 0.5))),
        ("hardshrink", (dice.pick(0.5, 3.0, -1.0),)),
        ("hardsigmoid", (dice.pick(0.2, 0.1), dice.pick(0.5, 0.3))),
    )
    return call(f"nn.{name}", anything(dice), *options)


@drawn
def gate(dice):
    return call(f"nn.{dice.pick('sigmoid', 'silu', 'swish', 'hardswish', 'mish')}", anything(dice))


@drawn
def softplus(dice):
    return call("nn.softplus", anything(dice), dice.pick(1, 2.0, 0.5, -1.0), dice.pick(20, 3.0))


@drawn
def softmax(dice):
    x = array(BATCH, *dice.shape(0, 3), low=-8, high=8)
    axis, dtype = dice.axis(len(x.shape)), dice.pick(None, "float32")
    return dataclasses.replace(call("nn.softmax", x, axis, dtype).full_width(), smooth=not dtype)  # a cast rounds


@drawn
def log_softmax(dice):
    x = array(BATCH, *dice.shape(0, 3), low=-8, high=8)
    return call("nn.log_softmax", x, dice.axis(len(x.shape)))
