"""Runs a model on an Explicit mesh."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from jaxops._base import sharding


def on_any_mesh(run: Callable[..., Any], weights: dict[str, Array], arguments: list[Array]) -> Any:
    """`run(weights, arguments)`, which gives outputs and updated weights.

    A model's reshapes do not say how their results are sharded, so XLA decides that. Outputs that lead with the
    batch size are then sharded as the batch was.
    """
    mesh = sharding.explicit_mesh([*arguments, *weights.values()])
    if mesh is None:
        return run(weights, arguments)
    batch = {x.shape[0]: spec[0] for x in arguments if x.ndim and (spec := sharding.spec_of(x))[0]}
    with jax.sharding.use_abstract_mesh(mesh):
        unsharded = jax.sharding.auto_axes(run, axes=mesh.explicit_axes, out_sharding=jax.P())
        outputs, updated = jax.eval_shape(unsharded, weights, arguments)
        output_specs = jax.tree.map(lambda y: jax.P(batch.get(y.shape[0])) if y.ndim else jax.P(), outputs)
        specs = output_specs, dict.fromkeys(updated, jax.P())
        return jax.sharding.auto_axes(run, axes=mesh.explicit_axes, out_sharding=specs)(weights, arguments)
