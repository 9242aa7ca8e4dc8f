"""Calls of the public functions beyond the core that random draws would miss, and their refusals."""

import numpy as np

from tests.cases.table import B, call, exactly, f, i, refused

KINKS = exactly([-6, -3, -2.5, 0, 2.5, 3, 6])
TIED = exactly([[[[1, 2, 2, 0], [2, 2, 0, 2], [0, 0, 1, 1]]]])
x = f(2, 3)
image = f(1, 4, 5, 5)
kernel = f(2, 4, 3, 3)

CASES = [
    call("nn.conv2d", f(B, 4, 7, 6), f(4, 1, 3, 3), f(4), 2, 1, 1, 4),
    call("nn.conv2d", f(B, 7, 6, 3), f(6, 1, 5, 3), None, [2, 1], "SAME", 1, 3, "NHWC"),
    call("nn.conv2d", f(B, 2, 7, 6), f(2, 1, 2, 3), None, 1, [1, 0, 2, 1], 2, 2),
    call("nn.conv2d", f(B, 2, 6, 6), f(2, 2, 3, 3), padding="SAME", dilation=2),
    call("nn.conv2d_transpose", f(B, 3, 3, 4), f(3, 2, 2, 2), stride=2),
    call("nn.max_pool2d", TIED, 2, 1).at_kink(),
    call("nn.max_pool2d", TIED, 2, 1, return_mask=True).at_kink(),
    call("nn.adaptive_max_pool2d", TIED, 2, True).at_kink(),
    call("nn.avg_pool2d", f(B, 1, 6, 6), 3, 2, 1, True, False),
    call("nn.adaptive_avg_pool2d", f(B, 3, 4, 6), 1),
    call(
        "nn.batch_norm", f(1, 3), f(3, differentiate=False), f(3, low=1, differentiate=False), training=True
    ).unexported(),
    call(
        "nn.batch_norm",
        f(4, 3),
        f(3, differentiate=False),
        f(3, low=1, differentiate=False),
        f(3),
        f(3),
        True,
    )
    .at_kink()
    .unexported(),
    call("nn.batch_norm", f(B, 3), f(3, differentiate=False), f(3, low=1, differentiate=False), f(3), f(3)),
    call("nn.interpolate", f(B, 1, 2, 3, 2), [3, 4, 5]),
    call("nn.interpolate", f(B, 1, 5, 5), scale_factor=1.1, mode="bilinear"),
    call("nn.interpolate", f(B, 1, 5, 6), scale_factor=[1.1, 2.0], mode="bilinear"),
    call("nn.interpolate", f(B, 1, 3, 3), [5, 4], mode="bilinear", align_mode=1),
    call("nn.interpolate", f(B, 1, 3, 3), [1, 4], mode="bilinear", align_corners=True),
    call("nn.pad", f(B, 3), [0, 0, 2, 1]),
    *(call("nn.pad", f(B, 1, 3, 4), [2, 1, 0, 2], mode) for mode in ("reflect", "replicate", "circular")),
    call("nn.embedding", exactly([1, 1, 3, 1], "int64"), f(4, 2), scale_grad_by_freq=True).at_kink().unexported(),
    call("nn.embedding", exactly([1, 0, 1], "int64"), f(4, 2), max_norm=1.0).at_kink(),
    call("nn.dropout", f(B, 3), 0.3, training=False),
    call("nn.dropout", f(B, 3), 0.3, training=False, mode="downscale_in_infer"),
    call("nn.gelu", f(B, 5)),
    call("nn.gelu", f(B, 5), True),
    *(call(f"nn.{name}", f(B, 7, low=-8, high=8)) for name in ("hardsigmoid", "hardswish", "relu6")),
    call("nn.hardsigmoid", KINKS, 0.2).at_kink(),
    call("nn.hardswish", KINKS).at_kink(),
    call("nn.relu6", KINKS).at_kink(),
    call("nn.prelu", KINKS, f(1)).at_kink(),
]


REFUSALS = [
    refused(call("nn.conv2d", x, kernel), ValueError, "`x`", "4 dimensions"),
    refused(call("nn.conv2d", image, kernel, groups=2), ValueError, "`weight`", "4 channels"),
    refused(call("nn.conv2d", image, kernel, f(3)), ValueError, "`bias`", "(3,)"),
    refused(call("nn.conv2d", image, kernel, dilation=3), ValueError, "`x`", "7x7 window"),
    refused(call("nn.conv2d", image, kernel, padding="FULL"), ValueError, "`padding`", "FULL"),
    refused(call("nn.conv2d", image, kernel, padding=-1), ValueError, "`padding`", "-1"),
    refused(call("nn.conv2d", image, kernel, padding=[[0, 1]] * 4), ValueError, "`padding`", "batch"),
    refused(call("nn.conv2d", image, kernel, stride=0), ValueError, "`stride`", "got 0"),
    refused(call("nn.conv2d", image, kernel, data_format="CHWN"), ValueError, "`data_format`", "CHWN"),
    refused(call("nn.conv2d_transpose", image, f(4, 1, 2, 2), output_padding=1), ValueError, "`output_padding`"),
    refused(call("nn.conv2d_transpose", image, f(4, 1, 2, 2), output_size=7), ValueError, "`output_size`"),
    refused(call("nn.max_pool2d", image, 2, padding="VALID", ceil_mode=True), ValueError, "`ceil_mode`"),
    refused(call("nn.avg_pool2d", image, 7, 2), ValueError, "`x`", "7x7 window"),
    refused(call("nn.adaptive_avg_pool2d", image, [0, 1]), ValueError, "`output_size`"),
    refused(call("nn.max_unpool2d", image, i(1, 4, 2, 2, low=0), 2), ValueError, "`indices`"),
    refused(call("nn.batch_norm", image, f(3), f(4)), ValueError, "`running_mean`", "4 channels"),
    refused(call("nn.layer_norm", x, [2]), ValueError, "`normalized_shape`"),
    refused(call("nn.group_norm", image, 3), ValueError, "`num_groups`", "got 3"),
    refused(call("nn.instance_norm", image, data_format="NHWC"), ValueError, "`data_format`"),
    refused(call("nn.instance_norm", image, use_input_stats=False), ValueError, "`use_input_stats`"),
    refused(call("nn.interpolate", image, [2, 2], mode="lanczos"), ValueError, "`mode`", "lanczos"),
    refused(call("nn.interpolate", image, [2, 2], antialias=True), ValueError, "`antialias`"),
    refused(call("nn.interpolate", image, [2, 2], 2.0), ValueError, "`size`"),
    refused(call("nn.interpolate", image, [2, 2], align_corners=True), ValueError, "`align_corners`"),
    refused(call("nn.pad", image, [5, 0, 0, 0], "reflect"), ValueError, "`pad`", "less than"),
    refused(call("nn.pad", image, [1, 1, 1]), ValueError, "`pad`", "two amounts"),
    refused(call("nn.unfold", image, 2, paddings=[1, 1, 1]), ValueError, "padding"),
    refused(call("nn.pixel_shuffle", image, 3), ValueError, "`upscale_factor`"),
    refused(call("nn.embedding", np.array([-1]), x), ValueError, "`x`", "[0, 2)"),
    refused(call("nn.dropout", x), TypeError, "`key`"),
    refused(call("nn.dropout", x, 1.5), ValueError, "`p`", "1.5"),
    refused(call("nn.gelu", i(2)), TypeError, "`x`", "int32"),
    refused(call("nn.prelu", x, f(2)), ValueError, "`weight`", "3 channels"),
]
