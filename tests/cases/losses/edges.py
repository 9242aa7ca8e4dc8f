"""Labels and margins that Paddle's Python functions treat specially, and empty inputs."""

from tests.cases.table import array, call, exactly

_LABELS = exactly([[1, -100, 0], [-100.5, 0.3, -99.5]], differentiate=False)
_PAIR = exactly([2, 2]), exactly([1, -100], differentiate=False)

CASES = [
    call("nn.binary_cross_entropy_with_logits", *_PAIR),
    call(
        "nn.binary_cross_entropy_with_logits",
        array(2, 3),
        _LABELS,
        array(3),
        "none",
        array(3, low=0.5, differentiate=False),
    ),
    call("nn.sigmoid_focal_loss", array(2, 2), exactly([[1, -100], [0, -100]], differentiate=False), reduction="none"),
    call("nn.multi_margin_loss", array(2, 3), exactly([1, 0], "int64"), margin=-0.5),
    call("nn.multi_label_margin_loss", exactly([[2, 1, 0]]), exactly([[0, -1, 0]], "int64")).at_kink().unexported(),
]

EDGE_REJECTIONS = {
    r"`input` must have a class": "Paddle makes up a loss for samples that have no class to belong to",
    r"`prior_dist` must have": "it does not fit the labels, and Paddle does not check that of empty tensors",
}
