"""Op descriptions for the registry. Paddle runs the very same description to record its answer."""

from tests.cases.table import BATCH, Input, array, exactly, invalid, op

image = array(BATCH, 4, 3, 3)
ON_EDGES = exactly([[[[-1, 1], [0, 0.5], [-0.75, 0.25], [-0.25, 0.75], [-1.25, 1.5], [3, -1.5]]]])

CASES = [
    op("meshgrid", [array(BATCH), array(3)]),
    *(
        op("grid_sampler", {"X": array(1, 1, 5, 5), "Grid": ON_EDGES}, mode=mode, padding_mode=padding).at_kink()
        for mode in ("bilinear", "nearest")
        for padding in ("zeros", "border", "reflection")
    ),
    # Training starts from offsets of zero.
    op(
        "deformable_conv_v1",
        {"Input": image, "Offset": Input((BATCH, 18, 3, 3), values=(0,)), "Filter": array(2, 4, 3, 3)},
        paddings=[1, 1],
        im2col_step=1,
    ).at_kink(),
]


INVALID_CALLS = [
    invalid(op("grid_sampler", {"X": image, "Grid": array(BATCH, 2, 2, 3)}), ValueError, "`grid`", "(2, 2, 2, 3)"),
    invalid(op("affine_grid", {"Theta": array(BATCH, 3, 3)}, output_shape=[2, 1, 4, 4]), ValueError, "`theta`", "2x3"),
    invalid(op("affine_grid", {"Theta": array(BATCH, 2, 3)}, output_shape=[2, 1, 4, 1]), ValueError, "at least 2"),
    invalid(
        op("deformable_conv", {"Input": image, "Offset": image, "Filter": array(1, 4, 1, 1)}),
        ValueError,
        "`offset`",
        "(2, 2, 3, 3)",
    ),
]
