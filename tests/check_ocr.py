"""Check the pretrained PP-OCR models against Paddle Inference: `python -m tests.check_ocr MODELS KEYS`.

It needs Paddle and the `examples` extra. It also runs both PP-OCR examples, and has Paddle open saved models.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import jaxops
from benchmarks.paddle_inference import predictor
from examples import finetune, read_text
from tests.check_exports import relative_error
from tests.helpers import MODELS

LINES = ["Paddle models run in JAX", "Invoice 20417, total 86.50"]
SIZES = {
    "*v4_det_infer": [(1, 640, 640), (2, 96, 320), (1, 224, 480)],
    "*v4_rec_infer": [(1, 48, 320), (3, 48, 160), (1, 48, 648)],
    "*cls_infer": [(1, 48, 192), (5, 48, 192), (2, 48, 96)],
}


def picture():
    image = Image.new("RGB", (520, 140), "white")
    for row, line in enumerate(LINES):
        ImageDraw.Draw(image).text((20, 20 + 60 * row), line, "black", ImageFont.load_default(32))
    return image


def agrees(label, folder, x):
    model = jaxops.load(folder)
    error = relative_error(model.apply(model.params, x), predictor(folder)(x))
    print(f"{label}: error {error:.1e}", flush=True)
    return error <= 1e-3


def checks(models, keys, scratch):
    for pattern, sizes in SIZES.items():
        folder = next(models.glob(pattern))
        for batch, height, width in sizes:
            x = read_text.as_input(picture(), (width, height)) * 2 - 1
            x = np.concatenate([np.roll(x, 7 * n, 3) for n in range(batch)])
            yield agrees(f"{folder.name} {x.shape}", folder, x)
    print("read:", lines := read_text.read_text(models, keys, picture()))
    yield [line.replace(" ", "") for line in lines] == [line.replace(" ", "") for line in LINES]

    before, after = finetune.finetune(next(models.glob("*cls_infer")), scratch / "tuned")
    print(f"held-out accuracy: {before:.1%} before, {after:.1%} after")
    yield after > before + 0.2
    yield agrees("the tuned classifier, saved", scratch / "tuned", finetune.rendered(np.random.default_rng(2), 32)[0])
    for kind in ("legacy", "pir"):
        model = jaxops.load(MODELS / "convnet" / kind)
        model.save(scratch / kind, *jax.tree.map(lambda value: value * 1.1, (model.params, model.state)))
        yield agrees(f"a changed {kind} model, saved", scratch / kind, read_text.as_input(picture(), (16, 16)).copy())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("keys", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = list(checks(options.models, options.keys, Path(scratch)))
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
