"""`auto_cast`: each function's policy, the lists, JAX's transformations, and loaded models."""

import inspect
import itertools
import operator
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxops
from jaxops import auto_cast, nn
from jaxops._base import declare
from jaxops._base.traits import FullPrecision, Product
from jaxops._registry.records import RECORDS
from tests.helpers import MODELS, assert_close, equations, function_of, grouped, numbered, thinned, weighted_sum
from tests.ops.jittable_calls import ROWS, each, values_and_gradients
from tests.traits.rows import ROWS as OP_ROWS

BF16, F32 = jnp.dtype(jnp.bfloat16), jnp.dtype(np.float32)
X, W = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((4, 8), (8, 8)))
IN_HALF = r"(nn\.|linalg\.)?(conv.*|linear|bilinear|(b?add|b)?mm|matmul|mv|einsum|.*attention|flash_attn.*|.*rotary.*)"
IN_FLOAT32 = (
    r"(nn\.|linalg\.)?(.*loss|.*entropy|kl_div|.*softmax|.*norm|normalize|(cum|nan)?sum|mean|logsumexp|exp|log)"
)


def traits_of(case):
    if case.description:
        return set(map(type, RECORDS[case.description].declaration.traits))
    return set(map(type, declare.profile(operator.attrgetter(case.name)(jaxops).__wrapped__).traits))


def product_dtypes(function, *args):
    found = (
        eqn for eqn in equations(jax.make_jaxpr(function)(*args).jaxpr) if re.match("dot_g|conv_g", eqn.primitive.name)
    )
    return {x.aval.dtype for eqn in found for x in eqn.invars}


def test_the_usual_names_have_the_policy_that_one_expects():
    for pattern, trait in ((IN_HALF, Product), (IN_FLOAT32, FullPrecision)):
        assert [name for name in ROWS if re.fullmatch(pattern, name) and trait not in traits_of(ROWS[name][0])] == []


def with_floats(rows):
    return next(
        (case for case in rows if case.traceable and any(s.dtype == "float32" and s.shape for s in case.specs)), None
    )


_OF_OPS = (rows for name, rows in OP_ROWS.items() if name[0] != "_" and "array" not in name)
SWEPT = [case for rows in (*ROWS.values(), *_OF_OPS) if (case := with_floats(rows))]


@each(SWEPT, 30)
def test_every_function_and_op_follows_its_trait(case):
    """It is given float32, half precision, and both. Its gradients always have their inputs' dtypes."""
    function, traits, arrays = function_of(case), traits_of(case), case.arrays()
    floats = [n for n, x in enumerate(arrays) if x.dtype == F32]

    def dtypes(function, narrowed):
        given = [x.astype(BF16) if n in narrowed else x for n, x in enumerate(arrays)]
        outputs, gradients = jax.eval_shape(lambda xs: values_and_gradients(case, xs, function), given)
        assert all(g.dtype == given[int(name[1:])].dtype for name, g in gradients.items())
        return [y.dtype for y in outputs]

    full, larger = dtypes(function, ()), [n for n in floats if arrays[n].ndim]
    if Product in traits:
        assert dtypes(auto_cast(function), ())[0] == dtypes(auto_cast(function), floats[:1])[0] == BF16
    elif FullPrecision in traits:
        assert dtypes(auto_cast(function), floats) == full
    else:
        assert dtypes(auto_cast(function), larger[1:]) == full


def layer(x, w):
    return nn.softmax(nn.linear(x, w)), jaxops.tanh(jaxops.matmul(x, w))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", jnp.float16])
def test_values_are_those_of_casting_by_hand(dtype):
    product = (X.astype(dtype).astype(F32) @ W.astype(dtype).astype(F32)).astype(dtype)
    probabilities, activations = auto_cast(layer, dtype)(X, W)
    assert (probabilities.dtype, activations.dtype) == (F32, dtype)
    powers = np.exp(product.astype(F32))
    assert_close(probabilities, powers / powers.sum(1, keepdims=True), 1e-2)


def test_the_lists_take_paddles_names_and_ours():
    def dtypes(**lists):
        return [y.dtype for y in auto_cast(layer, **lists)(X, W)]

    for name in ("matmul_v2", "matmul"):
        assert dtypes(custom_black_list={name}) == [F32, F32]
    assert dtypes(custom_white_list=["softmax", "fused_attention"], custom_black_list=("tanh",)) == [BF16, F32]
    assert auto_cast(jaxops.add, custom_white_list={"elementwise_add"})(X, X).dtype == BF16
    assert auto_cast(jaxops.sum, custom_white_list={"reduce_sum"})(X).dtype == BF16
    assert auto_cast(jaxops.fft.fftshift, custom_white_list={"fftshift"})(X).dtype == BF16


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"f": True}, TypeError, "`f` must be a function"),
        ({"dtype": "float32"}, ValueError, "`dtype` must be one of 'bfloat16', 'float16'"),
        ({"custom_white_list": "softmax"}, TypeError, "a list or a set"),
        ({"custom_black_list": ["sofmax"]}, ValueError, "'sofmax'; did you mean 'softmax'"),
        ({"custom_white_list": ["exp"], "custom_black_list": ["exp"]}, ValueError, "share no op"),
    ],
)
def test_bad_arguments(arguments, error, words):
    with pytest.raises(error, match=f"auto_cast: .*{words}"):
        auto_cast(**{"f": layer} | arguments)


