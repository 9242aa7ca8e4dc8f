"""Empty and 0-d inputs that we reject, and Paddle's stand-ins for the core ops answer."""

EDGE_REJECTIONS = {
    r"unsqueeze: `axes` must lie": "the stand-in wraps positions that the result does not have",
    r"stack_grad: `out_grad` must not be empty": "no call of stack has that result",
}
