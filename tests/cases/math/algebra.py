"""Linear algebra, Fourier transforms and signals."""

from tests.cases.table import BATCH, array, call, exactly, invalid, op

# Its triangles differ, which shows which one is read. Each stands for a positive definite matrix.
SQUARE = [[4, 1, 0.5], [0.8, 3, -1], [0.2, -0.5, 2]]
square, fixed = exactly(SQUARE), exactly(SQUARE, differentiate=False)
symmetric = exactly([[4, 1, 0.5], [1, 3, -1], [0.5, -1, 2]])
batch, sides, tall = array(BATCH, 3, 3), array(BATCH, 3, 2), array(4, 3)
fixed_tall = array(4, 3, differentiate=False)
deficient = exactly([[1, 2, 3], [2, 4, 6], [0, 0, 0.5]], differentiate=False)
pivots = exactly([2, 3, 3], "int32")
signal, spectrum = array(BATCH, 4, 5), array(BATCH, 4, 5, dtype="complex64")


def linalg(names, *args, **kwargs):
    return [call(f"linalg.{name}", *args, **kwargs) for name in names.split()]


def transforms(names, x):
    arguments = {"": (6, 1, "ortho"), "2": ([3, 6],), "n": (None, [2, 1], "forward")}
    return [call(f"fft.{name}{end}", x, *args) for name in names.split() for end, args in arguments.items()]


_WIDE = [
    call("cholesky", symmetric),
    call("inverse", batch),
    *linalg("inv det slogdet matrix_exp", batch),
    *linalg("cholesky", fixed, True),
    *linalg("eigvalsh", square, "U"),
    *linalg("eig eigvals", exactly([[2, 1], [0, 3]], differentiate=False)),
    *linalg("svdvals qr pinv cond", tall),
    *linalg("lu", batch, get_infos=True),
    *linalg("lu_unpack", tall, pivots),
    *linalg("lu_solve", array(3, 2, differentiate=False), fixed, pivots, "T"),
    *linalg("householder_product", fixed_tall, array(2, differentiate=False)),
    *linalg("matrix_rank", deficient),
    *linalg("matrix_rank", deficient, exactly([0.1, 1], differentiate=False)),
    *linalg("matrix_rank", deficient, atol=0.1, rtol=0.5),
    *linalg("solve", square, array(3)),
    *linalg("triangular_solve", square, sides, transpose=True),
    *linalg("cholesky_solve", sides, exactly([[2, 0, 0], [1, 3, 0], [0.5, -1, 2]])),
    *linalg("cholesky_inverse", square),
    *linalg("lstsq", fixed_tall, array(4, 2, differentiate=False), driver="gelsd"),
    *linalg("matrix_power", square, -2),
    *linalg("matrix_norm", sides, "nuc", keepdim=True),
    *linalg("norm", sides, axis=[1, 2]),
    *linalg("cholesky eigh", square),
    *linalg("qr", array(2, 3), "complete"),
    *linalg("qr", array(3, 3, dtype="complex64")),
    call("linalg.eig", exactly([[2, 1, 0], [0, 3, 1], [0.5, 0, 5]])).at_kink(),  # a small step flips a vector's sign
    *linalg("svd", tall),
    *(case.at_kink() for shape in ((4, 3), (2, 3, 4)) for case in linalg("svd", array(*shape), True)),
    *linalg("lu_solve", array(3, 2), square, pivots),
    call("linalg.pinv", square, hermitian=True).at_kink(),  # both triangles share the gradient
    *linalg("matrix_exp", array(differentiate=False)),
    *linalg("matrix_exp", exactly([[-float("inf")]], differentiate=False)),
    *(
        case.unexported()
        for p in (2, "fro")
        for shape in ((0, 0), (2, 0, 0))
        for case in linalg("cond", array(*shape), p)
    ),
    op("matrix_rank", {"X": deficient, "TolTensor": exactly([[0.1, 1], [9, 0.01]], differentiate=False)}),
    op("cholesky", fixed),
    op("inverse", {"Input": square}),
    *(op(name, {"Input": square}) for name in ("determinant", "slogdeterminant")),
    *(op(name, fixed, UPLO="U") for name in ("eigh", "eigvalsh")),
    *(op(name, exactly([[2, 1], [0, 3]], differentiate=False)) for name in ("eig", "eigvals")),
    op("svd", fixed),
    op("svdvals", {"x": tall}),
    op("qr", fixed_tall, mode="complete"),
    op("lu", deficient),
    op("lu_unpack", {"X": fixed, "Pivots": pivots}),
    op("lu_solve", {"b": array(3, 2, differentiate=False), "lu": fixed, "pivots": pivots}, trans="N"),
    op("matrix_rank", deficient, tol=1.0, use_default_tol=False),
    op("matrix_rank_atol_rtol", {"x": deficient, "atol": exactly(0.1, differentiate=False)}),
    op("matrix_power", square, n=3),
    op("solve", {"X": square, "Y": sides}),
    op("triangular_solve", {"X": square, "Y": sides}, unitriangular=True),
    op("cholesky_solve", {"X": array(3, 2, differentiate=False), "Y": fixed}, upper=True),
    op("lstsq", {"X": fixed_tall, "Y": array(4, 2, differentiate=False)}, driver="gelss"),
    *transforms("fft ifft irfft hfft", array(2, 4, 5, dtype="complex64")),
    *transforms("rfft ihfft", array(2, 4, 5)),
    op("fft_c2c", spectrum, axes=[1, 2], normalization="ortho", forward=False),
    op("fft_r2c", signal, axes=[2], normalization="backward", forward=False, onesided=False),
    op("fft_c2r", spectrum, axes=[1, 2], normalization="forward", forward=True, last_dim_size=9),
    call("signal.stft", array(BATCH, 20), 8, 3, 5, array(5), normalized=True),
    call("signal.istft", array(BATCH, 5, 6, dtype="complex64"), 8, window=array(8, low=0.5), length=9),
    op(
        "stft",
        {"X": array(BATCH, 20), "Window": array(8, differentiate=False)},
        n_fft=8,
        hop_length=3,
        normalized=True,
        onesided=True,
    ),
]

