"""The losses, and their ops."""

from tests.cases.dice import drawn
from tests.cases.table import BATCH, Input, array, call, exactly, int_array, invalid, op, program
from tests.cases.vision.detection import fixed


def classes(count, *shape):
    return int_array(*shape, low=0, high=count, dtype="int64")


def chances(*shape, **options):
    return array(*shape, low=0.02, high=0.98, **options)


def targets(*shape):
    return chances(*shape, differentiate=False)


def signs(*shape):
    return Input(shape, values=(1, -1, -1), differentiate=False)


def lengths(*values):
    return Input((BATCH,), "int64", values=values)


def distributions(shape, axis=-1):
    """Paddle's gradient is right only for labels that add up to 1."""
    count, after = shape[axis], 1
    for size in shape[axis % len(shape) + 1 :]:
        after *= size
    shares = tuple(2 * (n + 1) / count / (count + 1) for n in range(count) for _ in range(after))
    return Input(tuple(shape), values=shares, differentiate=False)


def _shape(dice):
    return [BATCH, *dice.shape(0, 2)]


def _reduction(dice):
    return {"reduction": dice.pick("mean", "sum", "none")}


@drawn
def cross_entropy(dice):
    shape, kind = (
        [BATCH, *dice.several(dice.between(1, 3), 2, 4)],
        dice.pick("hard", "hard", "column", "soft", "smoothed"),
    )
    axis = dice.pick(-1, 1) if kind != "smoothed" else -1
    count, rest, options = shape[axis], list(shape), {"axis": axis, "use_softmax": dice.pick(True, True, False)}
    rest[axis : (axis + 1) or None] = [1] * (kind == "column")
    if kind == "soft":
        label, options["soft_label"] = distributions(shape, axis), True
    else:
        label = classes(count, *rest)
        options |= {"label_smoothing": 0.2} if kind == "smoothed" else {"ignore_index": dice.pick(-100, 1)}
    weight = dice.pick(None, chances(count)) if kind != "soft" or axis == -1 else None
    return call("nn.cross_entropy", chances(*shape), label, weight, **options, **_reduction(dice))


@drawn
def softmax_with_cross_entropy(dice):
    shape, axis, soft = [BATCH, 3, 4], dice.pick(1, 2, -1), dice.flag()
    label = distributions(shape, axis) if soft else classes(3, *((BATCH, 1, 4) if axis == 1 else (BATCH, 3, 1)))
    return call(
        "nn.softmax_with_cross_entropy", array(*shape), label, soft, dice.pick(-100, 1), True, dice.flag(), axis
    )


@drawn
def nll_loss(dice):
    rest = dice.pick([], dice.several(2, 1, 4))  # at other ranks Paddle can corrupt its memory
    arguments = array(BATCH, 3, *rest), classes(3, BATCH, *rest), dice.pick(None, targets(3)), dice.pick(-100, 1)
    return call("nn.nll_loss", *arguments, **_reduction(dice))


@drawn
def binary_cross_entropy(dice):
    shape = _shape(dice)
    return call(
        "nn.binary_cross_entropy",
        chances(*shape),
        targets(*shape),
        dice.pick(None, array(shape[-1])),
        **_reduction(dice),
    )


@drawn
def binary_cross_entropy_with_logits(dice):
    shape = _shape(dice)
    options = {
        "weight": dice.pick(None, array(*shape)),
        "pos_weight": dice.pick(None, fixed(shape[-1], low=0.3, high=4)),
    }
    return call("nn.binary_cross_entropy_with_logits", array(*shape), targets(*shape), **options, **_reduction(dice))


@drawn
def sigmoid_focal_loss(dice):
    shape = _shape(dice)
    options = dice.pick(None, chances(1)), dice.pick(0.25, 0.6), dice.pick(2.0, 1.5, 0.0)
    return call("nn.sigmoid_focal_loss", array(*shape), targets(*shape), *options, **_reduction(dice))


@drawn
def l1_loss(dice):
    shape = _shape(dice)
    return call("nn.l1_loss", array(*shape), array(*shape[dice.pick(0, 1) :]), **_reduction(dice))


@drawn
def mse_loss(dice):
    shape = _shape(dice)
    return call("nn.mse_loss", array(*shape), array(*shape[dice.pick(0, 1) :]), **_reduction(dice))


