"""Records of arithmetic, activations and reductions."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jaxops
from jaxops._base.dtypes import dtype_of
from jaxops._ops.math import arithmetic, reductions
from jaxops._ops.nn import activations
from jaxops._registry.old_record import OneOf, register

_LARGEST = float(np.finfo(np.float32).max)


# Ops that treat each element alone, and so take an image in any layout.
POINTWISE = {"scale", "pow", "clip", "cast", "assign", "dropout"}
BINARY: set[str] = set()


def _unary(name: str, function: Callable[..., Array], /, **attrs: Any) -> None:
    register(name, "X -> Out", function, **attrs)


def _pointwise(name: str, function: Callable[..., Array], /, **attrs: Any) -> None:
    POINTWISE.add(name)
    _unary(name, function, **attrs)


def _binary(name: str, function: Callable[..., Array], dtype: str = "float32") -> None:
    def broadcasting(x: Array, y: Array, axis: int) -> Array:
        return function(*arithmetic.aligned(name, x, y, axis))

    BINARY.add(name)
    register(name, f"X:{dtype} Y:{dtype} -> Out", broadcasting, axis=-1)


def _reduction(name: str, reduction: Callable[..., Array], dtype: str = "float32") -> None:
    def reduce(x: Array, dim: Any, keep_dim: bool, reduce_all: bool, out_dtype: int) -> Array:
        x = x.astype(dtype_of(name, out_dtype, x.dtype))
        out = reductions.reduce(name, reduction, x, dim, keep_dim, reduce_all)
        return out.astype(dtype_of(name, out_dtype, out.dtype))

    register(name, f"X:{dtype} -> Out", reduce, dim=(0,), keep_dim=False, reduce_all=False, out_dtype=-1)


def _position(name: str, find: Callable[..., Array]) -> None:
    def position(x: Array, axis: int, keepdims: bool, flatten: bool, dtype: int) -> Array:
        return reductions.position(name, find, x, axis, keepdims, flatten, dtype_of(name, 3 if dtype == -1 else dtype))

    _unary(name, position, axis=int, keepdims=False, flatten=False, dtype=OneOf((3, 2, -1)))


def _cumsum(x: Array, axis: int, flatten: bool, exclusive: bool, reverse: bool, dtype: int) -> Array:
    return reductions.cumsum(x.astype(dtype_of("cumsum", dtype, x.dtype)), axis, flatten, exclusive, reverse)


def _add_all(arrays: list[Array]) -> Array:
    stacked = jaxops.stack(arrays)
    return stacked.sum(0, stacked.dtype)


# fmt: off
_binary("elementwise_add", jnp.add)
_binary("elementwise_sub", jnp.subtract)
_binary("elementwise_mul", jnp.multiply)
_binary("elementwise_div", arithmetic.divide)
_binary("elementwise_floordiv", jnp.floor_divide)
_binary("elementwise_mod", jnp.remainder)
_binary("elementwise_pow", jnp.power)
_binary("elementwise_max", jnp.maximum)
_binary("elementwise_min", jnp.minimum)
_binary("equal", jnp.equal)
_binary("not_equal", jnp.not_equal)
_binary("less_than", jnp.less)
_binary("less_equal", jnp.less_equal)
_binary("greater_than", jnp.greater)
_binary("greater_equal", jnp.greater_equal)
_binary("logical_and", jnp.logical_and, "bool")
_binary("logical_or", jnp.logical_or, "bool")
_binary("logical_xor", jnp.logical_xor, "bool")
_binary("bitwise_and", jnp.bitwise_and, "int32")
_binary("bitwise_or", jnp.bitwise_or, "int32")
_binary("bitwise_xor", jnp.bitwise_xor, "int32")
register("logical_not", "X:bool -> Out", jnp.logical_not)
register("bitwise_not", "X:int32 -> Out", jnp.bitwise_not)
register("sum", "X* -> Out", _add_all)
register("scale", "X ScaleTensor~scale BiasTensor~bias -> Out", jaxops.scale,
         scale=1.0, bias=0.0, bias_after_scale=True)
register("pow", "X FactorTensor~factor -> Out", arithmetic.pow, factor=1.0)
register("clip", "X Min~min Max~max -> Out", arithmetic.clip, min=-_LARGEST, max=_LARGEST)
_unary("increment", lambda x, step: jaxops.scale(x, 1, step), step=1.0)

register("matmul_v2", "X Y -> Out", jaxops.matmul, trans_x=False, trans_y=False)
register("matmul", "X Y -> Out", lambda x, y, tx, ty, alpha: jaxops.scale(jaxops.matmul(x, y, tx, ty), alpha),
         transpose_X=False, transpose_Y=False, alpha=1.0)

_pointwise("abs", jnp.abs)
_pointwise("acos", jnp.arccos)
_pointwise("acosh", jnp.arccosh)
_pointwise("asin", jnp.arcsin)
_pointwise("asinh", jnp.arcsinh)
_pointwise("atan", jnp.arctan)
_pointwise("atanh", jnp.arctanh)
_pointwise("ceil", jnp.ceil)
_pointwise("cos", jnp.cos)
_pointwise("cosh", jnp.cosh)
_pointwise("erf", lax.erf)
_pointwise("exp", jnp.exp)
_pointwise("expm1", jnp.expm1)
_pointwise("floor", jnp.floor)
_pointwise("isfinite_v2", jnp.isfinite)
_pointwise("isinf_v2", jnp.isinf)
_pointwise("isnan_v2", jnp.isnan)
_pointwise("log", jnp.log)
_pointwise("log10", jnp.log10)
_pointwise("log1p", jnp.log1p)
_pointwise("log2", jnp.log2)
_pointwise("reciprocal", jnp.reciprocal)
_pointwise("round", lambda x, decimals, away: lax.round(x) if away else jnp.round(x, decimals),
           decimals=0, half_away_from_zero=False)
_pointwise("rsqrt", lax.rsqrt)
_pointwise("sign", jnp.sign)
_pointwise("sin", jnp.sin)
_pointwise("sinh", jnp.sinh)
_pointwise("sqrt", jnp.sqrt)
_pointwise("square", jnp.square)
_pointwise("tan", jnp.tan)
_pointwise("tanh", jnp.tanh)
_pointwise("trunc", lambda x: jnp.trunc(lax.stop_gradient(x)))

register("real", "X:complex64 -> Out", jnp.real)
register("imag", "X:complex64 -> Out", jnp.imag)
_pointwise("conj", jnp.conj)

_pointwise("brelu", activations.hardtanh, t_min=0.0, t_max=24.0)
_pointwise("celu", jax.nn.celu, alpha=1.0)
_pointwise("elu", jax.nn.elu, alpha=1.0)
_pointwise("gelu", activations.gelu, approximate=False)
_pointwise("hard_shrink", lambda x, threshold: jnp.where(jnp.abs(x) < threshold, 0, x), threshold=0.5)
_pointwise("hard_sigmoid", activations.hardsigmoid, slope=0.2, offset=0.5)
_pointwise("hard_swish", activations.hardswish, threshold=6.0, scale=6.0, offset=3.0)
_pointwise("leaky_relu", jax.nn.leaky_relu, alpha=0.02)
_pointwise("logsigmoid", jax.nn.log_sigmoid)
_pointwise("mish", lambda x, threshold: x * jnp.tanh(activations.softplus(x, 1, threshold)), threshold=20.0)
_pointwise("relu", jax.nn.relu)
_pointwise("relu6", lambda x, threshold: activations.hardtanh(x, 0, threshold), threshold=6.0)
_pointwise("selu", activations.selu, scale=1.0507009873554805, alpha=1.6732632423543772)
_pointwise("sigmoid", jax.nn.sigmoid)
_pointwise("silu", jax.nn.silu)
_pointwise("softplus", activations.softplus, beta=1.0, threshold=20.0)
_pointwise("softshrink", activations.softshrink, **{"lambda": 0.5})
_pointwise("softsign", jax.nn.soft_sign)
_pointwise("stanh", lambda x, a, b: b * jnp.tanh(a * x), scale_a=0.67, scale_b=1.7159)
_pointwise("swish", lambda x, beta: x * jax.nn.sigmoid(beta * x), beta=1.0)
_pointwise("tanh_shrink", lambda x: x - jnp.tanh(x))
_pointwise("thresholded_relu", lambda x, threshold, value: jnp.where(x > threshold, x, value), threshold=1.0, value=0.0)
register("prelu", "X Alpha -> Out", activations.prelu,
         data_format="NCHW", mode=OneOf(("all", "channel", "element")))

_reduction("reduce_mean", jnp.mean)
_reduction("reduce_prod", jnp.prod)
_reduction("reduce_max", jnp.max)
_reduction("reduce_min", jnp.min)
_reduction("reduce_amax", jnp.max)
_reduction("reduce_amin", jnp.min)
_reduction("reduce_all", jnp.all, "bool")
_reduction("reduce_any", jnp.any, "bool")
_position("arg_max", jnp.argmax)
_position("arg_min", jnp.argmin)
_unary("mean", lambda x: reductions.unfused(x).mean())
_unary("cumsum", _cumsum, axis=-1, flatten=False, exclusive=False, reverse=False, dtype=-1)
# fmt: on


def _bridge() -> None:
    """PIR forms and traits for the records above, until they are declared."""
    from jaxops._base.declare import Pir
    from jaxops._base.traits import Broadcasts, Elementwise, Product
    from jaxops._registry.records import RECORDS

    reduced = {"axis": "dim", "dims": "dim", "keepdim": "keep_dim", "dtype": "out_dtype"}
    names = dict(
        add="add",
        sub="subtract",
        mul="multiply",
        div="divide",
        floordiv="floor_divide",
        mod="remainder",
        max="maximum",
        min="minimum",
    )
    forms = {f"elementwise_{k}": Pir(v) for k, v in names.items()}
    forms |= {
        f"reduce_{k}": Pir(k, "X dim", renamed=reduced)
        for k in ("sum", "mean", "prod", "max", "min", "amax", "amin", "all", "any")
    }
    forms |= {f"{k}_v2": Pir(k) for k in ("isfinite", "isinf", "isnan")}
    forms |= dict(
        sum=Pir("add_n"), mean=Pir("mean_all"), matmul=None, pow=Pir(renamed={"y": "factor"}), increment=Pir(renamed={"value": "step"}),
        matmul_v2=Pir("matmul", renamed={"transpose_x": "trans_x", "transpose_y": "trans_y"}), cumsum=Pir(operands="X axis"),
        frobenius_norm=Pir(operands="X dim", renamed={"axis": "dim"}),
    )  # fmt: skip
    for name, record in list(RECORDS.items()):
        if not record.declaration.outputs:
            form = forms.get(name, Pir())
            traits = (
                [Broadcasts()] * (name in BINARY)
                + [Elementwise()] * (name in POINTWISE)
                + [Product()] * ("matmul" in name)
            )
            RECORDS[name] = record._replace(
                declaration=record.declaration._replace(pir=(form,) if form else (), traits=tuple(traits))
            )


_bridge()
