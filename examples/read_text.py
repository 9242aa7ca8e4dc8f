"""Read the text in pictures with PP-OCRv4.

    python -m examples.read_text MODELS ppocr_keys_v1.txt picture.png [more.png ...]

MODELS holds ch_PP-OCRv4_det_infer and ch_PP-OCRv4_rec_infer, unpacked. They and the list of characters are
PaddleOCR's: https://github.com/PaddlePaddle/PaddleOCR
"""

import argparse
import itertools
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pyclipper
from PIL import Image, ImageOps

import jaxops

LONGEST_SIDE, LINE_HEIGHT = 960, 48
# Each shape compiles, so a line is padded to 320 pixels times a power of two, and a batch to this many columns.
LEAST_WIDTH, BATCH_COLUMNS = 320, 2560
IS_TEXT, IS_LINE, IS_LEGIBLE = 0.3, 0.5, 0.5  # the least score of a pixel, of a box and of a reading
GROWTH = 2.0  # the detector marks a shrunken core of each line, and a tight box loses the spaces between words


def as_input(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Channels first, in blue, green, red order, from 0 to 1."""
    resized = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR), np.float32)
    return resized[..., ::-1].transpose(2, 0, 1) / 255


def corners_of(points: np.ndarray) -> np.ndarray:
    """Of the smallest rectangle around the points, at any angle: clockwise from the top left."""
    corners = cv2.boxPoints(cv2.minAreaRect(points.astype(np.float32)))
    corners = corners[np.argsort(np.arctan2(*(corners - corners.mean(0)).T[::-1]))]
    edges = np.roll(corners, -1, 0) - corners
    return np.roll(corners, -abs(np.arctan2(edges[:, 1], edges[:, 0])).argmin(), 0)


def sides_of(box: np.ndarray) -> tuple[float, float]:
    return float(np.linalg.norm(box[1] - box[0])), float(np.linalg.norm(box[3] - box[0]))


def boxes_in(scores: np.ndarray) -> list[np.ndarray]:
    """A rotated box around each patch of the detector's map."""
    boxes = []
    for contour in cv2.findContours(np.uint8(scores > IS_TEXT), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        core = corners_of(contour)
        width, height = sides_of(core)
        if min(width, height) < 2:
            continue
        inside = cv2.fillPoly(np.zeros(scores.shape, np.uint8), [contour], 1)
        if cv2.mean(scores, inside)[0] > IS_LINE:
            outline = pyclipper.PyclipperOffset()
            outline.AddPath(pyclipper.scale_to_clipper(core, 16), pyclipper.JT_ROUND, pyclipper.ET_CLOSEDPOLYGON)
            (grown,) = outline.Execute(16 * GROWTH * width * height / (2 * (width + height)))
            boxes.append(corners_of(np.array(grown) / 16))
    return boxes


def in_reading_order(boxes: list[np.ndarray]) -> list[np.ndarray]:
    """Row by row and from the left, along the page's own axes."""
    along = sum((box[1] - box[0]) * sides_of(box)[0] for box in boxes)  # long lines tell the skew best
    rows: list[list[np.ndarray]] = []

    def depth(box: np.ndarray) -> float:
        return box.mean(0) @ [-along[1], along[0]] / np.linalg.norm(along)

    for box in sorted(boxes, key=depth):
        if not rows or depth(box) - depth(rows[-1][0]) > min(sides_of(box)[1], sides_of(rows[-1][0])[1]) / 2:
            rows.append([])
        rows[-1].append(box)
    return [box for row in rows for box in sorted(row, key=lambda box: box.mean(0) @ along)]


def upright(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """What is in the box. A column of characters is turned on its side, as the recogniser learnt it."""
    width, height = (max(round(side), 1) for side in sides_of(box))
    move = cv2.getAffineTransform(np.float32(box[:3]), np.float32([[0, 0], [width, 0], [width, height]]))
    line = cv2.warpAffine(pixels, move, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return np.rot90(line) if height >= 2 * width else line


class Reader:
    """Keep one for all pictures: it holds the compiled programs."""

    def __init__(self, models: Path, keys: Path) -> None:
        detector, recognizer = (jaxops.load(models / f"ch_PP-OCRv4_{kind}_infer") for kind in ("det", "rec"))
        self.characters = ["", *keys.read_text("utf-8-sig").splitlines(), " "]  # the first is CTC's blank
        if (known := recognizer.outputs[0].shape[-1]) != len(self.characters):
            raise ValueError(f"the model knows {known - 2} characters, and {keys} has {len(self.characters) - 2}")
        self.detect, self.recognize = detector.predictor(), recognizer.predictor()

    def __call__(self, image: Image.Image) -> list[str]:
        page = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        pixels = np.asarray(page.convert("RGB"))
        return [text for text in self.read([upright(pixels, box) for box in self.find(pixels)]) if text]

    def find(self, pixels: np.ndarray) -> list[np.ndarray]:
        """The corners of each line."""
        size = np.array(pixels.shape[1::-1])
        width, height = np.maximum(np.rint(size * min(1, LONGEST_SIDE / size.max()) / 32), 1).astype(int) * 32
        mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        scores = np.asarray(self.detect((as_input(pixels, (width, height)) - mean)[None] / deviation))[0, 0]
        return in_reading_order([box * size / (width, height) for box in boxes_in(scores)])

    def read(self, lines: list[np.ndarray]) -> list[str]:
        widths = [max(round(line.shape[1] * LINE_HEIGHT / line.shape[0]), 1) for line in lines]
        buckets, texts = defaultdict(list), [""] * len(lines)
        for number, width in enumerate(widths):
            buckets[LEAST_WIDTH << ((width - 1) // LEAST_WIDTH).bit_length()].append(number)
        for padded, numbers in buckets.items():
            rows = max(BATCH_COLUMNS // padded, 1)
            for chosen in (numbers[start : start + rows] for start in range(0, len(numbers), rows)):
                batch = np.zeros((rows, 3, LINE_HEIGHT, padded), np.float32)
                for row, number in zip(batch, chosen):
                    row[..., : widths[number]] = as_input(lines[number], (widths[number], LINE_HEIGHT)) * 2 - 1
                for number, scores in zip(chosen, np.asarray(self.recognize(batch))):
                    texts[number] = self.decoded(scores)
        return texts

    def decoded(self, scores: np.ndarray) -> str:
        best = scores.argmax(1)
        if not best.any() or scores.max(1)[best > 0].mean() < IS_LEGIBLE:
            return ""
        return "".join(self.characters[number] for number, _ in itertools.groupby(best)).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("models", "keys"):
        parser.add_argument(name, type=Path)
    parser.add_argument("pictures", type=Path, nargs="+", metavar="picture")
    options = parser.parse_args()
    try:
        reader = Reader(options.models, options.keys)
        for path in options.pictures:
            lines = reader(ImageOps.exif_transpose(Image.open(path)))
            print(*[f"==> {path} <=="] * (len(options.pictures) > 1), *lines, sep="\n", flush=True)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
