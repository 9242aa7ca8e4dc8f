"""Small layers that train otherwise than they infer, each with the examples that it takes."""

import collections

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

Pair = collections.namedtuple("Pair", "mean spread")


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def conv_norm(inputs, outputs, size=3, **options):
    return nn.Sequential(
        nn.Conv2D(inputs, outputs, size, padding=size // 2, bias_attr=False), nn.BatchNorm2D(outputs, **options)
    )


class Auxiliary(nn.Layer):
    """A segmenter with a second head, a frozen stem, and a norm whose result nothing reads."""

    def __init__(self):
        super().__init__()
        self.stem, self.body = conv_norm(3, 4, use_global_stats=True), conv_norm(4, 4, momentum=0.7)
        self.head, self.aux, self.idle = nn.Conv2D(4, 2, 1), conv_norm(4, 2, 1), nn.BatchNorm2D(4)
        self.stem[0].weight.stop_gradient = True

    def forward(self, x):
        early = F.relu(self.stem(x))
        self.idle(early)
        logits = self.head(F.relu(self.body(early)))
        return [logits, self.aux(early)] if self.training else [logits]


class Merging(nn.Layer):
    """As RepVGG: `eval()` merges the branches into a convolution that it creates."""

    def __init__(self):
        super().__init__()
        self.wide, self.narrow = conv_norm(3, 4), conv_norm(3, 4, 1)

    def eval(self):
        if not hasattr(self, "merged"):
            self.merged = nn.Conv2D(3, 4, 3, padding=1)
        (wide, a), (narrow, b) = self.folded(*self.wide), self.folded(*self.narrow)
        self.merged.weight.set_value(wide + F.pad(narrow, [1, 1, 1, 1]))
        self.merged.bias.set_value(a + b)
        super().eval()

    def folded(self, conv, norm):
        scale = norm.weight / (norm._variance + norm._epsilon).sqrt()
        return conv.weight * scale.reshape([-1, 1, 1, 1]), norm.bias - norm._mean * scale

    def forward(self, x):
        return F.relu(self.wide(x) + self.narrow(x) if self.training else self.merged(x))


class LowRank(nn.Layer):
    """As LoRA: `eval()` adds to a weight in place, and `train()` takes that back."""

    def __init__(self):
        super().__init__()
        self.fc, self.down, self.up, self.is_merged = nn.Linear(3, 4), nn.Linear(3, 1), nn.Linear(1, 4), False

    def merge(self, wanted):
        if self.is_merged != wanted:
            self.fc.weight.set_value(self.fc.weight + (self.down.weight @ self.up.weight) * (2 * wanted - 1))
        self.is_merged = wanted

    def train(self):
        super().train()
        self.merge(False)

    def eval(self):
        super().eval()
        self.merge(True)

    def forward(self, x):
        return self.fc(x) if self.is_merged else self.fc(x) + x @ self.down.weight @ self.up.weight


class WithLoss(nn.Layer):
    """It takes a batch as a data loader gives it, and computes its own loss."""

    def __init__(self):
        super().__init__()
        self.fc, self.norm, self.head = nn.Linear(3, 6), nn.BatchNorm1D(6), nn.Linear(6, 4)
        self.register_buffer("seen", paddle.zeros([1]))

    def forward(self, batch, scale=2.0):
        features = self.norm(self.fc(batch["image"] + batch["extra"][1]))
        logits = self.head(features) * scale
        if not self.training:
            return {"logits": logits}
        self.seen += 1
        loss = F.cross_entropy(logits, batch["label"]) + (features.detach() * features).mean()
        return {"loss": loss, "logits": logits, "more": (logits, None, "text", Pair(features.mean(), features.std()))}


class Normed(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.utils.weight_norm(nn.Conv1D(3, 4, 3))
        self.second = nn.utils.spectral_norm(nn.Conv1D(4, 4, 1), n_power_iterations=2)
        self.third = nn.utils.weight_norm(nn.Linear(3, 2), dim=None)

    def forward(self, x):
        return self.third(F.tanh(self.second(F.tanh(self.first(x)))))


class Dropping(nn.Layer):
    """Each output is ones through one kind of dropout."""

    def __init__(self):
        super().__init__()
        self.gain = self.create_parameter([1], default_initializer=nn.initializer.Constant(1.0))
        self.plain, self.channels = nn.Dropout(0.5), nn.Dropout2D(0.25)

    def forward(self, x):
        x = x * self.gain
        depth = x / 0.8 * paddle.floor(0.8 + paddle.rand([x.shape[0], 1, 1, 1])) if self.training else x
        off = F.dropout(x, 0.5, training=False)
        return {"plain": self.plain(x), "channels": self.channels(x), "depth": depth, "off": off}


class Plain(nn.Layer):
    """Its `eval()` graph trains as it does, once the frozen norm is known."""

    def __init__(self):
        super().__init__()
        self.frozen, self.live, self.drop = conv_norm(3, 4, use_global_stats=True), conv_norm(4, 4), nn.Dropout(0.0)

    def forward(self, pair):
        y = self.drop(self.live(F.relu(self.frozen(pair["right"] - 2 * pair["left"]))))
        return {"maps": y, "all": y.square().mean()}


class Sized(nn.Layer):
    """Its export holds the result of a test on the length, and the width of its head."""

    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 2)

    def forward(self, x):
        scores = self.head(F.tanh(self.body(x)))
        return scores / scores.shape[2] if scores.shape[1] <= 4 else scores


IMAGES = floats(4, 3, 5, 5)
BATCH = {"image": floats(5, 3), "label": np.array([0, 3, 1, 2, 3]), "extra": [floats(5, 1), floats(5, 3) / 2], "id": 7}
# Each with its examples, and whether it is given to `from_layer` with `training=True`.
LAYERS = {
    "auxiliary": (Auxiliary, [IMAGES], True),
    "merging": (Merging, [IMAGES], True),
    "low rank": (LowRank, [floats(5, 3)], True),
    "with loss": (WithLoss, [BATCH], True),
    "normed": (Normed, [floats(2, 3, 5)], True),
    "dropping": (Dropping, [np.ones((2, 8, 2, 2), "float32")], True),
    "plain": (Plain, [{"right": IMAGES, "left": IMAGES[::-1].copy()}], False),
    "auxiliary by default": (Auxiliary, [IMAGES], False),
    "normed by default": (Normed, [floats(2, 3, 5)], False),
}


def built(kind):
    """With weights that came by `set_state_dict`, as a user's do."""
    paddle.seed(0)
    layer, rng = kind(), np.random.default_rng(0)
    weights = {name: x.numpy() for name, x in layer.state_dict().items() if name != "gain"}
    layer.set_state_dict({name: np.array(x + rng.uniform(0, 0.3, x.shape), x.dtype) for name, x in weights.items()})
    return layer
