"""Runs any function on an Explicit mesh, where JAX would ask the caller how some results are sharded.

The function runs with those mesh axes turned to Auto, so XLA moves whatever data it takes, forward and backward. Its
results then get the shardings that `sharding_flow.py` finds.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax import Array
from jax.core import Tracer
from jax.sharding import AbstractMesh, AxisType, NamedSharding

from jaxops._base import arrays_in, sharding
from jaxops._base.plain import plain
from jaxops._base.sharding_flow import Spec, result_specs
from jaxops.errors import TracedValueError


def on_any_mesh(
    function: Callable[..., Any], args: Any, kwargs: Mapping[str, Any] = {}, *, per_shard: bool = False
) -> Any:
    """`function(*args, **kwargs)`. The arrays may be inside lists, tuples and dicts.

    With `per_shard`, it runs on each shard of its first array, along the axes that its results keep.
    """
    arrays = arrays_in.found((args, kwargs))
    # An unsharded tracer counts too, as `vmap` may be hiding its sharded axis.
    mesh: Any = sharding.explicit_mesh([x for x in arrays if isinstance(x, Tracer) or any(sharding.spec_of(x))])
    if mesh is None:
        return function(*args, **kwargs)
    specs = list(map(sharding.spec_of, arrays))
    within: Any = jax.sharding.use_abstract_mesh
    if jax.sharding.get_abstract_mesh().empty and not any(isinstance(x, Tracer) for x in arrays):
        # With no mesh set, only the arrays know their devices, and JAX cannot run under an abstract mesh alone.
        within = contextlib.nullcontext
        mesh = next(x.sharding.mesh for x, spec in zip(arrays, specs) if any(spec))  # type: ignore[attr-defined]
    auto_mesh = _with_auto_axes(mesh)

    def run(arrays: Sequence[Array]) -> Any:
        given_args, given_kwargs = arrays_in.replaced((args, kwargs), arrays)
        return function(*given_args, **given_kwargs)

    with within(auto_mesh):
        arrays = [_without_sharding_type(x, auto_mesh) for x in arrays]
        if per_shard and (kept := _kept_spec(specs, _specs_of_results(run, arrays, specs, mesh))) is not None:
            on_shard = jax.shard_map(lambda x: run([x, *arrays[1:]]), mesh=auto_mesh, in_specs=kept, out_specs=kept)
            results = on_shard(arrays[0])
        else:
            results = run(arrays)
        wanted = iter(_specs_of_results(run, arrays, specs, mesh))

    def sharded(y: Array) -> Array:
        return jax.sharding.reshard(y, NamedSharding(mesh, sharding.partition_spec(next(wanted, ()))))

    with within(mesh):
        return jax.tree.map(lambda y: sharded(y) if isinstance(y, Array) else y, results)


def _with_auto_axes(mesh: Any) -> Any:
    kinds = (AxisType.Auto if kind == AxisType.Explicit else kind for kind in mesh.axis_types)
    return mesh.update(axis_types=tuple(kinds))


def _kept_spec(arguments: list[Spec], results: list[Spec]) -> Any:
    """The first argument's mesh axes that every result has in the same place, or None."""
    kept = [names[0] if len(set(names)) == 1 else () for names in zip(arguments[0], *results)]
    while kept and not kept[-1]:
        kept.pop()
    return sharding.partition_spec(tuple(kept)) if results and kept else None


def _without_sharding_type(x: Array, auto_mesh: AbstractMesh) -> Array:
    if isinstance(x, Tracer):
        return jax.sharding.reshard(x, NamedSharding(auto_mesh, jax.P()))
    if not sharding.explicit_mesh([x]):
        return x
    # Its values stay known, also where a jitted function closes over it, and its data stays where it is.
    own: Any = x.sharding
    with jax.ensure_compile_time_eval():
        return jax.device_put(x, own.update(mesh=_with_auto_axes(own.mesh)))


def _specs_of_results(run: Callable[..., Any], arrays: list[Array], specs: list[Spec], mesh: Any) -> list[Spec]:
    """None at all if nothing is sharded, or if the values of a sharded array decide a shape."""
    positions = [position for position, spec in enumerate(specs) if any(spec)]

    def of_sharded(*sharded: Array) -> list[Array]:
        given = dict(zip(positions, sharded))
        results = run([given.get(position, x) for position, x in enumerate(arrays)])
        return [y for y in jax.tree.leaves(results) if isinstance(y, Array)]

    if not positions:
        return []
    try:
        with plain():
            jaxpr = jax.make_jaxpr(of_sharded)(*(arrays[position] for position in positions)).jaxpr
    except TracedValueError:
        return []
    return result_specs(jaxpr, [specs[position] for position in positions], mesh.shape)
