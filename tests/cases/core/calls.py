"""Calls of the six core ops and their grad ops."""

import numpy as np

from tests.cases.dice import drawn
from tests.cases.table import B, call, exactly, f, i, refused

FUSED = "fusion_transpose_flatten_concat"
NHWC = (0, 2, 3, 1)

CASES = [
    call("roll", f(B, 5), 1, axis=0),
    call("roll", f(B, 3), [-4], axis=[]),
    call("roll", f(B, 5), [1, 3], axis=[1, -1]),
    call("roll", i(B, 3), 2**32 + 1, axis=1),
    call("roll", f(B, 5, 3), exactly([-7, 4], "int32"), axis=[1, 2]),
    call("roll", f(), 3),
    call("roll", f(0, 3), 1, axis=1),
    call("roll_grad", f(B, 4, 5), [1, -2], axis=[1, 2]),
    call("unsqueeze", f(B, 3), [-2, -1]),
    call("unsqueeze", i(B, 3), [2, -4, 1], sequential=True),
    call("unsqueeze", i(), [1, 0], inplace=True),
    call("unsqueeze_grad", f(1, 1, 3, 1), (1, 3)),
    call("stack", [f(B, 3)] * 3, 1),
    call("stack", [i(), i()], -1),
    call("stack", [i(0, 3)] * 2, 1),
    call("stack_grad", f(B, 8), -1),
    call("as_complex", f(B, 3, 2)).full_width(),
    call("as_real", f(B, 3, dtype="complex64")),
    call(FUSED, [f(B, 4, 3, 3), f(B, 6, 2, 2), f(B, 6, 1, 1)], NHWC, 1, 1),
    call(FUSED, [i(3, 4, 6, 2), i(6, 2, 3, 5)], NHWC, 2, 1),
    call(FUSED, [i(2, 3), i(4, 5)], (1, 0), 2, 0),
]


@drawn
def core_call(dice):
    shape = dice.shape()
    x, rank = f(*shape), len(shape)
    rolled = [dice.axis(rank) for _ in range(dice.between(1, 3))]
    inserted = [dice.axis(rank + 1 + n) for n in range(dice.between(1, 3))]
    order = sorted(range(rank), key=lambda _: dice.random())
    return dice.pick(
        call("roll", x, dice.several(len(rolled), -12, 12), axis=rolled),
        call("roll", x, dice.between(-99, 99)),
        call("unsqueeze", x, dice.axis(rank + 1)),
        call("unsqueeze", x, inserted, sequential=True),
        call("stack", [x] * dice.between(1, 10), axis=dice.axis(rank + 1)),
        call("as_complex", f(*shape[1:], 2)).full_width(),
        call("as_real", f(*shape[1:], dtype="complex64")),
        call(FUSED, [x] * dice.between(1, 3), order, dice.between(0, rank), dice.pick(0, 1)),
    )


