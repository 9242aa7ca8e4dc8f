"""The networks that become the model fixtures. They run on Paddle 2.6.2 and 3.3.1."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn


class ConvNet(nn.Layer):
    """A small classifier of images of any size."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2D(3, 8, 3, 2, 1, bias_attr=False), nn.BatchNorm2D(8), nn.Hardswish())
        self.depthwise = nn.Sequential(
            nn.Conv2D(8, 8, 3, padding=1, groups=8, bias_attr=False),
            nn.BatchNorm2D(8, momentum=0.7),
            nn.ReLU(),
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Conv2D(8, 8, 1), nn.Hardsigmoid())
        self.up = nn.Conv2DTranspose(8, 4, 2, 2)
        self.head = nn.Linear(12, 4)

    def forward(self, x):
        x = self.stem(x)
        x = x + self.depthwise(x) * self.gate(x)
        coarse = F.max_pool2d(x, 2)
        x = paddle.concat([F.interpolate(coarse, scale_factor=2), self.up(coarse)], 1)
        return self.head(F.adaptive_avg_pool2d(x, 1).flatten(1))


class Transformer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(11, 8, padding_idx=0), nn.Embedding(16, 8)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 12, dropout=0.0, activation="gelu")
        self.head = nn.Linear(8, 3)

    def forward(self, ids):
        places = paddle.arange(paddle.shape(ids)[1], dtype="int64")
        return self.head(self.encoder(self.words(ids) + self.places(places)))


