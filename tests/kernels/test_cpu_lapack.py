"""Batched factorisations and solves side by side, which hang in jaxlib before 0.11.1."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec

from jaxops import linalg
from tests.helpers import ROOT, assert_close, thinned

pytestmark = pytest.mark.cpu

PAIRS = {  # ours and NumPy's, in a form that no choice of signs changes
    "cholesky": (linalg.cholesky, np.linalg.cholesky),
    "solve": (lambda x: linalg.solve(x, x[..., :2] + 1), lambda x: np.linalg.solve(x, x[..., :2] + 1)),
    "qr": (lambda x: abs(linalg.qr(x[..., :-1])[0]), lambda x: abs(np.linalg.qr(x[..., :-1])[0])),
    "eigvalsh": (linalg.eigvalsh, np.linalg.eigvalsh),
    "eigvals": (lambda x: abs(linalg.eigvals(x)).max(-1), lambda x: abs(np.linalg.eigvals(x)).max(-1)),
    "svdvals": (linalg.svdvals, lambda x: np.linalg.svd(x, compute_uv=False)),
}


def positive(*shape):
    x = np.random.default_rng(0).standard_normal((*shape, shape[-1]), np.float32)
    return x @ x.mT / shape[-1] + np.eye(shape[-1], dtype=np.float32)


@pytest.mark.parametrize("shape", thinned([[3, 3, 48], [1201, 5]], 2), ids=str)
@pytest.mark.parametrize("name", PAIRS)
def test_each_matrix_of_a_large_batch_gets_its_own_result(name, shape):
    (ours, numpys), x = PAIRS[name], positive(*shape)
    assert_close(jax.jit(ours)(x), numpys(x), 1e-4)


def test_in_shard_map_and_in_float64():
    mesh, x = jax.make_mesh((2,), ("batch",), devices=jax.devices("cpu")[:2]), positive(6, 48).astype(np.float64)
    with jax.enable_x64(), jax.set_mesh(mesh):
        function = jax.shard_map(linalg.cholesky, out_specs=PartitionSpec("batch"))
        assert_close(jax.jit(function)(jax.device_put(x, PartitionSpec("batch"))), np.linalg.cholesky(x), 1e-12)


@pytest.mark.thorough
def test_more_calls_at_once_than_there_are_threads_come_to_an_end():
    script = """
import jax
from tests.kernels.test_cpu_lapack import PAIRS, positive
inputs = [positive(8, 64) + n for n in range(4)]
for ours, _ in PAIRS.values():
    function = jax.jit(lambda inputs: list(map(ours, inputs)))
    for _ in range(20):
        jax.block_until_ready(function(inputs))
print("done")"""
    finished = subprocess.run([sys.executable, "-c", script], cwd=ROOT, timeout=180, capture_output=True, check=True)
    assert finished.stdout == b"done\n"
