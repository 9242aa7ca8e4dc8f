"""Train a small Llama-style model in mixed precision, then sample from it with a KV cache.

It needs the extra `examples`. To try a mesh on a CPU:
`JAX_NUM_CPU_DEVICES=4 python -m examples.decoder --data 2 --model 2`.
"""

import argparse
import functools
from typing import Any

import jax
import numpy as np
import optax
from jax import Array, P
from tqdm import trange

import jaxops
from jaxops import nn

TEXT = (
    "a roll moves every row along and wraps the last one round. a stack joins arrays on a new axis. "
    "the cache keeps each key and value, so a step reads one token. the mesh splits batches and heads. "
)
LETTERS = sorted(set(TEXT))
PROMPTS = ["a roll ", "the cache keeps ", "a stack j", "the mesh "]
VOCABULARY, PAD = 32, 31  # a round size, which the model axis divides
WIDTH, HEADS, KV_HEADS, HIDDEN, LAYERS = 64, 8, 4, 128, 2
HEAD_WIDTH = WIDTH // HEADS
BATCH, LENGTH = 16, 64

Params = dict[str, Any]
Cache = list[tuple[Array, Array]]  # each layer's keys and values


def initial_params(key: Array) -> Params:
    """Each pair of matrices is split over the model axis: the first by columns, and the second by rows."""
    keys, columns, rows = iter(jax.random.split(key, 7 * LAYERS + 2)), P(None, "model"), P("model")

    def matrix(inputs: int, outputs: int, spec: P) -> Array:
        return jax.device_put(jaxops.normal(0, inputs**-0.5, [inputs, outputs], key=next(keys)), spec)

    def layer() -> Params:
        return {
            "attention_norm": jaxops.ones([WIDTH]),
            "query": matrix(WIDTH, WIDTH, columns),
            "key": matrix(WIDTH, KV_HEADS * HEAD_WIDTH, columns),
            "value": matrix(WIDTH, KV_HEADS * HEAD_WIDTH, columns),
            "out": matrix(WIDTH, WIDTH, rows),
            "mlp_norm": jaxops.ones([WIDTH]),
            "gate": matrix(WIDTH, HIDDEN, columns),
            "up": matrix(WIDTH, HIDDEN, columns),
            "down": matrix(HIDDEN, WIDTH, rows),
        }

    return {
        "embedding": matrix(VOCABULARY, WIDTH, rows),
        "layers": [layer() for _ in range(LAYERS)],
        "norm": jaxops.ones([WIDTH]),
        "head": matrix(WIDTH, VOCABULARY, columns),
    }


def normalised(x: Array, weight: Array) -> Array:
    return nn.fused_rms_norm(x, weight, None, 1e-6, begin_norm_axis=2)[0]


def logits_of(
    params: Params, tokens: Array, cache: Cache | None = None, start: Any = 0, padding: Array | None = None
) -> tuple[Array, Cache]:
    """With a cache, `tokens` go into it from `start` on, and each row begins with `padding` places to ignore."""
    count, positions, visible = tokens.shape[1], None, None
    if cache is not None and padding is not None:
        places, slots = start + jaxops.arange(count)[None], jaxops.arange(cache[0][0].shape[1])[None, None, None]
        positions = jaxops.clip(places - padding[:, None], 0)
        visible = (slots <= places[:, None, :, None]) & (slots >= padding[:, None, None, None])

    x, new_cache = nn.embedding(tokens, params["embedding"]), []
    for number, layer in enumerate(params["layers"]):
        h = normalised(x, layer["attention_norm"])
        q, k, v = (
            jaxops.reshape(nn.linear(h, layer[name]), [0, 0, -1, HEAD_WIDTH]) for name in ("query", "key", "value")
        )
        q, k, _ = nn.fused_rotary_position_embedding(q, k, position_ids=positions)
        if cache is None:
            attended = nn.flash_attention(q, k, v, causal=True)[0]
        else:
            pairs = zip(cache[number], (k, v))
            k, v = (jaxops.slice_scatter(old, new, [1], [start], [start + count], [1]) for old, new in pairs)
            attended = nn.scaled_dot_product_attention(q, k, v, visible)
        new_cache.append((k, v))
        x = jaxops.add(x, nn.linear(jaxops.flatten(attended, 2), layer["out"]))
        h = normalised(x, layer["mlp_norm"])
        x = jaxops.add(x, nn.linear(nn.swiglu(nn.linear(h, layer["gate"]), nn.linear(h, layer["up"])), layer["down"]))
    return nn.linear(normalised(x, params["norm"]), params["head"]), new_cache


