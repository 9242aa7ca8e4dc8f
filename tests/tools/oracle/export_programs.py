"""Export and run `tests/programs/`: `python -m tests.tools.oracle.export_programs`, once with each Paddle.

With `--seeds` and `--to` it serves `tests.tools.fuzz` instead of recording for the suite.
A program whose source has not changed is kept.
"""

import argparse
import importlib
import os
import signal
import sys
import tempfile
import textwrap
import traceback
from pathlib import Path

import numpy as np
import paddle
from paddle import inference

from tests.programs import generator, written
from tests.tools.oracle.answers import weighted_sum
from tests.tools.oracle.export_models import FORMAT, without_call_stacks

# Paddle's own reuse of memory overlooks that a branch's result is its operand, and then gives wrong results.
if FORMAT == "pir":
    paddle.set_flags({"FLAGS_pir_apply_inplace_pass": False})
RECORDED_SEEDS = 20
MODULE = """import paddle
import paddle.nn.functional as F


class Program(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc = paddle.nn.Linear(3, 3)
        self.register_buffer("count", paddle.zeros([1]))
        self.spread = paddle.nn.Linear(3, 120)
        self.conv = paddle.nn.Conv2D(4, 4, 3, padding=1)
        self.pointwise = paddle.nn.Conv2D(4, 4, 1)
        self.depthwise = paddle.nn.Conv2D(4, 4, [3, 5], padding=[1, 2], groups=4)
        self.transposed = paddle.nn.Conv2DTranspose(4, 4, 3, padding=1)
        self.norm = paddle.nn.BatchNorm2D(4, epsilon=0.3 if paddle.__version__ > "3" else 1e-3)  # Paddle 2's most

    def forward(self, x):
{}
"""


def eagerly(layer, x):
    tensor = paddle.to_tensor(x, stop_gradient=False)
    outputs = paddle.utils.flatten(layer(tensor * 1))
    result = {f"eager{n}": y.numpy() for n, y in enumerate(outputs)}
    try:
        return result | {"gx": paddle.grad(weighted_sum(outputs), tensor)[0].numpy()}
    except Exception:  # a write in place can destroy what the gradient needs
        return result


def by_inference(graph, x):
    weights = graph.with_suffix(".pdiparams")
    config = inference.Config(str(graph), str(weights) if weights.exists() else "")
    config.disable_glog_info()
    config.switch_ir_optim(False)
    if hasattr(config, "disable_mkldnn"):
        config.disable_mkldnn()
    engine = inference.create_predictor(config)
    engine.get_input_handle("x").copy_from_cpu(x)
    engine.run()
    return {f"y{n}": engine.get_output_handle(name).copy_to_cpu() for n, name in enumerate(engine.get_output_names())}


def recording(source, folder):
    (folder / "program.py").write_text(MODULE.format(textwrap.indent(source, " " * 8)), encoding="utf-8")
    sys.path.insert(0, str(folder))
    rng, layer = np.random.RandomState(0), importlib.import_module("program").Program()
    for weight in layer.fc.parameters():
        weight.set_value(rng.uniform(-0.8, 0.8, weight.shape).astype("float32"))
    layer.eval()
    inputs = [(rng.uniform(-1, 1, (rows, 3)) + shift).astype("float32") for rows, shift in ((4, 0.3), (3, -0.3))]
    for weight in layer.parameters()[2:]:
        values = rng.uniform(-0.3, 0.3, weight.shape) + (weight is layer.norm.weight or weight is layer.norm._variance)
        weight.set_value(values.astype("float32"))
    result = {
        f"{n}/{key}": value for n, x in enumerate(inputs) for key, value in (eagerly(layer, x) | {"x": x}).items()
    }
    layer.count.set_value(np.zeros(1, "float32"))
    spec = [paddle.static.InputSpec([None, 3], "float32", "x")]
    paddle.jit.save(paddle.jit.to_static(layer, input_spec=spec, full_graph=True), str(folder / "inference"))
    graph = folder / ("inference.json" if FORMAT == "pir" else "inference.pdmodel")
    if FORMAT == "legacy":
        without_call_stacks(graph)
    result |= {f"{n}/{key}": y for n, x in enumerate(inputs) for key, y in by_inference(graph, x).items()}
    files = (path for path in (graph, graph.with_suffix(".pdiparams")) if path.exists())
    result["source"] = source
    return result | {f"files/{path.name}": np.frombuffer(path.read_bytes(), np.uint8) for path in files}


def apart(source, verbose):
    """In a child process, as Paddle can abort. Empty if Paddle cannot export or run the program."""
    with tempfile.TemporaryDirectory() as temporary:
        path = Path(temporary, "result.npz")
        if child := os.fork():
            return dict(np.load(path)) if os.waitpid(child, 0)[1] == 0 else {}
        signal.alarm(180)
        try:
            np.savez(path, **recording(source, Path(temporary)))
        except Exception:
            print(traceback.format_exc()[-400:] if verbose else "", end="", flush=True)
            os._exit(1)
        os._exit(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, metavar=("FIRST", "END"))
    parser.add_argument("--to", type=Path, default=Path(__file__).parents[2] / "recorded" / f"programs_{FORMAT}.npz")
    options = parser.parse_args()
    first = 0 if FORMAT == "pir" else RECORDED_SEEDS
    sources = {
        f"seed {seed}": generator.program(seed) for seed in range(*options.seeds or (first, first + RECORDED_SEEDS))
    }
    table, old = {}, dict(np.load(options.to)) if options.to.exists() else {}
    for name, source in (sources if options.seeds else written.WRITTEN | sources).items():
        result = {key.removeprefix(f"{name}/"): value for key, value in old.items() if key.startswith(f"{name}/")}
        if result.get("source") != source and not (result := apart(source, not options.seeds)):
            print(f"Paddle {paddle.__version__} cannot export or run {name}", flush=True)
        table |= {f"{name}/{key}": value for key, value in result.items()}
    np.savez_compressed(options.to, **table)


if __name__ == "__main__":
    main()
