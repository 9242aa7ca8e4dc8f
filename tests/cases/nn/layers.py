"""Products, rescalings, rearrangements and sequences."""

from tests.cases.dice import drawn
from tests.cases.table import B, call, exactly, f, i, op, program, refused

x, image, heads = f(B, 3), f(B, 4, 2, 2), f(B, 3, 2, 4)
fixed = f(4, low=0.5, differentiate=False)
lengths = exactly([3, 1, 0], "int64")
chain = {"Input": f(3, 4, 5, differentiate=False), "Transition": f(5, 5, differentiate=False)}
beams = i(4, B, 3, dtype="int64"), i(4, B, 3, low=0, high=3, dtype="int64")

CASES = [
    call("nn.bilinear", x, f(B, 2), f(4, 3, 2), f(1, 4)),
    op("bilinear_tensor_product", {"X": x, "Y": f(B, 2), "Weight": f(4, 3, 2)}),
    program("paddle._C_ops.linear_v2(x, y, z, True)", x, f(2, 3), f(2)),
    call("nn.scaled_dot_product_attention", heads, heads, heads, is_causal=True),
    call("nn.normalize", exactly([[0, 0], [0.01, 0], [3, 4]], differentiate=False), epsilon=0.1).at_kink(),
    call("nn.cosine_similarity", x, f(1, 3)),
    call("nn.cosine_similarity", exactly([[0, 0], [3, 4]]), f(2, 2), eps=0.1).at_kink(),
    call("nn.pairwise_distance", x, f(3), 3.0, keepdim=True),
    call("nn.local_response_norm", f(B, 5, 2, 3), 4, 0.5),
    call("nn.local_response_norm", f(B, 2, 5), 3, 0.5, 0.6, 2.0, "NLC"),
    op("lrn", image, n=3, alpha=0.5, data_format="NCHW"),
    op("affine_channel", {"X": image, "Scale": f(4), "Bias": f(4)}, data_layout="NCHW"),
    op("affine_channel", {"X": image, "Scale": f(2), "Bias": f(2)}),
    program("paddle._C_ops.affine_channel(x, y, z, 'NHWC')", image, f(2), f(2)),
    op("spectral_norm", {"Weight": f(2, 4, 2, differentiate=False), "U": fixed, "V": fixed}, dim=1, power_iters=2),
    program("paddle._C_ops.spectral_norm(x, y, z, 0, 1, 1e-12)", f(4, 2, 2), f(4), f(4)),
    program(
        "paddle._C_ops.rnn(x, [y], [z, z, w, w], None, paddle.zeros([1], 'uint8'), "
        "0.0, False, 2, 2, 1, 'GRU', 0, True)[0]",
        *(f(3, 1, 2), f(1, 1, 2), f(6, 2), f(6)),
    ),
    program("paddle._C_ops.shuffle_channel(x, 2)", image),
    call("nn.zeropad2d", image, [1, 0, 2, 1]),
    call("nn.pixel_unshuffle", image, 2),
    call("nn.channel_shuffle", f(B, 1, 2, 6), 3, "NHWC"),
    call("nn.temporal_shift", f(6, 2, 1, 10), 3, 0.3, data_format="NHWC"),
    op("temporal_shift", f(4, 4, 1, 2), seg_num=2),
    op(
        "fold", f(B, 4, 4), output_sizes=[3, 3], kernel_sizes=[2, 2], strides=[1, 1], paddings=[0] * 4, dilations=[1, 1]
    ),
    call("nn.one_hot", i(B, 3, low=0, high=4, dtype="int64"), 4),
    call("nn.dropout", x, 1.0).unexported(),
    call("nn.dropout1d", x, 0.3, False),
    call("nn.dropout2d", image, 0.3, False),
    call("nn.dropout3d", f(B, 1, 2, 1, 2), 0.3, False),
    call("nn.alpha_dropout", x, 1.0),
    call("nn.feature_alpha_dropout", x, 0.3, False),
    call("nn.sequence_mask", i(B, 2, low=0, high=5), 3, "float32"),
    call("nn.sequence_mask", lengths).eagerly().unexported(),
    op("sequence_mask", lengths, maxlen=4, out_dtype=3),
    op("sequence_mask", lengths, out_dtype=0).eagerly(),
    op("viterbi_decode", chain | {"Length": lengths}).eagerly(),
    op("viterbi_decode", chain | {"Length": exactly([2, 4, 1], "int64")}, include_bos_eos_tag=False),
    program("paddle.text.viterbi_decode(x, y, z)", *chain.values(), exactly([2, 4, 1], "int64")),
    call("nn.gather_tree", *beams),
]

