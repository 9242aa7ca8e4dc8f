"""Linear algebra, as in `paddle.linalg`."""

from jaxops._ops.math.factors import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    householder_product,
    lu,
    lu_unpack,
    matrix_rank,
    qr,
    slogdet,
    svd,
    svdvals,
)
from jaxops._ops.math.norms import matrix_norm, norm, vector_norm
from jaxops._ops.math.products import cross, matmul, multi_dot, vecdot
from jaxops._ops.math.projections import ormqr, pca_lowrank, svd_lowrank
from jaxops._ops.math.solvers import (
    cholesky_inverse,
    cholesky_solve,
    cond,
    corrcoef,
    cov,
    inverse as inv,
    lstsq,
    lu_solve,
    matrix_exp,
    matrix_power,
    pinv,
    solve,
    triangular_solve,
)
from jaxops._ops.tensor.matrices import diagonal
from jaxops._ops.tensor.shorthands import matrix_transpose
from jaxops._publishing import publish as _publish

__all__ = [
    "cholesky",
    "cholesky_inverse",
    "cholesky_solve",
    "cond",
    "corrcoef",
    "cov",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "householder_product",
    "inv",
    "lstsq",
    "lu",
    "lu_solve",
    "lu_unpack",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "ormqr",
    "pca_lowrank",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svd_lowrank",
    "svdvals",
    "triangular_solve",
    "vecdot",
    "vector_norm",
]

_publish(globals())
