"""Every implementation gives NumPy's result on CPU, whichever platform it is meant for, and lowers there."""

import functools
import importlib.util

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._kernels import fusion_xla, rolling, stacking, workarounds
from jaxops._kernels.fusion import Fusion
from jaxops._kernels.target import Target
from tests.helpers import assert_equal, counting, fused_by_numpy, thinned

TARGETS = [Target(p) for p in ("cpu", "gpu", "tpu")] + [Target(p, batched_indices=True) for p in ("cpu", "gpu")]
TARGETS += [Target("cpu", partitioned=True), Target("cpu", exported=True)]
NHWC = (0, 2, 3, 1)
STACKS = ((3, 2), (11, 1), (32, 2), (70, 2))  # counts and axes
HAS_TRITON = importlib.util.find_spec("jax.experimental.pallas.triton") is not None
by_kernel = functools.partial(jaxops.fusion_transpose_flatten_concat, implementation="pallas")


def on_every_target(implementation, *args, targets=TARGETS):
    """Each distinct program that the targets give, compiled."""
    traces = [jax.jit(functools.partial(implementation, target)).trace(*args) for target in targets]
    return [trace.lower().compile() for trace in {str(trace.jaxpr): trace for trace in traces}.values()]


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((3, 4, 5, 9), (0, 2)), ((4, 5, 3), (0, 1)), ((8, 1000, 133), (0, 2)), ((130, 50, 3), (0, 1))],
)
def test_roll(shape, axes):
    def rolls(target, x, *offsets):
        return (
            rolling._roll(target, (axes, None), [x], *offsets),
            rolling._roll(target, (axes, (1, 2)), [x]),
            rolling._unroll(target, (axes, (1, 0)), [x]),
        )

    x = counting(*shape)
    for program in on_every_target(rolls, x, 0, 0):
        for offsets in ((0, 0), (1, 1), (2, shape[axes[1]] - 1)):
            assert_equal(program(x, *offsets), [np.roll(x, shifts, axes) for shifts in (offsets, (1, 2), (-1, 0))])


@pytest.mark.parametrize("dtype", thinned(["bfloat16", "float16", "float8_e4m3fn", "uint8", "bool", "float32"], 6))
@pytest.mark.parametrize("tiles", [False, True])
def test_narrow_types_keep_their_values(monkeypatch, dtype, tiles):
    def moved(target, x, images, merged):
        stacked = [stacking._join(target, axis, list(x[:count])) for count, axis in STACKS]
        parts = [stacking._separate(target, 2, [x[..., :count]]) for count in (8, 24, 64)]
        both_ways = fusion_xla.merge(target, fusion, images), fusion_xla.split(target, fusion, [merged])
        return rolling._roll(target, ((0, 2), (1, 5)), [x]), stacked, parts, both_ways

    monkeypatch.setattr(workarounds, "TILES_TRANSPOSES", tiles)
    fusion, rng = Fusion(((2, 40, 32, 64), (2, 80, 25, 21), (2, 40, 1, 3)), NHWC, 1, 1), np.random.default_rng(0)
    x, *images = (rng.integers(16, size=shape).astype(dtype) for shape in ((70, 32, 64), *fusion.shapes))
    merged = fused_by_numpy(images, NHWC, 1, 1)
    stacked = [np.stack(x[:count], axis) for count, axis in STACKS]
    parts = [list(np.moveaxis(x[..., :count], 2, 0)) for count in (8, 24, 64)]
    found = jax.jit(functools.partial(moved, Target("cpu")))(x, images, merged)
    assert {y.dtype for y in jax.tree.leaves(found)} == {x.dtype}
    assert_equal(found, (np.roll(x, (1, 5), (0, 2)), stacked, parts, (merged, images)))


def test_roll_of_each_image_by_its_own_shifts():
    x, shifts = counting(3, 130, 50, 3), np.array([[0, 0], [-1, 49], [200, 7]])
    out, pullback = jax.vjp(lambda x: jax.vmap(lambda x, s: jaxops.roll(x, s, (0, 1)))(x, shifts), x)
    assert_equal(out, np.stack([np.roll(image, s, (0, 1)) for image, s in zip(x, shifts)]))
    assert_equal(pullback(out), x)


