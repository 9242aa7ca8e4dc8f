"""The three places where we lean on what JAX does not promise. If one of these fails, JAX has moved."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.export import symbolic_shape

from jaxops._kernels.rearrange import Target, rearrange
from jaxops._kernels.workarounds import pin_layout


def test_symbolic_sizes_print_as_shape_inference_parses_them():
    a, b = symbolic_shape("u0, u1")
    printed = list(map(str, (a, 2 * a + 3, 5 - a, -3 * a - 1, a // 2, a - b)))
    expected = ["u0", "2*u0 + 3", "- u0 + 5", "- 3*u0 - 1", "floordiv(u0, 2)", "- u1 + u0"]
    assert printed == expected, "JAX prints symbolic sizes differently now: update _registry/infer.py"


def lowered_for(lower):
    targets = []

    def spelling(target, attrs, arrays):
        targets.append(target)
        return arrays

    try:
        lower(lambda x: rearrange(spelling, spelling, None, [x])[0])
    except AttributeError as error:
        pytest.fail(f"JAX's lowering context has changed: update _lower in _kernels/rearrange.py ({error})")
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
    assert found == expected, "JAX's lowering context means something else now: update _kernels/rearrange.py"


def test_a_layout_can_be_pinned():
    advice = "update pin_layout in _kernels/workarounds.py"
    try:
        text = jax.jit(pin_layout).lower(jnp.ones((2, 3))).as_text()
    except (ImportError, TypeError) as error:
        pytest.fail(f"jax.experimental.layout has changed: {advice} ({error})")
    assert "LayoutConstraint" in text, f"a layout constraint no longer reaches XLA: {advice}"
