"""Shorthands, arrangements, sets, histograms and products with a basis."""

import math

from tests.cases.dice import drawn
from tests.cases.table import B, call, exactly, f, i, op, program, refused


def fixed(*shape, **options):
    return f(*shape, differentiate=False, **options)


@drawn
def axis_splits(d):
    name, least = d.pick(("hsplit", 1), ("vsplit", 2), ("dsplit", 3))
    cuts = d.pick(d.between(1, 3), sorted(d.several(2, 1, 4)), [-1])
    return call(name, f(*d.several(d.between(least, 4), 3, 6)), cuts)


@drawn
def arrangements(d):
    make = d.pick(f, i)
    return d.pick(
        call("block_diag", [make(*d.shape(0, 2)) for _ in range(d.between(1, 4))]),
        call("vander", make(d.between(1, 5)), d.pick(None, 1, 2, 4), d.flag()),
        call("cartesian_prod", [make(d.between(1, 4)) for _ in range(d.between(1, 3))]),
        call("combinations", make(d.between(3, 5)), d.between(1, 3), d.flag()).eagerly(),
    )


@drawn
def membership(d):
    count, shards = d.between(5, 30), d.between(1, 6)
    ids = i(*d.shape(1, 2), 1, low=0, high=count, dtype=d.pick("int32", "int64"))
    return d.pick(
        call("isin", i(*d.shape(), low=-40, high=40), i(d.pick(5, 50), low=-40, high=40), invert=d.flag()),
        call("shard_index", ids, count, shards, d.between(0, shards - 1), d.pick(-1, 99)),
    )


@drawn
def scatter_reductions(d):
    axis, how = d.axis(2), d.pick("sum", "prod", "mean", "amin", "amax")
    arguments = fixed(3, 4), axis, i(3, 4, low=0, high=3, dtype="int64"), fixed(3, 4)
    return call("scatter_reduce", *arguments, how, include_self=d.flag())


@drawn
def histograms(d):
    count, lead = d.between(1, 3), d.several(d.between(1, 2), 4, 9)
    # Tenths lie on the edges, or a last digit away.
    tenths = exactly([n / 10 for n in d.several(math.prod(lead) * count, -20, 20)], differentiate=False)
    x = d.pick(fixed(*lead, count), fixed(*lead, count, values=tenths.values))
    bins = d.pick(d.pick(4, 5, 10), d.several(count, 1, 12), tuple(exactly([-2, -0.5, 0, 1]) for _ in range(count)))
    weights = d.pick(None, fixed(*lead, low=0.5))
    edges = call("histogram_bin_edges", d.pick(x, i(7)), d.between(1, 9), *d.pick((), (-1, 2.5), (3, 3)))
    grid = call("histogramdd", x, bins, d.pick(None, [-2, 1.0] * count), d.flag(), weights)
    return d.pick(edges, grid, grid).full_width().unexported()


@drawn
def inclusive_ranges(d):
    start, step = d.between(-9, 9), d.pick(1, 2, -3, 0.1, 0.3, -0.7)
    dtype = d.pick(None, "float64", *["int32", "int64"] * (step % 1 == 0))
    return call("range", start, start + step * d.pick(0, 3, 4.5, 10), step, dtype)


@drawn
def reflection_products(d):
    batch, columns, left, transpose = d.pick((), (2,)), d.between(1, 3), d.flag(), d.flag()
    rows = columns + d.between(0, 2) * left  # on the right, Paddle takes only a square Q
    shared = columns if left != transpose else rows
    y = f(*batch, *((shared, 2) if left else (2, shared)))
    return call("linalg.ormqr", fixed(*batch, rows, columns), fixed(*batch, columns), y, left, transpose).full_width()


WHOLE = exactly([[n] for n in range(-3, 19)], differentiate=False)
TENTHS = exactly([[n / 10] for n in range(-7, 24)], differentiate=False)
INDEX = i(2, 3, low=0, high=3, dtype="int64")
COMPLEX = {"dtype": "complex64", "differentiate": False}

