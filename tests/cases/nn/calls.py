"""Calls of the public functions beyond the core that random draws would miss, and their errors."""

import numpy as np

from tests.cases.table import BATCH, array, call, exactly, int_array, invalid

KINKS = exactly([-6, -3, -2.5, 0, 2.5, 3, 6])
TIED = exactly([[[[1, 2, 2, 0], [2, 2, 0, 2], [0, 0, 1, 1]]]])
x = array(2, 3)
image = array(1, 4, 5, 5)
kernel = array(2, 4, 3, 3)

CASES = [
    call("nn.conv2d", array(BATCH, 4, 7, 6), array(4, 1, 3, 3), array(4), 2, 1, 1, 4),
    call("nn.conv2d", array(BATCH, 7, 6, 3), array(6, 1, 5, 3), None, [2, 1], "SAME", 1, 3, "NHWC"),
    call("nn.conv2d", array(BATCH, 2, 7, 6), array(2, 1, 2, 3), None, 1, [1, 0, 2, 1], 2, 2),
    call("nn.conv2d", array(BATCH, 2, 6, 6), array(2, 2, 3, 3), padding="SAME", dilation=2),
    call("nn.conv2d_transpose", array(BATCH, 3, 3, 4), array(3, 2, 2, 2), stride=2),
    call("nn.max_pool2d", TIED, 2, 1).at_kink(),
    call("nn.max_pool2d", TIED, 2, 1, return_mask=True).at_kink(),
    call("nn.adaptive_max_pool2d", TIED, 2, True).at_kink(),
    call("nn.avg_pool2d", array(BATCH, 1, 6, 6), 3, 2, 1, True, False),
    call("nn.adaptive_avg_pool2d", array(BATCH, 3, 4, 6), 1),
    call(
        "nn.batch_norm", array(1, 3), array(3, differentiate=False), array(3, low=1, differentiate=False), training=True
    ).unexported(),
    call(
        "nn.batch_norm",
        array(4, 3),
        array(3, differentiate=False),
        array(3, low=1, differentiate=False),
        array(3),
        array(3),
        True,
    )
    .at_kink()
    .unexported(),
    call(
        "nn.batch_norm",
        array(BATCH, 3),
        array(3, differentiate=False),
        array(3, low=1, differentiate=False),
        array(3),
        array(3),
    ),
    call("nn.interpolate", array(BATCH, 1, 2, 3, 2), [3, 4, 5]),
    call("nn.interpolate", array(BATCH, 1, 5, 5), scale_factor=1.1, mode="bilinear"),
    call("nn.interpolate", array(BATCH, 1, 5, 6), scale_factor=[1.1, 2.0], mode="bilinear"),
    call("nn.interpolate", array(BATCH, 1, 3, 3), [5, 4], mode="bilinear", align_mode=1),
    call("nn.interpolate", array(BATCH, 1, 3, 3), [1, 4], mode="bilinear", align_corners=True),
    call("nn.pad", array(BATCH, 3), [0, 0, 2, 1]),
    *(call("nn.pad", array(BATCH, 1, 3, 4), [2, 1, 0, 2], mode) for mode in ("reflect", "replicate", "circular")),
    call("nn.embedding", exactly([1, 1, 3, 1], "int64"), array(4, 2), scale_grad_by_freq=True).at_kink().unexported(),
    call("nn.embedding", exactly([1, 0, 1], "int64"), array(4, 2), max_norm=1.0).at_kink(),
    call("nn.dropout", array(BATCH, 3), 0.3, training=False),
    call("nn.dropout", array(BATCH, 3), 0.3, training=False, mode="downscale_in_infer"),
    call("nn.gelu", array(BATCH, 5)),
    call("nn.gelu", array(BATCH, 5), True),
    *(call(f"nn.{name}", array(BATCH, 7, low=-8, high=8)) for name in ("hardsigmoid", "hardswish", "relu6")),
    call("nn.hardsigmoid", KINKS, 0.2).at_kink(),
    call("nn.hardswish", KINKS).at_kink(),
    call("nn.relu6", KINKS).at_kink(),
    call("nn.prelu", KINKS, array(1)).at_kink(),
]


