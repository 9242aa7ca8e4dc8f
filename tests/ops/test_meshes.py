"""Every public function on a mesh gives the one-device result, and keeps a batch where it is."""

import functools
import re
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.sharding import AxisType, NamedSharding

from tests.cases import CASES
from tests.cases.table import Batch
from tests.helpers import answer, assert_close, collectives, function_of, mesh_of, numbered, quick_jit
from tests.ops import jittable_calls
from tests.ops.jittable_calls import ROWS, assert_agree, each, expected, has_batch, is_data, values_and_gradients
from tests.tools import replaying

pytestmark = pytest.mark.cpu

NO_ARRAY_GOES_IN = {"empty", "full", "ones", "zeros", "eye", "arange", "range", "linspace", "logspace", "increment"}
NO_ARRAY_GOES_IN |= {
    "rand",
    "randn",
    "standard_normal",
    "uniform",
    "randint",
    "randperm",
    "tril_indices",
    "triu_indices",
}
NO_ARRAY_GOES_IN |= {"fftfreq", "rfftfreq", "get_window", "mel_frequencies", "fft_frequencies", "create_dct"}
NO_ARRAY_GOES_IN |= {"compute_fbank_matrix"}
# Their rows depend on each other, though not on these few values.
ONLY_SEEM_TO_TREAT_ROWS_ALONE = {
    "masked_scatter",
    "audio.power_to_db",
    "geometric.send_u_recv",
    "geometric.send_ue_recv",
}
NOT_IN_SHARD_MAP = {"binomial": "check_vma=False"}  # JAX's own sampler fails there


def batch_axes(case):
    """For each input, the axis that is its batch: one marked so, or a leading axis as long as the first input's."""
    if has_batch(case):
        return [next((a for a, n in enumerate(s.shape) if isinstance(n, Batch)), None) for s in case.specs]
    rows = next((spec.shape[0] for spec in case.specs if is_data(spec)), None)
    return [0 if is_data(spec) and spec.shape[0] == rows else None for spec in case.specs]


def devices_for(case):
    """How many devices can share the batch, or 0."""
    sizes = [spec.shape[axis] for spec, axis in zip(case.specs, batch_axes(case)) if axis is not None]
    return next((count for count in (2, 3) if sizes and sizes[0] % count == 0), 0)


def richness(case):
    return (
        devices_for(case) > 0,
        any(spec is jittable_calls.KEY for spec in case.specs),
        has_batch(case),
        len(case.specs),
    )


SAMPLE = jittable_calls.one_of_each(lambda rows: max(rows, key=richness))
BATCHED = [case for case in SAMPLE if devices_for(case)]


def test_every_function_is_swept():
    assert (
        set(replaying.public_functions()) - ROWS.keys() == jittable_calls.NO_ARRAY_COMES_OUT | jittable_calls.ONLY_EAGER
    )
    assert {case.name.rpartition(".")[2] for case in SAMPLE if case not in BATCHED} == NO_ARRAY_GOES_IN


def placed(case, mesh, specs):
    return [jax.device_put(x, NamedSharding(mesh, spec)) for x, spec in zip(case.arrays(), specs)]


def with_sharded_batch(case, kind):
    mesh, axes = mesh_of(kind, data=devices_for(case)), batch_axes(case)
    return mesh, placed(case, mesh, [P() if axis is None else P(*[None] * axis, "data") for axis in axes])


def treats_rows_alone(run, arrays, axes):
    """Whether each output's first and last rows stay the same when the batch's other rows become copies of them."""

    def with_copies_of(row):
        copies = (x if a is None else np.asarray(x).take([row] * x.shape[a], a) for x, a in zip(arrays, axes))
        return [jax.device_put(copy, x.sharding) for copy, x in zip(copies, arrays)]

    rows = next(x.shape[axis] for x, axis in zip(arrays, axes) if axis is not None)
    whole, first, last = ([np.asarray(y) for y in run(*xs) if y.size] for xs in (arrays, *map(with_copies_of, (0, -1))))
    same = functools.partial(np.array_equal, equal_nan=True)
    return bool(whole) and all(
        y.shape[:1] == (rows,) and same(y[0], a[0]) and same(y[-1], b[-1]) and not same(a, b)
        for y, a, b in zip(whole, first, last)
    )


@each(BATCHED, 40)
def test_a_sharded_batch_gives_the_same_and_stays_in_place(case):
    wanted = expected(case)
    for kind in (AxisType.Auto, AxisType.Explicit):
        mesh, arrays = with_sharded_batch(case, kind)
        with jax.set_mesh(mesh):
            assert_agree(case, quick_jit(functools.partial(values_and_gradients, case))(arrays), wanted)
    with jax.set_mesh(mesh):
        forward = quick_jit(function_of(case)).lower(*arrays).compile()
        if treats_rows_alone(forward, arrays, batch_axes(case)) and case.name not in ONLY_SEEM_TO_TREAT_ROWS_ALONE:
            assert {y.sharding.spec[:1] for y in forward(*arrays) if y.size} == {("data",)}
            # A loop that runs until every element is done shares one flag.
            assert collectives(re.sub(r".* = (pred|s32)\[\] all-reduce.*", "", forward.as_text())) == set()


