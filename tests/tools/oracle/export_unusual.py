"""Record exports that no other recorder makes: `python -m tests.tools.oracle.export_unusual`, with each Paddle."""

import tempfile
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.base.proto import framework_pb2

from tests.tools.oracle.export_models import FORMAT, seeded, without_call_stacks
from tests.tools.oracle.export_programs import by_inference

RECORDING = Path(__file__).parents[2] / "recorded" / "unusual.npz"


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 4)

    def forward(self, x):
        return self.gru(x)[0]


class Chooser(nn.Layer):
    """It scales the rows that pass a test, each by its own image's mean."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.fc = nn.Conv2D(3, 4, 3, padding=1), nn.BatchNorm2D(4), nn.Linear(4, 2)

    def forward(self, x):
        maps = self.norm(self.conv(x))
        pooled = maps.mean([2, 3])
        rows = paddle.gather(pooled, paddle.nonzero(pooled[:, 0] < 1e3).flatten())
        return maps, self.fc(rows) * pooled.mean(1, keepdim=True)


def store_dropout_state(graph):
    """As a model has it that was trained on a GPU, and saved with all its persistable variables."""
    program = framework_pb2.ProgramDesc.FromString(graph.read_bytes())
    (state,) = (var for var in program.blocks[0].vars if "dropout_state" in var.name)
    state.persistable, state.type.lod_tensor.tensor.dims[:] = True, [4]
    graph.write_bytes(program.SerializeToString())
    single, weights = graph.with_name("state"), graph.with_suffix(".pdiparams")
    paddle.save(paddle.zeros([4], "uint8"), str(single), use_binary_format=True)
    weights.write_bytes(single.read_bytes() + weights.read_bytes())  # its name sorts first


def recording(build, declared, shape, edit=None):
    rng = np.random.RandomState(0)
    layer, x = seeded(build, rng), rng.randn(*shape).astype("float32")
    layer.eval()
    with tempfile.TemporaryDirectory() as folder:
        spec = paddle.static.InputSpec(declared, "float32", "x")
        paddle.jit.save(paddle.jit.to_static(layer, [spec], full_graph=True), f"{folder}/inference")
        graph = Path(folder, "inference.json" if FORMAT == "pir" else "inference.pdmodel")
        for change in filter(None, (FORMAT == "legacy" and without_call_stacks, edit)):
            change(graph)
        files = {f"files/{p.name}": np.fromfile(p, np.uint8) for p in (graph, graph.with_suffix(".pdiparams"))}
        return files | {"x": x} | by_inference(graph, x)


def main():
    groups = {"other sizes": recording(Chooser, [1, 3, 4, 4], (3, 3, 6, 5))}
    if FORMAT == "legacy":
        groups["stored dropout state"] = recording(Recurrent, [None, 5, 3], (2, 5, 3), store_dropout_state)
    new = {f"{FORMAT}/{name}/{key}": value for name, group in groups.items() for key, value in group.items()}
    np.savez_compressed(RECORDING, **(dict(np.load(RECORDING)) if RECORDING.exists() else {}) | new)


if __name__ == "__main__":
    main()
