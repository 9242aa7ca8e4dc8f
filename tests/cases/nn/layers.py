"""Products, rescalings, rearrangements and sequences."""

from tests.cases.dice import drawn
from tests.cases.table import BATCH, array, call, exactly, int_array, invalid, op, program

x, image, heads = array(BATCH, 3), array(BATCH, 4, 2, 2), array(BATCH, 3, 2, 4)
fixed = array(4, low=0.5, differentiate=False)
lengths = exactly([3, 1, 0], "int64")
chain = {"Input": array(3, 4, 5, differentiate=False), "Transition": array(5, 5, differentiate=False)}
beams = int_array(4, BATCH, 3, dtype="int64"), int_array(4, BATCH, 3, low=0, high=3, dtype="int64")

CASES = [
    call("nn.bilinear", x, array(BATCH, 2), array(4, 3, 2), array(1, 4)),
    op("bilinear_tensor_product", {"X": x, "Y": array(BATCH, 2), "Weight": array(4, 3, 2)}),
    program("paddle._C_ops.linear_v2(x, y, z, True)", x, array(2, 3), array(2)),
    call("nn.scaled_dot_product_attention", heads, heads, heads, is_causal=True),
    call("nn.normalize", exactly([[0, 0], [0.01, 0], [3, 4]], differentiate=False), epsilon=0.1).at_kink(),
    call("nn.cosine_similarity", x, array(1, 3)),
    call("nn.cosine_similarity", exactly([[0, 0], [3, 4]]), array(2, 2), eps=0.1).at_kink(),
    call("nn.pairwise_distance", x, array(3), 3.0, keepdim=True),
    call("nn.local_response_norm", array(BATCH, 5, 2, 3), 4, 0.5),
    call("nn.local_response_norm", array(BATCH, 2, 5), 3, 0.5, 0.6, 2.0, "NLC"),
    op("lrn", image, n=3, alpha=0.5, data_format="NCHW"),
    op("affine_channel", {"X": image, "Scale": array(4), "Bias": array(4)}, data_layout="NCHW"),
    op("affine_channel", {"X": image, "Scale": array(2), "Bias": array(2)}),
    program("paddle._C_ops.affine_channel(x, y, z, 'NHWC')", image, array(2), array(2)),
    op("spectral_norm", {"Weight": array(2, 4, 2, differentiate=False), "U": fixed, "V": fixed}, dim=1, power_iters=2),
    program("paddle._C_ops.spectral_norm(x, y, z, 0, 1, 1e-12)", array(4, 2, 2), array(4), array(4)),
    program(
        "paddle._C_ops.rnn(x, [y], [z, z, w, w], None, paddle.zeros([1], 'uint8'), "
        "0.0, False, 2, 2, 1, 'GRU', 0, True)[0]",
        *(array(3, 1, 2), array(1, 1, 2), array(6, 2), array(6)),
    ),
    program("paddle._C_ops.shuffle_channel(x, 2)", image),
    call("nn.zeropad2d", image, [1, 0, 2, 1]),
    call("nn.pixel_unshuffle", image, 2),
    call("nn.channel_shuffle", array(BATCH, 1, 2, 6), 3, "NHWC"),
    call("nn.temporal_shift", array(6, 2, 1, 10), 3, 0.3, data_format="NHWC"),
    op("temporal_shift", array(4, 4, 1, 2), seg_num=2),
    op(
        "fold",
        array(BATCH, 4, 4),
        output_sizes=[3, 3],
        kernel_sizes=[2, 2],
        strides=[1, 1],
        paddings=[0] * 4,
        dilations=[1, 1],
    ),
    call("nn.one_hot", int_array(BATCH, 3, low=0, high=4, dtype="int64"), 4),
    call("nn.dropout", x, 1.0).unexported(),
    call("nn.dropout1d", x, 0.3, False),
    call("nn.dropout2d", image, 0.3, False),
    call("nn.dropout3d", array(BATCH, 1, 2, 1, 2), 0.3, False),
    call("nn.alpha_dropout", x, 1.0),
    call("nn.feature_alpha_dropout", x, 0.3, False),
    call("nn.sequence_mask", int_array(BATCH, 2, low=0, high=5), 3, "float32"),
    call("nn.sequence_mask", lengths).eagerly().unexported(),
    op("sequence_mask", lengths, maxlen=4, out_dtype=3),
    op("sequence_mask", lengths, out_dtype=0).eagerly(),
    op("viterbi_decode", chain | {"Length": lengths}).eagerly(),
    op("viterbi_decode", chain | {"Length": exactly([2, 4, 1], "int64")}, include_bos_eos_tag=False),
    program("paddle.text.viterbi_decode(x, y, z)", *chain.values(), exactly([2, 4, 1], "int64")),
    call("nn.gather_tree", *beams),
]