def test_masks_rates_and_float64_keep_their_digits():
    q, mask = np.ones((1, 2, 1, 8), np.float32), np.float32([1000, 1001])
    value = np.float32([0, 1]).reshape(1, 2, 1, 1)
    assert auto_cast(nn.scaled_dot_product_attention)(q, q, value, mask)[0, 0].item() == pytest.approx(0.731, abs=5e-3)
    assert jax.jit(auto_cast(nn.leaky_relu))(X.astype(BF16), np.float32(0.1)).dtype == BF16
    with jax.enable_x64():
        assert auto_cast(jaxops.matmul)(X.astype(float), W.astype(float)).dtype == np.float64


def scanned(function):
    return lambda x, w: lax.scan(lambda _, x: (None, function(x, w)), None, x[None])[1].sum(0)


def differentiated(function):
    return lambda x, w: jax.grad(lambda w: function(x, w).sum())(w)[0]


def block(x, w):
    return jaxops.mean(nn.linear(x, w), 0)


_ORDERS = itertools.permutations([auto_cast, jax.jit, jax.checkpoint, scanned, differentiated])


@pytest.mark.parametrize("order", thinned(list(map(list, _ORDERS)), 17))
def test_it_composes_in_any_order_and_leaves_other_calls_alone(order):
    """The inner transformations are shared with a call that has no policy, so their caches must tell the two apart."""
    usual, place = block, order.index(auto_cast)
    for wrapper in order[:place]:
        usual = wrapper(usual)
    mixed = auto_cast(usual)
    for wrapper in order[place + 1 :]:
        usual, mixed = wrapper(usual), wrapper(mixed)
    assert [product_dtypes(function, X, W) for function in (usual, mixed, usual)] == [{F32}, {BF16}, {F32}]
    assert_close(mixed(X, W), usual(X, W), 2e-2)


def test_an_error_or_an_inner_policy_ends_with_its_call():
    with pytest.raises(ValueError, match="matmul"):
        auto_cast(jaxops.matmul)(X, X)
    inner = auto_cast(jaxops.matmul, "float16")
    assert [y.dtype for y in auto_cast(lambda: (inner(X, W), jaxops.matmul(X, W), X @ jnp.asarray(W)))()] == [
        np.float16,
        BF16,
        F32,
    ]
    assert jaxops.matmul(X, W).dtype == F32
    assert inspect.signature(auto_cast(layer)) == inspect.signature(layer)


_MODELS = [f"{name}/{kind}" for name in ("convnet", "transformer", "warping") for kind in ("pir", "legacy")]


@pytest.mark.parametrize("name", thinned([*_MODELS, "assorted/pir", "branching/pir"], 3))
def test_a_models_products_are_narrow_and_its_gradients_are_near_float32s(name):
    model, inputs = jaxops.load(MODELS / name), numbered(grouped(MODELS / name / "answers.npz")["0"], "x")

    def loss(params):
        outputs, state = model.apply_train(params, model.state, *inputs, key=jax.random.key(0))
        return weighted_sum(outputs), (outputs, state)

    (mixed, results), (full, wanted) = (
        jax.jit(jax.grad(f, has_aux=True))(model.params) for f in (auto_cast(loss), loss)
    )
    assert jax.tree.map(jnp.result_type, (mixed, results)) == jax.tree.map(jnp.result_type, (full, wanted))
    mixed, full = (np.concatenate([[], *(g.ravel() for g in tree.values())]) for tree in (mixed, full))
    assert 0 < np.linalg.norm(mixed - full) < 0.1 * np.linalg.norm(full)
    if name in _MODELS:
        text = (
            jax.jit(auto_cast(model.apply)).trace(model.params, *inputs).lower(lowering_platforms=("cuda",)).as_text()
        )
        assert set(re.findall(r"stablehlo\.(?:dot_general|convolution).*x(\w+)>\) ->", text)) == {"bf16"}


def test_a_model_takes_the_lists_and_widens_weights_that_were_narrowed():
    model = jaxops.load(MODELS / "transformer/pir")
    inputs = numbered(grouped(MODELS / "transformer/pir/answers.npz")["0"], "x")
    narrow = jax.tree.map(lambda x: x.astype(BF16), model.params)
    in_float32 = auto_cast(model.apply, custom_black_list={"matmul", "linear_v2", "einsum"})
    assert product_dtypes(in_float32, narrow, *inputs) == {F32}
    assert product_dtypes(auto_cast(model.apply), narrow, *inputs) == {BF16}
