"""What losses and heads do. Each function gets a `Calling` layer, and a (rows, 4) tensor that has a gradient."""

import copy
import math

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.autograd import PyLayer
from paddle.distributed.fleet.utils import recompute

UNDER_JIT, OUTSIDE_JIT = {}, {}


def idiom(function):
    UNDER_JIT[function.__name__] = function
    return function


def reading_values(function):
    OUTSIDE_JIT[function.__name__] = function
    return function


@idiom
def methods_in_place(self, y):
    z = y * 1
    z.scale_(3.0).add_(y).clip_(-2, 2)
    w = self.other(y)
    w -= z
    F.relu_(w)
    return z + w


@idiom
def changing_shapes_in_place(self, y):
    z = y * 2
    z.unsqueeze_(0)
    z.reshape_([2, -1])
    return z.flatten_()


@idiom
def setting_items(self, y):
    z = paddle.zeros_like(y)
    z[:, 0], z[1:, 1::2], z[-1, 2] = y[:, 3], y[:-1, :2] * 2, 5
    z[..., 3:] += 1
    z[[0, 2], [1, 1]] = y[0, :2]
    z[::-1, 0] = y[:, 1]
    return z


@idiom
def setting_by_mask(self, y):
    z, w, v = y * 1, y * 1, y * 1
    z[y > 0] = 0.5
    w[y[:, 0] >= y[:, 0].mean()] = self.other.bias
    v[y == y.max(0)] = y[y == y.max(0)] * 3
    return z, w, v


@idiom
def setting_everything(self, y):
    z = paddle.ones_like(y)
    z[:] = y[0]
    return z * y


@idiom
def reading_items(self, y):
    index, z = paddle.argsort(y[:, 0]), y.reshape([-1, 2, 2])
    return (
        z[index],
        z[:, [1, 0], [0, 0]],
        z[index, :, 1],
        z[None, ..., -1],
        z[::-1, 1],
        z[index[0]],
        y[np.array([1, 0])],
    )


@idiom
def writing_a_view(self, y):
    z = y * 1
    row = z[0]
    row[1:] = y[1, 1:] * 2
    return z + 1, row * 1


@idiom
def writing_a_transposed_view(self, y):
    z = y.detach().clone()
    z.transpose([1, 0])[1].scale_(2.0)
    z.T.reshape([-1])[0] = 9.0  # a copy
    z.reshape([-1])[1] = 7.0
    return z * y


@idiom
def reading_a_view_after_a_write(self, y):
    z = y.detach().clone()
    column, flat = z[:, 0], z.flatten()
    z[1] = 3.0
    return y * column.unsqueeze(1) + flat.sum()


@idiom
def writing_what_was_detached(self, y):
    z = y * 2
    z.detach()[0] = 1.0
    return z * z


@idiom
def without_gradients(self, y):
    with paddle.no_grad():
        weight = F.softmax(self.other(y))
    return weight * y + paddle.no_grad()(lambda: self.other(y))()


@idiom
def writing_without_gradients(self, y):
    z = y * 2
    with paddle.no_grad():
        z.clip_(-0.5, 0.5)
    return z * y


@idiom
def stopping_late(self, y):
    again = self.other(y)
    y.stop_gradient = True
    return again * y


@idiom
def writing_after_a_stop(self, y):
    a, b, c, other = y * 1, y.sin(), y.cos(), self.other(y)
    a.stop_gradient = b.stop_gradient = c.stop_gradient = True
    a.add_(other)
    b[other > 0] = 0.5
    b[:, 1] = other[:, 0]
    c.scale_(2.0)
    stopped = c * other
    c.stop_gradient = False
    d = y.tanh()
    d.detach_()
    d[1] = other[0]
    return a * other, b * other, c * other + stopped, d * other


@idiom
def updating_buffers(self, y):
    self.average.set_value(self.average * 0.9 + y.mean(0))
    self.average[0] = 2.0
    return self.norm(self.norm(y) * y) - self.average + self.norm._mean


@idiom
def replacing_a_buffer(self, y):
    old = self.average
    self.average = 0.5 * self.average + y.detach().max(0)
    return y * self.average - old


@idiom
def with_numpy_constants(self, y):
    table = paddle.to_tensor(np.arange(16, dtype="float32").reshape(4, 4))
    return y @ table * np.float32(0.5) + np.ones(4, "float32") + paddle.assign(np.full(4, 2, "float32")) * y


