"""Record what paddle_code.py and writes.txt compute. With each Paddle: `python -m tests.tools.oracle.ported`."""

import numpy as np
import paddle

from tests.port import writes
from tests.port.inputs import INPUTS, examples, names_for
from tests.tools.oracle import answers, paddle_code
from tests.tools.oracle.record import RECORDED


def answer(function):
    first, *rest = (paddle.to_tensor(INPUTS[name]) for name in names_for(function))
    first.stop_gradient = False
    outputs = paddle.utils.flatten(function(first * 1, *rest))  # a leaf cannot be written to
    answers.weighted_sum([*outputs, 0 * first]).backward()
    return {f"y{n}": y.numpy() for n, y in enumerate(outputs)} | {"g": first.grad.numpy()}


def main():
    release = paddle.__version__[0]
    paddle.set_flags({"FLAGS_use_stride_kernel": True})  # as users have it, so that writes reach through views
    table = {
        f"{name}/{item}": value
        for name, function in examples(vars(paddle_code)).items()
        if "_paddle_" not in name or name.endswith(release)
        for item, value in answer(function).items()
    }
    np.savez_compressed(RECORDED / f"ported_paddle{release}.npz", **table)
    results = {f"{title}/y": writes.result_of(source).numpy() for title, source in writes.SOURCES.items()}
    np.savez_compressed(RECORDED / f"writes_paddle{release}.npz", **results)


if __name__ == "__main__":
    main()