INVALID_CALLS = [
    invalid(call("nn.conv2d", x, kernel), ValueError, "`x`", "4 dimensions"),
    invalid(call("nn.conv2d", image, kernel, groups=2), ValueError, "`weight`", "4 channels"),
    invalid(call("nn.conv2d", image, kernel, array(3)), ValueError, "`bias`", "(3,)"),
    invalid(call("nn.conv2d", image, kernel, dilation=3), ValueError, "`x`", "7x7 window"),
    invalid(call("nn.conv2d", image, kernel, padding="FULL"), ValueError, "`padding`", "FULL"),
    invalid(call("nn.conv2d", image, kernel, padding=-1), ValueError, "`padding`", "-1"),
    invalid(call("nn.conv2d", image, kernel, padding=[[0, 1]] * 4), ValueError, "`padding`", "batch"),
    invalid(call("nn.conv2d", image, kernel, stride=0), ValueError, "`stride`", "got 0"),
    invalid(call("nn.conv2d", image, kernel, data_format="CHWN"), ValueError, "`data_format`", "CHWN"),
    invalid(call("nn.conv2d_transpose", image, array(4, 1, 2, 2), output_padding=1), ValueError, "`output_padding`"),
    invalid(call("nn.conv2d_transpose", image, array(4, 1, 2, 2), output_size=7), ValueError, "`output_size`"),
    invalid(call("nn.max_pool2d", image, 2, padding="VALID", ceil_mode=True), ValueError, "`ceil_mode`"),
    invalid(call("nn.avg_pool2d", image, 7, 2), ValueError, "`x`", "7x7 window"),
    invalid(call("nn.adaptive_avg_pool2d", image, [0, 1]), ValueError, "`output_size`"),
    invalid(call("nn.max_unpool2d", image, int_array(1, 4, 2, 2, low=0), 2), ValueError, "`indices`"),
    invalid(call("nn.batch_norm", image, array(3), array(4)), ValueError, "`running_mean`", "4 channels"),
    invalid(call("nn.layer_norm", x, [2]), ValueError, "`normalized_shape`"),
    invalid(call("nn.group_norm", image, 3), ValueError, "`num_groups`", "got 3"),
    invalid(call("nn.instance_norm", image, data_format="NHWC"), ValueError, "`data_format`"),
    invalid(call("nn.instance_norm", image, use_input_stats=False), ValueError, "`use_input_stats`"),
    invalid(call("nn.interpolate", image, [2, 2], mode="lanczos"), ValueError, "`mode`", "lanczos"),
    invalid(call("nn.interpolate", image, [2, 2], antialias=True), ValueError, "`antialias`"),
    invalid(call("nn.interpolate", image, [2, 2], 2.0), ValueError, "`size`"),
    invalid(call("nn.interpolate", image, [2, 2], align_corners=True), ValueError, "`align_corners`"),
    invalid(call("nn.pad", image, [5, 0, 0, 0], "reflect"), ValueError, "`pad`", "less than"),
    invalid(call("nn.pad", image, [1, 1, 1]), ValueError, "`pad`", "two amounts"),
    invalid(call("nn.unfold", image, 2, paddings=[1, 1, 1]), ValueError, "padding"),
    invalid(call("nn.pixel_shuffle", image, 3), ValueError, "`upscale_factor`"),
    invalid(call("nn.embedding", np.array([-1]), x), ValueError, "`x`", "[0, 2)"),
    invalid(call("nn.dropout", x), TypeError, "`key`"),
    invalid(call("nn.dropout", x, 1.5), ValueError, "`p`", "1.5"),
    invalid(call("nn.gelu", int_array(2)), TypeError, "`x`", "int32"),
    invalid(call("nn.prelu", x, array(2)), ValueError, "`weight`", "3 channels"),
]
