"""Products, distances, linear algebra and Fourier transforms."""

from collections.abc import Iterator

import numpy as np

from benchmarks.calls.call import SAME, Call, Input, mapped, normal, uniform


def _positive_definite(count: int, size: int) -> Input:
    return mapped(lambda x: x @ x.mT / size + np.eye(size, dtype=np.float32), normal(count, size, size))


def _products(n: int, c: int, t: int, d: int) -> Iterator[Call]:
    rows, matrix, heads = normal(n * t // 4, d), normal(d, d), [normal(8 * n, t // 2, 64), normal(8 * n, 64, t // 2)]
    yield Call("matmul", [rows, matrix], torch=SAME, plain=SAME)
    yield Call("bmm", heads, torch=SAME, plain="matmul")
    yield Call("addmm", [rows, rows, matrix], torch=SAME)
    yield Call("baddbmm", [normal(8 * n, t // 2, t // 2), *heads], torch=SAME)
    yield Call("mv", [normal(4 * d, 4 * d), normal(4 * d)], torch=SAME, plain="matmul")
    yield Call("einsum", heads, use=lambda f, *xs: f("bik,bkj->bij", *xs), torch=SAME, plain=SAME)
    yield Call("tensordot", [rows, matrix], 1, torch=SAME, plain=SAME)
    yield Call("inner", [rows, matrix], torch=SAME, plain=SAME)
    yield Call("outer", [normal(4 * t), normal(d)], torch=SAME, plain=SAME)
    yield Call("dot", [normal(n * t * d)] * 2, torch=SAME, plain=SAME)
    yield Call("linalg.vecdot", [normal(n, t, d)] * 2, torch=SAME, plain=SAME)
    yield Call("cross", [normal(n * t * c, 3)] * 2, torch=lambda torch, *xs: torch.linalg.cross(*xs), plain=SAME)
    yield Call("kron", [normal(c, c), normal(c // 2, c // 2)], torch=SAME, plain=SAME)
    yield Call("linalg.multi_dot", [rows, matrix, normal(d, c)], use=lambda f, *xs: f(list(xs)), torch=SAME, plain=SAME)
    yield Call(
        "linalg.vector_norm", [normal(n, t, d)], 2, -1, torch=SAME, plain=lambda linalg, x: linalg.norm(x, axis=-1)
    )
    yield Call("linalg.matrix_norm", [normal(n, t, d)], torch=SAME, plain=SAME)
    yield Call("dist", [normal(n, t, d)] * 2, torch=SAME)
    yield Call("cdist", [normal(n, t // 2, c)] * 2, torch=SAME)
    yield Call("pdist", [normal(t, c)], torch=SAME)
    yield Call("renorm", [normal(n * t, d)], 2.0, 0, 1.0, torch=SAME)
    for name in ("cov", "corrcoef"):
        yield Call(f"linalg.{name}", [normal(c, n * t)], torch=SAME, plain=SAME)


def _factorisations(n: int, c: int, t: int) -> Iterator[Call]:
    square, tall = _positive_definite(n, 2 * c), normal(n, 2 * c, c)
    lower = mapped(np.linalg.cholesky, square)
    for name in ("inv", "det"):
        yield Call(f"linalg.{name} of 3x3", [_positive_definite(n * t, 3)], torch=SAME, plain=SAME)
    for name in ("inv", "cholesky", "eigvalsh", "eigh"):
        yield Call(f"linalg.{name}", [square], torch=SAME, plain=SAME)
    yield Call("linalg.slogdet", [square], use=lambda f, x: f(x)[1], torch=SAME, plain=SAME)
    yield Call("linalg.lu", [square], torch="lu_factor")
    yield Call("linalg.cond", [square], torch=SAME, plain=SAME)
    yield Call(
        "linalg.eigvals",
        [_positive_definite(n, c)],
        use=lambda f, x: f(x).real().sum(-1) if hasattr(x, "place") else f(x).real.sum(-1),
        torch=SAME,
    )
    yield Call("linalg.matrix_exp", [mapped(lambda x: x / 2, square)], torch=SAME)
    yield Call("linalg.matrix_power", [square], 5, torch=SAME, plain=SAME)
    for name in ("svdvals", "pinv", "matrix_rank"):
        yield Call(f"linalg.{name}", [tall], torch=SAME, plain=SAME)
    yield Call("linalg.svd", [tall], False, use=lambda f, x: f(x, False)[1], torch=SAME, plain=SAME)
    # Paddle crashes in the gradient of a QR factor, which `svd_lowrank` has too.
    yield Call("linalg.qr", [tall], use=lambda f, x: abs(f(x)[1]), torch=SAME, plain=SAME, without_paddle=True)
    yield Call("linalg.solve", [square, tall], torch=SAME, plain=SAME)
    yield Call("linalg.lstsq", [tall, tall], torch=SAME)
    yield Call("linalg.triangular_solve", [lower, tall], upper=False, torch="solve_triangular")
    yield Call("linalg.cholesky_solve", [tall, lower], torch=SAME)
    yield Call("linalg.cholesky_inverse", [lower], torch=SAME)
    yield Call("linalg.svd_lowrank", [tall], c // 4, draws=True, torch=SAME, without_paddle=True)
    yield Call("linalg.householder_product", [mapped(lambda x: x / 9, tall), uniform(n, c)], torch=SAME)


def calls(n: int, c: int, s: int, t: int, d: int) -> Iterator[Call]:
    yield from _products(n, c, t, d)
    yield from _factorisations(n, c, t)
    image, sound, window = normal(n, c, s, s), normal(n, 128 * t), uniform(512)
    spectrum = mapped(lambda x: x + 1j * x[::-1], image)
    for name, x in {"rfft": image, "rfft2": image, "fft": spectrum, "fft2": spectrum, "ifft2": spectrum}.items():
        yield Call(f"fft.{name}", [x], torch=SAME, plain=SAME)
    yield Call("fft.fftn", [spectrum], torch=SAME, plain=SAME)
    yield Call("fft.irfft2", [mapped(lambda x: np.fft.rfft2(x), image)], torch=SAME, plain=SAME)
    yield Call("fft.fftshift", [image], torch=SAME, plain=SAME)
    yield Call(
        "signal.stft",
        [sound, window],
        use=lambda f, x, window: f(x, 512, 160, window=window),
        torch=lambda torch, x, window: torch.stft(x, 512, 160, window=window, return_complex=True),
    )
    frames = mapped(lambda x: np.fft.rfft(x, axis=1), normal(n, 512, t))
    yield Call("signal.istft", [frames, window], use=lambda f, x, window: f(x, 512, 160, window=window), torch=SAME)
    yield Call("signal.frame", [sound], 400, 160, torch=lambda _, x: x.unfold(1, 400, 160).mT.contiguous())
    yield Call("signal.overlap_add", [normal(n, 400, t)], 160)