REFUSALS = [
    refused(call("nn.linear", x, f(2, 3)), ValueError, "`weight`", "3 features"),
    refused(call("nn.linear", x, f(3, 2), f(3)), ValueError, "`bias`", "broadcast"),
    refused(call("nn.bilinear", x, x, f(4, 3, 2)), ValueError, "`weight`", "(4, 3, 3)"),
    refused(call("nn.scaled_dot_product_attention", heads, heads, heads, f(4, 4)), ValueError, "`attn_mask`"),
    refused(call("nn.scaled_dot_product_attention", heads, heads, heads, None, 0.1), TypeError, "`dropout_key`"),
    refused(call("nn.scaled_dot_product_attention", heads, f(2, 3, 3, 4), f(2, 3, 3, 4)), ValueError, "heads"),
    refused(call("nn.normalize", f(3)), ValueError, "`axis`"),
    refused(call("nn.cosine_similarity", x, f(2, 2)), ValueError, "broadcast"),
    refused(call("nn.fold", f(1, 4, 5), 3, 2), ValueError, "`x`", "4 blocks"),
    refused(call("nn.temporal_shift", image, 3), ValueError, "`seg_num`", "got 3"),
    refused(call("nn.dropout2d", image), TypeError, "`key`"),
]


@drawn
def linear(d):
    return call("nn.linear", f(*d.shape(0, 2), 3), f(3, 2), d.pick(None, f(2), f(1)))


@drawn
def normalize(d):
    x = f(B, *d.shape(0, 2))
    return call(
        "nn.normalize", x, d.pick(2, 2, 1, 3.5, float("inf")), d.axis(len(x.shape)), d.pick(1e-12, 1e-8)
    ).within(1e-4)


@drawn
def attention(d):
    (queries, keys), (shared, groups), batch = d.several(2, 2, 4), d.several(2, 1, 2), d.pick([B], [B], [])
    operands = f(*batch, queries, shared * groups, 3), f(*batch, keys, groups, 3), f(*batch, keys, groups, 2)
    allowed = exactly([[True] + [d.flag() for _ in range(keys - 1)] for _ in range(queries)], "bool")
    mask = d.pick(None, None, allowed, f(shared * groups, 1, keys), f(*batch, 1, queries, keys))
    causal = mask is None and d.flag()
    return call("nn.scaled_dot_product_attention", *operands, mask, 0.2, causal, False, scale=d.pick(None, 0.3))


@drawn
def fold(d):
    size, kernel, stride = d.several(2, 5, 7), d.several(2, 1, 3), d.several(2, 1, 3)
    sides, dilation = d.several(2, 0, 2), d.several(2, 1, 2)
    rows, columns = (
        (n + 2 * p - (k - 1) * a - 1) // s + 1 for n, k, s, p, a in zip(size, kernel, stride, sides, dilation)
    )
    return call("nn.fold", f(B, 2 * kernel[0] * kernel[1], rows * columns), size, kernel, stride, sides, dilation)


@drawn
def viterbi(d):
    lengths = exactly([*d.several(2, 1, 4), 4], "int64")  # without a full one, `apply` gives a wider path
    return op("viterbi_decode", chain | {"Length": lengths}, include_bos_eos_tag=d.flag()).eagerly()