x, image = f(2, 3), f(2, 3, 4, 5)
REFUSALS = [
    refused(call("roll", x, [1, 2]), ValueError, "`shifts`", "one shift", "got 2"),
    refused(call("roll", x, [1, 2], axis=1), ValueError, "`shifts`", "jax.vmap"),
    refused(call("roll", x, i(2), axis=1), ValueError, "`shifts`", "jax.vmap"),
    refused(call("roll", x, 1, axis=(0, 1)), ValueError, "`shifts`", "(0, 1)", "got 1"),
    refused(call("roll", x, [], axis=[]), ValueError, "`shifts`", "got 0"),
    refused(call("roll", x, 1, axis=2), ValueError, "`axis`", "[-2, 1]", "got 2"),
    refused(call("roll", x, 1, axis=-3), ValueError, "`axis`", "got -3"),
    refused(call("roll", f(0, 3), 1, axis=2), ValueError, "`axis`"),
    refused(call("roll", f(), 1, axis=0), ValueError, "`axis`", "0-d"),
    refused(call("roll", x, 1.0), TypeError, "`shifts`", "integers", "1.0"),
    refused(call("roll", x, True), TypeError, "`shifts`", "True"),
    refused(call("roll", x, None), TypeError, "`shifts`", "None"),
    refused(call("roll", x, f()), TypeError, "`shifts`", "float32"),
    refused(call("roll", x, f(1, dtype="bool")), TypeError, "`shifts`", "bool"),
    refused(call("roll", x, i(1, 1)), ValueError, "`shifts`", "(1, 1)"),
    refused(call("roll", x, [[1]]), TypeError, "`shifts`", "[1]"),
    refused(call("roll", x, 1, axis=1.0), TypeError, "`axis`", "1.0"),
    refused(call("roll", [1, 2], 1), TypeError, "`x`", "[1, 2]"),
    refused(call("roll", np.array(["a"]), 1), TypeError, "`x`", "numbers"),
    refused(call("roll", np.array([2**40]), 1), ValueError, "`x`", str(2**40), "jax_enable_x64"),
    refused(call("roll", np.ones(2, ">f4"), 1), TypeError, "`x`", ">f4"),
    refused(call("roll_grad", x, [1, 2]), ValueError, "`shifts`"),
    refused(call("unsqueeze", x, [0, 0]), ValueError, "`axes`", "distinct", "(0, 0)"),
    refused(call("unsqueeze", x, [3, -1]), ValueError, "`axes`", "distinct"),
    refused(call("unsqueeze", x, [3, 0], sequential=True), ValueError, "`axes`", "[-3, 2]", "got 3"),
    refused(call("unsqueeze", x, axis=[1, 0]), ValueError, "`axis`", "sequential=True", "(1, 2, 1, 3)", "(1, 1, 2, 3)"),
    *(refused(call("unsqueeze", x, axis=a), ValueError, "`axis`", "sequential") for a in ([-2, -1], [3, 0], [0, 0])),
    refused(call("unsqueeze", x, axis=[0, 7]), ValueError, "`axis`", "got 7"),
    refused(call("unsqueeze", x, axis=3), ValueError, "`axis`", "[-3, 2]", "got 3"),
    refused(call("unsqueeze", x, 0, axis=1), TypeError, "`axis`", "`axes`"),
    refused(call("unsqueeze", x), TypeError, "`axes`"),
    refused(call("unsqueeze", x, 3), ValueError, "`axes`", "got 3"),
    refused(call("unsqueeze", x, -4), ValueError, "`axes`", "got -4"),
    refused(call("unsqueeze", x, 2**32), ValueError, "`axes`", str(2**32)),
    refused(call("unsqueeze", x, range(8)), ValueError, "`axes`", "at most 9", "got 10"),
    refused(call("unsqueeze", x, "0"), TypeError, "`axes`", "'0'"),
    refused(call("unsqueeze", x, None), TypeError, "`axes`", "None"),
    refused(call("unsqueeze", x, 0, inplace="yes"), TypeError, "`inplace`", "'yes'"),
    refused(call("unsqueeze_grad", f(1, 2, 3), (3, 2)), ValueError, "`x_shape`", "(3, 2)"),
    refused(call("unsqueeze_grad", f(1, 2, 3), (2,)), ValueError, "`x_shape`", "(2,)"),
    refused(call("unsqueeze_grad", x, (1, 2, 3)), ValueError, "`x_shape`"),
    refused(call("stack", []), ValueError, "`x`", "at least one"),
    refused(call("stack", x), TypeError, "`x`", "list or tuple"),
    refused(call("stack", [x, f(3, 2)]), ValueError, "`x[1]`", "(2, 3)", "(3, 2)"),
    refused(call("stack", [x, f(2)]), ValueError, "`x[1]`", "(2,)"),
    refused(call("stack", [x, i(2, 3)]), TypeError, "`x`", "float32", "int32"),
    refused(call("stack", [i(), 1.5]), TypeError, "`x`", "one dtype"),
    refused(call("stack", [i(dtype="int8"), 300]), ValueError, "`x[1]`", "int8", "300"),
    refused(call("stack", [x, None]), TypeError, "`x[1]`", "None"),
    refused(call("stack", [x], 3), ValueError, "`axis`", "[-3, 2]", "got 3"),
    refused(call("stack", [x], -4), ValueError, "`axis`", "got -4"),
    refused(call("stack", [x], (0, 1)), TypeError, "`axis`", "one integer"),
    refused(call("stack_grad", x, 2), ValueError, "`axis`", "got 2"),
    refused(call("stack_grad", f()), ValueError, "`axis`", "0-d"),
    refused(call("stack_grad", f(0, 3)), ValueError, "`out_grad`", "(0, 3)"),
    refused(call("as_complex", x), ValueError, "`x`", "last dimension of 2", "(2, 3)"),
    refused(call("as_complex", f()), ValueError, "`x`", "at least 1"),
    refused(call("as_complex", i(2)), TypeError, "`x`", "int32"),
    refused(call("as_complex", f(2, dtype="float16")), TypeError, "`x`", "float16"),
    refused(call("as_complex", f(2, dtype="complex64")), TypeError, "`x`", "complex64"),
    refused(call("as_real", x), TypeError, "`x`", "complex", "float32"),
    refused(call(FUSED, [], NHWC, 1, 1), ValueError, "`x`", "at least one"),
    refused(call(FUSED, image, NHWC, 1, 1), TypeError, "`x`", "list or tuple"),
    refused(call(FUSED, [image, i(2, 3, 4, 5)], NHWC, 1, 1), TypeError, "`x`", "int32"),
    refused(call(FUSED, [f(*[1] * 7)], range(7), 1, 1), ValueError, "`x[0]`", "at most 6"),
    refused(call(FUSED, [image], (0, 1, 2), 1, 1), ValueError, "`trans_axis`", "(0, 1, 2)"),
    refused(call(FUSED, [image], (0, 1, 1, 2), 1, 1), ValueError, "`trans_axis`", "permutation"),
    refused(call(FUSED, [image], (0, 1, 2, -1), 1, 1), ValueError, "`trans_axis`", "permutation"),
    refused(call(FUSED, [image, x], NHWC, 1, 1), ValueError, "`trans_axis`", "x[1]"),
    refused(call(FUSED, [image], NHWC, 5, 1), ValueError, "`flatten_axis`", "[0, 4]", "got 5"),
    refused(call(FUSED, [image], NHWC, -1, 1), ValueError, "`flatten_axis`", "got -1"),
    refused(call(FUSED, [image], NHWC, 1, 2), ValueError, "`concat_axis`", "got 2"),
    refused(call(FUSED, [image], NHWC, 1, -1), ValueError, "`concat_axis`", "got -1"),
    refused(call(FUSED, [image, f(3, 3, 4, 5)], NHWC, 1, 1), ValueError, "`x[1]`", "2 rows", "(3, 60)"),
    refused(call(FUSED, [image], NHWC, 1, 1, implementation="cudnn"), ValueError, "`implementation`", "cudnn"),
]
