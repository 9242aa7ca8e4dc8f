"""Random valid calls. The table keeps a few of each, and the sweep tries many."""

from tests.cases.dice import drawn
from tests.cases.table import B, call, f, op


@drawn
def grid_sampler(d):
    rank = d.pick(2, 2, 3)
    inputs = {"X": f(B, 2, *d.several(rank, 1, 5)), "Grid": f(B, *d.several(rank, 1, 4), rank, low=-3.5, high=3.5)}
    options = {"padding_mode": d.pick("zeros", "border", "reflection"), "align_corners": d.flag()}
    return op("grid_sampler", inputs, mode=d.pick("bilinear", "bilinear", "nearest"), **options)


@drawn
def affine_grid(d):
    rank, corners = d.pick(2, 3), d.flag()
    shape = [2, 1, *d.several(rank, 1 + corners, 5)]
    return op("affine_grid", {"Theta": f(B, rank, rank + 1)}, output_shape=shape, align_corners=corners)


@drawn
def deformable_conv(d):
    x, kernel, groups, fields = d.image(4), d.several(2, 1, 3), d.pick(1, 2), d.pick(1, 2, 4)
    window = {"strides": d.several(2, 1, 2), "paddings": d.several(2, 0, 2), "dilations": d.several(2, 1, 2)}
    size = [(n + 2 * p - (k - 1) * gap - 1) // s + 1 for n, k, s, p, gap in zip(x.shape[2:], kernel, *window.values())]
    taps = fields * kernel[0] * kernel[1]
    inputs = {"Input": x, "Offset": f(B, 2 * taps, *size), "Filter": f(4, 4 // groups, *kernel)}
    name, mask = d.pick(("deformable_conv", {"Mask": f(B, taps, *size)}), ("deformable_conv_v1", {}))
    return op(name, inputs | mask, groups=groups, deformable_groups=fields, im2col_step=1, **window)


@drawn
def grid_sample(d):
    inputs, attrs = grid_sampler(d).args
    return call("nn.grid_sample", *inputs.values(), **attrs)


@drawn
def affine_grid_function(d):
    inputs, attrs = affine_grid(d).args
    return call("nn.affine_grid", inputs["Theta"], *attrs.values())


@drawn
def deform_conv2d(d):
    inputs, attrs = deformable_conv(d).args
    window = (attrs[name] for name in ("strides", "paddings", "dilations", "deformable_groups", "groups"))
    x, offset, weight, mask = map(inputs.get, ("Input", "Offset", "Filter", "Mask"))
    return call("vision.deform_conv2d", x, offset, weight, d.pick(None, f(4)), *window, mask)
