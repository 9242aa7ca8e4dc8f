"""Teach PP-OCR's angle classifier, from its inference export alone, to tell small letters, capitals and digits apart.

    python -m examples.finetune ch_ppocr_mobile_v2.0_cls_infer tuned

The model is PaddleOCR's: https://github.com/PaddlePaddle/PaddleOCR
"""

import argparse
import string
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from PIL import Image, ImageDraw, ImageFont

import jaxops

ALPHABETS = (string.ascii_lowercase, string.ascii_uppercase, string.digits)
STEPS, BATCH = 100, 12


def rendered(rng: np.random.Generator, text: str, width: int = 192) -> np.ndarray:
    image = Image.new("RGB", (width, 48), tuple(rng.integers(170, 256, 3)))
    font = ImageFont.load_default(rng.integers(24, 36))
    ImageDraw.Draw(image).text((rng.integers(4), rng.integers(8)), text, tuple(rng.integers(0, 90, 3)), font)
    return np.asarray(image, np.float32).transpose(2, 0, 1) / 127.5 - 1


def lines(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    labels = np.arange(count) % len(ALPHABETS)
    return np.stack([rendered(rng, "".join(rng.choice(list(ALPHABETS[n]), 18))) for n in labels]), labels


def with_new_head(model: jaxops.Model, classes: int) -> tuple[jaxops.Model, str]:
    """Also gives the name of the logits: the last product, with its bias added."""
    last = max(n for n, tensor in enumerate(model.tensors) if tensor.op == "matmul_v2")
    features, _, logits = (tensor.name for tensor in model.tensors[last - 1 : last + 2])
    head = model.cut(logits).params.keys() - model.cut(features).params.keys()
    return model.replace(
        {name: np.zeros((*model.params[name].shape[:-1], classes), "float32") for name in head}
    ), logits


def trained(
    net: jaxops.Model, frozen: jaxops.Model, loss: Callable[..., Any], batches: Sequence[Any], rate: float
) -> tuple[jaxops.Model, list[float]]:
    """`net`, with all but the weights of `frozen` trained on batches of `(inputs, target)`, and each step's loss."""
    optimizer = optax.adam(optax.cosine_decay_schedule(rate, len(batches)))

    def loss_of(params: Any, state: Any, key: Any, inputs: Any, target: Any) -> Any:
        outputs, state = net.apply_train(frozen.params | params, state, *inputs, key=key, frozen=frozen.state)
        return loss(outputs, target), state

    @jax.jit
    def step(params: Any, state: Any, moments: Any, *batch: Any) -> Any:
        (value, state), grads = jax.value_and_grad(loss_of, has_aux=True)(params, state, *batch)
        updates, moments = optimizer.update(grads, moments)
        return optax.apply_updates(params, updates), state, moments, value

    params = {name: value for name, value in net.params.items() if name not in frozen.params}
    state, moments, losses = net.state, optimizer.init(params), []
    for count, batch in enumerate(batches):
        params, state, moments, value = step(params, state, moments, jax.random.key(count), *batch)
        losses.append(float(value))
        if count % 25 == 0:
            print(f"step {count:3}  loss {value:.4f}", flush=True)
    return net.replace(params, state), losses


def finetune(source: Path, destination: Path) -> float:
    """Returns the accuracy on held-out lines."""
    model, logits = with_new_head(jaxops.load(source), len(ALPHABETS))
    norms = [tensor.name for tensor in model.tensors if tensor.op == "batch_norm"]
    rng = np.random.default_rng(0)
    batches = [([images], labels) for images, labels in (lines(rng, BATCH) for _ in range(STEPS))]
    net, _ = trained(model.cut(logits), model.cut(norms[len(norms) // 3]), jaxops.nn.cross_entropy, batches, 3e-3)
    tuned = model.replace(net.params, net.state)  # with its softmax again
    tuned.save(destination)
    held_out, truth = lines(rng, 120)
    return float((tuned(held_out).argmax(1) == truth).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("destination", type=Path)
    options = parser.parse_args()
    if any(options.destination.glob("*.pdiparams")):
        parser.error(f"{options.destination} already holds a model")
    print(f"held-out accuracy: {finetune(options.source, options.destination):.1%}")
