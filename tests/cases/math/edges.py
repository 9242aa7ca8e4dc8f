"""Where the sweeps may differ from Paddle."""

from tests.cases.table import array, call

EDGE_CASES = [
    call("linalg.vector_norm", array(2, 3), -1, 1),
    call("fft.rfft", array(2, 4)),
    call("trapezoid", array(2, 3)),
]

EDGE_REJECTIONS = {
    r"^(inverse|linalg\.p?inv)\(.*square matrices": "only a square matrix has such an inverse",
    r"^linalg\.lu_unpack\(.*hold the pivots": "the pivots are not those of the matrix",
    r"^(linalg\.matmul|matmul|mm)\(.*broadcast together": "a batch of 0 and a batch of 2 do not broadcast",
    r"^add_n\(.*all have the shape": "Paddle adds a 0-d array to the first element alone",
    r"^am(ax|in)\(.*have elements": "Paddle leaves the result unset, and its `max` rejects",
    r"norm\(\w+\[\].*`axis`": "Paddle does not check the axis of a 0-d input",
}

_EMPTY = "of an empty array | the shape and dtype that other inputs give"
EDGE_DIFFERENCES = {
    r"^(cdist|linalg\.lstsq|linalg\.matrix_rank)\(.*has shape": _EMPTY,
    r"^sum\(.*has dtype": _EMPTY,
    r"^gammaincc?\(.*\w\[\].*has values": "`gammainc` and `gammaincc` of two shapes",
}

DOCSTRING_DIFFERENCES = {
    r"unexpected keyword argument '(out|device)'": "`out=` and `device=`",
}