CASES = [
    call("hsplit", f(B, 5), 2),
    call("vsplit", f(5, B), [1, 3]),
    call("dsplit", f(B, 1, 4), 3),
    call("matrix_transpose", f(B, 3, 4)),
    call("linalg.matrix_transpose", f(B, 3, dtype="complex64")),
    call("linalg.diagonal", f(B, 3, 4), 1, 1, 2),
    call("eigvalsh", fixed(B, 3, 3)).full_width(),
    call("nn.diag_embed", f(B, 3), 1),
    call("nn.pdist", f(4, 3), 1.0).eagerly(),
    call("ravel", f(B, 3)),
    call("msort", f(4, B)),
    call("positive", f(B, 3)),
    call("reverse", f(B, 3), [1]),
    call("row_stack", [f(3), f(B, 3)]),
    call("scatter_add", f(3, 3), 0, INDEX, f(2, 3)),
    call("scatter_add", f(3, 3), -1, i(2, 2, low=0, high=3, dtype="int64"), fixed(3, 4)),
    call("scatter_reduce", f(3, 3), 0, INDEX, f(2, 3), "sum"),
    call("block_diag", [f(B, 3), f(2), f(), f(0, 2), f(1, B)]),
    call("vander", exactly([0, 2, -1.5], differentiate=False), 4),
    call("vander", f(3, **COMPLEX), increasing=True),
    call("vander", f(B), 4),
    call("cartesian_prod", [f(3)]),
    call("cartesian_prod", [f(B), f(3), f(2)]),
    call("combinations", i(2), 3).eagerly(),
    call("combinations", i(2), 0).eagerly(),
    call("combinations", f(4), 3, True).eagerly(),
    call("combinations", f(4), 3).unexported(),
    call("isin", exactly([1, math.nan, -0.0, 5]), exactly([math.nan, 0, 1])),
    call("isin", exactly([1, math.nan, -0.0, 500]), exactly([math.nan, *range(40)])),
    call("isin", i(B, 9), i(B, 4), invert=True),
    call("shard_index", i(B, 5, 1, low=0, high=20), 20, 3, 2),
    op("shard_index", i(B, 5, 1, low=0, high=20), index_num=20, nshards=3, shard_id=1),
    call("histogram_bin_edges", exactly([1, 1], "int32"), 4).unexported(),
    call("histogram_bin_edges", fixed(B, 5), 7).full_width().unexported(),
    *(call("histogramdd", WHOLE, bins).full_width().unexported() for bins in (7, 21)),
    *(call("histogramdd", TENTHS, bins).full_width().unexported().within(0) for bins in (10, 30)),
    call("histogramdd", exactly([[1, 2], [1, 3]]), 2).full_width().unexported(),
    call("histogramdd", exactly([[1, 2], [math.nan, 3], [-math.inf, 0]]), 2, [0, 4, 0, 4]).full_width().unexported(),
    call("histogramdd", fixed(B, 9, 2), [2, 3], None, True, fixed(B, 9, low=1)).full_width().unexported(),
    *(call("range", 0, end, step) for end, step in ((1, 0.1), (0.9, 0.3), (2.1, 0.7))),
    call("range", 4, dtype="int64"),
    program("x + paddle.range(1, 3)", f(3)),
    call("linalg.ormqr", f(3, 2, **COMPLEX), f(2, **COMPLEX), f(3, 4, **COMPLEX), True, True).unexported(),
    call("linalg.ormqr", fixed(B, 4, 3), fixed(B, 3), f(B, 3, 2)).full_width(),
]

REFUSALS = [
    refused(call("hsplit", f(), 1), ValueError, "rank of at least 1"),
    refused(call("vsplit", f(4), 2), ValueError, "rank of at least 2"),
    refused(call("dsplit", f(4, 4), 2), ValueError, "rank of at least 3"),
    refused(call("matrix_transpose", f(4)), ValueError, "shape (4,)"),
    refused(call("positive", i(2, dtype="bool")), TypeError, "hold numbers"),
    refused(call("broadcast_shapes", [2], [1], [3]), ValueError, "broadcast together"),
    refused(call("scatter_add", f(3, 3), 2, INDEX, f(2, 3)), ValueError, "`dim`"),
    refused(call("scatter_reduce", f(3, 3), 0, INDEX, f(2, 3), "max"), ValueError, "'amax'"),
    refused(call("block_diag", [f(2), f(1, 1, 1)]), ValueError, "inputs[1]"),
    refused(call("block_diag", [f(2), i(2)]), TypeError, "one dtype"),
    refused(call("vander", f(2, 2)), ValueError, "1 dimensions"),
    refused(call("vander", f(2), -1), ValueError, "negative"),
    refused(call("cartesian_prod", [f(2), f()]), ValueError, "x[1]"),
    refused(call("cartesian_prod", [f(999)] * 4), ValueError, "2**32"),
    refused(call("combinations", f(99), 40), ValueError, "2**32"),
    refused(call("combinations", f(3), -1), ValueError, "at least 0"),
    refused(call("isin", i(2), f(2)), TypeError, "float32 and int32"),
    refused(call("shard_index", i(2, low=0), 20, 2, 0), ValueError, "the last of size 1"),
    refused(call("shard_index", i(2, 1, low=0), 20, 2, 2), ValueError, "[0, 1]"),
    refused(call("shard_index", exactly([[20]], "int32"), 20, 2, 0).eagerly(), ValueError, "[0, 19]"),
    refused(call("histogram_bin_edges", f(3), 4, 2, 1), ValueError, "in order"),
    refused(call("histogram_bin_edges", f(0)), ValueError, "have an element"),
    refused(call("histogramdd", f(3)), ValueError, "2 dimensions"),
    refused(call("histogramdd", f(3, 2), [4]), ValueError, "2 entries"),
    refused(call("histogramdd", f(3, 2), 4, [0, 1]), ValueError, "4 numbers"),
    refused(call("histogramdd", f(3, 2), weights=f(2)), ValueError, "each point"),
    refused(call("histogramdd", f(3, 1), (exactly([1, 0]),)).eagerly(), ValueError, "increasing"),
    refused(call("range", 5, 1), ValueError, "toward 1"),
    refused(call("range", 1, 5, 0), ValueError, "not be 0"),
    refused(call("linalg.ormqr", f(3, 2), f(1), f(2, 2)), ValueError, "each column"),
    refused(call("linalg.ormqr", f(3, 2), f(2), f(3, 2)), ValueError, "Q of shape (3, 2)"),
    refused(call("finfo", "int32"), ValueError, "floating or complex"),
    refused(call("finfo", "single32"), TypeError, "be a dtype"),
    refused(call("iinfo", "bool"), ValueError, "integer dtype"),
    refused(call("is_floating_point", [1.0]), TypeError, "array"),
]
