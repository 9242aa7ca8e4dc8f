"""Losses over very many classes, the transducer loss, and attention in the layouts of fused kernels."""

import dataclasses

from tests.cases.dice import drawn
from tests.cases.table import BATCH, array, call, exactly, int_array, invalid, op


def labels(*shape, below, dtype="int64"):
    return int_array(*shape, low=0, high=below, dtype=dtype)


def ints(values, dtype="int32"):
    return exactly(values, dtype)


def cosines(*shape):
    return array(*shape, low=-0.9, high=0.9)


@drawn
def transducers(dice):
    batch, times, count, classes = dice.between(1, 3), dice.between(1, 5), dice.between(1, 4), dice.between(3, 5)
    lengths = int_array(batch, low=1, high=times + 1), int_array(batch, low=0, high=count + 1)
    blank = dice.pick(0, classes - 1)
    label = int_array(batch, count, low=int(blank == 0), high=classes - (blank != 0))
    options = blank, dice.pick(0.0, 0.001, 0.5), dice.pick("mean", "sum", "none")
    return call("nn.rnnt_loss", array(batch, times, count + 1, classes, high=0), label, *lengths, *options).at_kink()


@drawn
def trees(dice):
    rows, classes = dice.between(1, 5), dice.between(2, 17)
    paths = dice.pick((), (int_array(rows, 4, low=-1, high=classes - 1, dtype="int64"), labels(rows, 4, below=2)))
    label, bias = labels(rows, *dice.pick((), (1,)), below=classes), dice.pick(None, array(classes - 1, 1))
    return call("nn.hsigmoid_loss", array(rows, 3), label, classes, array(classes - 1, 3), bias, *paths)


@drawn
def clusters(dice):
    sizes = dice.several(dice.between(2, 4), 1, 4)
    ends, rows = [sum(sizes[: n + 1]) for n in range(len(sizes))], dice.pick((), (1,), (6,))
    tails, width = [[array(4, 2), array(2, size)] for size in sizes[1:]], ends[0] + len(sizes) - 1
    arguments = (
        array(*rows, 4),
        labels(*rows, below=ends[-1]),
        array(4, width),
        tails,
        ends,
        dice.pick(None, array(width)),
    )
    return call("nn.adaptive_log_softmax_with_loss", *arguments).unexported().within(5e-5)


@drawn
def angular_margins(dice):
    margins = dice.pick((), (1.35, 0.0, 0.0, 8.0), (1.0, 0.0, 0.35, 8.0), (0.9, 0.4, 0.15, 16.0))
    label = labels(3, *dice.pick((), (1,)), below=5)
    options = {"return_softmax": dice.flag(), "reduction": dice.pick("mean", "sum", "none", None)}
    case = call("nn.margin_cross_entropy", cosines(3, 5), label, *margins, **options).unexported().within(5e-5)
    return dataclasses.replace(case, smooth=not options["return_softmax"])  # that softmax is detached


@drawn
def packed_attention(dice):
    groups, heads = dice.pick((1, 1), (1, 3), (2, 1))
    return call(
        "nn.flash_attn_qkvpacked", array(2, dice.between(1, 5), groups + 2, heads, 4), 0.0, dice.flag(), dice.flag()
    )


@drawn
def span_attention(dice):
    causal, shared = dice.flag(), dice.pick(1, 2, 4)
    spans = int_array(2, dice.pick(1, shared, 4), 5, dice.pick(1, 2) * (1 if causal else 2), low=0, high=6)
    mask = dice.pick({}, {"window_size": dice.pair(1, 3)}, *[{"startend_row_indices": spans}] * 3)
    operands = array(2, 5, 4, 3), array(2, 5, shared, 3), array(2, 5, shared, 3)
    return call("nn.flashmask_attention", *operands, causal=causal, **mask).unexported()


@drawn
def listed_attention(dice):
    rows = [[sorted(dice.axes(4))[: dice.between(1, 3)] for _ in range(4)] for _ in range(2)]
    offsets = [[sum(map(len, head[:n])) for n in range(5)] for head in rows]
    columns = [([column for row in head for column in row] + [0] * 12)[:12] for head in rows]
    masks = dice.pick((), (int_array(1, 4, low=0, high=3), int_array(4, 4, low=0, high=5)))
    return call("nn.sparse_attention", *[array(1, 2, 4, 3)] * 3, ints([offsets]), ints([columns]), *masks).unexported()


TRANSDUCER = (
    array(BATCH, 4, 3, 5, high=0),
    int_array(BATCH, 2, low=1, high=5),
    int_array(BATCH, low=1, high=5),
    int_array(BATCH, low=0, high=3),
)
TREE = {"X": array(BATCH, 3), "W": array(5, 3), "Label": labels(BATCH, 1, below=6), "Bias": array(5, 1)}
CLUSTERS = (
    array(BATCH, 4),
    labels(BATCH, below=7),
    array(4, 4),
    [[array(4, 2), array(2, 2)], [array(4, 1), array(1, 3)]],
)
QKV, HEAD = [array(BATCH, 4, 2, 3)] * 3, [array(1, 1, 2, 3)] * 3
OFFSETS = array(BATCH, 1, 4, dtype="int32", values=(0, 2, 2, 5))

