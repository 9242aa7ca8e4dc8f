"""Calls of the functions that have no row, and where the sweeps may differ from Paddle."""

from tests.cases.table import array, call

x, chances = array(2, 3), array(2, 3, low=0.1, high=0.9)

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
    call("view_as", x, array(3, 2)),
    call("narrow", x, 1, 1, 2),
    call("unfold", x, 1, 2, 1),
    call("as_strided", x, [2, 2], [3, 1]),
]

EDGE_REJECTIONS = {
    r"must lie in \[-(0, 0\)|\([\d, ]*\b0\b)|must be empty, as the axis": "no index is in range on an empty axis",
    r"^(arg(max|min)|mode|(nan)?quantile|multinomial)\(.*must (have an element|not exceed)": "there is nothing to pick",
    r"^(topk|mode)\(\w+\[\]": "Paddle does not check the other arguments of a 0-d input",
    r"^(split|crop|expand_as|\w+_scatter|scatter\w*|index_put)\(.*\b0[,\]].*rejected": "the shapes do not fit together",
    r"^gather\(.*one column": "Paddle takes an empty index of any shape for a vector",
    r"^as_strided\(.*stay within": "Paddle reads past the end of the array",
}

_EMPTY = "of an empty array | the shape and dtype that other inputs give"
EDGE_DIFFERENCES = {r"^(bincount|histogram)\(.*has dtype": _EMPTY}

DOCSTRING_DIFFERENCES = {
    r"^empty(_like)?\(.*has values": "| `empty` | zeros | unset |",
    r"^argsort\(.*stable=False.*has values": "`argsort`",
    r"^assign\(.*takes 1 positional": "`assign(x, output)`",
    r"unexpected keyword argument '(out|device)'": "`out=` and `device=`",
    r"unexpected keyword argument 'requires_grad'": "`requires_grad`",
}
