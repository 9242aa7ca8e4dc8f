"""Teach PP-OCR's angle classifier, from its inference export alone, to tell capitals from small letters.

    python -m examples.finetune ch_ppocr_mobile_v2.0_cls_infer tuned

The model is PaddleOCR's: https://github.com/PaddlePaddle/PaddleOCR
"""

import argparse
import string
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from PIL import Image, ImageDraw, ImageFont

import jaxops

STEPS, BATCH = 100, 16


def rendered(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Lines of random letters. Label 1 means capitals."""
    labels, images = np.arange(count) % 2, []
    for capitals in labels:
        letters = list(string.ascii_uppercase if capitals else string.ascii_lowercase)
        image = Image.new("RGB", (192, 48), tuple(rng.integers(170, 256, 3)))
        text, font = (
            "".join(rng.choice(letters, 18)),
            ImageFont.load_default(rng.integers(24, 36)),
        )
        ImageDraw.Draw(image).text((-rng.integers(12), rng.integers(8)), text, tuple(rng.integers(0, 90, 3)), font)
        images.append(np.asarray(image, np.float32))
    return np.stack(images).transpose(0, 3, 1, 2) / 127.5 - 1, labels


def finetune(source: Path, destination: Path) -> tuple[float, float]:
    """Returns the accuracy on held-out lines, before and after."""
    model, optimizer = jaxops.load(source), optax.adam(optax.cosine_decay_schedule(1e-3, STEPS))
    held_out, truth = rendered(np.random.default_rng(1), 256)

    def accuracy(params: Any, state: Any) -> float:
        return float((model.apply(params, held_out, state=state).argmax(1) == truth).mean())

    def loss_of(params: Any, state: Any, images: Any, labels: Any, key: Any) -> Any:
        probabilities, state = model.apply_train(params, state, images, key=key)
        return -jnp.log(probabilities[jnp.arange(BATCH), labels] + 1e-7).mean(), state

    @jax.jit
    def step(params: Any, state: Any, moments: Any, *batch: Any) -> Any:
        (loss, state), grads = jax.value_and_grad(loss_of, has_aux=True)(params, state, *batch)
        updates, moments = optimizer.update(grads, moments)
        return optax.apply_updates(params, updates), state, moments, loss

    params, state, moments, rng = (
        model.params,
        model.state,
        optimizer.init(model.params),
        np.random.default_rng(0),
    )
    for count in range(STEPS):
        params, state, moments, loss = step(params, state, moments, *rendered(rng, BATCH), jax.random.key(count))
        if count % 25 == 0:
            print(f"step {count:3}  loss {loss:.4f}", flush=True)
    model.save(destination, params, state)
    return accuracy(model.params, model.state), accuracy(params, state)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("destination", type=Path)
    options = parser.parse_args()
    if any(options.destination.glob("*.pdiparams")):
        parser.error(f"{options.destination} already holds a model")
    print("held-out accuracy: {:.1%} before, {:.1%} after".format(*finetune(options.source, options.destination)))
