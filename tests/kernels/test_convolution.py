"""Each implementation of convolution against XLA's own, under every transformation."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import jaxops
from jaxops._base.any_mesh import on_any_mesh
from jaxops._kernels import (
    convolution_choice,
    convolution_cpu,
    convolution_winograd,
)
from jaxops._kernels.convolution import convolve
from jaxops._kernels.convolution_winograd import WINOGRAD
from tests.helpers import thinned


class Case(NamedTuple):
    implementation: convolution_cpu.CpuConvolution
    image: tuple  # channels last
    filters: tuple
    stride: tuple = (1, 1)
    pads: tuple = ((1, 1), (1, 1))
    dilation: tuple = (1, 1)

    @property
    def groups(self):
        return self.image[-1] // self.filters[1]

    def arrays(self, seed=0):
        rng = np.random.default_rng(seed)
        return [rng.standard_normal(shape, np.float32) for shape in (self.image, self.filters)]

    def ours(self, x, weight, channels_last=True):
        window = {"stride": self.stride, "pads": self.pads, "dilation": self.dilation, "groups": self.groups}
        if channels_last:
            return convolve(x, weight, **window, channels_last=True, winograd=True)
        return jnp.moveaxis(convolve(jnp.moveaxis(x, -1, 1), weight, **window, channels_last=False), 1, -1)

    def xla(self, x, weight):
        x = jnp.moveaxis(x, -1, 1)
        out = lax.conv_general_dilated(x, weight, self.stride, self.pads, None, self.dilation, None, self.groups)
        return jnp.moveaxis(out, 1, -1)


NONE = ((0, 0), (0, 0))
CASES = {
    "pointwise": Case(convolution_cpu.DENSE, (2, 5, 4, 6), (7, 6, 1, 1), pads=NONE),
    "pointwise, strided and padded": Case(convolution_cpu.DENSE, (2, 5, 4, 6), (7, 6, 1, 1), (2, 3)),
    "dense": Case(convolution_cpu.DENSE, (2, 9, 10, 5), (6, 5, 3, 2), pads=((3, 0), (1, 2)), dilation=(1, 2)),
    "dense, strided": Case(convolution_cpu.DENSE, (2, 8, 7, 5), (6, 5, 3, 3), (2, 2), dilation=(2, 1)),
    "fewer pixels than filters": Case(convolution_cpu.DENSE, (2, 3, 2, 5), (17, 5, 3, 3)),
    "tiling windows": Case(convolution_cpu.DENSE, (2, 9, 7, 5), (6, 5, 2, 3), (2, 3), NONE),
    "thin": Case(convolution_cpu.THIN, (2, 7, 8, 3), (8, 3, 3, 2), (2, 1)),
    "depthwise": Case(convolution_cpu.DEPTHWISE, (2, 6, 7, 4), (4, 1, 3, 2), dilation=(1, 2)),
    "depthwise, strided and multiplied": Case(convolution_cpu.DEPTHWISE, (2, 6, 7, 3), (6, 1, 3, 2), (2, 3)),
    "grouped": Case(convolution_cpu.GROUPED, (2, 6, 5, 6), (9, 2, 3, 2), dilation=(2, 1)),
    "grouped, strided": Case(convolution_cpu.GROUPED, (2, 6, 5, 6), (4, 3, 3, 3), (2, 1)),
    "grouped to one channel each": Case(convolution_cpu.GROUPED, (2, 6, 5, 6), (3, 2, 2, 2)),
    "grouped line": Case(convolution_cpu.GROUPED, (2, 9, 4), (6, 2, 3), (1,), ((0, 2),), (2,)),
    "grouped volume": Case(
        convolution_cpu.GROUPED, (2, 4, 3, 5, 4), (6, 2, 2, 1, 2), (1, 1, 2), ((1, 0),) * 3, (1, 1, 1)
    ),
    "narrow groups": Case(convolution_cpu.NARROW_GROUPS, (2, 6, 5, 12), (12, 4, 3, 2), dilation=(2, 1)),
    "narrow groups, strided and widened": Case(convolution_cpu.NARROW_GROUPS, (2, 6, 5, 4), (10, 2, 3, 3), (2, 3)),
    "narrow groups of a line": Case(convolution_cpu.NARROW_GROUPS, (2, 9, 6), (8, 3, 3), (1,), ((0, 2),), (2,)),
    "few channels": Case(convolution_cpu.NARROW_GROUPS, (2, 6, 5, 7), (9, 7, 2, 2), (1, 2), ((0, 1), (1, 0))),
    "winograd": Case(WINOGRAD, (2, 15, 14, 32), (33, 32, 3, 3), pads=((1, 1), (0, 1))),
}
MAIN = ["pointwise", "thin", "depthwise", "grouped", "winograd"]


def over(names):
    return pytest.mark.parametrize("case", thinned([CASES[name] for name in names], 3), ids=list(names))


def assert_near(actual, expected, tolerance=1e-5):
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max(), strict=True)


def with_gradients(function, x, weight):
    out, pullback = jax.vjp(function, x, weight)
    return out, pullback(jnp.cos(jnp.arange(out.size, dtype=out.dtype)).reshape(out.shape))


def assert_same(transform, case, *arrays, ours=None):
    assert_near(*(jax.jit(functools.partial(transform, f))(*arrays) for f in (ours or case.ours, case.xla)))


@over(CASES)
def test_values_and_gradients(case):
    window = convolution_cpu.Geometry(case.filters[2:], case.stride, case.dilation, case.groups)
    assert convolution_choice.implementation_for(case.filters, window, 16) is case.implementation
    assert_same(with_gradients, case, *case.arrays())


@over(["pointwise", "dense, strided", "depthwise, strided and multiplied", "grouped"])
def test_channels_first(case):
    assert_same(with_gradients, case, *case.arrays(), ours=functools.partial(case.ours, channels_last=False))


@over(["dense, strided", "depthwise", "grouped"])
def test_forward_mode_over_reverse_mode_and_reverse_over_reverse(case):
    def second(function, x, weight):
        gradient = jax.grad(lambda x, weight: jnp.square(function(x, weight)).sum(), (0, 1))
        return jax.jvp(gradient, (x, weight), tuple(case.arrays(1)))[1], jax.vjp(gradient, x, weight)[1](
            tuple(case.arrays(1))
        )

    assert_same(second, case, *case.arrays())


@over(["depthwise", "grouped, strided"])
@pytest.mark.parametrize("axes", [(1, None), (None, 0)])
def test_vmap_of_gradients(case, axes):
    pairs = zip(case.arrays(0), case.arrays(1), axes)
    arrays = [a if axis is None else np.stack([a, b], axis) for a, b, axis in pairs]
    assert_same(lambda f, *xs: jax.vmap(functools.partial(with_gradients, f), axes)(*xs), case, *arrays)


@over([*MAIN[:4], "narrow groups", "dense, strided", "tiling windows"])
def test_export_with_symbolic_sizes_for_every_platform(case):
    x, weight = case.arrays()
    shape = export.symbolic_shape("n, h, w, _", constraints=["h >= 5", "w >= 4"], like=x.shape)
    # JAX cannot differentiate its own strided convolution over symbolic sizes.
    transform = with_gradients if max(case.stride) == 1 else lambda function, *arrays: function(*arrays)
    ours, theirs = (jax.jit(functools.partial(transform, f)) for f in (case.ours, case.xla))
    exported = export.export(ours, platforms=["cpu", "cuda", "tpu"])(jax.ShapeDtypeStruct(shape, x.dtype), weight)
    assert_near(exported.call(x, weight), theirs(x, weight))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@over(["grouped", "winograd"])
def test_accelerators_get_the_plain_convolution(case, platform):
    text = jax.jit(case.ours).trace(*case.arrays()).lower(lowering_platforms=(platform,)).as_text()
    assert "stablehlo.convolution" in text and "dot_general" not in text


@over(MAIN)
def test_plain_traces_only_the_convolution(case):
    with jaxops.plain():
        text = str(jax.make_jaxpr(case.ours)(*case.arrays()))
    assert "conv_general_dilated" in text and "jaxops_" not in text and "platform_index" not in text


@over(["pointwise", "depthwise", "grouped"])
@pytest.mark.parametrize("kind", ["Auto", "Explicit", "shard_map"])
def test_sharded_batches(case, kind):
    x, weight = case.arrays()
    axis_type = jax.sharding.AxisType["Auto" if kind == "Auto" else "Explicit"]
    mesh = jax.make_mesh((2,), ("data",), (axis_type,), devices=jax.devices("cpu")[:2])
    gradient = lambda f: jax.jit(jax.value_and_grad(lambda *xs: jnp.square(f(*xs)).sum(), (0, 1)))  # noqa: E731
    expected = gradient(case.xla)(x, weight)
    with jax.set_mesh(mesh):
        mapped = jax.shard_map(case.ours, in_specs=(jax.P("data"), jax.P()), out_specs=jax.P("data"))
        actual = gradient(mapped if kind == "shard_map" else lambda *xs: on_any_mesh(case.ours, xs))(
            jax.device_put(x, jax.P("data")), weight
        )
    assert_near(actual, expected)


@over(["depthwise, strided and multiplied", "grouped", "grouped, strided", "narrow groups"])
def test_a_nan_or_an_infinity_stays_in_its_group_and_its_windows(case):
    x, weight = case.arrays()
    x[0, 2, 2, 0], x[1, 3, 2, -1] = np.nan, np.inf
    ours, expected = (np.asarray(jax.jit(f)(x, weight)) for f in (case.ours, case.xla))
    assert np.isnan(expected).sum() > 0 and np.isinf(expected).sum() > 0
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_a_large_weight_gradient_is_summed_image_by_image(monkeypatch):
    monkeypatch.setattr(convolution_choice, "_MOST_PATCHES", 0)
    case = CASES["grouped"]._replace(image=(3, 5, 5, 6))
    assert_same(with_gradients, case, *case.arrays())


def test_the_public_function_is_exact_on_integers():
    x, weight = (np.round(4 * array) for array in CASES["winograd"].arrays())
    ours = jaxops.nn.conv2d(x, weight, padding=[1, 1, 0, 1], data_format="NHWC")
    np.testing.assert_array_equal(ours, CASES["winograd"].xla(x, weight))


@pytest.mark.cpu
def test_a_large_image_goes_band_by_band(monkeypatch):
    monkeypatch.setattr(convolution_winograd, "_BAND", 1000)
    case = CASES["winograd"]._replace(image=(2, 21, 10, 32))
    assert "while" in jax.jit(case.ours).lower(*case.arrays()).as_text()
    assert_same(lambda function, *arrays: function(*arrays), case, *case.arrays())


@pytest.mark.parametrize(
    ("filters", "options"),
    [
        ((6, 5, 2, 2), {"stride": 2}),
        ((6, 5, 3, 4), {"stride": 2, "padding": [0, 1], "output_padding": 1}),
        ((6, 5, 3, 2), {"stride": 1, "padding": [3, 0], "dilation": 2, "output_padding": 1}),
        ((6, 2, 3, 3), {"stride": (3, 1), "groups": 2}),
        ((6, 1, 4, 2), {"stride": 2, "padding": 1, "groups": 6}),
    ],
)
def test_transposed_convolutions(filters, options):
    def transposed(x, weight):
        return jaxops.nn.conv2d_transpose(x, weight, **options)

    arrays = Case(None, (2, 6, 5, 4), filters).arrays()
    with jaxops.plain():
        expected = jax.jit(functools.partial(with_gradients, transposed))(*arrays)
    assert_near(jax.jit(functools.partial(with_gradients, transposed))(*arrays), expected)
