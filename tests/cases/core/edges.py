"""Empty and 0-d inputs that we refuse, and Paddle's stand-ins for the core ops answer."""

EDGE_REFUSALS = {
    r"unsqueeze: `axes` must lie": "the stand-in wraps positions that the result does not have",
    r"stack_grad: `out_grad` must not be empty": "no call of stack has that result",
}
