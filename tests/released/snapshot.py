"""What a release promises. With that release installed, `python tests/released/snapshot.py NAME` records it."""

import dataclasses
import inspect
import json
import pickle
import re
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

import jaxops
from jaxops import registry

HERE = Path(__file__).parent
MODELS = HERE.parent / "models"
MODULES = ("nn", "registry", "linalg", "fft", "signal", "vision")
NAMED = HERE.parent / "recorded/checkpoints/parts/pir"  # it has no keys but those of a checkpoint
SAVED = ("convnet/legacy", "convnet/pir")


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


def doubled(model):
    """What is stored differs from the fixture, so that a test can tell which it got."""
    return jax.tree.map(lambda value: 2 * value, model)


def store(model, folder):
    model.save(folder)
    jaxops.save_checkpoint(model.params | model.state, folder / "weights.pdparams")
    (folder / "model.pickle").write_bytes(pickle.dumps(model))
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder.absolute() / "orbax", model)
    for marker in folder.glob("orbax/commit_success.txt"):
        marker.write_text("", encoding="utf-8")  # it holds this machine's path


def named():
    with warnings.catch_warnings(action="ignore"):  # the checkpoint has an auxiliary head too
        return jaxops.load(NAMED / "alone", checkpoint=NAMED / "single.pdparams")


def store_named(model, folder):
    """Release bf6ad18 wrote each weight of these checkpoints under both its names."""
    weights = model.params | model.state
    jaxops.save_checkpoint(weights, folder / "flat.pdparams")
    jaxops.save_checkpoint(weights, folder / "flat.safetensors")
    jaxops.save_checkpoint({"model": weights, "epoch": 1}, folder / "nested.pdparams")
    (folder / "model.pickle").write_bytes(pickle.dumps(model))


def public(owner):
    return {name: value for name, value in vars(owner).items() if name[0] != "_" and not inspect.ismodule(value)}


def main(release):
    members = public(jaxops) | {f"Model.{name}": value for name, value in public(jaxops.Model).items()}
    members |= {f"{m}.{name}": value for m in MODULES for name, value in public(getattr(jaxops, m)).items()}
    functions = {name: f for name, f in members.items() if inspect.isfunction(f) and f.__module__.startswith("jaxops")}
    record = {"signatures": {name: parameters(function) for name, function in functions.items()}}
    record["exported"] = jaxops.__all__ + [f"{m}.{name}" for m in MODULES for name in getattr(jaxops, m).__all__]
    record |= {"schemas": {name: schema(name) for name in registry.names()}, "weights": {}}
    folder, arrays = HERE / release, {}
    for answers in sorted(MODELS.glob("*/*/answers.npz")):
        name, model = answers.parent.relative_to(MODELS).as_posix(), jaxops.load(answers.parent)
        record["weights"][name] = [list(model.params), list(model.state)]
        arrays |= {f"{name}/y{n}": y for n, y in enumerate(outputs(model, answers.parent))}
        if name in SAVED:
            store(doubled(model), folder / name)
    store_named(named(), folder / "named")
    np.savez_compressed(folder / "outputs.npz", **arrays)
    text = json.dumps(record, separators=(",", ":")).replace(']],"', ']],\n"').replace('},"', '},\n"')
    (folder / "public.json").write_text(text + "\n", encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main(sys.argv[1])
