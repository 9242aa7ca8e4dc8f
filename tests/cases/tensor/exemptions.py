"""What Paddle's recordings cannot check."""

_RESHAPES = ("reshape2", "flatten2", "flatten_contiguous_range", "squeeze2", "unsqueeze2", "transpose2")
UNCOMPARED = {f"{name}.XShape": "holds no elements, and Paddle's executor leaves it unset" for name in _RESHAPES}
UNRECORDED = dict.fromkeys(
    ("op.range", "op.linspace", "op.shape64"), "its inputs decide a shape; in the assorted model"
)
