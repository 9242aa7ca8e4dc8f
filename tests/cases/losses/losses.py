"""The losses, and their ops."""

from tests.cases.dice import drawn
from tests.cases.table import B, Input, call, exactly, f, i, op, program, refused
from tests.cases.vision.detection import fixed


def classes(count, *shape):
    return i(*shape, low=0, high=count, dtype="int64")


def chances(*shape, **options):
    return f(*shape, low=0.02, high=0.98, **options)


def targets(*shape):
    return chances(*shape, differentiate=False)


def signs(*shape):
    return Input(shape, values=(1, -1, -1), differentiate=False)


def lengths(*values):
    return Input((B,), "int64", values=values)


def distributions(shape, axis=-1):
    """Paddle's gradient is right only for labels that add up to 1."""
    count, after = shape[axis], 1
    for size in shape[axis % len(shape) + 1 :]:
        after *= size
    shares = tuple(2 * (n + 1) / count / (count + 1) for n in range(count) for _ in range(after))
    return Input(tuple(shape), values=shares, differentiate=False)


def _shape(d):
    return [B, *d.shape(0, 2)]


def _reduction(d):
    return {"reduction": d.pick("mean", "sum", "none")}


@drawn
def cross_entropy(d):
    shape, kind = [B, *d.several(d.between(1, 3), 2, 4)], d.pick("hard", "hard", "column", "soft", "smoothed")
    axis = d.pick(-1, 1) if kind != "smoothed" else -1
    count, rest, options = shape[axis], list(shape), {"axis": axis, "use_softmax": d.pick(True, True, False)}
    rest[axis : (axis + 1) or None] = [1] * (kind == "column")
    if kind == "soft":
        label, options["soft_label"] = distributions(shape, axis), True
    else:
        label = classes(count, *rest)
        options |= {"label_smoothing": 0.2} if kind == "smoothed" else {"ignore_index": d.pick(-100, 1)}
    weight = d.pick(None, chances(count)) if kind != "soft" or axis == -1 else None
    return call("nn.cross_entropy", chances(*shape), label, weight, **options, **_reduction(d))


@drawn
def softmax_with_cross_entropy(d):
    shape, axis, soft = [B, 3, 4], d.pick(1, 2, -1), d.flag()
    label = distributions(shape, axis) if soft else classes(3, *((B, 1, 4) if axis == 1 else (B, 3, 1)))
    return call("nn.softmax_with_cross_entropy", f(*shape), label, soft, d.pick(-100, 1), True, d.flag(), axis)


@drawn
def nll_loss(d):
    rest = d.pick([], d.several(2, 1, 4))  # at other ranks Paddle can corrupt its memory
    arguments = f(B, 3, *rest), classes(3, B, *rest), d.pick(None, targets(3)), d.pick(-100, 1)
    return call("nn.nll_loss", *arguments, **_reduction(d))


@drawn
def binary_cross_entropy(d):
    shape = _shape(d)
    return call(
        "nn.binary_cross_entropy", chances(*shape), targets(*shape), d.pick(None, f(shape[-1])), **_reduction(d)
    )


@drawn
def binary_cross_entropy_with_logits(d):
    shape = _shape(d)
    options = {"weight": d.pick(None, f(*shape)), "pos_weight": d.pick(None, fixed(shape[-1], low=0.3, high=4))}
    return call("nn.binary_cross_entropy_with_logits", f(*shape), targets(*shape), **options, **_reduction(d))


@drawn
def sigmoid_focal_loss(d):
    shape = _shape(d)
    options = d.pick(None, chances(1)), d.pick(0.25, 0.6), d.pick(2.0, 1.5, 0.0)
    return call("nn.sigmoid_focal_loss", f(*shape), targets(*shape), *options, **_reduction(d))


@drawn
def l1_loss(d):
    shape = _shape(d)
    return call("nn.l1_loss", f(*shape), f(*shape[d.pick(0, 1) :]), **_reduction(d))


