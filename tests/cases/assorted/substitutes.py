"""Paddle has these kernels only for GPU, so the recorder spells their documented meaning in its other functions."""

import importlib

import numpy as np


def _paddle():
    return importlib.import_module("paddle")


def _margin_cross_entropy(
    logits, label, margin1=1.0, margin2=0.5, margin3=0.0, scale=64.0, return_softmax=False, reduction="mean"
):
    paddle = _paddle()
    label = label.reshape([*logits.shape[:-1], 1])
    with_margin = paddle.cos(margin1 * paddle.acos(logits) + margin2) - margin3
    scores = scale * paddle.where(paddle.arange(logits.shape[-1]) == label, with_margin, logits)
    loss = paddle.logsumexp(scores, -1, keepdim=True) - paddle.take_along_axis(scores, label, -1)
    loss = {"mean": loss.mean(), "sum": loss.sum()}.get(reduction, loss)
    return (loss, paddle.nn.functional.softmax(scores).detach()) if return_softmax else loss


def _attention(query, key, value, seen):
    """Paddle's own attention, and zeros for a query that sees nothing."""
    paddle, sighted = _paddle(), seen.any(-1, keepdims=True)
    mask = paddle.to_tensor(np.where(seen | ~sighted, 0, -np.inf), query.dtype)
    out = paddle.nn.functional.scaled_dot_product_attention(query, key, value, mask)
    return out * paddle.to_tensor(sighted.transpose(0, 2, 1, 3).astype("float32"))


def _flashmask_attention(query, key, value, startend_row_indices=None, causal=False, window_size=None):
    batch, queries, heads, _ = query.shape
    seen = np.ones((batch, heads, queries, key.shape[1]), bool)
    if window_size is not None:
        back, ahead = np.broadcast_to(window_size, 2)
        seen = np.triu(np.tril(seen, ahead), -back)
    for b, h, column in np.ndindex(batch, heads, key.shape[1]) if startend_row_indices is not None else ():
        first, *others = startend_row_indices[b, h * startend_row_indices.shape[1] // heads, column].tolist()
        if len(others) == 3:
            spans = [(first, others[0]), others[1:]]
        else:
            spans = [(first, *(others or [None]))] if causal else [(first, None), (0, others[0])]
        for start, end in spans:
            seen[b, h, start:end, column] = False
    return _attention(query, key, value, np.tril(seen) if causal else seen)


def _sparse_attention(query, key, value, offsets, columns, key_padding_mask=None, attn_mask=None):
    seen = np.zeros((*query.shape[:3], query.shape[2]), bool)
    for b, h, row in np.ndindex(*query.shape[:3]):
        seen[b, h, row, columns.numpy()[b, h, slice(*offsets.numpy()[b, h, row : row + 2])]] = True
    if attn_mask is not None:
        seen &= (key_padding_mask.numpy()[:, None, None] != 0) & (attn_mask.numpy() != 0)
    swap = [0, 2, 1, 3]
    return _attention(*(x.transpose(swap) for x in (query, key, value)), seen).transpose(swap)


def _flash_attn_qkvpacked(*args, **options):
    """This one runs on CPU, but its None is no output to record."""
    return [y for y in _paddle().nn.functional.flash_attn_qkvpacked(*args, **options) if y is not None]


SUBSTITUTES = {
    "nn.margin_cross_entropy": _margin_cross_entropy,
    "nn.flashmask_attention": _flashmask_attention,
    "nn.sparse_attention": _sparse_attention,
    "nn.flash_attn_qkvpacked": _flash_attn_qkvpacked,
}
