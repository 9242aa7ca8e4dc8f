"""Read the horizontal lines of text in a picture with PP-OCRv4.

    python -m examples.read_text MODELS ppocr_keys_v1.txt picture.png

MODELS holds ch_PP-OCRv4_det_infer and ch_PP-OCRv4_rec_infer, unpacked. They and the list of characters are
PaddleOCR's: https://github.com/PaddlePaddle/PaddleOCR
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

import jaxops

LONGEST_SIDE, LINE_HEIGHT = 960, 48


def as_input(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    """A batch of one, in blue, green, red order, from 0 to 1."""
    pixels = np.asarray(image.resize(size, Image.Resampling.BILINEAR), np.float32) / 255
    return pixels[None, :, :, ::-1].transpose(0, 3, 1, 2)


def find_lines(detector: jaxops.Model, image: Image.Image) -> list[Image.Image]:
    shrink = min(1, LONGEST_SIDE / max(image.size))
    width, height = (max(32, round(side * shrink / 32) * 32) for side in image.size)
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    scores = np.asarray(detector.apply(detector.params, (as_input(image, (width, height)) - mean) / deviation))[0, 0]
    lines = []
    for rows, columns in ndimage.find_objects(ndimage.label(scores > 0.3)[0]):
        tall, wide = rows.stop - rows.start, columns.stop - columns.start
        if min(tall, wide) >= 3 and scores[rows, columns].mean() > 0.5:
            margin = 1.5 * tall * wide / (2 * (tall + wide))  # the detector marks a shrunken core of each line
            box = np.array([columns.start - margin, rows.start - margin, columns.stop + margin, rows.stop + margin])
            box = np.clip(box / ((width, height) * 2), 0, 1) * (image.size * 2)
            lines.append(image.crop(tuple(box)))
    return lines


def read_line(recognizer: jaxops.Model, characters: list[str], line: Image.Image) -> str:
    width = max(1, round(line.width * LINE_HEIGHT / line.height))
    x = as_input(line, (width, LINE_HEIGHT)) * 2 - 1
    x = np.pad(x, [(0, 0)] * 3 + [(0, -width % 320)])  # few distinct widths, as each one compiles
    scores = recognizer.apply(recognizer.params, x)[0]
    if scores.shape[1] != len(characters):
        raise ValueError(f"the model knows {scores.shape[1] - 2} characters, and the list has {len(characters) - 2}")
    return "".join(characters[best] for best, _ in itertools.groupby(scores.argmax(1).tolist())).strip()


def read_text(models: Path, keys: Path, image: Image.Image) -> list[str]:
    detector, recognizer = (jaxops.load(models / f"ch_PP-OCRv4_{kind}_infer") for kind in ("det", "rec"))
    characters = ["", *keys.read_text("utf-8-sig").splitlines(), " "]  # the first is CTC's blank
    return [read_line(recognizer, characters, line) for line in find_lines(detector, image.convert("RGB"))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("models", "keys", "picture"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    print(
        *read_text(options.models, options.keys, ImageOps.exif_transpose(Image.open(options.picture))),
        sep="\n",
    )