@drawn
def smooth_l1_loss(dice):
    shape = _shape(dice)
    return call(
        "nn.smooth_l1_loss",
        array(*shape),
        array(*shape),
        delta=dice.pick(1.0, 0.3),
        is_huber=dice.flag(),
        **_reduction(dice),
    )


@drawn
def kl_div(dice):
    shape, reduction = _shape(dice), dice.pick("mean", "batchmean", "sum", "none")
    return call("nn.kl_div", array(*shape), fixed(*shape, low=-0.3, high=1), reduction, dice.flag())


@drawn
def ctc_loss(dice):
    steps, count, blank = dice.between(3, 12), dice.between(1, 4), dice.pick(0, 3)
    labels = int_array(BATCH, count, low=int(blank == 0), high=3 + (blank == 0))
    sizes = lengths(steps, dice.between(1, steps)), lengths(dice.between(1, count), count)
    return call(
        "nn.ctc_loss", array(steps, BATCH, 4), labels, *sizes, blank, norm_by_times=dice.flag(), **_reduction(dice)
    )


@drawn
def triplet_margin_loss(dice):
    options = dice.pick(1.0, 0.2), dice.pick(2, 1, 3, float("inf")), dice.pick(1e-6, 0.1), dice.flag()
    return call(
        "nn.triplet_margin_loss", array(BATCH, 4), array(BATCH, 4), array(BATCH, 4), *options, **_reduction(dice)
    )


X, LABELS = array(BATCH, 3), classes(3, BATCH, 1)
KINKS = exactly([0, 1, 0, 1, 1e-13]), exactly([0, 1, 1, 0, 0.5], differentiate=False)
TIMED = {
    "Logits": array(6, BATCH, 4),
    "Label": int_array(BATCH, 2, low=1, high=4),
    "LogitsLength": lengths(6, 4),
    "LabelLength": lengths(2, 1),
}
REPEATS = exactly([[1, 1, 2], [2, 2, 2]], "int32")

