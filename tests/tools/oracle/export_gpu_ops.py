"""Record exports of ops that only a GPU build has: `python -m tests.tools.oracle.export_gpu_ops`, with Paddle 3.3.1.

A CPU build rejects to call them. But it takes their legacy descriptions, and its own translator turns those into PIR.
"""

import tempfile
from pathlib import Path

import numpy as np
import paddle
from paddle.base.framework import OpProtoHolder

from tests.tools.oracle import programs

RECORDING = Path(__file__).parents[2] / "recorded" / "gpu_ops.npz"
QUERIES, KEYS, MASK = [-1, 3, 4, 8], [-1, 5, 4, 8], [-1, 1, 3, 5]
FLASH, EFFICIENT = {"q": QUERIES, "k": KEYS, "v": KEYS}, {"query": QUERIES, "key": KEYS, "value": KEYS}
_USUAL = {"max_seqlen_q": -1.0, "max_seqlen_k": -1.0, "causal": False, "dropout_p": 0.0, "scale": -1.0, "is_test": True}
_SAMPLED = {"x": [-1, 4], "ps": [-1, 1]}
# Each with its op, inputs, attributes and number of outputs.
MODELS = {
    "flash causal": ("flash_attn", FLASH, {"causal": True, "dropout": 0.5, "is_test": True}, 1),
    "flash masked": ("flash_attn", FLASH | {"attn_mask": MASK}, {}, 1),
    "efficient causal": ("memory_efficient_attention", EFFICIENT, _USUAL | {"causal": True, "dropout_p": 0.5}, 1),
    "efficient masked": ("memory_efficient_attention", EFFICIENT | {"bias": MASK}, _USUAL | {"scale": 0.2}, 1),
    "efficient packed": (
        "memory_efficient_attention",
        EFFICIENT | {"cu_seqlens_q": [2], "cu_seqlens_k": [2]},
        _USUAL,
        1,
    ),
    "top_p": ("top_p_sampling", _SAMPLED, {"mode": "truncated"}, 2),
    "top_p with top": ("top_p_sampling", _SAMPLED | {"threshold": [-1, 1]}, {"mode": "non-truncated", "k": 2}, 4),
}


def exported(name, shapes, attrs, count):
    with programs.static(legacy=True) as legacy:
        block, slots = legacy.global_block(), OpProtoHolder.instance().get_op_proto(name).outputs
        for slot, shape in shapes.items():
            paddle.static.data(slot, shape, "float32")
        node = block.desc.append_op()  # `append_op` would look for a kernel
        node.set_type(name)
        for slot in shapes:
            node.set_input(slot, [slot])
        for slot in (slot.name for slot in slots):
            shape = [-1, -1] if "x" in shapes else QUERIES
            block.create_var(name=slot, shape=shape, dtype="int64" if slot.endswith("ids") else "float32")
            node.set_output(slot, [slot])
        for attribute, value in attrs.items():
            (node._set_float64_attr if attribute == "dropout_p" else node._set_attr)(attribute, value)
        node.check_attrs()
    program = paddle.pir.translate_to_pir(legacy.desc)
    *data, node = program.global_block().ops
    feeds = {op.attrs()["name"]: op.result(0) for op in data if op.name() == "pd_op.data"}
    with programs.static(legacy=False), tempfile.TemporaryDirectory() as folder:
        given, executor = [feeds[slot] for slot in shapes], paddle.static.Executor()
        paddle.static.save_inference_model(
            f"{folder}/inference", given, node.results()[:count], executor, program=program
        )
        return np.fromfile(f"{folder}/inference.json", np.uint8)


if __name__ == "__main__":
    np.savez_compressed(RECORDING, **{f"{name}/inference.json": exported(*row) for name, row in MODELS.items()})
