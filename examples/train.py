"""Train a tiny detector to find a bright square, through all six core ops."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from examples import blocks

SIDE, WIDTH, HEADS, BATCH, STEPS = 8, 16, 2, 32, 200


def scenes(rng: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Noisy images with one bright 2x2 square, and how much of each anchor cell it covers."""
    cover = np.zeros((BATCH, SIDE, SIDE), np.float32)
    for image, (row, column) in zip(cover, rng.randint(0, SIDE - 1, (BATCH, 2))):
        image[row : row + 2, column : column + 2] = 1
    images = cover[..., None] + 0.3 * rng.randn(BATCH, SIDE, SIDE, 3).astype(np.float32)
    coarse = cover.reshape(BATCH, SIDE // 2, 2, SIDE // 2, 2).mean((2, 4))
    return images, np.concatenate([cover.reshape(BATCH, -1), coarse.reshape(BATCH, -1)], axis=1)


def detect(params: dict[str, Any], images: Array) -> Array:
    x = blocks.shifted_window_block(params["window"], images @ params["embed"], window=4, heads=HEADS)
    x = blocks.rotary_attention(params["rotary"], x.reshape(BATCH, -1, WIDTH), HEADS).reshape(x.shape)
    fine = x.transpose(0, 3, 1, 2)
    coarse = fine.reshape(BATCH, WIDTH, SIDE // 2, 2, SIDE // 2, 2).mean((3, 5))
    return blocks.detection_head(params["head"], [fine, coarse]) + params["bias"]


def loss_of(params: dict[str, Any], images: Array, cover: Array) -> Array:
    logits = detect(params, images)
    return jnp.mean(jax.nn.softplus(logits) - cover * logits)


@functools.partial(jax.jit, donate_argnums=0)
def step(params: dict[str, Any], images: Array, cover: Array) -> tuple[dict[str, Any], Array]:
    loss, grads = jax.value_and_grad(loss_of)(params, images, cover)
    return jax.tree.map(lambda p, g: p - 0.5 * g, params, grads), loss


def main() -> list[float]:
    rng = np.random.RandomState(0)
    params = {
        "embed": jnp.asarray(rng.randn(3, WIDTH) / 3, jnp.float32),
        "window": blocks.attention_params(rng, WIDTH),
        "rotary": blocks.attention_params(rng, WIDTH),
        "head": blocks.head_params(rng, WIDTH, outputs=1, levels=2),
        "bias": jnp.zeros((), jnp.float32),
    }
    losses = []
    for count in range(STEPS + 1):
        params, loss = step(params, *scenes(rng))
        losses.append(float(loss))
        if count % 25 == 0:
            print(f"step {count:3}  loss {losses[-1]:.4f}")
    return losses


if __name__ == "__main__":
    main()
