"""Calls of the public functions beyond the core that random draws would miss, and their refusals."""

from tests.cases.table import B, call, exactly, f, i, refused

x = f(2, 3)

CASES = [
    call("scale", f(B, 3), exactly([1.5], differentiate=False), 1.0),
]


REFUSALS = [
    refused(call("scale", x, act="swish"), ValueError, "`act`", "swish"),
    refused(call("matmul", x, x), ValueError, "`y`", "(2, 3)"),
    refused(call("matmul", x, i(3, 2)), TypeError, "int32"),
    refused(call("matmul", f(2, 1, 1), f(3, 1, 1)), ValueError, "broadcast"),
]
