"""Networks that the benchmarks build with Paddle, with seeded weights."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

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


def built(name: str) -> nn.Layer:
    """One of those above, or of `paddle.vision.models`."""
    paddle.seed(0)
    return ({"unet": UNet, "segmenter": Segmenter}.get(name) or getattr(paddle.vision.models, name))()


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
