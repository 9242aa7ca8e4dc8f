"""Paddle code in many idioms. Paddle's answers to each `uses_*` are recorded, and the tests port this file."""

import copy
import math

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, concat, nn
from paddle.nn.functional import softmax as normalized


def uses_methods_that_jax_reads_differently(x):
    flat = x.reshape([0, -1])
    return flat.var(), x.std(axis=1), x.flatten(1), x.squeeze(1), x.sum(1, keepdim=True), x.clip(min=0).mean([0, 2])


def uses_methods_that_jax_lacks(x, index):
    parts = x.abs().sqrt().unsqueeze(0).tile([2, 1, 1, 1]).split([1, 3], axis=-1)
    values, places = x.topk(2)
    return parts, x.reshape([6, 4]).gather(index), values, places, x.exp().log1p().chunk(2, -1), x.unbind(1), x.numel()


def uses_sorting(x):
    x = x.tanh()
    return x.sort(descending=True), x.argsort(axis=1), x.argmax(-1), x.max(-1), x.cumsum(1), x.argmin(1, keepdim=True)


def uses_several_axes(scores):
    axes = [1, 0]
    return scores.unsqueeze([1, 0]), paddle.unsqueeze(scores, axis=axes), scores.unsqueeze((-1, -1))


def uses_other_imports(x: Tensor, y: paddle.Tensor) -> "paddle.Tensor":
    return normalized(concat([x, y], name="joined"), 1) + paddle.tensor.exp(x).sum() + nn.functional.relu(y).sum()


def uses_dtypes(x):
    whole = (x * 3).astype(paddle.int64)
    return whole.mean(), whole.cast("bool"), whole.astype("uint8"), paddle.ones([2], x.dtype), (x > 0).sum(-1)


def uses_numpy_beside_tensors(x):
    table = np.arange(6.0).reshape(2, 3)
    table[0, 1] = table.var()
    spread, words = table.std(axis=1, keepdims=True), "a b c"
    counts = {word: len(word) for word in words.split(" ")}
    counts["d"] = 4
    sizes = [3, 1, 2]
    sizes.sort()
    sizes[0] += counts["d"]
    return x * paddle.to_tensor(spread.astype("float32")).unsqueeze(-1) + sizes[0] + math.log2(4).is_integer()


def _either(values):
    return values.var() + values.flatten().max()


def uses_one_function_for_both(x):
    return _either(x.tanh()) + float(_either(np.float32([1, 2, 4])))


def uses_writes(x, y, index, mask):
    x = x.clone()
    x[0] += y[1] * 2
    x[:, 1:, ::2] += 1
    x[..., -1] -= y[..., 0]
    masked, indexed = x * 1, x * 2
    masked[mask] = 0.5
    indexed[1, index] = y[0, :2] * 3
    y = y * x
    y[y > 1] = -1
    return masked, indexed, y


def uses_writes_that_cast(scores, labels):
    counts = paddle.zeros([4], "int64")
    counts[1] = 2.7
    hot = paddle.zeros_like(scores)
    hot[paddle.arange(5), labels] = 1
    keep = paddle.zeros([5], "bool")
    keep[[0, 2]] = 1
    return counts, hot * scores, keep


def uses_nested_writes(x):
    out = paddle.zeros([2, 3])
    for i in range(2):
        for j in range(3):
            out[i, j] = x[i, j].sum() * (i + j)
    levels = [paddle.zeros([3]), paddle.ones([3])]
    levels[1][0] = x.max()
    out[0, 0], out[1, 0] = x.sum(), x.mean()
    return out, levels


def uses_masked_updates(scores, labels):
    scores = scores * 2
    chosen = labels == 3
    scores[chosen] = scores[chosen] - 1
    scores[~chosen] += 2
    return scores, scores[chosen, 1:]


def uses_methods_in_place(x, y):
    total = x * 1
    total.add_(y)
    total.scale_(2).clip_(-3, 3)
    total.unsqueeze_(0)
    filled = paddle.ones([3, 3])
    filled.fill_diagonal_(5, wrap=False)
    blank = paddle.ones([2])
    blank.zero_()
    return total, filled, blank


def uses_indexing(x, index):
    x = x.exp()
    last = index.max()
    return x[0, :, index], x[[1, 0]], x[:, [2, 0]], x[:, :last], x[:, None, last], [x, -x, x][last], x[::-1]


def uses_stop_gradient(x):
    weight = x.exp()
    weight.stop_gradient = True
    free = x.sin()
    free.stop_gradient = False
    return weight * free + x.detach() * x + paddle.to_tensor(x.numpy() * 2) * x


def uses_no_grad_blocks(x):
    outside = x.tanh()
    with paddle.no_grad():
        scale = x.abs().sum()
        scale += 1
        parts = [outside * 2, x.cos()]
    with paddle.set_grad_enabled(False):
        shift = x.mean()
    return outside * scale + parts[0] * parts[1] * x + shift * x