@each([*BATCHED, *[case for case in CASES if case.description and case.traceable][::8]], 40)
def test_any_axes_may_be_sharded(case, seed=0):
    mesh, rng = (
        mesh_of(AxisType.Explicit, data=2, model=2),
        np.random.default_rng([zlib.crc32(case.key.encode()), seed]),
    )

    def random_spec(spec):
        even = [axis for axis, size in enumerate(spec.shape) if size % 2 == 0 and is_data(spec)]
        names = dict(zip(rng.permutation(even), rng.permutation(["data", "model"]).tolist()))
        return P(*map(names.get, range(len(spec.shape))))

    arrays, wanted = placed(case, mesh, list(map(random_spec, case.specs))), expected(case)
    with jax.set_mesh(mesh):
        assert_agree(case, quick_jit(functools.partial(values_and_gradients, case))(arrays), wanted)


@each([case for case in CASES if not case.description and case.name != "program" and not case.traceable], 6)
def test_values_may_decide_a_shape_eagerly(case):
    mesh = mesh_of(AxisType.Explicit, data=2)
    arrays = placed(case, mesh, [P("data") if is_data(s) and s.shape[0] % 2 == 0 else P() for s in case.specs])
    assert_close(function_of(case)(*arrays), numbered(answer(case), "y"), case.tolerance)


@each([case for case in BATCHED[::12] if not case.name.startswith("vision.")], 8)
def test_eagerly_and_with_no_mesh_set(case):
    _, arrays = with_sharded_batch(case, AxisType.Explicit)
    assert_close(function_of(case)(*arrays), expected(case)[0], case.tolerance)


@each(BATCHED[5::12], 8)
def test_vmap_over_a_sharded_axis(case):
    mesh = mesh_of(AxisType.Explicit, data=2)
    arrays, wanted = (
        [jax.device_put(np.stack([x, x]), NamedSharding(mesh, P("data"))) for x in case.arrays()],
        expected(case),
    )
    with jax.set_mesh(mesh):
        outputs = quick_jit(jax.vmap(function_of(case)))(*arrays)
    assert_close([np.asarray(y)[1] for y in outputs], wanted[0], case.tolerance)


def in_shard_map(case, varies):
    """Two devices each get their own copy of the inputs that vary. The others are shared, so their gradients add up."""
    specs = tuple(P("data") if own else P() for own in varies)

    def on_each_device(*arrays):
        return [y[None] for y in function_of(case)(*(x[0] if own else x for x, own in zip(arrays, varies)))]

    def mean(y):
        return y[0] if y.dtype.kind in "biu" else jnp.where(jnp.isfinite(y[0]), y.mean(0), lax.stop_gradient(y[0]))

    def function(*arrays):
        given = jax.sharding.reshard(tuple(jnp.stack([x, x]) if own else x for x, own in zip(arrays, varies)), specs)
        outputs = jax.shard_map(on_each_device, in_specs=specs, out_specs=P("data"))(*given)
        return [mean(jax.sharding.reshard(y, P())) for y in outputs]

    return lambda arrays: values_and_gradients(case, arrays, function)


@each([case for case in SAMPLE if case.specs], 40)
def test_shard_map_gives_the_same(case):
    varies = (
        [axis is not None for axis in batch_axes(case)] if has_batch(case) else [True] + [False] * len(case.specs[1:])
    )
    wanted, run = expected(case), quick_jit(in_shard_map(case, varies))
    with jax.set_mesh(mesh_of(AxisType.Explicit, data=2)):
        if case.name in NOT_IN_SHARD_MAP:
            with pytest.raises(TypeError, match=f"{case.name}: .*{NOT_IN_SHARD_MAP[case.name]}"):
                run(case.arrays())
        else:
            assert_agree(case, run(case.arrays()), wanted)


_ROWS_AND_OPS = [*(case for rows in ROWS.values() for case in rows), *(case for case in CASES if case.description)]


@each([c for c in _ROWS_AND_OPS if c.traceable and len(c.specs) > 1 and c.name not in NOT_IN_SHARD_MAP], 60)
def test_in_shard_map_any_one_input_may_vary(case):
    """It is only traced. JAX rejects a loop or a custom rule whose values vary in an unforeseen way."""
    shapes = [y.shape for y in expected(case)[0]]
    with jax.set_mesh(mesh_of(AxisType.Explicit, data=2)):
        for number in range(min(len(case.specs), 6)):
            function = in_shard_map(case, [n == number for n in range(len(case.specs))])
            assert [y.shape for y in jax.eval_shape(function, case.arrays())[0]] == shapes