CASES = [
    call("nn.rnnt_loss", array(1, 3, 2, 3, high=0), ints([[1]]), ints([3]), ints([1]), 0, 0.5).at_kink(),
    call("nn.rnnt_loss", *TRANSDUCER, fastemit_lambda=0.0),
    op("warprnnt", dict(zip(("input", "label", "input_lengths", "label_lengths"), TRANSDUCER))),
    call("nn.hsigmoid_loss", array(3, 3, low=-30, high=30), labels(3, below=5), 5, array(4, 3)).at_kink(),
    call("nn.hsigmoid_loss", array(BATCH, 3), labels(BATCH, below=6), 6, array(5, 3), array(5, 1)),
    op("hierarchical_sigmoid", TREE, num_classes=6),
    call(
        "nn.adaptive_log_softmax_with_loss",
        array(3, 4),
        labels(3, below=2),
        array(4, 3),
        [[array(4, 2), array(2, 1)]],
        [2],
    ).unexported(),
    call("nn.adaptive_log_softmax_with_loss", *CLUSTERS, [2, 4, 7], array(4)).unexported(),
    call("nn.margin_cross_entropy", cosines(BATCH, 5), labels(BATCH, below=5), scale=8.0).unexported(),
    call("nn.flash_attn_qkvpacked", array(BATCH, 4, 3, 2, 3), 0.5, True, training=False),
    call("nn.flashmask_attention", *QKV, int_array(BATCH, 1, 4, 4, low=0, high=5)).unexported(),
    call(
        "nn.sparse_attention",
        *[array(BATCH, 1, 3, 2)] * 3,
        OFFSETS,
        array(BATCH, 1, 5, dtype="int32", values=(0, 2, 0, 1, 2)),
    ).unexported(),
]

INVALID_CALLS = [
    invalid(
        call("nn.rnnt_loss", TRANSDUCER[0], int_array(BATCH, 3, low=1, high=5), *TRANSDUCER[2:]),
        ValueError,
        "shape (2, 2)",
    ),
    invalid(call("nn.rnnt_loss", *TRANSDUCER, blank=5), ValueError, "5 classes"),
    invalid(call("nn.rnnt_loss", *TRANSDUCER[:2], ints([5, 1]), ints([1, 1])).eagerly(), ValueError, "[0, 4]"),
    invalid(call("nn.hsigmoid_loss", array(2, 3), labels(2, below=2), 1, array(1, 3)), ValueError, "at least 2"),
    invalid(call("nn.hsigmoid_loss", array(2, 3), labels(2, below=2), 6, array(4, 3)), ValueError, "at least 5"),
    invalid(call("nn.hsigmoid_loss", array(1, 3), ints([6]), 6, array(5, 3)).eagerly(), ValueError, "[0, 5]"),
    invalid(
        call("nn.hsigmoid_loss", array(1, 3), ints([0]), 2, array(1, 3), None, ints([[0]])), ValueError, "together"
    ),
    invalid(call("nn.adaptive_log_softmax_with_loss", *CLUSTERS, [4, 2, 7]), ValueError, "increasing"),
    invalid(call("nn.adaptive_log_softmax_with_loss", *CLUSTERS, [2, 5, 7]), ValueError, "at least 3 scores"),
    invalid(call("nn.adaptive_log_softmax_with_loss", *CLUSTERS, [1, 2, 4, 7]), ValueError, "3 clusters"),
    invalid(call("nn.margin_cross_entropy", array(2, 5), labels(3, below=5)), ValueError, "(2, 1)"),
    invalid(call("nn.margin_cross_entropy", array(2, 5), labels(2, below=5), group=True), ValueError, "`group`"),
    invalid(call("nn.flash_attn_qkvpacked", array(1, 2, 2, 1, 3)), ValueError, "a key and a value"),
    invalid(call("nn.flash_attn_qkvpacked", array(1, 2, 3, 1, 3), 0.5), TypeError, "dropout_key"),
    invalid(call("nn.flashmask_attention", *QKV, int_array(BATCH, 1, 4, 1)), ValueError, "2 or 4"),
    invalid(call("nn.flashmask_attention", *QKV, int_array(BATCH, 1, 4, 2), window_size=1), ValueError, "window_size"),
    invalid(
        call("nn.flashmask_attention", array(BATCH, 3, 2, 3), *QKV[1:], causal=True), ValueError, "length of query"
    ),
    invalid(call("nn.flashmask_attention", *QKV, rng_name="local"), ValueError, "dropout_key"),
    invalid(call("nn.sparse_attention", *HEAD, ints([[[0, 1]]]), ints([[[0]]])), ValueError, "(1, 1, 3)"),
    invalid(call("nn.sparse_attention", *HEAD, ints([[[0, 1, 2]]]), ints([[[0]]])).eagerly(), ValueError, "rise"),
    invalid(call("nn.sparse_attention", *HEAD, ints([[[0, 1, 1]]]), ints([[[2]]])).eagerly(), ValueError, "[0, 1]"),
]