def loss_of(params: Params, tokens: Array) -> Array:
    return nn.cross_entropy(logits_of(params, tokens[:, :-1])[0], tokens[:, 1:])


def encoded(text: str) -> list[int]:
    return [LETTERS.index(letter) for letter in text]


def train(steps: int, mixed_precision: bool = True) -> tuple[Params, list[float]]:
    optimiser = optax.adamw(optax.cosine_decay_schedule(5e-3, steps))
    loss_function = jaxops.auto_cast(loss_of) if mixed_precision else loss_of

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(params: Params, state: Any, tokens: Array) -> tuple[Params, Any, Array]:
        loss, gradients = jax.value_and_grad(loss_function)(params, tokens)
        updates, state = optimiser.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, loss

    params, text, rng = initial_params(jax.random.key(0)), np.array(encoded(TEXT)), np.random.default_rng(0)
    state, losses = optimiser.init(params), []
    for _ in (bar := trange(steps, desc="training")):
        windows = text.take(rng.integers(len(text), size=(BATCH, 1)) + np.arange(LENGTH + 1), mode="wrap")
        params, state, loss = step(params, state, jax.device_put(windows, P("data")))
        losses.append(float(loss))
        bar.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
    return params, losses


def left_padded(prompts: list[str]) -> Array:
    longest = max(map(len, prompts))
    return jax.device_put(np.array([[PAD] * (longest - len(text)) + encoded(text) for text in prompts]), P("data"))


@functools.partial(jax.jit, static_argnames="count")
def generate(params: Params, prompts: Array, top_p: Any, key: Array, count: int) -> tuple[Array, Array]:
    """`count` more tokens for each row, and the logits that they were drawn from."""
    (batch, length), padding = prompts.shape, jaxops.sum(prompts == PAD, 1)
    empty = jaxops.zeros([batch, length + count, KV_HEADS, HEAD_WIDTH])
    logits, cache = logits_of(params, prompts, [(empty, empty)] * LAYERS, 0, padding)

    def step(carry: tuple[Array, Cache], place: Array) -> tuple[Any, Any]:
        logits, cache = carry
        _, token = jaxops.top_p_sampling(nn.softmax(logits), top_p, key=jax.random.fold_in(key, place))
        following, cache = logits_of(params, token, cache, place, padding)
        return (following[:, 0], cache), (token[:, 0], logits)

    _, (tokens, all_logits) = jax.lax.scan(step, (logits[:, -1], cache), length + jaxops.arange(count))
    return tokens.T, all_logits.swapaxes(0, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=int, default=1, choices=(1, 2, 4), help="devices that share the batch")
    parser.add_argument("--model", type=int, default=1, choices=(1, 2, 4), help="devices that share the weights")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    with jax.set_mesh(jax.make_mesh((options.data, options.model), ("data", "model"))):
        params, _ = train(options.steps)
        tokens, _ = generate(params, left_padded(PROMPTS), 0.8, jax.random.key(1), count=40)
    for prompt, row in zip(PROMPTS, tokens.tolist()):
        print(f"{prompt}|{''.join(LETTERS[token] if token < len(LETTERS) else '?' for token in row)}")


if __name__ == "__main__":
    main()