@drawn
def mse_loss(d):
    shape = _shape(d)
    return call("nn.mse_loss", f(*shape), f(*shape[d.pick(0, 1) :]), **_reduction(d))


@drawn
def smooth_l1_loss(d):
    shape = _shape(d)
    return call("nn.smooth_l1_loss", f(*shape), f(*shape), delta=d.pick(1.0, 0.3), is_huber=d.flag(), **_reduction(d))


@drawn
def kl_div(d):
    shape, reduction = _shape(d), d.pick("mean", "batchmean", "sum", "none")
    return call("nn.kl_div", f(*shape), fixed(*shape, low=-0.3, high=1), reduction, d.flag())


@drawn
def ctc_loss(d):
    steps, count, blank = d.between(3, 12), d.between(1, 4), d.pick(0, 3)
    labels = i(B, count, low=int(blank == 0), high=3 + (blank == 0))
    sizes = lengths(steps, d.between(1, steps)), lengths(d.between(1, count), count)
    return call("nn.ctc_loss", f(steps, B, 4), labels, *sizes, blank, norm_by_times=d.flag(), **_reduction(d))


@drawn
def triplet_margin_loss(d):
    options = d.pick(1.0, 0.2), d.pick(2, 1, 3, float("inf")), d.pick(1e-6, 0.1), d.flag()
    return call("nn.triplet_margin_loss", f(B, 4), f(B, 4), f(B, 4), *options, **_reduction(d))


X, LABELS = f(B, 3), classes(3, B, 1)
KINKS = exactly([0, 1, 0, 1, 1e-13]), exactly([0, 1, 1, 0, 0.5], differentiate=False)
TIMED = {
    "Logits": f(6, B, 4),
    "Label": i(B, 2, low=1, high=4),
    "LogitsLength": lengths(6, 4),
    "LabelLength": lengths(2, 1),
}
REPEATS = exactly([[1, 1, 2], [2, 2, 2]], "int32")

