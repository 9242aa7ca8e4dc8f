"""Shorthands, arrangements, sets, histograms and products with a basis."""

import math

from tests.cases.dice import drawn
from tests.cases.table import BATCH, array, call, exactly, int_array, invalid, op, program


def fixed(*shape, **options):
    return array(*shape, differentiate=False, **options)


@drawn
def axis_splits(dice):
    name, least = dice.pick(("hsplit", 1), ("vsplit", 2), ("dsplit", 3))
    cuts = dice.pick(dice.between(1, 3), sorted(dice.several(2, 1, 4)), [-1])
    return call(name, array(*dice.several(dice.between(least, 4), 3, 6)), cuts)


@drawn
def arrangements(dice):
    make = dice.pick(array, int_array)
    return dice.pick(
        call("block_diag", [make(*dice.shape(0, 2)) for _ in range(dice.between(1, 4))]),
        call("vander", make(dice.between(1, 5)), dice.pick(None, 1, 2, 4), dice.flag()),
        call("cartesian_prod", [make(dice.between(1, 4)) for _ in range(dice.between(1, 3))]),
        call("combinations", make(dice.between(3, 5)), dice.between(1, 3), dice.flag()).eagerly(),
    )


@drawn
def membership(dice):
    count, shards = dice.between(5, 30), dice.between(1, 6)
    ids = int_array(*dice.shape(1, 2), 1, low=0, high=count, dtype=dice.pick("int32", "int64"))
    return dice.pick(
        call(
            "isin",
            int_array(*dice.shape(), low=-40, high=40),
            int_array(dice.pick(5, 50), low=-40, high=40),
            invert=dice.flag(),
        ),
        call("shard_index", ids, count, shards, dice.between(0, shards - 1), dice.pick(-1, 99)),
    )


@drawn
def scatter_reductions(dice):
    axis, how = dice.axis(2), dice.pick("sum", "prod", "mean", "amin", "amax")
    arguments = fixed(3, 4), axis, int_array(3, 4, low=0, high=3, dtype="int64"), fixed(3, 4)
    return call("scatter_reduce", *arguments, how, include_self=dice.flag())


@drawn
def histograms(dice):
    count, lead = dice.between(1, 3), dice.several(dice.between(1, 2), 4, 9)
    # Tenths lie on the edges, or a last digit away.
    tenths = exactly([n / 10 for n in dice.several(math.prod(lead) * count, -20, 20)], differentiate=False)
    x = dice.pick(fixed(*lead, count), fixed(*lead, count, values=tenths.values))
    bins = dice.pick(
        dice.pick(4, 5, 10), dice.several(count, 1, 12), tuple(exactly([-2, -0.5, 0, 1]) for _ in range(count))
    )
    weights = dice.pick(None, fixed(*lead, low=0.5))
    edges = call(
        "histogram_bin_edges", dice.pick(x, int_array(7)), dice.between(1, 9), *dice.pick((), (-1, 2.5), (3, 3))
    )
    grid = call("histogramdd", x, bins, dice.pick(None, [-2, 1.0] * count), dice.flag(), weights)
    return dice.pick(edges, grid, grid).full_width().unexported()


@drawn
def inclusive_ranges(dice):
    start, step = dice.between(-9, 9), dice.pick(1, 2, -3, 0.1, 0.3, -0.7)
    dtype = dice.pick(None, "float64", *["int32", "int64"] * (step % 1 == 0))
    return call("range", start, start + step * dice.pick(0, 3, 4.5, 10), step, dtype)


@drawn
def reflection_products(dice):
    batch, columns, left, transpose = dice.pick((), (2,)), dice.between(1, 3), dice.flag(), dice.flag()
    rows = columns + dice.between(0, 2) * left  # on the right, Paddle takes only a square Q
    shared = columns if left != transpose else rows
    y = array(*batch, *((shared, 2) if left else (2, shared)))
    return call("linalg.ormqr", fixed(*batch, rows, columns), fixed(*batch, columns), y, left, transpose).full_width()


WHOLE = exactly([[n] for n in range(-3, 19)], differentiate=False)
TENTHS = exactly([[n / 10] for n in range(-7, 24)], differentiate=False)
INDEX = int_array(2, 3, low=0, high=3, dtype="int64")
COMPLEX = {"dtype": "complex64", "differentiate": False}

