"""Test set-up that has to happen before JAX starts."""

import builtins
import gc
import os
from contextlib import nullcontext

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._graph import graph_pass

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the workers and their children share a GPU
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_traceback_in_locations_limit", 0)  # pytest's deep stack would go into every operation
jax.config.update("jax_num_cpu_devices", 4)


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run every test, with XLA's optimiser on as users have it")


def pytest_configure(config):
    if not config.getoption("--thorough"):  # the tests' arrays are tiny, so their time goes to LLVM's optimiser
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
    graph_pass.VERIFY = True
    if jax.default_backend() != "cpu":  # a GPU's default is not float32
        jax.config.update("jax_default_matmul_precision", "highest")


def pytest_collection_modifyitems(config, items):
    examples = [item for item in items if isinstance(item, pytest.DoctestItem) and "jaxops/" in item.nodeid]
    # A function's example is found both where it is written and in its public module.
    repeats = set(examples) - set({item.dtest.docstring: item for item in examples}.values())
    items[:], examples = ([item for item in part if item not in repeats] for part in (items, examples))
    if not config.getoption("--thorough"):
        skipped = set(examples) - set(examples[::3])
        items[:] = [item for item in items if not (item in skipped or item.get_closest_marker("thorough"))]
    gc.freeze()  # or each collection walks the whole case table again


@pytest.fixture(autouse=True)
def _on_cpu_if_marked(request):
    with jax.default_device(jax.devices("cpu")[0]) if request.node.get_closest_marker("cpu") else nullcontext():
        yield


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    """Examples run with a user's names, and not with those of a module that has its own `round` or `int`."""
    doctest_namespace.update({name: value for name, value in vars(builtins).items() if name[0] != "_"})
    doctest_namespace.update(jax=jax, jnp=jnp, np=np, jaxops=jaxops)
