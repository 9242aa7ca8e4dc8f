"""Networks that the benchmarks build with Paddle, with seeded weights."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn


def _stage(inputs: int, outputs: int) -> nn.Layer:
    layers = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2D(channels, outputs, 3, padding=1), nn.BatchNorm2D(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Layer):
    """Four halvings by max pooling, and four transposed convolutions back."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512), classes: int = 2) -> None:
        super().__init__()
        self.down = nn.LayerList(_stage(a, b) for a, b in zip((3, *widths), widths))
        self.grow = nn.LayerList(nn.Conv2DTranspose(2 * width, width, 2, stride=2) for width in widths[-2::-1])
        self.up = nn.LayerList(_stage(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2D(widths[0], classes, 1)

    def forward(self, x: Any) -> Any:
        skips = []
        for stage in self.down[:-1]:
            skips.append(stage(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for grow, stage in zip(self.grow, self.up):
            x = stage(paddle.concat([skips.pop(), grow(x)], 1))
        return self.head(x)


class Segmenter(nn.Layer):
    """An FCN on ResNet-18. In training it drops channels, and has a second head on the stage before the last."""

    def __init__(self, classes: int = 19) -> None:
        super().__init__()
        *stages, self.last = list(paddle.vision.models.resnet18(num_classes=0, with_pool=False).children())
        self.early = nn.Sequential(*stages)
        self.head, self.auxiliary = (
            nn.Sequential(_stage(width, 128), nn.Dropout2D(0.1), nn.Conv2D(128, classes, 1)) for width in (512, 256)
        )

    def forward(self, x: Any) -> Any:
        features = self.early(x)
        logits = [self.head(self.last(features))]
        if self.training:
            logits.append(self.auxiliary(features))
        return [nn.functional.interpolate(y, x.shape[2:], mode="bilinear") for y in logits]


class Detector(nn.Layer):
    """An anchor-free detector on ResNet-18 that returns its loss. Paddle cannot export its training mode.

    Each box is assigned the nine cells inside it that predict it best, and only those cells have a loss for their box.
    """

    def __init__(self, classes: int = 20) -> None:
        super().__init__()
        *early, third, fourth = paddle.vision.models.resnet18(num_classes=0, with_pool=False).children()
        self.stages, self.classes = nn.LayerList([nn.Sequential(*early), third, fourth]), classes
        self.heads = nn.LayerList(nn.Sequential(_stage(n, 96), nn.Conv2D(96, 4 + classes, 1)) for n in (128, 256, 512))

    def forward(self, batch: Any) -> Any:
        x, maps, centres, strides = batch["image"], [], [], []
        for stage, head, stride in zip(self.stages, self.heads, (8, 16, 32)):
            maps.append(head(x := stage(x)).flatten(2).transpose([0, 2, 1]))
            rows, columns = np.indices(x.shape[2:], "float32").reshape(2, -1)
            centres.append((np.stack([columns, rows], 1) + 0.5) * stride)
            strides.append(np.full((rows.size, 1), stride, "float32"))
        centres, strides = (paddle.to_tensor(np.concatenate(parts)) for parts in (centres, strides))
        sides, logits = paddle.concat(maps, 1).split([4, self.classes], -1)
        sides = nn.functional.softplus(sides) * strides
        boxes = paddle.concat([centres - sides[..., :2], centres + sides[..., 2:]], -1)
        return (
            {"loss": self.loss(boxes, logits, centres, batch)} if self.training else {"boxes": boxes, "logits": logits}
        )

    def loss(self, boxes: Any, logits: Any, centres: Any, batch: Any) -> Any:
        true_boxes, images = batch["boxes"], paddle.arange(len(boxes)).unsqueeze(1)
        with paddle.no_grad():
            each = true_boxes.unsqueeze(2)
            is_inside = paddle.concat([centres - each[..., :2], each[..., 2:] - centres], -1).min(-1) > 0
            overlaps = _overlap(each, boxes.unsqueeze(1)) * is_inside.astype("float32")
            overlaps[overlaps < overlaps.topk(9)[0][..., -1:]] = 0
            is_assigned, chosen = overlaps.max(1) > 0, overlaps.argmax(1)
        targets = nn.functional.one_hot(batch["labels"][images, chosen], self.classes)
        targets[~is_assigned] = 0
        loss = nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
        if (count := is_assigned.sum()) > 0:
            return loss / count - _overlap(boxes[is_assigned], true_boxes[images, chosen][is_assigned]).log().mean()
        return loss


def _overlap(a: Any, b: Any) -> Any:
    """The intersection over the union."""

    def area(low: Any, high: Any) -> Any:
        sides = (high - low).clip(0)
        return sides[..., 0] * sides[..., 1]

    shared = area(paddle.maximum(a[..., :2], b[..., :2]), paddle.minimum(a[..., 2:], b[..., 2:]))
    return shared / (area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared)


def built(name: str) -> nn.Layer:
    """One of those above, or of `paddle.vision.models`."""
    paddle.seed(0)
    return (
        {"unet": UNet, "segmenter": Segmenter, "detector": Detector}.get(name) or getattr(paddle.vision.models, name)
    )()


def exported(name: str, folder: Path, side: int) -> nn.Layer:
    network = built(name)
    network.eval()
    paddle.jit.save(network, str(folder / "inference"), [paddle.static.InputSpec([None, 3, side, side])])
    return network


def export_as_pdmodel(name: str, folder: Path, side: int) -> None:
    """In the old format, which OpenVINO reads. Paddle chooses its format once, on import."""
    command = [sys.executable, "-m", __name__, name, str(folder), str(side)]
    subprocess.run(command, env=os.environ | {"FLAGS_enable_pir_api": "0"}, check=True, capture_output=True)


if __name__ == "__main__":
    exported(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