CASES = [
    *(case.full_width().within(1e-4) for case in _WIDE),
    *linalg("vector_norm", sides, 3, [0, 2]),
    *linalg("cross", array(2, 3, 2), array(2, 3, 2)),
    *linalg("vecdot", sides, sides),
    *linalg("matmul", batch, sides),
    *linalg("multi_dot", [array(4), tall, array(3, 2)]),
    *linalg("corrcoef", tall),
    *linalg("cov", tall, aweights=array(3, low=0.5, differentiate=False)),
    *linalg("cov", tall, ddof=2),
    call("fft.rfftfreq", 4.0),
    call("fft.fftfreq", 5, 0.3, "int32"),
    *(call(f"fft.{name}", 5, 0.5) for name in ("fftfreq", "rfftfreq")),
    *(call(f"fft.{name}", signal, [1, 2]) for name in ("fftshift", "ifftshift")),
    call("signal.frame", array(7, 2, 3), 3, 2, 0),
    call("signal.overlap_add", array(3, 4, 2, 3), 2, 0),
    op("frame", signal, frame_length=3, hop_length=2),
    op("overlap_add", signal, hop_length=3),
]

INVALID_CALLS = [
    invalid(call("linalg.det", tall), ValueError, "square", "(4, 3)"),
    invalid(call("linalg.householder_product", array(2, 3), array(2)), ValueError, "`x`", "rows", "(2, 3)"),
    invalid(call("linalg.householder_product", array(3, 2), array(3)), ValueError, "`tau`", "(3,)"),
    invalid(call("linalg.svd", array(3)), ValueError, "2 dimensions"),
    invalid(call("linalg.solve", square, array(4, 2)), ValueError, "rows"),
    invalid(call("linalg.lu", square, False), ValueError, "`pivot`"),
    invalid(call("fft.fft", signal, norm="none"), ValueError, "`norm`"),
    invalid(call("fft.fft2", signal, [2, 0]), ValueError, "positive"),
    invalid(call("fft.rfft", spectrum), TypeError, "complex64"),
    invalid(call("signal.frame", signal, 6, 1), ValueError, "frame, 6"),
    invalid(call("signal.stft", array(20), 8, window=array(5)), ValueError, "`window`"),
]
