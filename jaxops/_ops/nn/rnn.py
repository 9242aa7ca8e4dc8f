"""Stacked, optionally bidirectional LSTM, GRU and plain recurrent layers."""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._base import checks
from jaxops._base.checks import value_error
from jaxops._base.compiled import compiled
from jaxops._base.declare import Integers, Pir, op
from jaxops._base.dtypes import wide_dtype, widened
from jaxops._base.precision import loop_invariant, product_precision
from jaxops._base.sharding import varying_like
from jaxops._base.sizes import require_shape
from jaxops._base.traits import Draws, Product, Trains
from jaxops._ops.nn.dropout import dropout
from jaxops._ops.shared.arguments import key_of

GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "LSTM": 4, "GRU": 3}


@op(
    "rnn",
    outputs="Out State*",
    pir=Pir(operands="input pre_state weight_list sequence_length _", results="Out _ State"),
    ignored=["input_size", "dropout_state"],
    traits=[Trains(), Draws(lambda a: a["is_test"] or a["dropout_prob"] == 0 or a["num_layers"] == 1), Product()],
)
def rnn(
    input: Array,
    pre_state: Sequence[Array],
    weight_list: Sequence[Array],
    sequence_length: Integers | None = None,
    seed: Integers | None = None,
    mode: Literal["RNN_TANH", "RNN_RELU", "LSTM", "GRU"] = "RNN_TANH",
    num_layers: int = 1,
    is_bidirec: bool = False,
    hidden_size: int = 100,
    dropout_prob: float = 0.0,
    is_test: bool = False,
) -> tuple[Array, list[Array]]:
    """Run over an input of shape (time, batch, features). Steps past a length give zeros and keep the state.

    `weight_list` holds the input and the hidden matrix of each layer and direction, then their biases likewise.
    """
    name = "rnn"
    x = checks.floating(name, "Input", input, 3)
    initial, weights, lengths, hidden, key = pre_state, weight_list, sequence_length, hidden_size, key_of(seed)
    layers, directions = checks.at_least(name, "num_layers", num_layers, 1), 1 + is_bidirec
    cells, gates, batch = layers * directions, GATES[mode] * hidden, x.shape[1]
    if len(initial) != 1 + (mode == "LSTM"):
        raise value_error(name, "PreState", f"hold {1 + (mode == 'LSTM')} arrays for {mode}", len(initial))
    if len(weights) != 4 * cells:
        raise value_error(name, "WeightList", f"hold {4 * cells} arrays", len(weights))
    for state in initial:
        require_shape(name, "PreState", f"have shape {(cells, batch, hidden)}", state.shape, (cells, batch, hidden))
    if lengths is not None:
        require_shape(name, "SequenceLength", f"have shape {(batch,)}", lengths.shape, (batch,))

    finals = []
    for layer in range(layers):
        if layer and dropout_prob and not is_test:
            x = dropout(x, dropout_prob, key=None if key is None else jax.random.fold_in(key, layer))
        outputs = []
        for cell in range(layer * directions, (layer + 1) * directions):
            own = [weights[offset + 2 * cell + i] for offset in (0, 2 * cells) for i in (0, 1)]
            for weight, shape in zip(own, ((gates, x.shape[2]), (gates, hidden), (gates,), (gates,))):
                require_shape(name, "WeightList", f"have shape {shape} in layer {layer}", weight.shape, shape)
            final, out = _rnn(
                x, [part[cell] for part in initial], own, lengths, mode=mode, reverse=cell % directions == 1
            )
            outputs.append(out)
            finals.append(final)
        x = jnp.concatenate(outputs, 2)
    return x, [jnp.stack(parts) for parts in zip(*finals)]


@compiled
def _rnn(x: Array, state: list[Array], weights: list[Array], lengths: Any, *, mode: str, reverse: bool) -> Any:
    """Only the products take half precision. The state, and the weights' gradients over the steps, are wider."""
    dtype = jnp.result_type(x, *weights)
    input_matrix, hidden_matrix = weights[0], loop_invariant(weights[1])
    input_bias, hidden_bias = map(widened, weights[2:])

    def product(rows: Array, matrix: Array) -> Array:
        operands = rows.astype(dtype), matrix.astype(dtype).T
        return jnp.matmul(*operands, precision=product_precision(*operands), preferred_element_type=wide_dtype(dtype))

    projected = product(x, input_matrix) + input_bias[None, None]

    def step(state: list[Array], item: tuple[Array, Array]) -> tuple[list[Array], Array]:
        time, from_input = item
        new = _cell(mode, from_input, product(state[0], hidden_matrix()) + hidden_bias[None], state)
        if lengths is None:
            return new, new[0]
        running = (time < lengths)[:, None]
        return [jnp.where(running, *pair) for pair in zip(new, state)], jnp.where(running, new[0], 0)

    state = varying_like([part.astype(projected.dtype) for part in state], x, state, weights, lengths)
    results = lax.scan(step, state, (jnp.arange(x.shape[0]), projected), reverse=reverse)
    return jax.tree.map(lambda y: y.astype(dtype), results)


def _cell(mode: str, from_input: Array, from_hidden: Array, state: list[Array]) -> list[Array]:
    if mode == "LSTM":
        write, keep, candidate, read = jnp.split(from_input + from_hidden, 4, 1)
        memory = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(write) * jnp.tanh(candidate)
        return [jax.nn.sigmoid(read) * jnp.tanh(memory), memory]
    if mode == "GRU":
        reset, update, _ = jnp.split(jax.nn.sigmoid(from_input + from_hidden), 3, 1)
        candidate = jnp.tanh(jnp.split(from_input, 3, 1)[2] + reset * jnp.split(from_hidden, 3, 1)[2])
        return [update * state[0] + (1 - update) * candidate]
    return [(jnp.tanh if mode == "RNN_TANH" else jax.nn.relu)(from_input + from_hidden)]
