"""Record a model whose answers depend on Paddle's release: `python -m tests.tools.oracle.export_releases`, with each.

Under Paddle 3.0 to 3.2, run it again with FLAGS_enable_pir_api=0 for the legacy format.
"""

import tempfile
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle.base.proto import framework_pb2

RECORDING = Path(__file__).parents[2] / "recorded" / "releases.npz"
INPUTS = [
    np.float32([-2.5, -1.5, -0.5, 0.25, 0.5, 1.5, 2.5]),
    np.int32([7, -7, 7, -7]),
    np.int32([2, 2, -2, -2]),
    np.arange(5, dtype="float32").reshape(1, 1, 1, 5),
    np.float32([[-0.75, 0], [-0.25, 0], [0.25, 0], [0.75, 0]]).reshape(1, 1, 4, 2),
]


class Edges(paddle.nn.Layer):
    def forward(self, halves, a, b, image, grid):
        sampled = F.grid_sample(image, grid, mode="nearest", align_corners=True)
        return paddle.round(halves), paddle.floor_divide(a, b), F.hardshrink(halves, 0.5), sampled


def main():
    specs = [paddle.static.InputSpec(x.shape, x.dtype.name, f"x{n}") for n, x in enumerate(INPUTS)]
    with tempfile.TemporaryDirectory() as folder:
        paddle.jit.save(paddle.jit.to_static(Edges(), specs, full_graph=True), f"{folder}/inference")
        outputs = paddle.jit.load(f"{folder}/inference")(*map(paddle.to_tensor, INPUTS))
        (graph,) = (path for path in Path(folder).iterdir() if path.suffix in (".json", ".pdmodel"))
        data = graph.read_bytes()
    if graph.suffix == ".pdmodel":
        program = framework_pb2.ProgramDesc.FromString(data)
        for attr in (attr for op in program.blocks[0].ops for attr in op.attrs if attr.name == "op_callstack"):
            del attr.strings[:]
        data = program.SerializeToString()
    group = {f"x{n}": x for n, x in enumerate(INPUTS)} | {f"y{n}": y.numpy() for n, y in enumerate(outputs)}
    group[f"files/{graph.name}"] = np.frombuffer(data, np.uint8)
    name = f"{paddle.__version__}/{'pir' if graph.suffix == '.json' else 'legacy'}"
    old = dict(np.load(RECORDING)) if RECORDING.exists() else {}
    np.savez_compressed(RECORDING, **old | {f"{name}/{key}": value for key, value in group.items()})


if __name__ == "__main__":
    main()