@idiom
def with_scalars(self, y):
    count = (y > 0).astype("int64").sum()
    return 2 - y / 3, 1 / (y * y + 1), 2**y, count / 2, count // 2, count % 3, count * 0.5, -count, abs(y) ** 1.5


@idiom
def with_logic(self, y):
    a, b = y > 0, y[:, :1] < y
    return (a & b).astype("float32") * y, a | ~b, a ^ b, a == b, (y == 0).any()


@idiom
def making_tensors_of_tensors(self, y):
    return (
        paddle.to_tensor([y[0, 0], 2.0], "float32") * y[0, :2],
        paddle.to_tensor(y) * y,
        copy.deepcopy(y.detach()).cpu(),
    )


@idiom
def asking_about_tensors(self, y):
    assert isinstance(y, paddle.Tensor) and paddle.is_tensor(y) and y.dtype == paddle.float32 and y.dim() == y.ndim == 2
    assert y.argmax().dtype == paddle.int64 and not hasattr(y, "logits") and y.size > 0
    assert y.stop_gradient != paddle.is_grad_enabled() and not (self.training and y.stop_gradient)
    return y.to("float32") * len(y) / math.sqrt(y.shape[0]) + sum(row.sum() for row in y)


@idiom
def with_dropout_off(self, y):
    return F.dropout(y, 0.5, training=False) + nn.Dropout(0.0)(y) + nn.BCEWithLogitsLoss()(y + 1, paddle.ones_like(y))


@idiom
def recomputing(self, y):
    return recompute(lambda z: self.norm(self.other(z)).tanh(), y)


@idiom
def recomputing_without_reentry(self, y):
    return recompute(self.other, y, use_reentrant=False) * y


class Reversing(PyLayer):
    @staticmethod
    def forward(context, x, other, factor):
        context.factor = factor
        context.save_for_backward(y := paddle.tanh(x))
        return y.round(), x + other

    @staticmethod
    def backward(context, first, second):
        (y,) = context.saved_tensor()
        return -context.factor * first * y, second.clip(-0.1, 0.1)


@idiom
def with_a_py_layer(self, y):
    first, second = Reversing.apply(y, self.other(y), 3.0)
    return first * y + second


@idiom
def selecting(self, y):
    chosen = paddle.masked_select(y, y > 0.3)
    return paddle.log(chosen).sum() / (chosen.shape[0] + 1) + y / y[y >= y.max()].shape[0]


@idiom
def selecting_rows(self, y):
    rows = y[:, 0] > 0
    if rows.sum() > 0:
        chosen = paddle.masked_select(y, rows.unsqueeze(-1).tile([1, 4])).reshape([-1, 4])
        return F.l1_loss(chosen, self.other(y)[rows]) + F.cross_entropy(chosen, y[rows].argmin(1))
    return paddle.zeros([1])


@idiom
def gathering_by_nonzero(self, y):
    index = paddle.nonzero(y[:, 1] > 0).flatten()
    if len(index) > 0:
        rows = paddle.gather(y, index)
        return paddle.scatter(paddle.zeros_like(y), index, rows / rows.abs().max()), rows[:, 2:].mean()
    return y * 0, y.sum() * 0


@idiom
def testing_the_size_of_a_selection(self, y):
    chosen = y[y > 0.5]
    if chosen.shape[0] == 0:
        return y.mean()
    return (chosen * paddle.ones([chosen.shape[0]])).max() + F.mse_loss(chosen, paddle.zeros_like(chosen))


@idiom
def writing_a_selection(self, y):
    boxes = y[y[:, 0] > -0.5]
    if boxes.numel() == 0:
        return y.sum()
    boxes[:, 2] = boxes[:, 0] + 1
    return boxes.square().sum()


@idiom
def keeping_the_hardest(self, y):
    losses, count = paddle.sort(y.flatten() ** 2, descending=True), (y > 0).sum() + 1
    return losses[:count].mean() + losses[count - 1]


@idiom
def measuring_a_slice_to_a_computed_end(self, y):
    count = (y[0] > 0).sum() % 2 + 1
    parts = y[:count], y[:, count:], paddle.slice(y, [0, 1], [count, 0], [9, 3])
    return [part.sum() / part.shape[0] - part.shape[1] for part in parts]


