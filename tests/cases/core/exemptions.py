"""What Paddle's recordings cannot check."""

_ABSENT = (
    "unsqueeze",
    "fusion_transpose_flatten_concat",
    "roll_grad",
    "stack_grad",
    "unsqueeze_grad",
    "unsqueeze2_grad",
)
UNRECORDED = {f"op.{name}": "Paddle 3 cannot run the description on CPU; in test_registry.py" for name in _ABSENT}
