"""Write the model fixtures: `python -m tests.tools.oracle.export_models`, once with Paddle 2.6.2, once with 3.3.1."""

import shutil
from pathlib import Path

import numpy as np
import paddle
from paddle.base.proto import framework_pb2

from tests.tools.oracle.answers import weighted_sum
from tests.tools.oracle.networks import NETWORKS

MODELS = Path(__file__).parents[2] / "models"
FORMAT = {"2.6.2": "legacy", "3.3.1": "pir"}[paddle.__version__]
STEPS, LEARNING_RATE = 5, 0.05


def seeded(build, rng):
    with paddle.utils.unique_name.guard():
        network = build()
    for weight in network.parameters():
        values = rng.randn(*weight.shape) * 0.4
        weight.set_value((np.abs(values) + 0.5 if weight.stop_gradient else values).astype("float32"))
    return network


def without_call_stacks(path):
    """They hold the paths of the machine that exported."""
    program = framework_pb2.ProgramDesc.FromString(path.read_bytes())
    for attr in (attr for block in program.blocks for op in block.ops for attr in op.attrs):
        if attr.name == "op_callstack":
            del attr.strings[:]
    path.write_bytes(program.SerializeToString())


def inference(network, samples, with_gradient):
    answers = {}
    for number, arrays in enumerate(samples):
        inputs = [paddle.to_tensor(x, stop_gradient=not with_gradient) for x in arrays]
        outputs = paddle.utils.flatten(network(*inputs))
        answers |= {f"{number}/x{n}": x for n, x in enumerate(arrays)}
        answers |= {f"{number}/y{n}": y.numpy() for n, y in enumerate(outputs)}
        if with_gradient:
            answers[f"{number}/gx"] = paddle.grad(weighted_sum(outputs), inputs[0])[0].numpy()
    return answers


def training(network, arrays):
    network.train()
    optimizer, answers = paddle.optimizer.SGD(LEARNING_RATE, network.parameters()), {}
    for step in range(STEPS):
        weighted_sum([network(*map(paddle.to_tensor, arrays))]).backward()
        if step == 0:
            answers = {f"gradients/{w.name}": w.grad.numpy() for w in network.parameters() if not w.stop_gradient}
        optimizer.step()
        optimizer.clear_grad()
    return answers | {f"trained/{weight.name}": weight.numpy() for weight in network.parameters()}


def main():
    for name, (build, declared, draw) in NETWORKS.items():
        if (name, FORMAT) == ("branching", "legacy"):
            continue
        rng, folder = np.random.RandomState(0), MODELS / name / FORMAT
        shutil.rmtree(folder, ignore_errors=True)
        network, samples = seeded(build, rng), draw(rng)
        network.eval()
        answers = inference(network, samples, name in ("convnet", "branching"))
        specs = [paddle.static.InputSpec(shape, dtype, key) for key, (shape, dtype) in declared.items()]
        paddle.jit.save(network, str(folder / "inference"), input_spec=specs)
        (folder / "inference.pdiparams.info").unlink(missing_ok=True)
        if FORMAT == "legacy":
            without_call_stacks(folder / "inference.pdmodel")
        if name in ("convnet", "transformer", "branching"):
            answers |= training(seeded(build, np.random.RandomState(0)), samples[0])
        if answers:
            np.savez_compressed(folder / "answers.npz", **answers)


if __name__ == "__main__":
    main()
