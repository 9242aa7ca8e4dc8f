"""Where Paddle has a kernel only for GPU, or no gradient, the recorder computes its tests' reference in Paddle."""

import importlib
import math

import numpy as np


def _paddle():
    return importlib.import_module("paddle")


def _flash_attention(query, key, value, dropout=0.0, causal=False, return_softmax=False, softmax_scale=None, **_):
    paddle, queries, keys = _paddle(), query.shape[1], key.shape[1]
    seen = np.tri(queries, keys, keys - queries if causal else keys, bool)
    shared = [x.repeat_interleave(query.shape[2] // key.shape[2], 2) for x in (key, value)]
    q, k, v = (x.transpose([0, 2, 1, 3]) for x in (query, *shared))
    scores = paddle.matmul(q, k, transpose_y=True) * (softmax_scale or query.shape[3] ** -0.5)
    weights = paddle.nn.functional.softmax(scores + paddle.to_tensor(np.where(seen, 0, -1e4), "float32"))
    weights = weights * paddle.to_tensor(seen, "float32")
    return [paddle.matmul(weights, v).transpose([0, 2, 1, 3]), *[weights] * return_softmax]


def _rotary(q, k=None, v=None, sin=None, cos=None, position_ids=None, use_neox_rotary_style=True, **options):
    paddle, order = _paddle(), [1, 0, 2, 3] if options.get("time_major") else [0, 1, 2, 3]
    length, features = q.shape[order[1]], q.shape[3]
    if sin is None:
        rates = options.get("rotary_emb_base", 1e4) ** (-np.arange(0, features, 2) / features)
        angles = paddle.to_tensor(np.outer(np.arange(length), rates.repeat(2)), "float32")
        sin, cos = angles.sin(), angles.cos()
    positions = paddle.arange(length)[None] if position_ids is None else position_ids
    sin, cos = (paddle.nn.functional.embedding(positions, x.reshape([-1, features]))[:, :, None] for x in (sin, cos))
    turn = np.kron(np.eye(features // 2), [[0, 1], [-1, 0]])
    turn = paddle.to_tensor(
        turn if use_neox_rotary_style else np.kron([[0, 1], [-1, 0]], np.eye(features // 2)), "float32"
    )
    given = [x.transpose(order) for x in (q, k, v) if x is not None]
    return [(x * cos + (x @ turn) * sin).transpose(order) for x in given]


def _norm(centres, x, weight, shift, epsilon, alpha, first, bias, residual, quant_scale=-1, **bounds):
    paddle = _paddle()
    total = x.reshape([math.prod(x.shape[:first]), math.prod(x.shape[first:])])
    if residual is not None:
        total = total + alpha * residual.reshape(total.shape) + (0 if bias is None else bias)
    mean = total.mean(1, keepdim=True) * centres
    inverse = ((total - mean).square().mean(1, keepdim=True) + epsilon).rsqrt()
    out = total if weight is None else (total - mean) * inverse * weight + (0 if shift is None else shift)
    if quant_scale > 0:
        low, high = bounds["quant_min_bound"], bounds["quant_max_bound"]
        out = paddle.round(out.detach() * quant_scale * high).clip(low, high).astype("int8")
    results = [out.reshape(x.shape), *[total.reshape(x.shape)] * (residual is not None)]
    return results + [mean.detach().flatten(), inverse.detach().flatten()] * centres


def _agreeing(name, results, *args, **options):
    """Paddle's CPU kernel has no gradient, and does not quantise. What it does give must be the same."""
    if "quant_scale" not in options and args[0].size and args[1] is not None:
        given = getattr(_paddle().incubate.nn.functional, name)(*args, **options)
        for ours, theirs in zip(results, (y for y in given if y._is_initialized()), strict=True):
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5, rtol=1e-5)
    return results


def _rms_norm(x, weight, shift, epsilon, begin_norm_axis=1, bias=None, residual=None, **options):
    results = _norm(False, x, weight, shift, epsilon, 1, begin_norm_axis, bias, residual, **options)
    return _agreeing("fused_rms_norm", results, x, weight, shift, epsilon, begin_norm_axis, bias, residual, **options)


def _layer_norm(x, weight, shift, epsilon, alpha=1.0, begin_norm_axis=1, bias=None, residual=None):
    arguments = x, weight, shift, epsilon, alpha, begin_norm_axis, bias, residual
    return _agreeing("fused_layer_norm", _norm(True, *arguments), *arguments)


SUBSTITUTES = {
    "nn.flash_attention": _flash_attention,
    "nn.fused_rotary_position_embedding": _rotary,
    "nn.fused_rms_norm": _rms_norm,
    "nn.fused_layer_norm": _layer_norm,
    "viterbi_decode": lambda *args: _paddle().text.viterbi_decode(*args),
}
