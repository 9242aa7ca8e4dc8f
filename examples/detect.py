"""Draw a detector's boxes on a picture: `python -m examples.detect MODEL picture.png boxes.png`.

MODEL is an export of PaddleDetection (https://github.com/PaddlePaddle/PaddleDetection) with its post-processing.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import jaxops

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
COLOURS = ("red", "lime", "blue", "yellow", "magenta", "cyan", "orange")


def detect(model: jaxops.Model, picture: Image.Image, side: int, normalise: bool = True) -> np.ndarray:
    """A row for each box: class, score, left, top, right and bottom, in the picture's pixels."""
    declared = next(tensor.shape for tensor in model.inputs if tensor.name == "image")
    height, width = (size if size > 0 else side for size in declared[2:])
    pixels = np.asarray(picture.convert("RGB").resize((width, height)), np.float32) / 255
    feeds = {
        "image": ((pixels - MEAN) / DEVIATION if normalise else pixels).transpose(2, 0, 1)[None],
        "im_shape": np.float32([[height, width]]),
        "scale_factor": np.float32([[height / picture.height, width / picture.width]]),
    }
    outputs = model.predictor()(*(feeds[tensor.name] for tensor in model.inputs))
    return next(np.asarray(rows) for rows in outputs if rows.shape[1:] == (6,))


def drawn(picture: Image.Image, rows: np.ndarray, threshold: float) -> Image.Image:
    result = picture.convert("RGB")
    pen = ImageDraw.Draw(result)
    for label, score, *corners in rows[(rows[:, 0] >= 0) & (rows[:, 1] >= threshold)].tolist():
        (left, right), (top, bottom) = sorted(corners[::2]), sorted(corners[1::2])
        colour = COLOURS[int(label) % len(COLOURS)]
        pen.rectangle((left, top, right, bottom), outline=colour, width=2)
        pen.text((left + 3, top + 2), f"{int(label)}: {score:.2f}", colour)
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "picture", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--side", type=int, default=640, help="of the model's input, if the export leaves it open")
    parser.add_argument("--threshold", type=float, default=0.5, help="the lowest score to draw")
    parser.add_argument("--raw", action="store_true", help="for a model whose infer_cfg.yml has a mean of 0")
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"{options.output} exists")
    with Image.open(options.picture) as picture:
        rows = detect(jaxops.load(options.model), picture, options.side, not options.raw)
        drawn(picture, rows, options.threshold).save(options.output)
    print(f"{(rows[:, 1] >= options.threshold).sum()} boxes")
