"""Calls of the functions that have no row, and where the sweeps may differ from Paddle."""

from tests.cases.table import call, f

x, chances = f(2, 3), f(2, 3, low=0.1, high=0.9)

EDGE_CASES = [
    *(call(name, [2, 3]) for name in ("rand", "randn", "standard_normal", "uniform", "empty")),
    *(call(name, x) for name in ("rand_like", "randn_like", "empty_like", "shape", "numel", "rank")),
    *(call(name, chances) for name in ("bernoulli", "poisson", "multinomial")),
    call("normal", x, chances),
    call("randint", 0, 5, [0, 2]),
    call("randint_like", x, 0, 5),
    call("randperm", 3),
    call("broadcast_shape", [2, 1], [3]),
    call("view", x, [3, -1]),
    call("view", x, "uint8"),
    call("view_as", x, f(3, 2)),
    call("narrow", x, 1, 1, 2),
    call("unfold", x, 1, 2, 1),
    call("as_strided", x, [2, 2], [3, 1]),
]
