"""Calls of the public functions beyond the core that random draws would miss, and their refusals."""

import numpy as np

from tests.cases.table import B, call, exactly, f, i, refused

x = f(2, 3)

CASES = [
    call("reshape", f(0, 3), [3, 0]),
    call("reshape", f(1, 1), []),
    call("flatten", f()),
    call("squeeze", f(B, 1, 3), [1, 2]),
    call("slice", f(B, 5), [1], [4], [2]),
    call("slice", f(B, 5), [0], [0], [1]),
    call("strided_slice", f(B, 6), [1], [4], [-1], [-1]),
    call("strided_slice", f(B, 6), [1], [-1], [-7], [-2]),
    call("gather", f(4, B), exactly([[3], [0]], "int32")),
    # Paddle's gradient writes out of bounds for a negative index.
    call("index_select", f(B, 4, differentiate=False), exactly([3, 3, -4], "int64"), -1),
    call("topk", f(B, 5), 2),
    call("topk", f(), 1),
]


REFUSALS = [
    refused(call("reshape", x, [-1, -1]), ValueError, "`shape`", "one -1"),
    refused(call("reshape", x, [4, -1]), ValueError, "`shape`", "6 elements", "(4, -1)"),
    refused(call("reshape", x, [7]), ValueError, "`shape`", "6 elements"),
    refused(call("reshape", x, [2, 3, 0]), ValueError, "`shape`", "a 0 only"),
    refused(call("flatten", x, 1, 0), ValueError, "`stop_axis`"),
    refused(call("squeeze", x, 2), ValueError, "`axis`", "got 2"),
    refused(call("split", x, 2, 1), ValueError, "`num_or_sections`", "divide"),
    refused(call("split", x, [1, 1], 1), ValueError, "`num_or_sections`", "add up"),
    refused(call("split", x, [4, -1], 1), ValueError, "`num_or_sections`", "add up"),
    refused(call("unstack", x, 0, 3), ValueError, "`num`", "got 3"),
    refused(call("expand", x, [2, 4]), ValueError, "`shape`", "(2, 4)"),
    refused(call("expand", x, [-1, 2, 3]), ValueError, "`shape`"),
    refused(call("slice", x, [0, 1], [0], [1, 1]), ValueError, "`starts`"),
    refused(call("slice", x, [0, 0], [0, 0], [1, 1]), ValueError, "`axes`", "once"),
    refused(call("strided_slice", x, [0], [0], [1], [0]), ValueError, "`strides`", "not be 0"),
    refused(call("gather", x, np.array([2])), ValueError, "`index`", "[-2, 2)", "got 2"),
    refused(call("gather", x, f(1)), TypeError, "`index`", "float32"),
    refused(call("gather", x, i(2, 2, low=0, high=1)), ValueError, "`index`", "(2, 2)"),
    refused(call("index_select", x, np.array([-4]), 1), ValueError, "`index`", "got -4"),
    refused(call("gather_nd", x, i(1, 3, low=0, high=1)), ValueError, "`index`", "(1, 3)"),
    refused(call("gather_nd", x, np.array([[1, 3]])), ValueError, "`index`", "got 3"),
    refused(call("topk", x, 4), ValueError, "`k`", "[1, 3]"),
]
