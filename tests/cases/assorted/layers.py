"""Losses over very many classes, the transducer loss, and attention in the layouts of fused kernels."""

import dataclasses

from tests.cases.dice import drawn
from tests.cases.table import B, call, exactly, f, i, op, refused


def labels(*shape, below, dtype="int64"):
    return i(*shape, low=0, high=below, dtype=dtype)


def ints(values, dtype="int32"):
    return exactly(values, dtype)


def cosines(*shape):
    return f(*shape, low=-0.9, high=0.9)


@drawn
def transducers(d):
    batch, times, count, classes = d.between(1, 3), d.between(1, 5), d.between(1, 4), d.between(3, 5)
    lengths = i(batch, low=1, high=times + 1), i(batch, low=0, high=count + 1)
    blank = d.pick(0, classes - 1)
    label = i(batch, count, low=int(blank == 0), high=classes - (blank != 0))
    options = blank, d.pick(0.0, 0.001, 0.5), d.pick("mean", "sum", "none")
    return call("nn.rnnt_loss", f(batch, times, count + 1, classes, high=0), label, *lengths, *options).at_kink()


@drawn
def trees(d):
    rows, classes = d.between(1, 5), d.between(2, 17)
    paths = d.pick((), (i(rows, 4, low=-1, high=classes - 1, dtype="int64"), labels(rows, 4, below=2)))
    label, bias = labels(rows, *d.pick((), (1,)), below=classes), d.pick(None, f(classes - 1, 1))
    return call("nn.hsigmoid_loss", f(rows, 3), label, classes, f(classes - 1, 3), bias, *paths)


@drawn
def clusters(d):
    sizes = d.several(d.between(2, 4), 1, 4)
    ends, rows = [sum(sizes[: n + 1]) for n in range(len(sizes))], d.pick((), (1,), (6,))
    tails, width = [[f(4, 2), f(2, size)] for size in sizes[1:]], ends[0] + len(sizes) - 1
    arguments = f(*rows, 4), labels(*rows, below=ends[-1]), f(4, width), tails, ends, d.pick(None, f(width))
    return call("nn.adaptive_log_softmax_with_loss", *arguments).unexported().within(5e-5)


@drawn
def angular_margins(d):
    margins = d.pick((), (1.35, 0.0, 0.0, 8.0), (1.0, 0.0, 0.35, 8.0), (0.9, 0.4, 0.15, 16.0))
    label = labels(3, *d.pick((), (1,)), below=5)
    options = {"return_softmax": d.flag(), "reduction": d.pick("mean", "sum", "none", None)}
    case = call("nn.margin_cross_entropy", cosines(3, 5), label, *margins, **options).unexported().within(5e-5)
    return dataclasses.replace(case, smooth=not options["return_softmax"])  # that softmax is detached


@drawn
def packed_attention(d):
    groups, heads = d.pick((1, 1), (1, 3), (2, 1))
    return call("nn.flash_attn_qkvpacked", f(2, d.between(1, 5), groups + 2, heads, 4), 0.0, d.flag(), d.flag())


@drawn
def span_attention(d):
    causal, shared = d.flag(), d.pick(1, 2, 4)
    spans = i(2, d.pick(1, shared, 4), 5, d.pick(1, 2) * (1 if causal else 2), low=0, high=6)
    mask = d.pick({}, {"window_size": d.pair(1, 3)}, *[{"startend_row_indices": spans}] * 3)
    operands = f(2, 5, 4, 3), f(2, 5, shared, 3), f(2, 5, shared, 3)
    return call("nn.flashmask_attention", *operands, causal=causal, **mask).unexported()


@drawn
def listed_attention(d):
    rows = [[sorted(d.axes(4))[: d.between(1, 3)] for _ in range(4)] for _ in range(2)]
    offsets = [[sum(map(len, head[:n])) for n in range(5)] for head in rows]
    columns = [([column for row in head for column in row] + [0] * 12)[:12] for head in rows]
    masks = d.pick((), (i(1, 4, low=0, high=3), i(4, 4, low=0, high=5)))
    return call("nn.sparse_attention", *[f(1, 2, 4, 3)] * 3, ints([offsets]), ints([columns]), *masks).unexported()


TRANSDUCER = f(B, 4, 3, 5, high=0), i(B, 2, low=1, high=5), i(B, low=1, high=5), i(B, low=0, high=3)
TREE = {"X": f(B, 3), "W": f(5, 3), "Label": labels(B, 1, below=6), "Bias": f(5, 1)}
CLUSTERS = f(B, 4), labels(B, below=7), f(4, 4), [[f(4, 2), f(2, 2)], [f(4, 1), f(1, 3)]]
QKV, HEAD = [f(B, 4, 2, 3)] * 3, [f(1, 1, 2, 3)] * 3
OFFSETS = f(B, 1, 4, dtype="int32", values=(0, 2, 2, 5))

