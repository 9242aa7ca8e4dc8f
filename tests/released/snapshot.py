"""What a release promises. With that release installed, `python tests/released/snapshot.py NAME` records it."""

import dataclasses
import inspect
import json
import re
import sys
from pathlib import Path

import jax
import numpy as np

import jaxops
from jaxops import registry

HERE = Path(__file__).parent
MODELS = HERE.parent / "models"


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])] for p in found]


def schema(name):
    found = registry.schema(name)
    groups = {title: getattr(found, title).values() for title in ("inputs", "outputs", "attrs")}
    described = {title: list(map(dataclasses.astuple, items)) for title, items in groups.items()}
    described |= {"grad": found.grad, "checkpoints": list(map(dataclasses.astuple, found.checkpoints))}
    return json.loads(json.dumps(described))


def outputs(model, folder):
    """In inference and in training, on the fixture's first inputs."""
    with np.load(folder / "answers.npz") as answers:
        inputs = [answers[name] for name in sorted(answers) if re.fullmatch(r"0/x\d", name)]
    trained = model.apply_train(model.params, model.state, *inputs, key=jax.random.key(0))
    return jax.tree.leaves((model.apply(model.params, *inputs), trained))


def main(release):
    functions = {name: getattr(jaxops, name) for name in jaxops.__all__}
    functions |= {f"{m.__name__[7:]}.{name}": getattr(m, name) for m in (jaxops.nn, registry) for name in m.__all__}
    functions |= {f"Model.{name}": value for name, value in vars(jaxops.Model).items() if name[0] != "_"}
    record = {"signatures": {name: parameters(f) for name, f in functions.items() if inspect.isfunction(f)}}
    record |= {"schemas": {name: schema(name) for name in registry.names()}, "weights": {}}
    folder, arrays = HERE / release, {}
    for answers in sorted(MODELS.glob("*/*/answers.npz")):
        name, model = answers.parent.relative_to(MODELS).as_posix(), jaxops.load(answers.parent)
        record["weights"][name] = [list(model.params), list(model.state)]
        arrays |= {f"{name}/y{n}": y for n, y in enumerate(outputs(model, answers.parent))}
        if name.startswith("convnet"):
            model.save(folder / name, *jax.tree.map(lambda value: 2 * value, (model.params, model.state)))
    np.savez_compressed(folder / "outputs.npz", **arrays)
    text = json.dumps(record, separators=(",", ":")).replace(']],"', ']],\n"').replace('},"', '},\n"')
    (folder / "public.json").write_text(text + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
