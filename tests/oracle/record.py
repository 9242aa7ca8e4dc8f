"""Record real Paddle's answers for the tests. With Paddle 3.3.1: `python -m tests.oracle.record`."""

from pathlib import Path

import numpy as np
import paddle

from tests.cases import CASES
from tests.oracle import answers, blocks

RECORDED = Path(__file__).parents[1] / "recorded"


def main():
    assert paddle.__version__ == "3.3.1", paddle.__version__
    table = {}
    for case in CASES:
        try:
            table |= {f"{case.key}/{name}": value for name, value in answers.answer(case).items()}
        except Exception as error:
            error.add_note(f"while recording {case}")
            raise
    np.savez_compressed(RECORDED / "cases.npz", **table)
    np.savez_compressed(RECORDED / "blocks.npz", **blocks.record())


if __name__ == "__main__":
    main()