CASES = [
    call("nn.cross_entropy", f(4, 3), exactly([0, -100, 2, -100], "int64")),
    call("nn.cross_entropy", f(2, 3), exactly([1, 1], "int64"), ignore_index=1),
    call("nn.cross_entropy", f(B, 3), distributions([B, 3]), targets(3), soft_label=True, label_smoothing=0.15),
    call("nn.cross_entropy", f(B, 3), classes(3, B), reduction="none", label_smoothing=0.1),
    call("nn.cross_entropy", f(B, 3, 4), classes(3, B, 4), chances(3), 2, axis=1),
    call("nn.binary_cross_entropy", *KINKS, reduction="none").at_kink(),
    call("nn.binary_cross_entropy_with_logits", exactly([0.5, 90, -90]), targets(3), reduction="none"),
    call("nn.l1_loss", *KINKS).at_kink(),
    call("nn.square_error_cost", X, f(3)),
    call("nn.log_loss", chances(B, 1), targets(B, 1)),
    call("nn.label_smooth", chances(B, 3), targets(1, 3), 0.2),
    call("nn.dice_loss", chances(B, 4, 3), classes(3, B, 4, 1)),
    call("nn.npair_loss", f(4, 3), f(4, 3), exactly([0, 1, 0, 2], differentiate=False), 0.1),
    call("nn.poisson_nll_loss", X, f(B, 3, low=0.1, high=4), full=True),
    call("nn.poisson_nll_loss", chances(B, 3), chances(B, 3), False, reduction="none"),
    call("nn.gaussian_nll_loss", X, X, targets(B), True, 0.3).unexported(),
    call("nn.margin_ranking_loss", X, X, signs(B, 3), 0.4, "none"),
    call("nn.hinge_embedding_loss", X, signs(B, 3), 0.5, "none"),
    call("nn.soft_margin_loss", X, signs(B, 3)),
    call("nn.multi_label_soft_margin_loss", X, chances(B, 3), f(3), "none"),
    call("nn.multi_margin_loss", X, classes(3, B), 2, 0.8, chances(3), "none"),
    call("nn.multi_label_margin_loss", f(2, 4), exactly([[3, 0, -1, 1], [2, 2, 1, -1]], "int64"), "none").unexported(),
    call("nn.cosine_embedding_loss", f(6, 3), f(6, 3), signs(6), -0.2, "none"),
    call("nn.triplet_margin_with_distance_loss", X, X, X, swap=True),
    # Repeats need a blank between them, so the second cannot fit. Then no labels at all.
    call("nn.ctc_loss", f(4, 2, 3), REPEATS, exactly([4, 4], "int64"), exactly([3, 3], "int64"), 0, "none"),
    call("nn.ctc_loss", f(4, 2, 3), REPEATS, exactly([4, 2], "int64"), exactly([0, 1], "int64"), 0, "sum", True),
    op("warpctc", TIMED),
    op("softmax_with_cross_entropy", {"Logits": X, "Label": LABELS}, ignore_index=1),
    op(
        "softmax_with_cross_entropy",
        {"Logits": chances(B, 3), "Label": targets(B, 3)},
        soft_label=True,
        use_softmax=False,
    ),
    op("cross_entropy", {"X": chances(B, 3), "Label": LABELS}),
    op("cross_entropy", {"X": chances(B, 3), "Label": classes(3, B)}, ignore_index=0),
    op("cross_entropy2", {"X": chances(B, 3), "Label": LABELS}),
    op("nll_loss", {"X": X, "Label": classes(3, B), "Weight": targets(3)}),
    op("nll_loss", {"X": X, "Label": classes(3, B)}, reduction="none"),
    op("bce_loss", {"X": chances(B, 3), "Label": targets(B, 3)}),
    op("sigmoid_cross_entropy_with_logits", {"X": X, "Label": signs(B, 3)}, normalize=True, ignore_index=-1),
    op("sigmoid_cross_entropy_with_logits", {"X": X, "Label": targets(B, 3), "pos_weight": targets(B, 3)}),
    op("kldiv_loss", {"X": X, "Target": targets(B, 3)}, reduction="batchmean"),
    op("huber_loss", {"X": X, "Y": X}, delta=0.7),
    op("log_loss", {"Predicted": chances(B, 1), "Labels": targets(B, 1)}, epsilon=0.01),
    op("hinge_loss", {"Logits": f(B, 1), "Labels": targets(B, 1)}),
    op("label_smooth", chances(B, 3), epsilon=0.1),
    program("paddle._C_ops.hinge_loss(x, y)", f(4, 1), targets(4, 1)),
]

REFUSALS = [
    refused(call("nn.cross_entropy", X, exactly([0, 3], "int64")).eagerly(), ValueError, "`label`", "[0, 2]", "got 3"),
    refused(call("nn.cross_entropy", X, f(B, 3)), TypeError, "`label`", "integers"),
    refused(call("nn.cross_entropy", X, classes(3, 5)), ValueError, "`label`", "(5,)"),
    refused(call("nn.cross_entropy", X, LABELS, f(2)), ValueError, "`weight`", "3 classes"),
    refused(call("nn.mse_loss", X, X, "avg"), ValueError, "`reduction`", "'avg'"),
    refused(call("nn.l1_loss", X, f(4)), ValueError, "broadcast"),
    refused(call("nn.binary_cross_entropy", X, f(3)), ValueError, "`label`", "(2, 3)"),
    refused(call("nn.ctc_loss", *TIMED.values(), 4), ValueError, "`blank`", "4 classes"),
    refused(
        call("nn.ctc_loss", f(5, B, 4), *list(TIMED.values())[1:]).eagerly(), ValueError, "`input_lengths`", "got 6"
    ),
    refused(op("warpctc", {"Logits": TIMED["Logits"], "Label": TIMED["Label"]}), ValueError, "LoD"),
]

UNCOMPARED = dict.fromkeys(
    ("warpctc.WarpCTCGrad", "cross_entropy2.XShape", "cross_entropy2.MatchX"), "only Paddle's grad op reads it"
)