@paddle.no_grad()
def _target(x, passed):
    doubled = x * 2
    doubled[0] = 1
    return doubled, passed, {"size": x.abs().sum()}


def uses_no_grad_functions(x):
    doubled, passed, more = _target(x, x.sin())
    return doubled * passed * more["size"]


def uses_deep_copies(x):
    return copy.deepcopy(x.exp()) * x


def uses_values_on_the_host(x, labels):
    x = x.exp()
    peak = float(x.max()) + x.min().item() + math.sqrt(x.sum()) + np.array(x).mean() + x[0, 0].tolist()[1]
    peak += x.cpu().numpy().var()
    total = sum(x[0, 0, i] for i in range(labels.max()))
    if x.sum() > 0:
        total = total * float(peak)
    return total + int(labels.sum())


def uses_shapes_as_lists(x, y):
    shape = x.shape
    shape[-1] = 2
    shape.insert(0, 2)
    same = x.shape == [2, 3, 4] and x.shape[:2] == y.shape[:2] and x.dim() == 3
    return x.reshape(shape) * same, x.reshape(x.shape[:-1] + [2, 2]), paddle.ones([1] + y.shape[1:])  # noqa: RUF005


def uses_shapes_as_tensors(image):
    batch, _, height, width = paddle.shape(image)
    grid = paddle.arange(height * width).astype("float32").reshape([1, 1, height, width])
    return F.interpolate(image + grid, paddle.shape(image)[2:] * 2).reshape([batch, -1])


def uses_isinstance(x):
    def doubled(value):
        return value.scale(2) if isinstance(value, paddle.Tensor) else value * 2

    return doubled(x) + doubled(3) + isinstance(np.ones(2), Tensor) + isinstance(x, (list, Tensor))


def uses_varying_sizes(scores, labels):
    places = (labels > 1).nonzero().squeeze(1)
    return scores.index_select(places), scores.masked_select(scores > 0), paddle.unique(labels)


def uses_absolute_value_at_zero_in_paddle_3(x):
    return abs(x.exp() - x.exp().detach()) + x


def uses_modes(x):
    if paddle.in_dynamic_mode() and not hasattr(paddle.framework, "no_such_thing"):
        x = x * 2
    with paddle.amp.auto_cast(False):
        return x.cpu().sin()


class _Focal(nn.Layer):
    def __init__(self, gamma):
        super().__init__()
        self.gamma, self.entropy = gamma, nn.CrossEntropyLoss(reduction="none")
        self.register_buffer("floor", paddle.to_tensor(0.01))

    def forward(self, logits, labels):
        entropy = self.entropy(logits, labels)
        loss = (1 - (-entropy).exp()).pow(self.gamma) * entropy + self.floor
        return loss.mean() if self.training else loss


class _Halved(_Focal):
    def forward(self, logits, labels):
        return super().forward(logits, labels) / 2


def uses_layer_classes(scores, labels):
    return _Focal(2)(scores, labels), _Halved(gamma=1)(scores, labels=labels)


class _Pyramid(nn.Layer):
    def __init__(self, sizes, margin):
        super().__init__()
        self.stem = nn.Sequential(nn.Pad2D(margin), nn.ReLU(), nn.MaxPool2D(2))
        self.pools = nn.LayerList([nn.AdaptiveAvgPool2D(size) for size in sizes])
        self.pools.append(nn.Identity())

    def forward(self, x):
        return [nn.Flatten()(pool(self.stem(x))) for pool in self.pools]


def uses_layer_containers(image):
    return _Pyramid([1, 2], 1)(image), _Pyramid([1], [1, 1, 0, 2])(image)


class _ScaledDistance(nn.L1Loss):
    def __init__(self, scale, reduction="sum"):
        super().__init__(reduction=reduction)
        self.scale = scale

    def forward(self, x, y):
        return super().forward(x, y) * self.scale * len(self.reduction)


class _Shrink(nn.AvgPool2D):
    def __init__(self):
        super().__init__(3, 2)


def uses_subclasses_of_layers(image):
    return _ScaledDistance(2)(image, image.tanh()), _Shrink()(image)


def uses_activation_layers(image):
    layers = [
        nn.ELU(0.5), nn.CELU(0.5), nn.GELU(True), nn.Hardshrink(0.3), nn.Hardsigmoid(), nn.Hardswish(),
        nn.Hardtanh(-0.5, 2), nn.LeakyReLU(0.2), nn.LogSigmoid(), nn.LogSoftmax(1), nn.Maxout(2, 1), nn.Mish(),
        nn.ReLU6(), nn.SELU(1.5, 2.0), nn.Sigmoid(), nn.Silu(), nn.Softmax(1), nn.Softmax2D(), nn.Softplus(2, 3),
        nn.Softshrink(0.2), nn.Softsign(), nn.Swish(), nn.Tanh(), nn.Tanhshrink(), nn.ThresholdedReLU(0.5), nn.GLU(1),
    ]  # fmt: skip
    return [layer(image) for layer in layers]


