"""Random valid calls. The table keeps a few of each, and the sweep tries many."""

from tests.cases.dice import drawn
from tests.cases.table import BATCH, array, call, op


@drawn
def grid_sampler(dice):
    rank = dice.pick(2, 2, 3)
    inputs = {
        "X": array(BATCH, 2, *dice.several(rank, 1, 5)),
        "Grid": array(BATCH, *dice.several(rank, 1, 4), rank, low=-3.5, high=3.5),
    }
    options = {"padding_mode": dice.pick("zeros", "border", "reflection"), "align_corners": dice.flag()}
    return op("grid_sampler", inputs, mode=dice.pick("bilinear", "bilinear", "nearest"), **options)


@drawn
def affine_grid(dice):
    rank, corners = dice.pick(2, 3), dice.flag()
    shape = [2, 1, *dice.several(rank, 1 + corners, 5)]
    return op("affine_grid", {"Theta": array(BATCH, rank, rank + 1)}, output_shape=shape, align_corners=corners)


@drawn
def deformable_conv(dice):
    x, kernel, groups, fields = dice.image(4), dice.several(2, 1, 3), dice.pick(1, 2), dice.pick(1, 2, 4)
    window = {"strides": dice.several(2, 1, 2), "paddings": dice.several(2, 0, 2), "dilations": dice.several(2, 1, 2)}
    size = [(n + 2 * p - (k - 1) * gap - 1) // s + 1 for n, k, s, p, gap in zip(x.shape[2:], kernel, *window.values())]
    taps = fields * kernel[0] * kernel[1]
    inputs = {"Input": x, "Offset": array(BATCH, 2 * taps, *size), "Filter": array(4, 4 // groups, *kernel)}
    name, mask = dice.pick(("deformable_conv", {"Mask": array(BATCH, taps, *size)}), ("deformable_conv_v1", {}))
    return op(name, inputs | mask, groups=groups, deformable_groups=fields, im2col_step=1, **window)


@drawn
def grid_sample(dice):
    inputs, attrs = grid_sampler(dice).args
    return call("nn.grid_sample", *inputs.values(), **attrs)


@drawn
def affine_grid_function(dice):
    inputs, attrs = affine_grid(dice).args
    return call("nn.affine_grid", inputs["Theta"], *attrs.values())


@drawn
def deform_conv2d(dice):
    inputs, attrs = deformable_conv(dice).args
    window = (attrs[name] for name in ("strides", "paddings", "dilations", "deformable_groups", "groups"))
    x, offset, weight, mask = map(inputs.get, ("Input", "Offset", "Filter", "Mask"))
    return call("vision.deform_conv2d", x, offset, weight, dice.pick(None, array(4)), *window, mask)
