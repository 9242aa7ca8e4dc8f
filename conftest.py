"""Test set-up that has to happen before JAX starts."""

import jax
import jax.numpy as jnp
import pytest

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_default_matmul_precision", "highest")  # a GPU's default is not float32


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace["jnp"] = jnp