@pytest.mark.parametrize(("count", "axis"), [(1, 2), (3, 1), (8, 2), (20, 2), (270, 1)])
def test_stack(count, axis):
    def both_ways(target, arrays, stacked):
        return stacking._join(target, axis, arrays), stacking._separate(target, axis, [stacked])

    arrays = [counting(2, 3, start=6 * n) for n in range(count)]
    stacked = np.stack(arrays, axis)
    targets = TARGETS if count < 100 else [Target("cpu")]  # the others unstack plainly, and are slow to compile
    for program in on_every_target(both_ways, arrays, stacked, targets=targets):
        assert_equal(program(arrays, stacked), (stacked, arrays))


FUSIONS = {  # each with how many arrays its CPU implementations keep in memory, forward and backward
    "one pass": (Fusion(((2, 40, 3, 5), (2, 60, 2, 2)), NHWC, 1, 1), 0, 0),
    "too few channels for runs": (Fusion(((1, 9, 128, 64), (1, 256, 3, 3)), NHWC, 1, 1), 0, 0),
    "runs": (Fusion(((2, 48, 32, 32), (2, 96, 24, 16), (2, 48, 3, 3)), NHWC, 1, 1), 2, 0),
    "runs, joined by rows": (Fusion(((2, 40, 32, 32), (1, 40, 3, 3)), NHWC, 3, 0), 1, 0),
    "runs, joined by channels": (Fusion(((2, 40, 32, 32), (2, 60, 32, 32)), NHWC, 3, 1), 2, 0),
    "bands": (Fusion(((2, 255, 90, 70), (2, 255, 5, 5)), NHWC, 1, 1), 0, 1),
    "bands of a matrix": (Fusion(((300, 7000),), (1, 0), 1, 0), 0, 1),
}


@pytest.mark.parametrize("tiles", [False, True])
@pytest.mark.parametrize("name", FUSIONS)
def test_fused(monkeypatch, name, tiles):
    def both_ways(target, arrays, merged):
        return fusion_xla.merge(target, fusion, arrays), fusion_xla.split(target, fusion, [merged])

    monkeypatch.setattr(workarounds, "TILES_TRANSPOSES", tiles)
    fusion, *pinned = FUSIONS[name]
    arrays = [counting(*shape, start=3_000_000 * n) for n, shape in enumerate(fusion.shapes)]
    merged = fused_by_numpy(arrays, *fusion[1:])
    for program in on_every_target(both_ways, arrays, merged):
        assert_equal(program(arrays, merged), (merged, arrays))
    for implementation, operands, count in zip((fusion_xla.merge, fusion_xla.split), (arrays, [merged]), pinned):
        for target in (Target("cpu"), Target("cpu", exported=True)):
            text = str(jax.make_jaxpr(functools.partial(implementation, target, fusion))(operands))
            assert (tiles and not target.exported) or text.count("layout_constraint") == count * (not target.exported)


def test_fused_op_takes_two_passes_under_vmap_and_grad():
    x = counting(2, 1, 144, 128, 64)
    out, pullback = jax.vjp(jax.vmap(lambda x: jaxops.fusion_transpose_flatten_concat([x], NHWC, 1, 1)), x)
    assert_equal((out, pullback(out)), (np.moveaxis(x, 2, -1).reshape(2, 1, -1), x))


def lowered(function, platform, *args):
    return jax.jit(function).trace(*args).lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize(("platform", "gathers"), [("cpu", True), ("cuda", True), ("tpu", False)])
def test_the_platform_chooses_the_implementation(platform, gathers):
    x = counting(4, 6, 8)
    assert ("gather" in lowered(lambda x: jaxops.roll(x, 1, 1), platform, x)) == gathers
    assert ("select" in lowered(lambda x: jaxops.stack([x, x], -1), platform, x)) == (platform == "cuda")
    text = lowered(lambda x: jaxops.stack_grad(x, -1), platform, counting(4, 6, 16))
    assert ("transpose" in text, "LayoutConstraint" in text) == (platform != "tpu", platform == "cpu")


