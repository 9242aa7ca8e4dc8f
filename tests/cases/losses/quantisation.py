"""The ops of quantised models. Out of training Paddle leaves their scales unwritten, so most rows train."""

from tests.cases.dice import drawn
from tests.cases.table import BATCH, array, exactly, int_array, invalid, op, program
from tests.cases.vision.detection import fixed


def scales(*shape):
    return fixed(*shape, low=0.5, high=1.5)


X, ZERO = fixed(BATCH, 3, 4), exactly([0], "int32")
HALVES = exactly([-7, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 7], differentiate=False)
HISTORY = {"InAccum": scales(1), "InState": scales(1)}
LINEAR = {"X": X, "Scale": scales(3), "ZeroPoint": ZERO}
TRAINING = {"X": X, "Scale": scales(1), "ZeroPoint": ZERO} | HISTORY


@drawn
def fake_quantize(dice):
    back, options = dice.pick("", "dequantize_"), {"bit_length": dice.pick(4, 8), "round_type": dice.pick(0, 1)}
    x = array(BATCH, 3, 4, differentiate=bool(back))
    return dice.pick(
        op(f"fake_quantize_{back}abs_max", x, **options),
        op(f"fake_channel_wise_quantize_{back}abs_max", x, quant_axis=dice.pick(0, 1), **options),
        op(f"fake_quantize_{back}moving_average_abs_max", {"X": x, "InScale": scales(1)} | HISTORY, **options),
    )


CASES = [
    *(op("fake_quantize_abs_max", HALVES, bit_length=4, round_type=n) for n in (0, 1)),
    op("fake_quantize_abs_max", exactly([0, 0], differentiate=False)),
    op("fake_quantize_dequantize_abs_max", array(BATCH, 5), bit_length=4),
    op("fake_channel_wise_quantize_abs_max", X, quant_axis=1),
    op("fake_channel_wise_quantize_dequantize_abs_max", array(BATCH, 3, 4), round_type=0),
    op("fake_quantize_moving_average_abs_max", {"X": X, "InScale": scales(1)} | HISTORY, round_type=0),
    op("fake_quantize_dequantize_moving_average_abs_max", {"X": array(BATCH, 5), "InScale": scales(1)} | HISTORY),
    op("moving_average_abs_max_scale", {"X": array(BATCH, 5)} | HISTORY, moving_rate=0.7),
    op("fake_quantize_range_abs_max", {"X": X, "InScale": scales(1), "Iter": exactly([0], "int64")}, window_size=1),
    op("fake_dequantize_max_abs", {"X": X, "Scale": scales(1)}, max_range=127.0),
    op("fake_channel_wise_dequantize_max_abs", {"X": X, "Scales": [scales(3)]}, quant_axis=1),
    op("fake_channel_wise_dequantize_max_abs", {"X": X, "Scales": [scales(3), scales(1)]}, quant_bits=[8, 4]),
    op(
        "fake_channel_wise_dequantize_max_abs",
        {"X": X, "Scales": [scales(4), scales(1)]},
        quant_bits=[8, 8],
        x_num_col_dims=2,
    ),
    op("quantize_linear", TRAINING, quant_axis=-1, is_test=False),
    op(
        "quantize_linear",
        TRAINING | {"InAccum": fixed(1, low=4, high=5)},
        quant_axis=-1,
        is_test=False,
        qmin=-448,
        qmax=448,
    ),
    op("dequantize_linear", LINEAR, quant_axis=1, bit_length=4, qmin=-8, qmax=7),
    op("dequantize_linear", LINEAR | {"X": int_array(BATCH, 3, dtype="int8"), "Scale": scales(1)}, quant_axis=-1),
    *(
        program(f"paddle._C_ops.{expression}, y + z, w * w", X, scales(1), scales(3), ZERO)
        for expression in (
            "fake_quantize_abs_max(x, 4, 0)",
            "fake_quantize_dequantize_abs_max(x, 4, 0)",
            "fake_channel_wise_quantize_abs_max(x, 4, 1, 1, False)",
            "fake_channel_wise_quantize_dequantize_abs_max(x, 4, 1, 1)",
            "fake_quantize_moving_average_abs_max(x, y, y + 1, y + 2, 0.9, 4, True, 0)[0]",
            "fake_quantize_dequantize_moving_average_abs_max(x, y, y + 1, y + 2, 0.9, 4, True, 1)[0]",
            "fake_quantize_range_abs_max(x, y, None, 5, 4, True, 1)[0]",
            "fake_dequantize_max_abs(x, y, 7.0)",
            "fake_channel_wise_dequantize_max_abs(x, [z, y], [8, 4], 0, 1)",
            "quantize_linear(x, z, w, y + 1, y + 2, 1, 4, -8, 7, 0, True, False)[0]",
            # Paddle's PIR runs the quantising kernel for this one, so only an observer can be compared.
            "dequantize_linear(x, z, w, y + 1, y + 2, 1, 8, -128, 127, 0, True, True)[0]",
        )
    ),
]

INVALID_CALLS = [
    invalid(op("quantize_linear", LINEAR, quant_axis=2), ValueError, "`Scale`", "4 numbers"),
    invalid(op("fake_quantize_abs_max", X, bit_length=99), ValueError, "`bit_length`", "99"),
    invalid(op("fake_channel_wise_dequantize_max_abs", {"X": X, "Scales": [X] * 3}), ValueError, "1 or 2"),
]

UNCOMPARED = {
    f"dequantize_linear.{slot}": "Paddle leaves it unwritten" for slot in ("OutState", "OutAccum", "OutScale")
}
