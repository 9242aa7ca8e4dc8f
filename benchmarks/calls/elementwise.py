"""Functions of each element."""

from collections.abc import Iterator

import jax
import numpy as np

from benchmarks.calls.call import SAME, Call, below, flags, mapped, normal, uniform

# Each with PyTorch's name and JAX's, where those differ. A dash is for none.
_OF_REALS = """abs asinh atan ceil cos cosh erf exp expm1 floor isfinite isinf isnan round sign sin sinh square tan tanh
    trunc neg:neg:negative deg2rad rad2deg frac:frac:- signbit sgn:sgn:sign isposinf isneginf nan_to_num sinc i0 i0e i1
    i1e frexp stanh:-:- nn.sigmoid nn.relu nn.relu6 nn.silu nn.swish:silu:swish nn.elu nn.celu nn.selu nn.mish
    nn.softplus nn.leaky_relu nn.hardswish:hardswish:hard_swish nn.hardsigmoid:hardsigmoid:hard_sigmoid
    nn.hardtanh:hardtanh:hard_tanh nn.log_sigmoid:logsigmoid:log_sigmoid nn.softsign:softsign:soft_sign
    nn.hardshrink:hardshrink:- nn.softshrink:softshrink:- nn.tanhshrink:tanhshrink:- nn.thresholded_relu:-:-"""
_OF_FRACTIONS = """acos asin atanh log log1p log2 log10 reciprocal rsqrt sqrt logit erfinv lgamma gammaln digamma
    audio.hz_to_mel:-:- audio.mel_to_hz:-:-"""
_OF_PAIRS = """add subtract multiply divide maximum minimum fmax fmin floor_divide remainder pow atan2 copysign hypot
    logaddexp heaviside nextafter ldexp:ldexp:- gammainc gammaincc equal:eq:equal not_equal less_equal greater_equal
    less_than:less:less greater_than:greater:greater isclose allclose:-:allclose equal_all:-:array_equal"""
_OF_INTEGERS = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift gcd lcm"


def _each(table: str, *inputs: object) -> Iterator[Call]:
    for entry in table.split():
        name, torch, plain = (*entry.split(":"), SAME, SAME)[:3]
        yield Call(name, inputs, torch=torch.strip("-") or None, plain=plain.strip("-") or None)  # type: ignore


def calls(n: int, c: int, s: int, t: int, d: int) -> Iterator[Call]:
    reals, fractions, image = normal(n, t, d), uniform(n, t, d), normal(n, c, s, s)
    yield from _each(_OF_REALS, reals)
    yield from _each(_OF_FRACTIONS, fractions)
    yield Call("audio.power_to_db", [fractions], without_paddle=True)  # its gradient there takes over ten minutes
    yield from _each(_OF_PAIRS, fractions, fractions)
    yield from _each(_OF_INTEGERS, below(1000, n, t, d), below(16, n, t, d))
    yield from _each("logical_and logical_or logical_xor", flags(n, t, d), flags(n, t, d))
    yield from _each("logical_not bitwise_not", flags(n, t, d))
    yield from _each("acosh", mapped(lambda x: x + 1, fractions))
    yield Call("nn.gelu", [reals], torch=SAME, plain=lambda nn, x: nn.gelu(x, False))
    yield Call("nn.gelu tanh", [reals], True, torch=lambda nn, x: nn.gelu(x, approximate="tanh"), plain=SAME)
    yield Call("nn.prelu", [image, normal(c)], torch=SAME)
    yield Call("nn.glu", [reals], torch=SAME, plain=SAME)
    yield Call(
        "nn.swiglu", [reals, reals], torch=lambda nn, x, y: nn.silu(x) * y, plain=lambda nn, x, y: nn.silu(x) * y
    )
    yield Call("add of a bias", [reals, normal(d)], torch=SAME, plain=SAME)
    yield Call("add_n", [reals] * 3, use=lambda f, *xs: f(list(xs)), torch=lambda _, x, y, z: x + y + z)
    yield Call("pow 1.5", [fractions], 1.5, torch=SAME, plain=SAME)
    yield Call("clip", [reals], -1.0, 1.0, torch=SAME, plain=SAME)
    yield Call("scale", [reals], 2.0, 1.0, torch=lambda _, x: x * 2 + 1, plain=lambda _, x: x * 2 + 1)
    yield Call("lerp", [reals, reals, fractions], torch=SAME)
    yield Call("polygamma", [fractions], 1, torch=lambda torch, x: torch.polygamma(1, x))
    yield Call("multigammaln", [mapped(lambda x: x + 2, fractions)], 2, torch=SAME, plain=SAME)
    yield Call("cast", [reals], "int32", torch=lambda _, x: x.int(), plain="astype")
    yield Call("where", [flags(n, t, d), reals, reals], torch=SAME, plain=SAME)
    yield Call(
        "masked_fill", [reals, flags(n, t, d)], 0.5, torch=SAME, plain=lambda jnp, x, mask: jnp.where(mask, 0.5, x)
    )
    yield Call("polar", [fractions, reals], torch=SAME)
    yield Call("complex", [reals, reals], torch=SAME, plain=SAME)
    yield Call("angle", [mapped(lambda x: x + 1j * x[::-1], reals)], torch=SAME, plain=SAME)

    def dropped(_: object, x: jax.Array) -> jax.Array:
        return jax.numpy.where(jax.random.bernoulli(jax.random.key(x[0, 0, 0].astype(int)), 0.9, x.shape), x / 0.9, 0)

    yield Call("nn.dropout", [reals], 0.1, draws=True, torch=SAME, plain=dropped)
    yield Call("nn.dropout2d", [image], 0.1, draws=True, torch=SAME)
    yield Call("nn.alpha_dropout", [reals], 0.1, draws=True, torch=lambda nn, x: nn.alpha_dropout(x, 0.1, True))
    yield Call("nn.rrelu", [reals], draws=True, torch=lambda nn, x: nn.rrelu(x, training=True))
    yield Call("nn.gumbel_softmax", [reals], draws=True, torch=SAME)
    for name in ("rand_like", "randn_like", "bernoulli", "poisson"):
        yield Call(name, [fractions], draws=True, torch=SAME)
    yield Call("randint_like", [below(2, n, t, d)], 0, 100, draws=True, torch=SAME)
    yield Call("standard_gamma", [uniform(n, t, c)], draws=True, torch="_standard_gamma")
    yield Call("binomial", [mapped(np.float32, below(100, n, t, c)), uniform(n, t, c)], draws=True, torch=SAME)
    yield Call("multinomial", [uniform(n, 64 * t)], 4, draws=True, torch=SAME)
    yield Call("randperm", [], t * t, draws=True, torch=SAME)