CASES = [
    call("hsplit", array(BATCH, 5), 2),
    call("vsplit", array(5, BATCH), [1, 3]),
    call("dsplit", array(BATCH, 1, 4), 3),
    call("matrix_transpose", array(BATCH, 3, 4)),
    call("linalg.matrix_transpose", array(BATCH, 3, dtype="complex64")),
    call("linalg.diagonal", array(BATCH, 3, 4), 1, 1, 2),
    call("eigvalsh", fixed(BATCH, 3, 3)).full_width(),
    call("nn.diag_embed", array(BATCH, 3), 1),
    call("nn.pdist", array(4, 3), 1.0).eagerly(),
    call("ravel", array(BATCH, 3)),
    call("msort", array(4, BATCH)),
    call("positive", array(BATCH, 3)),
    call("reverse", array(BATCH, 3), [1]),
    call("row_stack", [array(3), array(BATCH, 3)]),
    call("scatter_add", array(3, 3), 0, INDEX, array(2, 3)),
    call("scatter_add", array(3, 3), -1, int_array(2, 2, low=0, high=3, dtype="int64"), fixed(3, 4)),
    call("scatter_reduce", array(3, 3), 0, INDEX, array(2, 3), "sum"),
    call("block_diag", [array(BATCH, 3), array(2), array(), array(0, 2), array(1, BATCH)]),
    call("vander", exactly([0, 2, -1.5], differentiate=False), 4),
    call("vander", array(3, **COMPLEX), increasing=True),
    call("vander", array(BATCH), 4),
    call("cartesian_prod", [array(3)]),
    call("cartesian_prod", [array(BATCH), array(3), array(2)]),
    call("combinations", int_array(2), 3).eagerly(),
    call("combinations", int_array(2), 0).eagerly(),
    call("combinations", array(4), 3, True).eagerly(),
    call("combinations", array(4), 3).unexported(),
    call("isin", exactly([1, math.nan, -0.0, 5]), exactly([math.nan, 0, 1])),
    call("isin", exactly([1, math.nan, -0.0, 500]), exactly([math.nan, *range(40)])),
    call("isin", int_array(BATCH, 9), int_array(BATCH, 4), invert=True),
    call("shard_index", int_array(BATCH, 5, 1, low=0, high=20), 20, 3, 2),
    op("shard_index", int_array(BATCH, 5, 1, low=0, high=20), index_num=20, nshards=3, shard_id=1),
    call("histogram_bin_edges", exactly([1, 1], "int32"), 4).unexported(),
    call("histogram_bin_edges", fixed(BATCH, 5), 7).full_width().unexported(),
    *(call("histogramdd", WHOLE, bins).full_width().unexported() for bins in (7, 21)),
    *(call("histogramdd", TENTHS, bins).full_width().unexported().within(0) for bins in (10, 30)),
    call("histogramdd", exactly([[1, 2], [1, 3]]), 2).full_width().unexported(),
    call("histogramdd", exactly([[1, 2], [math.nan, 3], [-math.inf, 0]]), 2, [0, 4, 0, 4]).full_width().unexported(),
    call("histogramdd", fixed(BATCH, 9, 2), [2, 3], None, True, fixed(BATCH, 9, low=1)).full_width().unexported(),
    *(call("range", 0, end, step) for end, step in ((1, 0.1), (0.9, 0.3), (2.1, 0.7))),
    call("range", 4, dtype="int64"),
    program("x + paddle.range(1, 3)", array(3)),
    call("linalg.ormqr", array(3, 2, **COMPLEX), array(2, **COMPLEX), array(3, 4, **COMPLEX), True, True).unexported(),
    call("linalg.ormqr", fixed(BATCH, 4, 3), fixed(BATCH, 3), array(BATCH, 3, 2)).full_width(),
]

INVALID_CALLS = [
    invalid(call("hsplit", array(), 1), ValueError, "rank of at least 1"),
    invalid(call("vsplit", array(4), 2), ValueError, "rank of at least 2"),
    invalid(call("dsplit", array(4, 4), 2), ValueError, "rank of at least 3"),
    invalid(call("matrix_transpose", array(4)), ValueError, "shape (4,)"),
    invalid(call("positive", int_array(2, dtype="bool")), TypeError, "hold numbers"),
    invalid(call("broadcast_shapes", [2], [1], [3]), ValueError, "broadcast together"),
    invalid(call("scatter_add", array(3, 3), 2, INDEX, array(2, 3)), ValueError, "`dim`"),
    invalid(call("scatter_reduce", array(3, 3), 0, INDEX, array(2, 3), "max"), ValueError, "'amax'"),
    invalid(call("block_diag", [array(2), array(1, 1, 1)]), ValueError, "inputs[1]"),
    invalid(call("block_diag", [array(2), int_array(2)]), TypeError, "one dtype"),
    invalid(call("vander", array(2, 2)), ValueError, "1 dimensions"),
    invalid(call("vander", array(2), -1), ValueError, "negative"),
    invalid(call("cartesian_prod", [array(2), array()]), ValueError, "x[1]"),
    invalid(call("cartesian_prod", [array(999)] * 4), ValueError, "2**32"),
    invalid(call("combinations", array(99), 40), ValueError, "2**32"),
    invalid(call("combinations", array(3), -1), ValueError, "at least 0"),
    invalid(call("isin", int_array(2), array(2)), TypeError, "float32 and int32"),
    invalid(call("shard_index", int_array(2, low=0), 20, 2, 0), ValueError, "the last of size 1"),
    invalid(call("shard_index", int_array(2, 1, low=0), 20, 2, 2), ValueError, "[0, 1]"),
    invalid(call("shard_index", exactly([[20]], "int32"), 20, 2, 0).eagerly(), ValueError, "[0, 19]"),
    invalid(call("histogram_bin_edges", array(3), 4, 2, 1), ValueError, "in order"),
    invalid(call("histogram_bin_edges", array(0)), ValueError, "have an element"),
    invalid(call("histogramdd", array(3)), ValueError, "2 dimensions"),
    invalid(call("histogramdd", array(3, 2), [4]), ValueError, "2 entries"),
    invalid(call("histogramdd", array(3, 2), 4, [0, 1]), ValueError, "4 numbers"),
    invalid(call("histogramdd", array(3, 2), weights=array(2)), ValueError, "each point"),
    invalid(call("histogramdd", array(3, 1), (exactly([1, 0]),)).eagerly(), ValueError, "increasing"),
    invalid(call("range", 5, 1), ValueError, "toward 1"),
    invalid(call("range", 1, 5, 0), ValueError, "not be 0"),
    invalid(call("linalg.ormqr", array(3, 2), array(1), array(2, 2)), ValueError, "each column"),
    invalid(call("linalg.ormqr", array(3, 2), array(2), array(3, 2)), ValueError, "Q of shape (3, 2)"),
    invalid(call("finfo", "int32"), ValueError, "floating or complex"),
    invalid(call("finfo", "single32"), TypeError, "be a dtype"),
    invalid(call("iinfo", "bool"), ValueError, "integer dtype"),
    invalid(call("is_floating_point", [1.0]), TypeError, "array"),
]
