"""Op descriptions for the registry. Paddle runs the very same description to record its answer."""

from tests.cases.table import BATCH, Input, array, int_array, invalid, op

x = array(BATCH, 3)
image = array(BATCH, 4, 3, 3)
wide = array(BATCH, 5, low=-8, high=8)
fixed = array(4, low=0.5, differentiate=False)

CASES = [
    op("leaky_relu", x, alpha=1.5),
    op("softplus", wide, beta=2.0, threshold=3.0),
    op("softmax", image, axis=1),
    op("conv2d", {"Input": image, "Filter": array(2, 4, 2, 2)}, padding_algorithm="SAME", strides=[2, 1]),
    op("depthwise_conv2d", {"Input": image, "Filter": array(4, 1, 3, 3)}, groups=4, paddings=[1, 1]),
    op("conv2d_transpose", {"Input": image, "Filter": array(4, 2, 3, 3)}, strides=[2, 2], output_padding=[1, 0]),
    op("unfold", image, kernel_sizes=[2, 2], strides=[1, 1], paddings=[1, 0, 0, 1], dilations=[1, 1]),
    *(op("pool2d", image, pooling_type=kind, ksize=[9, 9], global_pooling=True) for kind in ("max", "avg")),
    op("pool2d", image, pooling_type="max", ksize=[2, 2], adaptive=True),
    op("pool2d", image, pooling_type="avg", ksize=[2, 2], strides=[2, 2], ceil_mode=True),
    op("max_pool2d_with_index", image, ksize=[2, 2]),
    op(
        "unpool",
        {"X": array(BATCH, 1, 1, 2), "Indices": Input((BATCH, 1, 1, 2), "int32", values=(5, 2))},
        ksize=[2, 2],
        strides=[2, 2],
        unpooling_type="max",
        output_size=[2, 4],
    ),
    op("depthwise_conv2d_transpose", {"Input": image, "Filter": array(4, 1, 2, 2)}, strides=[2, 1], groups=4),
    op(
        "batch_norm",
        {"X": array(BATCH, 4, 2, differentiate=False), "Scale": fixed, "Bias": fixed, "Mean": fixed, "Variance": fixed},
        is_test=True,
    ),
    *(
        op(name, image, out_h=5, out_w=2, interp_method=name.partition("_")[0])
        for name in ("nearest_interp", "nearest_interp_v2", "bilinear_interp")
    ),
    # Their statistics have no gradient, so finite differences do not apply.
    op("layer_norm", {"X": image, "Scale": array(9), "Bias": array(9)}, begin_norm_axis=2).at_kink(),
    op("group_norm", {"X": image, "Scale": array(4), "Bias": array(4)}, groups=2).at_kink(),
    op("instance_norm", {"X": image, "Scale": array(4), "Bias": array(4)}).at_kink(),
    op("bilinear_interp_v2", image, scale=[2.0, 1.5], align_corners=False),
    op("bicubic_interp_v2", image, out_h=5, out_w=2, interp_method="bicubic", align_corners=False),
    op("pad", x, paddings=[0, 0, 2, 1], pad_value=1.0),
    op("pad3d", array(BATCH, 1, 2, 3, 3), paddings=[1, 2, 0, 1, 1, 0], mode="reflect"),
    op("pixel_shuffle", image, upscale_factor=2),
    op("pixel_unshuffle", array(BATCH, 2, 4, 6), downscale_factor=2),
    op("pixel_unshuffle", array(BATCH, 3, 6, 2), downscale_factor=3, data_format="NHWC"),
    op("channel_shuffle", array(BATCH, 6, 1, 2), groups=2),
    op("shuffle_channel", array(BATCH, 6, 1, 2, differentiate=False), group=3),
    op("lookup_table_v2", {"Ids": int_array(BATCH, 3, low=0, high=3, dtype="int64"), "W": array(3, 2)}, padding_idx=1),
    op("dropout", array(BATCH, 3, differentiate=False), dropout_prob=0.25, is_test=True),
    op("prelu", {"X": image, "Alpha": array(1, 4, 3, 3)}, mode="element"),
]


INVALID_CALLS = [
    invalid(op("pool2d", image, ksize=[1, 1], pooling_type="lp"), ValueError, "`pooling_type`", "lp"),
    invalid(op("conv2d", {"Input": image, "Filter": image}, fuse_relu=True), ValueError, "`fuse_relu`"),
    invalid(op("pixel_unshuffle", image, downscale_factor=2), ValueError, "`downscale_factor`", "(3, 3)"),
    invalid(op("dropout", x), ValueError, "Seed"),
]
