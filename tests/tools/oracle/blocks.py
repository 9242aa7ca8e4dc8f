"""The example's three blocks, written with real Paddle."""

import numpy as np
import paddle
import paddle.nn.functional as F

from tests.tools.oracle.answers import fused, weighted_sum


def _heads(x, qkv, heads):
    projected = F.layer_norm(x, x.shape[-1:]) @ qkv
    return [part.reshape([*x.shape[:-1], heads, -1]) for part in paddle.split(projected, 3, -1)]


def _attend(q, k, v, out, bias=0.0):
    q, k, v = (t.transpose([0, 2, 1, 3]) for t in (q, k, v))
    scores = paddle.matmul(q, k, transpose_y=True) / q.shape[-1] ** 0.5 + bias
    return (F.softmax(scores) @ v).transpose([0, 2, 1, 3]).flatten(2) @ out


def _partition(x):
    n, h, w, c = x.shape
    return x.reshape([n, h // 4, 4, w // 4, 4, c]).transpose([0, 1, 3, 2, 4, 5]).reshape([-1, 16, c])


def shifted_window_block(x, qkv, out):
    n, h, w, c = x.shape
    region, bands = np.zeros((1, h, w, 1), "float32"), (slice(0, -4), slice(-4, -2), slice(-2, None))
    for label, (rows, columns) in enumerate((r, c) for r in bands for c in bands):
        region[:, rows, columns] = label
    region = _partition(paddle.to_tensor(region)).squeeze(-1)
    mask = -100 * (region.unsqueeze(1) != region.unsqueeze(2)).astype("float32")
    tokens = _partition(paddle.roll(x, (-2, -2), (1, 2)))
    y = _attend(*_heads(tokens, qkv, 2), out, mask.tile([n, 1, 1]).unsqueeze(1))
    y = y.reshape([n, h // 4, w // 4, 4, 4, c]).transpose([0, 1, 3, 2, 4, 5]).reshape(x.shape)
    return x + paddle.roll(y, (2, 2), (1, 2))


def rotary_attention(x, qkv, out):
    q, k, v = _heads(x, qkv, 2)
    pairs = q.shape[-1] // 2
    angles = paddle.to_tensor(np.outer(range(x.shape[1]), 1e4 ** (-np.arange(pairs) / pairs)), "float32")
    turns = paddle.as_complex(paddle.stack([angles.cos(), angles.sin()], -1)).unsqueeze([0, 2])
    points = (paddle.as_complex(t.reshape([*t.shape[:-1], pairs, 2]).contiguous()) for t in (q, k))
    q, k = (paddle.as_real((p * turns).contiguous()).flatten(3) for p in points)
    return x + _attend(q, k, v, out)


def detection_head(fine, coarse, fine_filter, coarse_filter):
    maps = [F.conv2d(fine, fine_filter, padding=1), F.conv2d(coarse, coarse_filter, padding=1)]
    return fused(maps, (0, 2, 3, 1), 1, 1)


def record():
    rng, arrays = np.random.RandomState(0), {}
    for block, shapes in (
        (shifted_window_block, [(2, 8, 8, 8), (8, 24), (8, 8)]),
        (rotary_attention, [(2, 6, 8), (8, 24), (8, 8)]),
        (detection_head, [(2, 3, 5, 4), (2, 3, 3, 2), (4, 3, 3, 3), (6, 3, 3, 3)]),
    ):
        inputs = [paddle.to_tensor(rng.randn(*shape) / 2, "float32", stop_gradient=False) for shape in shapes]
        y = block(*inputs)
        arrays[f"{block.__name__}/y"] = y.numpy()
        for n, (x, g) in enumerate(zip(inputs, paddle.grad(weighted_sum([y]), inputs))):
            arrays |= {f"{block.__name__}/x{n}": x.numpy(), f"{block.__name__}/g{n}": g.numpy()}
    return arrays
