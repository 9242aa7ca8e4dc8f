"""`predictor` beside Paddle Inference, plain and with oneDNN, and beside OpenVINO. Needs Paddle."""

import argparse
import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import paddle

import jaxops
from benchmarks import networks, timing
from benchmarks.engines import OCR, openvino_predictor
from benchmarks.paddle_inference import predictor

CLASSIFIERS = {
    "ResNet18_vd": "ResNet18_vd",
    "PPLCNetV2_small": "PPLCNetV2_small",
    "PPHGNetV2_B0": "PPHGNetV2_B0",
    "ResNeXt50_32x4d": "ResNeXt50_32x4d",
    "DeiT tiny": "DeiT_tiny_distilled_patch16_224",
    "Swin tiny": "SwinTransformer_tiny_patch4_window7_224",
}
UNET = "UNet, 256x256"
PEERS = ("Paddle", "oneDNN", "OpenVINO")
_Ratios = dict[str, float]  # by contender


def _models(options: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, Path, Path, tuple[int, ...]]]:
    """Each one's name, its folder, its folder in the old format, and the shape of one image."""
    for name, (folder, shape) in OCR.items() if options.ocr else ():
        yield name, options.ocr / folder, options.ocr / folder, shape
    for name, folder in CLASSIFIERS.items() if options.clas else ():
        yield name, options.clas / folder, (options.clas_pdmodel or options.clas) / folder, (3, 224, 224)
    if options.only in UNET:
        networks.exported("unet", scratch / "unet", 256)
        networks.export_as_pdmodel("unet", scratch / "old", 256)
        yield UNET, scratch / "unet", scratch / "old", (3, 256, 256)


def _measure(name: str, folder: Path, old: Path, shape: tuple[int, ...], batch: int) -> tuple[_Ratios, _Ratios]:
    """Prints a row. It gives jaxops's speed-up on each peer, and each one's time alone over its time in the race."""
    x, start = np.asarray(timing.random((batch, *shape))), time.perf_counter()
    runs = {"jaxops": timing.call(jaxops.load(folder).predictor(), x)}
    result = runs["jaxops"]()
    first_call = time.perf_counter() - start
    for peer in PEERS[batch > 1 : 2]:  # plain Paddle would take minutes over the larger batches
        runs[peer] = functools.partial(predictor(folder, one_dnn=peer == "oneDNN"), x)
        timing.check(f"{name} in {peer}", result, runs[peer](), 1e-3)
    if openvino := openvino_predictor(old, x):
        runs["OpenVINO"] = openvino
    times = timing.race_of_engines(runs, calls=2 if batch == 1 else 1)
    gains = {peer: times[peer] / times["jaxops"] for peer in PEERS if peer in times}
    milliseconds = (times[each] * 1e3 if each in times else None for each in ("jaxops", *PEERS))
    timing.row(name, *milliseconds, *map(gains.get, PEERS), first_call)
    return gains, {each: timing.alone(run) / times[each] for each, run in runs.items()}


def _means(rows: Iterable[_Ratios]) -> _Ratios:
    columns = {each: [row[each] for row in rows if each in row] for each in ("jaxops", *PEERS)}
    return {each: statistics.geometric_mean(column) for each, column in columns.items() if column}


def _table(models: list[Any], batch: int) -> dict[str, _Ratios]:
    columns = [f"{each}, ms" for each in ("jaxops", *PEERS)] + [f"speed-up on {peer}" for peer in PEERS]
    title = f"Batch {batch}, float32, beside Paddle Inference {paddle.__version__}"
    timing.header(title, "Model", *columns, "load and first call, s")
    gains, alone = zip(*(_measure(*model, batch) for model in models))
    timing.row("Geometric mean", *[""] * 4, *map(_means(gains).get, PEERS), "")
    shares = ", ".join(f"{each} {share:.2f}" for each, share in _means(alone).items())
    print(f"\nTime alone over time in the race, which is 1 if the race is fair: {shares}.")
    return {model[0]: row for model, row in zip(models, gains)}


def _chart(path: str, tables: dict[int, dict[str, _Ratios]]) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(3 + 3 * len(tables), 5), layout="constrained")
    for axes, (batch, gains) in zip(figure.subplots(1, len(tables), sharey=True, squeeze=False)[0], tables.items()):
        for place, label in enumerate(("jaxops", *PEERS)):
            speeds = [row["oneDNN"] / (row | {"jaxops": 1}).get(label, np.nan) for row in gains.values()]
            axes.barh(np.arange(len(gains)) + 0.2 * (place - 1.5), speeds, 0.2, label=label)
        axes.set_yticks(range(len(gains)), gains)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=f"Batch {batch}", xlabel="Speed, where oneDNN is 1", ylim=(len(gains) - 0.5, -0.5))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        models = [model for model in _models(options, Path(scratch)) if options.only in model[0]]
        tables = {batch: _table(models, batch) for batch in options.batch if models}
        if options.chart and tables:
            _chart(options.chart, tables)
        if options.only in "memory":
            networks.exported("resnet18", Path(scratch), 64)
            subprocess.run([sys.executable, "-m", "benchmarks.memory", scratch], check=True)