def uses_image_layers(image):
    layers = [
        nn.AvgPool2D(3, 2, 1, True, False), nn.MaxPool2D(3, 2, 1, False, True), nn.AdaptiveMaxPool2D(2),
        nn.Upsample(None, 2, "bilinear", True), nn.UpsamplingBilinear2D([4, 5]), nn.UpsamplingNearest2D(None, 2),
        nn.PixelShuffle(2), nn.PixelUnshuffle(2), nn.ChannelShuffle(2), nn.Unfold([2, 2], 2, 1, 3),
        nn.Pad2D([1, 0, 2, 1], "reflect"), nn.ZeroPad2D([1, 0, 2, 1]), nn.LocalResponseNorm(3, 0.1, 0.5, 2.0),
        nn.Flatten(1, 2), nn.Unflatten(1, [2, 2]),
    ]  # fmt: skip
    return [layer(image) for layer in layers]


def uses_sequence_layers(x):
    layers = [nn.AvgPool1D(2, 1, 1, False), nn.MaxPool1D(2, 1, 1), nn.AdaptiveAvgPool1D(3), nn.Pad1D(1, "replicate")]
    return [layer(x) for layer in layers], nn.Fold([2, 4], [1, 3])(x)


def uses_loss_layers(scores, chances, labels):
    weight, signs = paddle.to_tensor([1.0, 2.0, 0.5, 3.0]), (chances - 0.5).sign()
    return [
        nn.CrossEntropyLoss(weight, 3, "sum")(scores, labels), nn.NLLLoss(weight, 3, "none")(scores, labels),
        nn.BCELoss(weight, "sum")(F.sigmoid(scores), chances), nn.BCEWithLogitsLoss(weight, "sum")(scores, chances),
        nn.MSELoss("sum")(scores, chances), nn.L1Loss("none")(scores, chances), nn.KLDivLoss("sum")(scores, chances),
        nn.SmoothL1Loss("sum", 0.5)(scores, chances), nn.MarginRankingLoss(0.3, "sum")(scores, chances, signs),
        nn.HingeEmbeddingLoss(0.5, "sum")(scores, signs), nn.SoftMarginLoss("sum")(scores, signs),
        nn.CosineEmbeddingLoss(0.2, "sum")(scores, chances, signs[:, 0]), nn.CosineSimilarity(0, 1e-6)(scores, chances),
        nn.TripletMarginLoss(0.5, 1.0, 1e-6, True, "sum")(scores, chances, signs),
        nn.MultiMarginLoss(2, 0.5, None, "sum")(scores, labels), nn.PairwiseDistance(1.0, 1e-6, True)(scores, chances),
        nn.MultiLabelSoftMarginLoss(weight, "sum")(scores, chances),
        nn.PoissonNLLLoss(True, True, 1e-6, "sum")(scores, chances * 4),
    ]  # fmt: skip


def uses_pytorch_names_of_paddle_3(x, y):
    x = x.clamp(min=-1).mul(y).permute(0, 2, 1).contiguous()
    joined = paddle.cat([x, x.transpose(1, 2).transpose(2, 1)], dim=1)
    return (
        joined.sum(dim=1, keepdim=True),
        joined.view(2, -1).softmax(dim=0),
        x.gt(x * x).float(),
        x.detach().long().type_as(x),
    )


def uses_pytorch_arguments_of_paddle_3(scores, labels):
    picked = scores.gather(1, labels.unsqueeze(dim=1))
    padding = scores.new_zeros([scores.size(0), 1]) + paddle.ones(5, 1) + scores.new_full([1], 2)
    return picked + padding, scores.repeat(2, 1), scores.flatten(start_dim=0), scores.topk(2, dim=0).values


def uses_an_op_by_description_in_paddle_2(scores):
    values, places = paddle._legacy_C_ops.argsort(scores, "axis", 0, "descending", True)
    return values.tanh(), places


def uses_mixed_dtypes_of_paddle_2(scores, labels):
    return paddle.arange(4) * scores.exp().detach(), labels


def uses_narrow_integers(x, pixels):
    return x, pixels.sum(), (pixels * 2).sum(0), (pixels * 2.0).astype(pixels.dtype)


def uses_narrow_running_sums_of_paddle_3(x, pixels):
    return x, pixels.cumsum(), (pixels + pixels).cumsum(1).sum()


def uses_integers_in_place_in_paddle_3(x, pixels, labels):
    pixels, labels = pixels.clone(), labels.clone()
    pixels.cumsum_(1)
    labels.clip_(0.5, 2.5)
    return x, pixels, labels
