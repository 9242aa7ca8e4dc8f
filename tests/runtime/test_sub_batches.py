"""A batch runs in sub-batches only where that is proven to give the same."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxops
from jaxops._runtime.predictor import sub_batches
from jaxops._runtime.predictor.row_axes import row_axes, work_of
from tests.cases import CASES
from tests.helpers import MODELS, assert_close, function_of, grouped, numbered, thinned

BATCH, ROWS = 7, 3
X = np.random.default_rng(0).standard_normal((BATCH, 4, 6), np.float32)
W = X[0].T


def proven(function, *arrays, cut=(True,)):
    """The row axes. Where there are some, the sub_batches must give what the whole does."""
    jitted, piece = (
        jax.jit(lambda xs: jax.tree.leaves(function(*xs))),
        [x[:ROWS] if c else x for x, c in zip(arrays, cut)],
    )
    with jaxops.plain():
        axes = row_axes(jax.make_jaxpr(jitted)(list(arrays)), jax.make_jaxpr(jitted)(piece), BATCH, ROWS)
    if axes is not None:
        placed = list(map(jnp.asarray, arrays))
        assert_close(sub_batches.SubBatches(BATCH, ROWS, cut, axes).run(jitted, placed), jitted(placed), 1e-4)
    return axes


def convolved(x, layout):
    return lax.conv_general_dilated(x, jnp.ones((4, 4, 3)), (1,), "SAME", dimension_numbers=(layout, "OIW", layout))


def recurrent(steps):
    return lax.scan(lambda state, x: (jnp.tanh(state + x),) * 2, jnp.zeros(steps.shape[1:]), steps)[1]


ALONE = {
    "a product": (lambda x: jax.nn.softmax(x @ W), [0]),
    "attention": (lambda x: jnp.einsum("bqd,bkd->qbk", x, x), [1]),
    "windows joined to the batch": (lambda x: x.reshape(-1, 2, 6).transpose(1, 0, 2), [1]),
    "a token for each row": (lambda x: jnp.concatenate([jnp.broadcast_to(W.T, x.shape), x], 1), [0]),
    "a constant for each row": (lambda x: x + np.tile(W.T, (len(x), 1, 1)), [0]),
    "a shared result": (lambda x: (x.cumsum(1), jnp.exp(W)), [0, None]),
    "an embedding": (lambda x: jnp.take(W, x.argmax(2), 0), [0]),
    "chosen columns": (lambda x: jnp.take(x, np.array([2, 0]), 2), [0]),
    "a convolution": (lambda x: convolved(x, "NCW"), [0]),
    "steps along another axis": (lambda x: recurrent(x.swapaxes(0, 1)), [1]),
    "others": (lambda x: jnp.pad(jnp.sort(x[:, ::-1, 1:]), ((0, 0), (1, 0), (0, 0))), [0]),
}
MIXING = {
    "the batch's mean": lambda x: x - x.mean(0, keepdims=True),
    "its largest value": lambda x: x / abs(x).max(),
    "its size": lambda x: x / len(x),
    "its size, as an array": lambda x: x * np.full((4, 6), len(x), np.float32)[None],
    "a choice by its size": lambda x: jnp.sin(x) if len(x) > 4 else jnp.cos(x),
    "other operands by its size": lambda x: (lambda y: x - y if len(x) > 4 else y - x)(jnp.sin(x)),
    "a slice by its size": lambda x: x[:, len(x) // 4 :][:, :2],
    "each row's number": lambda x: x + lax.broadcasted_iota(x.dtype, x.shape, 0),
    "the same, from NumPy": lambda x: x + np.arange(len(x), dtype=np.float32)[:, None, None],
    "pairs of rows": lambda x: x[:, 0] @ x[:, 0].T,
    "a product over the rows": lambda x: x[:, 0].T @ x[:, 0],
    "the first row": lambda x: x - x[:1],
    "a reshape that scatters rows": lambda x: x.reshape(4, -1),
    "a reshape that gathers from several": lambda x: x.swapaxes(0, 1).reshape(-1, 6),
    "twice the batch": lambda x: jnp.concatenate([x, x]),
    "rows reversed": lambda x: x[::-1],
    "rows sorted": lambda x: jnp.sort(x, 0),
    "rows summed up": lambda x: x.cumsum(0),
    "rows shifted": lambda x: lax.pad(x, np.float32(0), ((1, -1, 0), (0, 0, 0), (0, 0, 0))),
    "rows rolled": lambda x: jaxops.roll(x, 1, 0),
    "rows chosen by values": lambda x: jnp.take(x, (x[:, 0, 0] > 0).astype(int), 0),
    "rows pooled": lambda x: lax.reduce_window(x, -np.inf, lax.max, (3, 1, 1), (1, 1, 1), "SAME"),
    "rows convolved": lambda x: convolved(x, "WCN"),
    "rows as steps": recurrent,
    "a branch on all rows": lambda x: lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x),
    "a loop until all are small": lambda x: lax.while_loop(lambda x: x.max() > 0.1, lambda x: x / 2, x),
    "an unknown primitive": lambda x: jnp.fft.fft(x, axis=0),
}


@pytest.mark.parametrize("name", ALONE)
def test_rows_that_are_treated_alone_are_found(name):
    function, axes = ALONE[name]
    assert proven(function, X) == axes


@pytest.mark.parametrize("name", MIXING)
def test_whatever_mixes_rows_or_knows_the_batch_fails_the_proof(name):
    assert proven(MIXING[name], X) is None


def with_a_batch(case):
    """Its arrays with rows drawn from their own, if the op takes both sizes of batch."""
    arrays = case.arrays()
    size = len(arrays[0]) if arrays and arrays[0].ndim else 0
    cut = tuple(x.shape[:1] == (size,) for x in arrays)
    order = np.random.default_rng(1).integers(max(size, 1), size=BATCH)
    return ([x[order] if is_cut else x for x, is_cut in zip(arrays, cut)], cut) if size > 1 else None


@pytest.mark.parametrize("cases", thinned([CASES[n :: 20 * 8] for n in range(20)], 20), ids=lambda cases: cases[0].name)
def test_a_proof_holds_for_the_calls_of_the_table(cases):
    found = []
    for case in cases:
        if case.traceable and case.name != "program" and (batch := with_a_batch(case)):
            try:
                jax.eval_shape(function_of(case), *batch[0])
                jax.eval_shape(function_of(case), *(x[:ROWS] if is_cut else x for x, is_cut in zip(*batch)))
            except ValueError:  # another argument fixes the batch
                continue
            found.append(proven(function_of(case), *batch[0], cut=batch[1]))
    assert any(found)


def test_work_counts_products_and_convolutions_in_every_step():
    def function(x):
        return lax.scan(lambda _, row: (None, row @ W), None, convolved(x, "NCW"))[1]

    assert work_of(jax.make_jaxpr(function)(X).jaxpr) == (X.size * 4 * 3 + BATCH * 4 * 6 * 4, X.size)


@pytest.mark.parametrize(
    ("batch", "multiplications", "largest", "weights", "rows"),
    [
        (8, 2e9, 8e5, 1e7, 2),  # ResNet-18
        (8, 3e8, 2e5, 2e6, 4),
        (5, 2e9, 8e5, 1e7, 3),
        (1000, 2e9, 8e5, 1e7, 2),
        (8, 4e5, 5e3, 6e4, None),  # LeNet is too little work
        (8, 1e8, 4e3, 1e8, None),  # and a large dense network is bound by reading its weights
        (8, 0, 0, 10, None),
    ],
)
def test_the_size_of_a_sub_batch(monkeypatch, batch, multiplications, largest, weights, rows):
    monkeypatch.setattr(sub_batches, "CORES", 2)
    assert sub_batches._sub_batch_size(batch, int(batch * multiplications), int(batch * largest), weights) == rows


@pytest.fixture
def runs(monkeypatch):
    """The sub_batches that ran. Any model is worth cutting."""
    found, run = [], sub_batches.SubBatches.run
    for name, value in (("LEAST_WORK", 1), ("LEAST_REUSE", 0), ("CORES", 2)):
        monkeypatch.setattr(sub_batches, name, value)
    monkeypatch.setattr(sub_batches.SubBatches, "run", lambda self, *args: found.append(self) or run(self, *args))
    return found


@pytest.mark.parametrize("name", ["convnet/pir", "convnet/legacy"])
def test_a_predictor_gives_paddles_rows_from_sub_batches(runs, name):
    sample, device = grouped(MODELS / name / "answers.npz")["1"], jax.devices("cpu")[1]
    order = np.random.default_rng(0).integers(len(sample["x0"]), size=7)
    with jax.default_device(jax.devices("cpu")[0]):
        run = jaxops.load(MODELS / name).predictor()
    outputs = run(*(jax.device_put(x[order], device) for x in numbered(sample, "x")))
    assert [(each.batch, each.rows) for each in runs] == [(7, 4)]
    assert_close(outputs, [y[order] for y in numbered(sample, "y")])
    assert all(y.devices() == {device} for y in jax.tree.leaves(outputs))


def test_sub_batches_take_numpy_arrays_which_may_be_filled_again(runs):
    sample = grouped(MODELS / "convnet/pir/answers.npz")["1"]
    order = np.arange(9) % len(sample["x0"])
    run, x = jaxops.load(MODELS / "convnet/pir").predictor(), sample["x0"][order]
    traced, outputs = jax.jit(lambda: run(x))(), run(x)
    x[:] = 0
    assert_close(traced, outputs)
    assert runs or jax.default_backend() != "cpu"
    assert_close(outputs, [y[order] for y in numbered(sample, "y")])


def test_a_batch_that_is_rejected_is_named_whole(runs):
    with pytest.raises(ValueError, match=r"^node \d+ \(conv2d.*Input=\[\(8, 5, 2, 3\)\]"):
        jaxops.load(MODELS / "convnet/pir").predictor()(np.zeros((8, 5, 2, 3), np.float32))