def kernel_both_ways(arrays):
    out, pullback = jax.vjp(jax.vmap(lambda xs: by_kernel(xs, NHWC, 1, 1)), arrays)
    return out, pullback(out)


def test_kernel_covers_partial_tiles_under_vmap_and_grad():
    dtype = jnp.bfloat16
    rng = np.random.default_rng(0)
    arrays = [rng.integers(256, size=(2, 2, *s)).astype(dtype) for s in ((70, 9, 9), (3, 40, 40))]
    out, pulled_back = jax.jit(kernel_both_ways)(arrays)
    assert_equal(out[1], fused_by_numpy([x[1] for x in arrays], NHWC, 1, 1))
    assert_equal(pulled_back, arrays)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_kernel_lowers_for_cuda_or_falls_back_with_a_warning(dtype):
    arrays = [jax.ShapeDtypeStruct((2, 4, 255, s, s), dtype) for s in (80, 19, 1)]
    if HAS_TRITON:
        assert lowered(kernel_both_ways, "cuda", arrays).count("custom_call @__gpu$xla.gpu.triton") == 2
    else:
        with pytest.warns(UserWarning, match=r"'pallas' needs.*Triton.*using 'xla'"):
            text = lowered(kernel_both_ways, "cuda", arrays)
        assert "stablehlo.transpose" in text
        assert "custom_call" not in text


def test_kernel_says_where_it_cannot_run(monkeypatch):
    def op(x):
        return by_kernel([x], (1, 0), 1, 1)

    with pytest.raises(ValueError, match=r"jax\.export.*use 'xla'"):
        jax.export.export(jax.jit(op), platforms=("cuda",))(counting(4, 4))
    x = jax.device_put(counting(4, 4), jax.devices("cpu")[0])
    assert_equal(jax.export.export(jax.jit(op), platforms=("cpu",))(x).call(x), counting(4, 4).T)
    with monkeypatch.context() as patch, pytest.raises(ValueError, match=r"compute capability 8\.0.*use 'xla'"):
        patch.setattr("jaxops._kernels.target.cuda_generation", lambda context: 7)  # a T4
        lowered(op, "cuda", counting(4, 5))
    with pytest.raises(ValueError, match="TPU"):
        lowered(op, "tpu", counting(4, 4))
    with pytest.raises(TypeError, match="complex64"):
        op(counting(4, 4, dtype=np.complex64))
    with pytest.raises(ValueError, match="symbolic"):
        jax.eval_shape(op, jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 4"), np.float32))
    rows = jax.NamedSharding(jax.make_mesh((4,), ("x",), devices=jax.devices("cpu")), jax.P("x"))
    with pytest.raises(ValueError, match="shard_map"):
        op(jax.device_put(counting(4, 4), rows))
    blockwise = jax.shard_map(op, mesh=rows.mesh, in_specs=jax.P("x"), out_specs=jax.P(None, "x"))
    assert_equal(jax.jit(blockwise)(jax.device_put(counting(8, 4), rows)), counting(8, 4).T)


@pytest.mark.cpu
@pytest.mark.parametrize(
    "call",
    [
        lambda x: jaxops.roll(x, (3, 5), (1, 2)),
        lambda x: jaxops.roll(x, 3, 3),
        lambda x: jaxops.stack([x, x + 1, x + 2], -1),
        lambda x: jaxops.as_real(jax.lax.complex(x, x + 1)),
        lambda x: jaxops.nn.pad(x, [1, 2, 3, 4], "reflect"),
    ],
)
def test_one_of_several_results_is_written_once(call):
    program = jax.jit(lambda x, other: (call(x), -other)).lower(jnp.ones((4, 12, 20, 24)), 1.0).compile()
    assert program.memory_analysis().temp_size_in_bytes < 1024