CASES = [
    call("nn.rnnt_loss", f(1, 3, 2, 3, high=0), ints([[1]]), ints([3]), ints([1]), 0, 0.5).at_kink(),
    call("nn.rnnt_loss", *TRANSDUCER, fastemit_lambda=0.0),
    op("warprnnt", dict(zip(("input", "label", "input_lengths", "label_lengths"), TRANSDUCER))),
    call("nn.hsigmoid_loss", f(3, 3, low=-30, high=30), labels(3, below=5), 5, f(4, 3)).at_kink(),
    call("nn.hsigmoid_loss", f(B, 3), labels(B, below=6), 6, f(5, 3), f(5, 1)),
    op("hierarchical_sigmoid", TREE, num_classes=6),
    call(
        "nn.adaptive_log_softmax_with_loss", f(3, 4), labels(3, below=2), f(4, 3), [[f(4, 2), f(2, 1)]], [2]
    ).unexported(),
    call("nn.adaptive_log_softmax_with_loss", *CLUSTERS, [2, 4, 7], f(4)).unexported(),
    call("nn.margin_cross_entropy", cosines(B, 5), labels(B, below=5), scale=8.0).unexported(),
    call("nn.flash_attn_qkvpacked", f(B, 4, 3, 2, 3), 0.5, True, training=False),
    call("nn.flashmask_attention", *QKV, i(B, 1, 4, 4, low=0, high=5)).unexported(),
    call(
        "nn.sparse_attention", *[f(B, 1, 3, 2)] * 3, OFFSETS, f(B, 1, 5, dtype="int32", values=(0, 2, 0, 1, 2))
    ).unexported(),
]

REFUSALS = [
    refused(call("nn.rnnt_loss", TRANSDUCER[0], i(B, 3, low=1, high=5), *TRANSDUCER[2:]), ValueError, "shape (2, 2)"),
    refused(call("nn.rnnt_loss", *TRANSDUCER, blank=5), ValueError, "5 classes"),
    refused(call("nn.rnnt_loss", *TRANSDUCER[:2], ints([5, 1]), ints([1, 1])).eagerly(), ValueError, "[0, 4]"),
    refused(call("nn.hsigmoid_loss", f(2, 3), labels(2, below=2), 1, f(1, 3)), ValueError, "at least 2"),
    refused(call("nn.hsigmoid_loss", f(2, 3), labels(2, below=2), 6, f(4, 3)), ValueError, "at least 5"),
    refused(call("nn.hsigmoid_loss", f(1, 3), ints([6]), 6, f(5, 3)).eagerly(), ValueError, "[0, 5]"),
    refused(call("nn.hsigmoid_loss", f(1, 3), ints([0]), 2, f(1, 3), None, ints([[0]])), ValueError, "together"),
    refused(call("nn.adaptive_log_softmax_with_loss", *CLUSTERS, [4, 2, 7]), ValueError, "increasing"),
    refused(call("nn.adaptive_log_softmax_with_loss", *CLUSTERS, [2, 5, 7]), ValueError, "at least 3 scores"),
    refused(call("nn.adaptive_log_softmax_with_loss", *CLUSTERS, [1, 2, 4, 7]), ValueError, "3 clusters"),
    refused(call("nn.margin_cross_entropy", f(2, 5), labels(3, below=5)), ValueError, "(2, 1)"),
    refused(call("nn.margin_cross_entropy", f(2, 5), labels(2, below=5), group=True), ValueError, "`group`"),
    refused(call("nn.flash_attn_qkvpacked", f(1, 2, 2, 1, 3)), ValueError, "a key and a value"),
    refused(call("nn.flash_attn_qkvpacked", f(1, 2, 3, 1, 3), 0.5), TypeError, "dropout_key"),
    refused(call("nn.flashmask_attention", *QKV, i(B, 1, 4, 1)), ValueError, "2 or 4"),
    refused(call("nn.flashmask_attention", *QKV, i(B, 1, 4, 2), window_size=1), ValueError, "window_size"),
    refused(call("nn.flashmask_attention", f(B, 3, 2, 3), *QKV[1:], causal=True), ValueError, "length of query"),
    refused(call("nn.flashmask_attention", *QKV, rng_name="local"), ValueError, "dropout_key"),
    refused(call("nn.sparse_attention", *HEAD, ints([[[0, 1]]]), ints([[[0]]])), ValueError, "(1, 1, 3)"),
    refused(call("nn.sparse_attention", *HEAD, ints([[[0, 1, 2]]]), ints([[[0]]])).eagerly(), ValueError, "rise"),
    refused(call("nn.sparse_attention", *HEAD, ints([[[0, 1, 1]]]), ints([[[2]]])).eagerly(), ValueError, "[0, 1]"),
]
