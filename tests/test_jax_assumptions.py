"""The places where we lean on what JAX does not promise. If one of these fails, JAX has moved."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.custom_partitioning import custom_partitioning
from jax.export import symbolic_shape
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jaxlib import xla_client

from jaxops._kernels.rearrange import rearrange
from jaxops._kernels.target import Target, cuda_generation, naming_a_device
from jaxops._kernels.workarounds import pin_layout


def test_symbolic_sizes_print_as_shape_inference_parses_them():
    a, b = symbolic_shape("u0, u1")
    printed = list(map(str, (a, 2 * a + 3, 5 - a, -3 * a - 1, a // 2, a - b)))
    expected = ["u0", "2*u0 + 3", "- u0 + 5", "- 3*u0 - 1", "floordiv(u0, 2)", "- u1 + u0"]
    assert printed == expected, "JAX prints symbolic sizes differently now: update _registry/infer.py"


def lowered_for(lower):
    targets = []

    def implementation(target, attrs, arrays):
        targets.append(target)
        return arrays

    try:
        lower(lambda x: rearrange(implementation, implementation, None, [x])[0])
    except AttributeError as error:
        pytest.fail(f"JAX's lowering context has changed: update _kernels/target.py ({error})")
    return targets[-1]


def test_the_lowering_context_tells_of_devices_and_export():
    x, mesh = np.ones(4, np.float32), jax.sharding.Mesh(jax.devices("cpu"), "i")
    split = jax.NamedSharding(mesh, jax.P("i"))
    found = [
        lowered_for(lambda f: jax.jit(f).trace(x).lower(lowering_platforms=("cuda",))),
        lowered_for(lambda f: jax.jit(f, in_shardings=split).lower(x)),
        lowered_for(lambda f: jax.jit(jax.shard_map(f, mesh=mesh, in_specs=split.spec, out_specs=split.spec)).lower(x)),
        lowered_for(lambda f: jax.export.export(jax.jit(f), platforms=("cpu",))(x)),
    ]
    expected = [Target("gpu"), Target("cpu", partitioned=True), Target("cpu"), Target("cpu", exported=True)]
    assert found == expected, "JAX's lowering context means something else now: update _kernels/target.py"


def test_a_lowering_can_call_what_needs_the_devices():
    """As cuDNN's attention does."""
    needy = custom_partitioning(lambda x: -x)
    needy.def_partition(lambda *_: None, sharding_rule="i -> i")

    def lower(context, x):
        assert cuda_generation(context) == 0
        return mlir.lower_fun(needy, multiple_results=False)(naming_a_device(context), x)

    primitive = Primitive("needy")
    primitive.def_abstract_eval(lambda x: x)
    mlir.register_lowering(primitive, lower)
    try:
        assert jax.jit(primitive.bind)(jax.device_put(np.ones(1), jax.devices("cpu")[0])) == -1
    except (AssertionError, AttributeError, TypeError) as error:
        pytest.fail(f"JAX's lowering context has changed: update _kernels/target.py ({error})")


def test_programs_can_be_given_streams():
    advice = "update SubBatches.run in _runtime/predictor/sub_batches.py"
    assert hasattr(xla_client, "execution_stream_id"), f"jaxlib has no execution streams now: {advice}"
    with xla_client.execution_stream_id(1):
        assert jax.jit(jnp.negative)(1) == -1


def test_a_layout_can_be_pinned():
    advice = "update pin_layout in _kernels/workarounds.py"
    try:
        text = jax.jit(pin_layout).lower(jnp.ones((2, 3))).as_text()
    except (ImportError, TypeError) as error:
        pytest.fail(f"jax.experimental.layout has changed: {advice} ({error})")
    assert "LayoutConstraint" in text, f"a layout constraint no longer reaches XLA: {advice}"
