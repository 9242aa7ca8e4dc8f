"""Paddle's side of the checks on checkpoints with several parts. It runs under Paddle 2.6.2 and 3.3.1.

python -m tests.tools.oracle.parts record               writes tests/recorded/checkpoints/parts/FORMAT
python -m tests.tools.oracle.parts receive FOLDER       sets a student from each checkpoint there, and writes its output
"""

import copy
import shutil
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import nn

from tests.tools.oracle.export_models import FORMAT, seeded, without_call_stacks

FOLDER = Path(__file__).parents[2] / "recorded/checkpoints/parts" / FORMAT
X = np.random.RandomState(0).randn(4, 3).astype("float32")
AS_SAFETENSORS = {"safetensors": True, "return_numpy": True}


class Student(nn.Layer):
    """Its layers have one shape, so that only names can tell them apart."""

    def __init__(self, order="ab", width=3):
        super().__init__()
        for name in order:
            setattr(self, name, nn.Linear(*{"a": (3, width), "b": (width, 3)}[name]))
        self.norm, self.twin, self.auxiliary = nn.BatchNorm1D(3), copy.deepcopy(self.b), nn.Linear(3, 3)
        self.register_buffer("shift", paddle.zeros([3]))

    def forward(self, x):
        hidden = paddle.tanh(self.a(x))
        return self.norm(self.b(hidden)) * self.twin(hidden) + self.shift


class Holder(nn.Layer):
    """It runs its last part."""

    def __init__(self, **parts):
        super().__init__()
        for name, part in parts.items():
            self.add_sublayer(name, part)
        self.last = name

    def forward(self, x):
        return getattr(self, self.last)(x)


def blocks():
    return nn.Sequential(*(nn.Sequential(nn.Linear(3, 3), nn.Tanh()) for _ in range(3)))


def distilling():
    return Holder(Teacher=Student(), Student=Student())


def copying():
    return Holder(Teacher=(teacher := Student()), Student=copy.deepcopy(teacher))


def built(build, seed):
    """As in a process of its own."""
    network = seeded(build, rng := np.random.RandomState(seed))
    for buffer in network.buffers():
        buffer.set_value(rng.randn(3).astype("float32"))
    network.eval()
    return network


def record():
    shutil.rmtree(FOLDER, ignore_errors=True)
    exports = {
        "alone": built(Student, 0),
        "inside": built(distilling, 0).Student,
        "wrapped": built(lambda: Holder(base_model=Student()), 0),
        "reordered": built(lambda: Student("ba"), 0),
        "blocks": built(blocks, 0),
    }
    for name, network in exports.items():
        paddle.jit.save(network, str(FOLDER / name / "inference"), [paddle.static.InputSpec([None, 3], name="x")])
        if FORMAT == "legacy":
            without_call_stacks(FOLDER / name / "inference.pdmodel")
    trained = {
        "single": built(Student, 1),
        "second": built(distilling, 2).Student,
        "distilled": built(distilling, 3),
        "copied": built(copying, 4),
        "wider": built(lambda: Holder(Teacher=Student(width=5), Student=Student()), 5),
        "deep": built(lambda: Holder(module=Holder(Teacher=Student(), Student2=Student(), Student=Student())), 6),
        "blocks": built(blocks, 7),
    }
    for name, network in trained.items():
        paddle.save(network.state_dict(), str(FOLDER / f"{name}.pdparams"))
    average, student = built(Student, 8), trained["single"]
    answers = {name: network(paddle.to_tensor(X)).numpy() for name, network in trained.items()}
    answers |= {"ema": average(paddle.to_tensor(X)), "teacher": trained["distilled"].Teacher(paddle.to_tensor(X))}
    np.savez(FOLDER / "answers.npz", x=X, **{name: np.array(y) for name, y in answers.items()})
    paddle.save({"model": student.state_dict(), "ema": average.state_dict(), "epoch": 3}, str(FOLDER / "ema.pdparams"))
    paddle.save({"model": trained["distilled"].state_dict(), "best": None}, str(FOLDER / "nested.pdparams"))
    if FORMAT == "pir":
        paddle.save(student.state_dict(), str(FOLDER / "single.safetensors"), safetensors=True)
    optimizer = optimizer_of(student)
    student(paddle.to_tensor(X)).sum().backward()
    optimizer.step()
    paddle.save(optimizer.state_dict(), str(FOLDER / "single.pdopt"))


def optimizer_of(network):
    schedule = paddle.optimizer.lr.LinearWarmup(paddle.optimizer.lr.CosineAnnealingDecay(0.1, 10), 3, 0.01, 0.1)
    return paddle.optimizer.Adam(schedule, parameters=network.a.parameters())


def receive(folder):
    """A file's name says how: `automatic` ones go by variable names, and `nested` ones hold a "model"."""
    for path in sorted(Path(folder).iterdir()):
        network = built(Student, 9)
        if path.suffix == ".pdopt":
            optimizer = optimizer_of(network)
            optimizer.set_state_dict(paddle.load(str(path)))
            network(paddle.to_tensor(X)).sum().backward()
            with paddle.utils.unique_name.guard():  # its moments have automatic names too
                optimizer.step()
        else:
            weights = paddle.load(str(path), **(AS_SAFETENSORS if path.suffix == ".safetensors" else {}))
            network.set_state_dict(weights.get("model", weights), use_structured_name="automatic" not in path.name)
        np.save(f"{path}.npy", network(paddle.to_tensor(X)).numpy())


if __name__ == "__main__":
    {"record": record, "receive": receive}[sys.argv[1]](*sys.argv[2:])
