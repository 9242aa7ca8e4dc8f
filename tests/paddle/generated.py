"""Generates layers with writes, views, selections, branches and sizes read in Python, and compares them with Paddle.

usage: python -m tests.paddle.generated FIRST_SEED COUNT
"""

import collections
import importlib.util
import random
import sys
import tempfile
import warnings
from pathlib import Path

import jaxops
from jaxops.errors import ValueReadError
from tests.paddle.comparing import Calling, assert_same_step, eager_step, floats, model_step, paddle

# Each keeps the tensors `a`, `b` and `c` in the shape (rows, 4). {x} and {y} stand for those, {s} for `s` or `t`, which
# are 0-d, {i} for a column and {n} for a number.
VALUES = [
    "{x} = paddle.tanh({y}) + {n}",
    "{x} = self.other({y} * 1) * {s}.tanh()",
    "{x} = self.norm({y} + {x}.sin())",
    "{x} = {y}.clone()",
    "{x} = {y}",
    "{x} = {y} - self.average",
    "{s} = ({x} * {y}).mean()",
]
WRITES = [
    "{x}.scale_({n})",
    "{x}.add_({y} * 0.5)",
    "{x}[:, {i}] = {y}[:, 0] * {n}",
    "{x}[-1] = {n}",
    "{x}[{y} > {n}] = {n}",
    "self.average.set_value(self.average * 0.5 + {x}.detach().mean(0))",
    "with paddle.no_grad(): {x}.clip_(-1, 1)",
    "with paddle.no_grad(): {x} = {y} * {n}",
    "{x}.stop_gradient = True",
]
VIEWS = [
    "{x} = {y}.detach()",
    "{x} = {y}.reshape([-1]).reshape([-1, 4])",
    "{x} = {y}.T.T",
    "{x}[0][1:] = {n}",
    "{x}[:, {i}].scale_({n})",
    "{x}.flatten()[{i}] = {s}",
    "v = {x}[1]; {x}[:, {i}] = {n}; {y} = {y} + v",
]
SELECTIONS = [
    "{s} = {x}[{y} > {n}].sum()",
    "{s} = paddle.masked_select({x}, {x} > 0.1).log().sum() / 4",
    "v = {x}[{y}[:, {i}] > 0]; {s} = v.mean() if len(v) > 0 else {s}",
    "v = paddle.nonzero({x}[:, {i}] > {n}); {s} = {s} + v.shape[0]",
    "{s} = {x}.flatten().sort()[: ({y} > 0).sum() + 1][1:].sum()",
    "v = paddle.nonzero({x}[:, {i}] >= {x}[:, {i}].mean()).flatten(); {s} = paddle.gather({y}, v).max()",
]
SIZES = ["{x} = {y} / {y}.shape[0]", "{x} = {y} * len({y}) ** -0.5", "{s} = sum({x}[n, {i}] for n in range(len({x})))"]
READS = ["{x} = {y} * int(({x} > 0).sum() % 3)", "{x} = {y} + float({s})"]
# After a batch norm a mean is 0, give or take rounding, so that is no threshold.
CONDITIONS = [
    "{s} > {n}",
    "{x}.mean() > 0.05",
    "({x} > 1).any()",
    "{x}.shape[0] > 4",
    "{s}",
    "{x}[{x} > 1].shape[0] > 0",
]
STATEMENTS = [*VALUES * 2, *WRITES, *VIEWS, *SELECTIONS, *SIZES]
INPUTS = [floats(3, 4, seed=1) * 2, -floats(3, 4, seed=2), floats(6, 4, seed=3)]


def source(seed):
    rng = random.Random(seed)

    def filled(templates):
        x, y = rng.choice("abc"), rng.choice("abc")
        number = rng.choice([-0.7, -0.2, 0.3, 0.9])
        return rng.choice(templates).format(x=x, y=y, s=rng.choice("st"), i=rng.randrange(4), n=number)

    def block(count, depth):
        for _ in range(count):
            if depth < 2 and rng.random() < 0.18:
                yield f"if {filled(CONDITIONS)}:"
                yield from (f"    {line}" for line in block(rng.randint(1, 2), depth + 1))
                if rng.random() < 0.5:
                    yield from ("else:", *(f"    {line}" for line in block(1, depth + 1)))
            else:
                yield filled(READS if rng.random() < 0.02 else STATEMENTS)

    start = "a, b, c, s, t = y * 1, y.sin() + 0, self.other(y), y.mean(), y[0].sum()"
    lines = [start, *block(rng.randint(3, 8), 0), "return a * 1, b * c, s + t"]
    return "\n    ".join(["import paddle\ndef function(self, y):", *lines]) + "\n"


def outcome(seed, folder):
    """How the layer fares. It raises an `AssertionError` if the model differs from it."""
    (path := Path(folder) / f"generated_{seed}.py").write_text(source(seed), encoding="utf-8")  # Paddle reads the file
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := sys.modules.setdefault(path.stem, importlib.util.module_from_spec(spec)))
    layer, example = Calling(module.function), floats(3, 4)
    try:
        expected = [eager_step(layer, x) for x in (example, *INPUTS)][1:]
    except (RuntimeError, ValueError, OSError):
        return "Paddle rejects it"
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = jaxops.from_layer(layer, example, training=True)
    except ValueError as error:
        return f"from_layer raises {type(error).__name__}"
    if any("from_layer" in str(warning.message) for warning in caught):
        return "from_layer warns"
    way = "recorded" if model._program.training.export.is_recorded else "exported"
    for x, theirs in zip(INPUTS, expected):
        try:
            ours = model_step(model, x)
        except ValueReadError:
            ours, way = model_step(model, x, jit=False), "outside jit"
        assert_same_step(ours, theirs, 1e-3)
    return f"matches, {way}"


def main(first, count):
    paddle.set_flags({"FLAGS_use_stride_kernel": True})
    tally = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            try:
                found = outcome(seed, folder)
            except Exception as error:
                found = "DIFFERS" if isinstance(error, AssertionError) else f"a call raises {type(error).__name__}"
                print(f"{source(seed)}{str(error)[:400]}")
            tally[found] += 1
            print(seed, found, flush=True)
    print(dict(tally))
    return tally["DIFFERS"]


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
