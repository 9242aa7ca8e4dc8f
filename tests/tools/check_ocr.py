"""Check the pretrained PP-OCR models against Paddle Inference: `python -m tests.tools.check_ocr MODELS KEYS`.

It needs Paddle and the `examples` extra. It also runs both PP-OCR examples and the fine-tuning notebook, tunes the
recogniser and any `--detector`, and has Paddle run what was saved.
"""

import argparse
import json
import os
import string
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import jaxops
from benchmarks.paddle_inference import predictor
from examples import finetune, read_text
from tests.helpers import MODELS, ROOT, grouped, numbered
from tests.tools.check_exports import relative_error
from tests.tools.check_files import paddle_agrees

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


def page(lines, degrees):
    image = Image.new("RGB", (1000, 1000), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((130, 200 + 50 * row), line, "black", ImageFont.load_default(26))
    return image.rotate(degrees, Image.Resampling.BICUBIC, fillcolor="white")


def agrees(label, folder, x):
    model = jaxops.load(folder)
    error = relative_error(model.apply(model.params, x), predictor(folder)(x))
    print(f"{label}: error {error:.1e}", flush=True)
    return error <= 1e-3


def reading(models, keys):
    for pattern, sizes in SIZES.items():
        folder = next(models.glob(pattern))
        for batch, height, width in sizes:
            x = read_text.as_input(np.asarray(picture()), (width, height))[None] * 2 - 1
            x = np.concatenate([np.roll(x, 7 * n, 3) for n in range(batch)])
            yield agrees(f"{folder.name} {x.shape}", folder, x)
    reader, compiled, rng = read_text.Reader(models, keys), [], np.random.default_rng(0)
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compiled.append(event))
    for degrees in (0, 3, -7, 10, -10):
        compiled.clear()
        lines = [" ".join(rng.choice(" ".join(LINES).split(), 1 + row % 8)) for row in range(12)]
        read, count = reader(page(lines, degrees)), sum("backend_compile" in event for event in compiled)
        right = sum(ours.replace(" ", "") == line.replace(" ", "") for ours, line in zip(read, lines))
        print(f"a page skewed by {degrees} degrees: {right} of {len(lines)} lines right, {count} compilations")
        yield right == len(lines) and (not degrees or count <= 1)


def notebook(source):
    os.environ.update(CLASSIFIER=str(source), MPLBACKEND="agg")
    names = {}
    for cell in json.loads((ROOT / "notebooks/finetune.ipynb").read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    label = f"the notebook on {source.name}, {names['accuracy']:.1%} right"
    yield paddle_agrees(label, names["tuned"], [names["held_out"][:16]])


def example(source, scratch):
    accuracy = finetune.finetune(source, scratch / "tuned")
    yield accuracy > 0.8
    images = finetune.lines(np.random.default_rng(2), 16)[0]
    yield paddle_agrees(f"the example, {accuracy:.1%} right", jaxops.load(scratch / "tuned"), [images])


def recogniser(source):
    """With the ten digits as its alphabet, and its convolutional backbone frozen."""
    rng, (model, logits) = np.random.default_rng(0), finetune.with_new_head(jaxops.load(source), 1 + len(string.digits))

    def numbers(count):
        digits = rng.integers(10, size=(count, 4))
        return [np.stack([finetune.rendered(rng, "".join(map(str, row)), 96) for row in digits])], digits + 1

    def loss(scores, labels):
        count, steps, _ = scores.shape
        return jaxops.nn.ctc_loss(scores.transpose(1, 0, 2), labels, jnp.full(count, steps), jnp.full(count, 4))

    backbone = model.cut([tensor.name for tensor in model.tensors if tensor.op == "pool2d"][-1])
    net, _ = finetune.trained(model.cut(logits), backbone, loss, [numbers(4) for _ in range(100)], 1e-2)
    tuned, (inputs, truth) = model.replace(net.params, net.state), numbers(32)
    paths = np.asarray(tuned(*inputs)).argmax(2)
    read = [path[(path > 0) & (np.diff(path, prepend=0) != 0)].tolist() for path in paths]
    accuracy = np.mean([a == b for a, b in zip(read, truth.tolist())])
    yield accuracy > 0.8
    yield paddle_agrees(f"the recogniser on digits, {accuracy:.1%} right", tuned, inputs)


def detector(source):
    """Cut at its last convolutions, and trained to lower what they give. `io.npz` has its inputs."""
    whole, inputs = jaxops.load(source), numbered(grouped(source / "io.npz")[""], "x")
    convolutions = [tensor.name for tensor in whole.tensors if tensor.op == "conv2d"]
    net, early = whole.cut(*convolutions[-3:]), whole.cut(convolutions[len(convolutions) // 2])

    def loss(maps, _):
        return sum(jnp.mean(y**2) for y in maps)

    net, losses = finetune.trained(net, early, loss, [(inputs, None)] * 3, 1e-4)
    yield losses[-1] < losses[0]
    # With seeded weights, the last bit of the image can move Paddle's own maps by 1e-3.
    yield paddle_agrees(f"{source}, cut and tuned", net, inputs, tolerance=5e-3)
    yield paddle_agrees(f"{source}, whole again", whole.replace(net.params, net.state), inputs, tolerance=1e-3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("keys", type=Path)
    parser.add_argument("--detector", type=Path, action="append", default=[], help="an export, with io.npz beside it")
    parser.add_argument("--only", nargs="+", choices=["reading", "notebook", "example", "recogniser", "detector"])
    options = parser.parse_args()
    classifier = next(options.models.glob("*cls_infer"))
    with tempfile.TemporaryDirectory() as scratch:
        parts = [reading(options.models, options.keys), notebook(classifier), notebook(MODELS / "convnet/pir")]
        parts += [example(classifier, Path(scratch)), recogniser(next(options.models.glob("*v4_rec_infer")))]
        parts += map(detector, options.detector)
        results = [result for part in parts if part.__name__ in (options.only or [part.__name__]) for result in part]
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
