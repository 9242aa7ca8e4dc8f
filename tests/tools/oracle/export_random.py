"""Record exports that draw random numbers: `python -m tests.tools.oracle.export_random`, with each Paddle.

Beside each are the quantiles of what eager Paddle draws, since its numbers themselves cannot be matched.
"""

import tempfile
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import distribution, nn

from tests.tools.oracle.export_models import FORMAT, seeded, without_call_stacks

RECORDING = Path(__file__).parents[2] / "recorded" / "random.npz"
WEIGHTS, ROWS = np.float32([0.1, 0.3, 0.6]), 100_000
LEVELS = np.linspace(0.025, 0.975, 39)


class Drawing(nn.Layer):
    """Each output has a row for each of the input's."""

    def forward(self, x):
        rows, shape = paddle.shape(x)[0], paddle.shape(x)
        drawn = {
            "uniform": paddle.uniform(shape, min=-2.0, max=3.0),
            "rand": paddle.rand([rows, 3]),
            "gaussian": paddle.normal(1.0, 3.0, [rows, 3]),
            "normal of tensors": paddle.normal(x, x * 2),
            "randint": paddle.randint(-2, 5, shape),
            "randint_like": paddle.randint_like(x, 3),
            "bernoulli": paddle.bernoulli(x),
            "poisson": paddle.poisson(x * 9),
            "multinomial": paddle.multinomial(x, 2),
            "multinomial with replacement": paddle.multinomial(x, 4, True),
            "exponential": (x * 2).exponential_(2.0),
            "dirichlet": distribution.Dirichlet(x * 5).sample(),
            "gumbel_softmax": F.gumbel_softmax(x * 3, 2.0),
            "hard gumbel_softmax": F.gumbel_softmax(x * 3, hard=True),
        }
        if FORMAT == "pir":
            drawn["binomial"] = paddle.binomial(paddle.full_like(x, 12), x)
            drawn["standard_gamma"] = paddle.standard_gamma(x * 4)
        self.names = list(drawn)
        return list(drawn.values())


class Shuffling(nn.Layer):
    def forward(self, x):
        low = paddle.zeros_like(x)
        return paddle.randperm(50), distribution.Uniform(low, low + 2).sample([4]), paddle.uniform([9], seed=7)


class Walking(nn.Layer):
    """It draws twice alike, in a loop of fixed length, in a loop that the draws end, and in a branch."""

    def forward(self, x):
        steps = paddle.zeros([6, 40])
        for n in paddle.arange(6):
            steps[n] = paddle.rand([40])
        count, total, squares = paddle.zeros([1]), paddle.zeros([1]), paddle.zeros([1])
        while total < 50:
            step = paddle.rand([1])
            count, total, squares = count + 1, total + step, squares + step * step
        noisy = x + paddle.randn(paddle.shape(x)) if x.mean() > 0 else x * 1
        return paddle.rand([40]), paddle.rand([40]), steps, count, squares, noisy


class Speaking(nn.Layer):
    """As VITS: a draw decides a length, and there is noise of that length."""

    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 3)

    def forward(self, x):
        length = paddle.ceil(paddle.exp(paddle.randn([1]) * 0.3) * 20).astype("int32")
        return self.fc(paddle.randn([length, 3])) + x.mean()


class Variational(nn.Layer):
    def __init__(self):
        super().__init__()
        self.mean, self.log_scale, self.drop = nn.Linear(3, 4), nn.Linear(3, 4), nn.Dropout(0.5)
        self.decode = nn.Linear(4, 2)

    def forward(self, x):
        noise = paddle.randn([paddle.shape(x)[0], 4])
        return self.decode(self.drop(self.mean(x) + paddle.exp(self.log_scale(x)) * noise)), noise


def files_of(kind):
    layer = seeded(kind, np.random.RandomState(0))
    layer.eval()
    with tempfile.TemporaryDirectory() as folder:
        paddle.jit.save(layer, f"{folder}/inference", [paddle.static.InputSpec([None, 3], "float32", "x")])
        graph = Path(folder, "inference.json" if FORMAT == "pir" else "inference.pdmodel")
        if FORMAT == "legacy":
            without_call_stacks(graph)
        written = (path for path in (graph, graph.with_suffix(".pdiparams")) if path.exists())
        return {f"{kind.__name__}/files/{path.name}": np.fromfile(path, np.uint8) for path in written}


def main():
    paddle.seed(0)
    layer = Drawing()
    drawn = [y.numpy() for y in layer(paddle.to_tensor(np.tile(WEIGHTS, (ROWS, 1))))]
    found = {"Drawing/names": np.array(layer.names), "Drawing/weights": WEIGHTS}
    for n, y in enumerate(drawn):
        found[f"Drawing/quantiles{n}"] = quantiles = np.quantile(y, LEVELS, 0, method="lower")
        found[f"Drawing/shares{n}"] = (y <= quantiles[:, None]).mean(1).astype("float32")
    for kind in (Drawing, Shuffling, Walking, Speaking, Variational):
        found |= files_of(kind)
    new = {f"{FORMAT}/{key}": value for key, value in found.items()}
    np.savez_compressed(RECORDING, **(dict(np.load(RECORDING)) if RECORDING.exists() else {}) | new)


if __name__ == "__main__":
    main()
