"""Paddle's side of the checks on files. It runs under Paddle 2.6.2 and 3.3.1, and needs no JAX.

python -m tests.tools.oracle.files record          writes tests/recorded/checkpoints/FORMAT
python -m tests.tools.oracle.files static          adds a static program's checkpoints there
python -m tests.tools.oracle.files reload IN OUT   sets a network's weights from a checkpoint, and saves them again
python -m tests.tools.oracle.files infer FOLDER    runs Paddle Inference on inputs.npz there, and writes outputs.npz
"""

import copy
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import inference, nn

from tests.tools.oracle.export_models import FORMAT, seeded, without_call_stacks

FOLDER = Path(__file__).parents[2] / "recorded/checkpoints" / FORMAT


class Network(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.dropout = nn.Linear(3, 4), nn.BatchNorm1D(4), nn.Dropout(0.5)
        self.twin, self.head, self.auxiliary = copy.deepcopy(self.first), nn.Linear(2, 5), nn.Linear(1, 1)
        self.constant = paddle.full([4], 0.5)  # in the export, and not in the `state_dict`

    def forward(self, x):
        hidden = self.dropout(self.norm(self.first(x))) + self.twin(x) * self.constant
        a, b = paddle.split(hidden, 2, 1)
        return nn.functional.softmax(paddle.concat([self.head(a), self.head(b)], 0))


class Dtypes(nn.Layer):
    def __init__(self):
        super().__init__()
        values = paddle.to_tensor([[1.5, 2.0, 0.0], [3.0, 100.0, 7.25]])
        names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
        for name in names.split():
            self.register_buffer(f"a_{name}", values.astype(name))
        self.register_buffer("scalar", paddle.to_tensor(2.5))


def record():
    exported, trained = (seeded(Network, np.random.RandomState(seed)) for seed in range(2))
    spec = [paddle.static.InputSpec([None, 3], name="x")]
    paddle.jit.save(copy.deepcopy(exported), str(FOLDER / "inference"), spec)
    (FOLDER / "inference.pdiparams.info").unlink(missing_ok=True)
    if FORMAT == "legacy":
        without_call_stacks(FOLDER / "inference.pdmodel")
    paddle.save(trained.state_dict(), str(FOLDER / "flat.pdparams"))
    paddle.save(trained.state_dict(), str(FOLDER / "protocol2.pdparams"), protocol=2)
    paddle.save({"model": trained.state_dict(), "epoch": 3}, str(FOLDER / "nested.pdparams"))
    paddle.save(Dtypes().state_dict(), str(FOLDER / "dtypes.pdparams"))
    trained.eval()
    x = paddle.to_tensor(np.random.RandomState(2).randn(4, 3).astype("float32"))
    weights = {f"weights/{name}": value.numpy() for name, value in trained.state_dict().items()}
    np.savez(FOLDER / "expected.npz", x=x.numpy(), y=trained(x).numpy(), first=trained.first(x).numpy(), **weights)


def static():
    paddle.enable_static()
    weight = nn.initializer.Assign(np.arange(6, dtype="float32").reshape(2, 3))
    program, start = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(program, start):
        x = paddle.static.data("x", [None, 2])
        paddle.static.nn.fc(x, 3, weight_attr=weight, bias_attr=nn.initializer.Constant(0.5))
    paddle.static.Executor().run(start)
    weights = program.state_dict("all", paddle.static.global_scope())
    for protocol in (2, 4):
        paddle.save({"model": weights, "epoch": 1}, str(FOLDER / f"static{protocol}.pdparams"), protocol=protocol)


def reload(source, destination):
    weights = paddle.load(source)
    network = Dtypes() if "scalar" in weights else Network()
    assert network.set_state_dict(weights) == ([], [])
    paddle.save(network.state_dict(), destination)


def infer(folder):
    """With Paddle's default graph passes, as in deployment."""
    folder = Path(folder)
    graph = next(path for suffix in ("json", "pdmodel") for path in folder.glob(f"*.{suffix}"))
    weights = graph.with_suffix(".pdiparams")
    config = inference.Config(str(graph), str(weights) if weights.exists() else "")
    config.disable_glog_info()
    if hasattr(config, "disable_mkldnn"):
        config.disable_mkldnn()
    engine, inputs = inference.create_predictor(config), np.load(folder / "inputs.npz")
    for name in engine.get_input_names():
        engine.get_input_handle(name).copy_from_cpu(inputs[name])
    engine.run()
    np.savez(
        folder / "outputs.npz", *(engine.get_output_handle(name).copy_to_cpu() for name in engine.get_output_names())
    )


if __name__ == "__main__":
    {"record": record, "static": static, "reload": reload, "infer": infer}[sys.argv[1]](*sys.argv[2:])
