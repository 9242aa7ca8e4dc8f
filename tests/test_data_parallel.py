"""The example that trains on several processes."""

import subprocess
import sys
import time

import numpy as np
import pytest

import jaxops
from examples import data_parallel
from tests.helpers import MODELS, ROOT

pytestmark = pytest.mark.thorough  # each process imports and compiles anew
MODEL, STEPS = MODELS / "convnet/pir", 60


def command(folder, processes):
    sizes = ["--steps", STEPS, "--save-every", 5, "--side", 16, "--batch", 16, "--processes", processes]
    return [sys.executable, "-m", "examples.data_parallel", *map(str, [MODEL, folder, *sizes])]


def finished(folder, processes):
    """The tuned model, and the progress bar."""
    run = subprocess.run(command(folder, processes), cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    return jaxops.load(folder / "tuned"), run.stderr


def assert_same_weights(a, b):
    for name, x in (a.params | a.state).items():
        np.testing.assert_allclose(x, (b.params | b.state)[name], 1e-5, 1e-5, err_msg=name)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return finished(tmp_path_factory.mktemp("alone"), 1)[0]


def test_it_learns_and_two_processes_reach_the_same_weights(alone, tmp_path):
    images, labels = data_parallel.stripes(0, range(64), (3, 16, 16), 4)
    assert (alone(images).argmax(1) == labels).mean() > 0.7 > (jaxops.load(MODEL)(images).argmax(1) == labels).mean()
    assert_same_weights(finished(tmp_path, 2)[0], alone)


@pytest.mark.parametrize(("before", "after"), [(2, 2), (2, 1)])
def test_a_killed_run_resumes(alone, tmp_path, before, after):
    with subprocess.Popen(command(tmp_path, before), cwd=ROOT, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not any(path.name.isdigit() for path in tmp_path.glob("checkpoints/*")):
            time.sleep(0.005)
        run.kill()
    assert not (tmp_path / "tuned").exists()
    resumed, progress = finished(tmp_path, after)
    assert f" 0/{STEPS}" not in progress and f"{STEPS}/{STEPS}" in progress
    assert_same_weights(resumed, alone)
