"""Test set-up that has to happen before JAX starts."""

import builtins
import gc
import itertools
import math
import os
import zlib
from collections import defaultdict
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
_tests_begun = itertools.count(1)


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run every test, with XLA's optimiser on as users have it")


def pytest_configure(config):
    if not config.getoption("--thorough"):  # the tests' arrays are tiny, so their time goes to LLVM's optimiser
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
    graph_pass.VERIFY = True
    gc.set_threshold(100_000)  # tracing makes many short-lived objects
    if jax.default_backend() != "cpu":  # a GPU's default is not float32
        jax.config.update("jax_default_matmul_precision", "highest")


def pytest_collection_modifyitems(config, items):
    examples = [item for item in items if isinstance(item, pytest.DoctestItem) and "jaxops/" in item.nodeid]
    # A function's example is found both where it is written and in its public module.
    repeats = set(examples) - set({item.dtest.docstring: item for item in examples}.values())
    is_thorough = config.getoption("--thorough")
    left_out = "quick" if is_thorough else "thorough"
    items[:] = [item for item in items if item not in repeats and not item.get_closest_marker(left_out)]
    if not is_thorough:
        items[:] = _sample(items)
    gc.freeze()  # or each collection walks the whole case table again


def _sample(items):
    """The quick suite. A hash of a case's name decides whether it runs, so a new case moves no other.

    A test of which no case is drawn runs the one with the lowest hash.
    """
    cases_of = defaultdict(list)
    for item in items:
        cases_of[item.nodeid.partition("[")[0]].append(item)
    chosen = set()
    for cases in cases_of.values():
        drawn = [case for case in cases if _hash(case) % _one_in(case) == 0]
        chosen.update(drawn or [min(cases, key=_hash)])
    return [item for item in items if item in chosen]


def _hash(item):
    return zlib.crc32(item.name.encode())


def _one_in(item):
    return math.prod(mark.args[0] for mark in item.iter_markers("sampled"))


@pytest.fixture(autouse=True)
def _compiled_code_freed():
    """A process that keeps thousands of programs takes gigabytes, and compiles each new one more slowly."""
    if next(_tests_begun) % 150 == 0:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(autouse=True)
def _on_cpu_if_marked(request):
    with jax.default_device(jax.devices("cpu")[0]) if request.node.get_closest_marker("cpu") else nullcontext():
        yield


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    """Examples run with a user's names, and not with those of a module that has its own `round` or `int`."""
    doctest_namespace.update({name: value for name, value in vars(builtins).items() if name[0] != "_"})
    doctest_namespace.update(jax=jax, jnp=jnp, np=np, jaxops=jaxops)