@idiom
def giving_numbers_in_other_forms(self, y):
    hidden = paddle.triu(paddle.full([4, 4], "-inf"), 1)
    large = paddle.full([1], 2**60 + 1, "int64") % 7
    return F.softmax(y[0] + hidden), paddle.scale(y, np.array([2.0], "float32")), large


@idiom
def giving_tensors_for_numbers(self, y):
    shift, bound = (y > 0).sum(), self.average[2:].mean()
    padded = F.pad(y, [0, paddle.shape(y)[1] - 3, 1, 0])
    return (
        y.roll([shift, 1], [0, 1]),
        y.clip(max=bound),
        paddle.full([2], self.bound) * y.clip(self.bound)[0, :2],
        padded,
    )


@idiom
def branching(self, y):
    if y.mean() > 0:
        y = paddle.log(y.mean()) * y
        self.average.add_(paddle.ones([4]))
    elif y.min() < -50 or not (y < 0).any():
        y = y * 7
    else:
        y[0] = self.other(y * 1)[1]
    return y + max(y.sum(), y.mean())


@idiom
def adding_losses_of_two_ranks(self, y):
    extra = y[y > 0].mean() if (y > 0).any() else paddle.zeros([1])
    return paddle.add_n([y.square().mean(), extra * 2, extra])


@idiom
def calling_legacy_ops(self, y):
    ops, rows = paddle._legacy_C_ops, len(y)
    attributes = ("min_sizes", [4.0], "aspect_ratios", [1.0], "variances", [0.1, 0.1, 0.2, 0.2], "clip", True)
    priors, variances = ops.prior_box(y.reshape([1, 4, rows, 1]), paddle.ones([1, 3, 32, 8]), *attributes)
    priors, variances, offsets = priors.reshape([-1, 4]), variances.reshape([-1, 4]), y.detach().unsqueeze(0)
    boxes = ops.box_coder(priors, variances, offsets, "code_type", "decode_center_size")
    limits = ("score_threshold", 0.55, "nms_top_k", 9, "keep_top_k", 5, "nms_threshold", 0.3, "background_label", -1)
    found, _, counts = ops.multiclass_nms3(boxes, F.sigmoid(offsets).transpose([0, 2, 1]), None, *limits)
    return ops.relu(y) * boxes[0] + found.sum(), counts


@idiom
def testing_a_negative_number(self, y):
    return y * 2 if y.sum() else y * 3


@idiom
def asserting(self, y):
    assert paddle.isfinite(y).all(), "it diverged"
    return y


@reading_values
def reading_an_int(self, y):
    count = int((y > 0).sum()) + 1
    return paddle.topk(y.flatten(), min(count, 3))[0].mean() * count


@reading_values
def reading_and_returning_a_dict(self, y):
    return {"loss": y.sum() * int(np.argmax(y.numpy())), "parts": [y, y * 2]}


@reading_values
def reading_numpy(self, y):
    order = np.argsort(y.numpy()[:, 0])
    return self.norm(y[paddle.to_tensor(order)]) * float(y.max()) + y.tolist()[0][0] + y.min().item()


@reading_values
def stacking_in_numpy(self, y):
    return y * paddle.to_tensor(np.stack(y.detach()))


@reading_values
def giving_a_buffer_where_only_a_number_fits(self, y):
    return paddle.scale(y, 2.0, self.bound)


@reading_values
def squeezing_a_selection(self, y):
    return y * y[y[:, 0] > y.min()].squeeze(0).ndim + paddle.nonzero(y.flatten() == y.max()).squeeze().ndim


@reading_values
def gathering_on_a_computed_axis(self, y):
    axis = (y.abs().sum() > 0).astype("int64")
    picked = y.detach().gather(paddle.to_tensor([0, 1]), axis)  # Paddle 3.0 has a wrong gradient on axis 1
    return y * picked.shape[0] + picked.sum()


@reading_values
def swallowing_the_error(self, y):
    try:
        factor = float(y.max())
    except Exception:
        factor = 1.0
    return y * factor


@reading_values
def looping_on_a_value(self, y):
    y = y * 1
    y[0][0] = 1.0
    while y.abs().max() > 0.1:
        y = y * 0.5
    return y


@reading_values
def iterating_over_a_selection(self, y):
    return sum((x * n for n, x in enumerate(y[y > 0.5])), y.sum())


@reading_values
def returning_a_selection(self, y):
    return y[y > y.mean()]
