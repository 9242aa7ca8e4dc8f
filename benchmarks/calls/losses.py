"""Losses, and decoders of sequences."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

from benchmarks.calls.call import SAME, Call, below, fixed, mapped, normal, uniform


def _cross_entropy(nn: Any, x: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(nn.log_softmax(x, 1), labels[:, None], 1).mean()


def _ctc(nn: Any, x: Any, *others: Any) -> Any:
    return nn.ctc_loss(x.log_softmax(2), *others)


def calls(n: int, c: int, s: int, t: int, d: int) -> Iterator[Call]:
    rows, labels = normal(n * t // 8, 8 * d), below(8 * d, n * t // 8)
    tokens, boxes, shares = normal(n, t, d), normal(n, 16 * t, 80), uniform(n, 16 * t, 80)
    signs = mapped(np.sign, tokens)
    yield Call("nn.cross_entropy", [rows, labels], torch=SAME, plain=_cross_entropy)
    pixels = [normal(n, 19, 2 * s, 2 * s), below(19, n, 2 * s, 2 * s)]
    yield Call(
        "nn.cross_entropy of pixels", pixels, axis=1, torch=lambda nn, *xs: nn.cross_entropy(*xs), plain=_cross_entropy
    )
    yield Call("nn.softmax_with_cross_entropy", [rows, mapped(lambda x: x[:, None], labels)])
    yield Call("nn.margin_cross_entropy", [uniform(n * t // 8, 8 * d), labels])
    yield Call("nn.nll_loss", [rows, labels], torch=SAME)
    yield Call("nn.multi_margin_loss", [rows, labels], torch=SAME)
    yield Call("nn.binary_cross_entropy", [shares, shares], torch=SAME)
    yield Call("nn.binary_cross_entropy_with_logits", [boxes, shares], torch=SAME)
    yield Call(
        "nn.multi_label_soft_margin_loss", [normal(n * t, d), uniform(n * t, d)], torch="multilabel_soft_margin_loss"
    )
    yield Call("nn.sigmoid_focal_loss", [boxes, shares])
    yield Call("nn.log_loss", [uniform(n * t * c, 1)] * 2)
    yield Call("nn.kl_div", [boxes, shares], "sum", torch=lambda nn, *xs: nn.kl_div(*xs, reduction="sum"))
    yield Call("nn.l1_loss", [tokens, tokens], torch=SAME, plain=lambda _, x, y: abs(x - y).mean())
    yield Call("nn.mse_loss", [tokens, tokens], torch=SAME, plain=lambda _, x, y: jnp.square(x - y).mean())
    yield Call("nn.square_error_cost", [tokens, tokens], torch=lambda _, x, y: (x - y).square())
    yield Call("nn.smooth_l1_loss", [tokens, tokens], torch=SAME)
    yield Call("nn.poisson_nll_loss", [boxes, shares], torch=SAME)
    yield Call("nn.gaussian_nll_loss", [boxes, boxes, shares], torch=SAME)
    yield Call("nn.soft_margin_loss", [tokens, signs], torch=SAME)
    yield Call("nn.hinge_embedding_loss", [tokens, signs], torch=SAME)
    yield Call("nn.margin_ranking_loss", [tokens, tokens, signs], torch=SAME)
    yield Call("nn.triplet_margin_loss", [normal(n * t, d)] * 3, torch=SAME)
    pairs = [normal(n * t, d), normal(n * t, d), mapped(lambda x: 2 * x - 1, below(2, n * t))]
    yield Call("nn.cosine_embedding_loss", pairs, torch=SAME)
    yield Call("nn.dice_loss", [uniform(n, 4 * s * s, 19), below(19, n, 4 * s * s, 1)])
    yield Call("nn.npair_loss", [*[mapped(lambda x: x / 4, normal(t, d))] * 2, mapped(np.float32, below(10, t))])
    yield Call("nn.label_smooth", [shares])
    yield Call(
        "nn.hsigmoid_loss",
        [normal(t, d), below(8 * d, t), normal(8 * d - 1, d)],
        use=lambda f, x, at, w: f(x, at, 8 * d, w),
    )
    for name, steps, batch, classes, length in (
        ("many classes", 40, 8 * n, 8 * d, 15),
        ("long", t // 2, 2 * n, 32, t // 8),
    ):
        text = mapped(lambda x: x + 1, below(classes - 1, batch, length))
        lengths = [fixed([steps] * batch), fixed([length] * batch)]
        yield Call(f"nn.ctc_loss {name}", [normal(steps, batch, classes), text, *lengths], torch=_ctc)
    text = mapped(lambda x: x + 1, below(c - 1, n, t // 16))
    lattice = [normal(n, t // 4, t // 16 + 1, c), text, fixed([t // 4] * n), fixed([t // 16] * n)]
    yield Call("nn.rnnt_loss", lattice, takes_int32=True)
    yield Call("nn.gather_tree", [below(d, t, 4 * n, 5), below(5, t, 4 * n, 5)])
    yield Call("viterbi_decode", [normal(4 * n, t // 4, 32), normal(32, 32), fixed([t // 4] * 4 * n)])
    likely = mapped(lambda x: x**8 / (x**8).sum(1, keepdims=True), uniform(n, 64 * t))
    yield Call("top_p_sampling", [likely, uniform(n, 1)], draws=True, use=lambda f, *xs: f(*xs)[1])