class Assorted(nn.Layer):
    """Many of the Python API's functions, as each Paddle writes them to a file."""

    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(4, 3, 2, "bidirect", dropout=0.5), nn.GRU(4, 3)
        self.register_buffer("order", paddle.to_tensor([2, 0, 1], "int64"))
        self.register_buffer("precise", paddle.to_tensor(np.array([np.pi, 1 / 3]), "float64"))

    def forward(self, x, ids):
        shape = paddle.shape(x)
        n, t = shape[0], shape[1]
        changed = paddle.assign(x)
        changed[:, 1:3] = 2.0
        changed[:, 0, ::2] = x[:, 1, 1:3]
        image, positive = x.unsqueeze(1), paddle.abs(x) + 1
        return (
            F.dropout(paddle.ones_like(x), 0.25, training=self.training),
            self.lstm(x)[0],
            self.gru(x)[1],
            changed,
            x[:, ::-1, 1::2] + x[:, -1:, :2],
            x.reshape([n * t, 2, -1]).tile([1, 1, 2]),
            x[:, : t // 2].sum([1, 2]) / (t * 4).astype("float32"),
            paddle.full([n, 2], 1.5) + paddle.ones([1, 2]).expand([n, 2]) * self.precise.astype("float32"),
            paddle.index_select(x, self.order, 2) + paddle.gather(x, self.order, 2),
            paddle.take_along_axis(x, ids.unsqueeze(2), 2) + F.one_hot(ids, 4),
            paddle.cumsum(x, 1) + x.mean(1, True) + x.max(2, True) + x.min() + x.prod(2, True),
            paddle.argmax(x, 2) + paddle.argmin(x, 2) + paddle.topk(x, 2)[1][:, :, 1] + ids // 2 + ids % 3,
            paddle.where(paddle.logical_and(x > 0, x <= 1), paddle.clip(x, 0.2, 0.8), x**2 + positive**0.5),
            paddle.tril(paddle.bmm(x, x.transpose([0, 2, 1]))) + paddle.triu(paddle.einsum("bij,bkj->bik", x, x), 1),
            paddle.stack(paddle.meshgrid(paddle.arange(t), paddle.arange(0, 6, 2))),
            paddle.linspace(0, 1, 4) + paddle.eye(4) + paddle.to_tensor([1.0, 2.0, 3.0, 4.0]),
            paddle.roll(x, 1, 1) + paddle.flip(x, [2]) + paddle.add_n([x, x]) + x[:1].expand_as(x),
            F.mish(x) + F.leaky_relu(x, 0.1) + F.hardtanh(x) + F.softshrink(x) + F.elu(x) + F.softplus(x) + F.swish(x),
            F.normalize(x, axis=2) + F.log_softmax(x) + paddle.logsumexp(x, 2, True) + paddle.maximum(x, -x),
            F.interpolate(F.pad(image, [1, 0, 2, 1], "reflect"), [t * 2, 3], mode="bilinear"),
            (x > 0).any(2).astype("int32") + (x > -1).all(2).astype("int32"),
            paddle.split(x, [1, -1], 2)[1] + paddle.chunk(x, 4, 2)[2] + paddle.unbind(x, 2)[0].unsqueeze(2),
        )


class Warping(nn.Layer):
    """Sampling at computed positions, and the rarer functions of segmentation and generative models."""

    def __init__(self):
        super().__init__()
        self.theta, self.offsets = nn.Linear(4, 6), nn.Conv2D(4, 27, 3, padding=1)
        self.deformable = paddle.vision.ops.DeformConv2D(4, 2, 3, padding=1)
        self.register_buffer("halves", paddle.to_tensor([[[[-0.75, -1], [-0.25, -1], [0.25, -1], [1.25, -1]]]]))

    def forward(self, x):
        means, (offsets, mask) = x.mean([2, 3]), paddle.split(self.offsets(x), [18, 9], 1)
        grid = F.affine_grid(self.theta(means).reshape([-1, 2, 3]), paddle.shape(x), align_corners=False)
        both = paddle.complex(means, means * 2)
        return (
            F.grid_sample(x, grid, padding_mode="reflection"),
            F.grid_sample(x[:1, :, :5, :5], self.halves, mode="nearest"),  # each Paddle rounds these its own way
            self.deformable(x, offsets, F.sigmoid(mask)) + self.deformable(x, offsets),
            F.pixel_unshuffle(x[:, :, :4, :6].reshape([0, 4, 4, 6]), 2).repeat_interleave(2, 1),
            paddle.diag(means[0], 1) + paddle.diag(x[0, 0])[:5],
            paddle.masked_fill(x, x > 0, 0.5) + paddle.trunc(x * 2) + paddle.asinh(x),
            paddle.add(*paddle.broadcast_tensors([x[:, :1], x[:, :, :1]])),
            paddle.linalg.norm(x, "fro", [2, 3]) + paddle.real(both) * paddle.imag(paddle.conj(both)),
            paddle.index_sample(means, paddle.argsort(means)),
        )


class Branching(nn.Layer):
    """A branch and a loop that depend on values, and a loop that depends on a size."""

    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(4, 4), nn.BatchNorm1D(4)

    def forward(self, x):
        total = paddle.zeros_like(x[:, 0])
        for step in range(paddle.shape(x)[1]):
            total = paddle.tanh(total + x[:, step])
        if x.mean() > 0:  # noqa: SIM108
            y = self.norm(total)
        else:
            y = total * 2
        while paddle.abs(y).sum() < 60:
            y = y * 1.5 + paddle.tanh(self.linear(y)) * 0.1
        return y


class Unsupported(nn.Layer):
    def forward(self, x):
        sized_by_value = x.reshape([x.astype("int32").max(), -1])
        if x.mean() > 0:
            x = x + 1
        return paddle.nonzero(x), paddle.nonzero(-x), paddle.lgamma(x), sized_by_value


def images(rng, *shape):
    return rng.randn(*shape).astype("float32")


# For each: the network, its inputs' declared shapes and dtypes, and two sets of inputs of different sizes.
NETWORKS = {
    "convnet": (
        ConvNet,
        {"image": ([None, 3, None, None], "float32")},
        lambda rng: [[images(rng, 4, 3, 8, 12)], [images(rng, 1, 3, 15, 10)]],
    ),
    "transformer": (
        Transformer,
        {"ids": ([None, None], "int64")},
        lambda rng: [[rng.randint(0, 11, (4, 5))], [rng.randint(0, 11, (1, 9))]],
    ),
    "assorted": (
        Assorted,
        {"x": ([None, None, 4], "float32"), "ids": ([None, None], "int64")},
        lambda rng: [[images(rng, n, t, 4), rng.randint(0, 4, (n, t))] for n, t in ((4, 5), (1, 4))],
    ),
    "warping": (
        Warping,
        {"x": ([None, 4, None, None], "float32")},
        lambda rng: [[images(rng, 4, 4, 6, 6)], [images(rng, 1, 4, 6, 8)]],
    ),
    "branching": (
        Branching,
        {"x": ([None, None, 4], "float32")},
        lambda rng: [[images(rng, 4, 3, 4) + 0.5], [images(rng, 2, 5, 4) - 0.5]],
    ),
    "unsupported": (Unsupported, {"x": ([None, 4], "float32")}, lambda rng: []),
}