INVALID_CALLS = [
    invalid(call("nn.linear", x, array(2, 3)), ValueError, "`weight`", "3 features"),
    invalid(call("nn.linear", x, array(3, 2), array(3)), ValueError, "`bias`", "broadcast"),
    invalid(call("nn.bilinear", x, x, array(4, 3, 2)), ValueError, "`weight`", "(4, 3, 3)"),
    invalid(call("nn.scaled_dot_product_attention", heads, heads, heads, array(4, 4)), ValueError, "`attn_mask`"),
    invalid(call("nn.scaled_dot_product_attention", heads, heads, heads, None, 0.1), TypeError, "`dropout_key`"),
    invalid(call("nn.scaled_dot_product_attention", heads, array(2, 3, 3, 4), array(2, 3, 3, 4)), ValueError, "heads"),
    invalid(call("nn.normalize", array(3)), ValueError, "`axis`"),
    invalid(call("nn.cosine_similarity", x, array(2, 2)), ValueError, "broadcast"),
    invalid(call("nn.fold", array(1, 4, 5), 3, 2), ValueError, "`x`", "4 blocks"),
    invalid(call("nn.temporal_shift", image, 3), ValueError, "`seg_num`", "got 3"),
    invalid(call("nn.dropout2d", image), TypeError, "`key`"),
]


@drawn
def linear(dice):
    return call("nn.linear", array(*dice.shape(0, 2), 3), array(3, 2), dice.pick(None, array(2), array(1)))


@drawn
def normalize(dice):
    x = array(BATCH, *dice.shape(0, 2))
    return call(
        "nn.normalize", x, dice.pick(2, 2, 1, 3.5, float("inf")), dice.axis(len(x.shape)), dice.pick(1e-12, 1e-8)
    ).within(1e-4)


@drawn
def attention(dice):
    (queries, keys), (shared, groups), batch = (
        dice.several(2, 2, 4),
        dice.several(2, 1, 2),
        dice.pick([BATCH], [BATCH], []),
    )
    operands = (
        array(*batch, queries, shared * groups, 3),
        array(*batch, keys, groups, 3),
        array(*batch, keys, groups, 2),
    )
    allowed = exactly([[True] + [dice.flag() for _ in range(keys - 1)] for _ in range(queries)], "bool")
    mask = dice.pick(None, None, allowed, array(shared * groups, 1, keys), array(*batch, 1, queries, keys))
    causal = mask is None and dice.flag()
    return call("nn.scaled_dot_product_attention", *operands, mask, 0.2, causal, False, scale=dice.pick(None, 0.3))


@drawn
def fold(dice):
    size, kernel, stride = dice.several(2, 5, 7), dice.several(2, 1, 3), dice.several(2, 1, 3)
    sides, dilation = dice.several(2, 0, 2), dice.several(2, 1, 2)
    rows, columns = (
        (n + 2 * p - (k - 1) * a - 1) // s + 1 for n, k, s, p, a in zip(size, kernel, stride, sides, dilation)
    )
    return call(
        "nn.fold", array(BATCH, 2 * kernel[0] * kernel[1], rows * columns), size, kernel, stride, sides, dilation
    )


@drawn
def viterbi(dice):
    lengths = exactly([*dice.several(2, 1, 4), 4], "int64")  # without a full one, `apply` gives a wider path
    return op("viterbi_decode", chain | {"Length": lengths}, include_bos_eos_tag=dice.flag()).eagerly()