CASES = [
    call("nn.cross_entropy", array(4, 3), exactly([0, -100, 2, -100], "int64")),
    call("nn.cross_entropy", array(2, 3), exactly([1, 1], "int64"), ignore_index=1),
    call(
        "nn.cross_entropy",
        array(BATCH, 3),
        distributions([BATCH, 3]),
        targets(3),
        soft_label=True,
        label_smoothing=0.15,
    ),
    call("nn.cross_entropy", array(BATCH, 3), classes(3, BATCH), reduction="none", label_smoothing=0.1),
    call("nn.cross_entropy", array(BATCH, 3, 4), classes(3, BATCH, 4), chances(3), 2, axis=1),
    call("nn.binary_cross_entropy", *KINKS, reduction="none").at_kink(),
    call("nn.binary_cross_entropy_with_logits", exactly([0.5, 90, -90]), targets(3), reduction="none"),
    call("nn.l1_loss", *KINKS).at_kink(),
    call("nn.square_error_cost", X, array(3)),
    call("nn.log_loss", chances(BATCH, 1), targets(BATCH, 1)),
    call("nn.label_smooth", chances(BATCH, 3), targets(1, 3), 0.2),
    call("nn.dice_loss", chances(BATCH, 4, 3), classes(3, BATCH, 4, 1)),
    call("nn.npair_loss", array(4, 3), array(4, 3), exactly([0, 1, 0, 2], differentiate=False), 0.1),
    call("nn.poisson_nll_loss", X, array(BATCH, 3, low=0.1, high=4), full=True),
    call("nn.poisson_nll_loss", chances(BATCH, 3), chances(BATCH, 3), False, reduction="none"),
    call("nn.gaussian_nll_loss", X, X, targets(BATCH), True, 0.3).unexported(),
    call("nn.margin_ranking_loss", X, X, signs(BATCH, 3), 0.4, "none"),
    call("nn.hinge_embedding_loss", X, signs(BATCH, 3), 0.5, "none"),
    call("nn.soft_margin_loss", X, signs(BATCH, 3)),
    call("nn.multi_label_soft_margin_loss", X, chances(BATCH, 3), array(3), "none"),
    call("nn.multi_margin_loss", X, classes(3, BATCH), 2, 0.8, chances(3), "none"),
    call(
        "nn.multi_label_margin_loss", array(2, 4), exactly([[3, 0, -1, 1], [2, 2, 1, -1]], "int64"), "none"
    ).unexported(),
    call("nn.cosine_embedding_loss", array(6, 3), array(6, 3), signs(6), -0.2, "none"),
    call("nn.triplet_margin_with_distance_loss", X, X, X, swap=True),
    # Repeats need a blank between them, so the second cannot fit. Then no labels at all.
    call("nn.ctc_loss", array(4, 2, 3), REPEATS, exactly([4, 4], "int64"), exactly([3, 3], "int64"), 0, "none"),
    call("nn.ctc_loss", array(4, 2, 3), REPEATS, exactly([4, 2], "int64"), exactly([0, 1], "int64"), 0, "sum", True),
    # Their means are no plain ones: the first divides by the labels' lengths, and the second by their weights.
    call("nn.ctc_loss", array(4, 2, 3), REPEATS, exactly([4, 4], "int64"), exactly([3, 2], "int64")),
    call("nn.nll_loss", array(4, 3), exactly([0, 2, -100, 2], "int64"), array(3, low=0.2, differentiate=False)),
    op("warpctc", TIMED),
    op("softmax_with_cross_entropy", {"Logits": X, "Label": LABELS}, ignore_index=1),
    op(
        "softmax_with_cross_entropy",
        {"Logits": chances(BATCH, 3), "Label": targets(BATCH, 3)},
        soft_label=True,
        use_softmax=False,
    ),
    op("cross_entropy", {"X": chances(BATCH, 3), "Label": LABELS}),
    op("cross_entropy", {"X": chances(BATCH, 3), "Label": classes(3, BATCH)}, ignore_index=0),
    op("cross_entropy2", {"X": chances(BATCH, 3), "Label": LABELS}),
    op("nll_loss", {"X": X, "Label": classes(3, BATCH), "Weight": targets(3)}),
    op("nll_loss", {"X": X, "Label": classes(3, BATCH)}, reduction="none"),
    op("bce_loss", {"X": chances(BATCH, 3), "Label": targets(BATCH, 3)}),
    op("sigmoid_cross_entropy_with_logits", {"X": X, "Label": signs(BATCH, 3)}, normalize=True, ignore_index=-1),
    op("sigmoid_cross_entropy_with_logits", {"X": X, "Label": targets(BATCH, 3), "pos_weight": targets(BATCH, 3)}),
    op("kldiv_loss", {"X": X, "Target": targets(BATCH, 3)}, reduction="batchmean"),
    op("huber_loss", {"X": X, "Y": X}, delta=0.7),
    op("log_loss", {"Predicted": chances(BATCH, 1), "Labels": targets(BATCH, 1)}, epsilon=0.01),
    op("hinge_loss", {"Logits": array(BATCH, 1), "Labels": targets(BATCH, 1)}),
    op("label_smooth", chances(BATCH, 3), epsilon=0.1),
    program("paddle._C_ops.hinge_loss(x, y)", array(4, 1), targets(4, 1)),
]

INVALID_CALLS = [
    invalid(call("nn.cross_entropy", X, exactly([0, 3], "int64")).eagerly(), ValueError, "`label`", "[0, 2]", "got 3"),
    invalid(call("nn.cross_entropy", X, array(BATCH, 3)), TypeError, "`label`", "integers"),
    invalid(call("nn.cross_entropy", X, classes(3, 5)), ValueError, "`label`", "(5,)"),
    invalid(call("nn.cross_entropy", X, LABELS, array(2)), ValueError, "`weight`", "3 classes"),
    invalid(call("nn.mse_loss", X, X, "avg"), ValueError, "`reduction`", "'avg'"),
    invalid(call("nn.l1_loss", X, array(4)), ValueError, "broadcast"),
    invalid(call("nn.binary_cross_entropy", X, array(3)), ValueError, "`label`", "(2, 3)"),
    invalid(call("nn.ctc_loss", *TIMED.values(), 4), ValueError, "`blank`", "4 classes"),
    invalid(
        call("nn.ctc_loss", array(5, BATCH, 4), *list(TIMED.values())[1:]).eagerly(),
        ValueError,
        "`input_lengths`",
        "got 6",
    ),
    invalid(op("warpctc", {"Logits": TIMED["Logits"], "Label": TIMED["Label"]}), ValueError, "LoD"),
]

UNCOMPARED = dict.fromkeys(
    ("warpctc.WarpCTCGrad", "cross_entropy2.XShape", "cross_entropy2.MatchX"), "only Paddle's grad op reads it"
)
