"""Layers made of matrix products: linear and bilinear."""

from __future__ import annotations

from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxops._base import checks
from jaxops._base.declare import In, Pir, has_traits, op
from jaxops._base.precision import product_precision
from jaxops._base.sizes import broadcast_shapes, require_equal, require_shape
from jaxops._base.traits import CarriesAxis, Product, Rows, RunsOps, before_the_last
from jaxops._ops.linalg.products import matmul
from jaxops._ops.shared.broadcasting import with_bias
from jaxops._ops.shared.promotion import of_one_kind


def _added(name: str, argument: str, x: Array, term: Array) -> Array:
    rank = len(broadcast_shapes(name, argument, x.shape, term.shape))
    return with_bias(lax.broadcast_to_rank(x, rank), lax.broadcast_to_rank(term, rank))


@has_traits(RunsOps("linear_v2", "matmul_v2"))
def linear(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`x @ weight + bias`, with a weight of shape `(in, out)`.

    >>> jaxops.nn.linear(jnp.ones((1, 2)), jnp.ones((2, 3)), jnp.arange(3.0)).tolist()
    [[2.0, 3.0, 4.0]]
    """
    name = "linear"
    x, weight = checks.array(name, "x", x), checks.array(name, "weight", weight)
    if x.ndim and weight.ndim == 2:
        rule = f"take the {x.shape[-1]} features of x"
        require_equal(name, "weight", rule, f"shape {weight.shape}", x.shape[-1], weight.shape[0])
    out = matmul(x, weight)
    return out if bias is None else _added(name, "bias", out, checks.array(name, "bias", bias))


def _is_plain_layer(_: Any, ranks: Any) -> bool:
    return ranks["input"] > 1 and ranks["weight"] <= 2 and ranks["bias"] <= 1


@op(
    "linear_v2",
    outputs="out",
    traits=[Product(), Rows(("input",), _is_plain_layer), CarriesAxis(("input",), before_the_last, _is_plain_layer)],
)
def _linear_op(
    input: Annotated[Array, In("input")],
    weight: Annotated[Array, In("weight")],
    bias: Annotated[Array, In("bias")],
    transpose_weight: bool = False,
) -> Array:
    return linear(input, weight.T if transpose_weight else weight, bias)


def bilinear(x1: ArrayLike, x2: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`x1[n] @ weight[k] @ x2[n] + bias[0, k]` at `[n, k]`."""
    name = "bilinear"
    operands = [checks.floating(name, *operand) for operand in (("x1", x1, 2), ("x2", x2, 2), ("weight", weight, 3))]
    x1, x2, weight = of_one_kind(name, "x1, x2 and weight", operands)
    require_equal(name, "x2", f"have the {x1.shape[0]} rows of x1", f"shape {x2.shape}", x2.shape[0], x1.shape[0])
    expected = (weight.shape[0], x1.shape[1], x2.shape[1])
    require_shape(name, "weight", f"have shape {expected}", weight.shape, expected)
    out = jnp.einsum("ni,kij,nj->nk", x1, weight, x2, precision=product_precision(weight))
    if bias is None:
        return out
    bias = checks.floating(name, "bias", bias)
    require_shape(name, "bias", f"have shape {(1, expected[0])}", bias.shape, (1, expected[0]))
    return with_bias(out, bias)


@op("bilinear_tensor_product", pir=Pir("bilinear"), traits=[Product(), Rows(("X", "Y"))])
def _bilinear_op(x: Array, y: Array, weight: Array, bias: Array | None = None) -> Array:
    return bilinear(x, y, weight, bias)
