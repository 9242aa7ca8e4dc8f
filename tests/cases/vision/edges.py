"""Empty and 0-d inputs, and Paddle's docstring examples: where we part from Paddle."""

_UNCHECKED = "the arguments do not fit together, and Paddle does not check that of empty tensors"

EDGE_REJECTIONS = {
    r"`x` must have pixels": "Paddle makes up samples of an empty image",
    r"`(boxes_num|gt_box|offset|scores|bbox_deltas|img_size|anchors|variances|fpn_rois)` must": _UNCHECKED,
}
EDGE_DIFFERENCES = {
    r"prior_box\(.*has values": "`prior_box` of an empty batch or image",
    r"generate_proposals\(.*has shape": "`generate_proposals` with no anchors or no images",
}
