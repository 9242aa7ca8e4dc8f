"""Check that Paddle opens what jaxops writes: `python -m tests.tools.check_files PYTHON...`, each with a Paddle.

If this Python has Paddle too, `from_layer` and `jaxops compare` are checked as well.
"""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import jax
import numpy as np

import jaxops
from jaxops._cli.main import main as command
from jaxops._layers.differences import error
from tests.helpers import MODELS, RECORDED, ROOT, grouped, numbered, recorded
from tests.programs import comparing


def in_paddle(python, *arguments, module="files"):
    done = subprocess.run(
        [python, "-m", f"tests.tools.oracle.{module}", *arguments], cwd=ROOT, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])


def paddle_agrees(label, model, inputs, python=sys.executable, tolerance=1e-4):
    """Paddle Inference on the saved model, against jaxops on the model before saving."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        np.savez(Path(folder, "inputs.npz"), **{t.name: np.asarray(x, t.dtype) for t, x in zip(model.inputs, inputs)})
        in_paddle(python, "infer", folder)
        theirs = list(np.load(Path(folder, "outputs.npz")).values())
    worst = max(error(a, b) for a, b in zip(jax.tree.leaves(model.predictor()(*inputs)), theirs, strict=True))
    print(f"{label}: error {worst:.1e}", flush=True)
    return worst <= tolerance


def checkpoints(python, scratch):
    """Random bits, so that NaNs with payloads and subnormal numbers travel too."""
    rng = np.random.default_rng(0)
    for name in ("flat", "dtypes"):
        arrays = jaxops.load_checkpoint(RECORDED / f"checkpoints/pir/{name}.pdparams")
        for key, x in arrays.items():
            arrays[key] = x if x.dtype == bool else np.frombuffer(rng.bytes(x.nbytes), x.dtype).reshape(x.shape)
        jaxops.save_checkpoint(arrays, scratch / "ours.pdparams")
        in_paddle(python, "reload", scratch / "ours.pdparams", scratch / "theirs.pdparams")
        back = jaxops.load_checkpoint(scratch / "theirs.pdparams")
        same = [(k, x.dtype, x.shape, x.tobytes()) for k, x in back.items()] == [
            (k, x.dtype, x.shape, x.tobytes()) for k, x in arrays.items()
        ]
        print(f"checkpoint {name}, to Paddle and back: {'the same' if same else 'changed'}", flush=True)
        yield same


def hand_back(python, kind, scratch):
    """Paddle's `set_state_dict(paddle.load(path))` on a new layer must give the tuned model's output."""
    parts, expected = RECORDED / "checkpoints/parts" / kind, {}
    x = grouped(parts / "answers.npz")[""]["x"]
    with warnings.catch_warnings(action="ignore"):
        models = {"part": jaxops.load(parts / "inside", checkpoint=parts / "nested.pdparams", prefix="Teacher.")}
        models["named"] = jaxops.load(parts / "alone", checkpoint=jaxops.load_checkpoint(parts / "single.pdparams"))
    if kind == "legacy":  # only it has a .pdiparams.info
        models |= {"reordered": jaxops.load(parts / "reordered"), "info": jaxops.load(parts / "alone")}
    for name, model in models.items():
        params, state = jax.tree.map(lambda value: value + 0.25, (model.params, model.state))
        weights = model.state_dict(params, state)
        files = {f"{name}.pdparams": weights, f"{name}-nested.pdparams": {"model": weights, "best": None}}
        for file, arrays in (files | ({f"{name}.safetensors": weights} if kind == "pir" else {})).items():
            jaxops.save_checkpoint(arrays, scratch / file)
            expected[file] = model.apply(params, x, state=state)
    if kind == "legacy":  # it is read first, while the layer's buffer has the export's number
        jaxops.save_checkpoint(params | state, scratch / "automatic.pdparams")  # the last model's, which is "info"
        expected["automatic.pdparams"] = expected["info.pdparams"]
    shutil.copy(parts / "single.pdopt", scratch / "theirs.pdopt")
    jaxops.save_checkpoint(jaxops.load_checkpoint(parts / "single.pdopt"), scratch / "ours.pdopt")
    in_paddle(python, "receive", scratch, module="parts")
    for file, y in (expected | {"ours.pdopt": np.load(scratch / "theirs.pdopt.npy")}).items():
        print(
            f"{kind}, {file} handed back: error {(size := error(y, np.load(scratch / f'{file}.npy'))):.1e}", flush=True
        )
        yield size < 1e-5


def edits(python, kind, scratch):
    rng, model = np.random.default_rng(0), jaxops.load(RECORDED / "checkpoints" / kind)

    def resized(arrays, sizes):
        return {k: rng.uniform(0.1, 1, [sizes.get(n, n) for n in x.shape]).astype(x.dtype) for k, x in arrays.items()}

    x, sizes = rng.normal(size=(3, 3)).astype("float32"), {4: 6, 2: 3, 5: 7}
    wider = model.replace(resized(model.params, sizes), resized(model.state, sizes))
    yield paddle_agrees(f"{kind}, every layer resized", wider, [x], python)
    halves = [tensor.name for tensor in wider.tensors if tensor.op == "split"]
    yield paddle_agrees(f"{kind}, cut at parts of a split", wider.cut(halves[1], wider.tensors[1].name), [x], python)
    model, sample = jaxops.load(MODELS / "transformer" / kind), grouped(MODELS / f"transformer/{kind}/answers.npz")["0"]
    inner = [tensor.name for tensor in model.tensors if tensor.op == "softmax"]
    yield paddle_agrees(f"{kind}, cut at attention", model.cut(*inner), numbered(sample, "x"), python)
    for name in ("write through detach", "write to an outer tensor", "a list filled in a loop", "early returns"):
        model = comparing.loaded(recorded(f"programs_{kind}"), name, scratch / f"{kind} {name}")
        names = [tensor.name for tensor in model.tensors if tensor.dtype == np.float32 and len(tensor.shape) > 1]
        x = recorded(f"programs_{kind}")[f"{name}/0"]["x"]
        yield paddle_agrees(f"{kind}, {name}, cut", model.cut(*dict.fromkeys([names[0], names[-1]])), [x], python)


def live(scratch):
    import paddle

    from tests.tools.oracle.files import Network

    layer, x = Network(), np.random.default_rng(0).normal(size=(5, 3)).astype("float32")
    layer.norm.eval()
    modes = [sublayer.training for sublayer in layer.sublayers(include_self=True)]
    model = jaxops.from_layer(layer, x[:2])
    yield modes == [sublayer.training for sublayer in layer.sublayers(include_self=True)]
    yield model.params.keys() == {name for name in layer.state_dict() if "auxiliary" not in name and "._" not in name}
    model = jax.tree.map(lambda value: value if value is model.state["constant"] else value + 0.25, model)
    layer.set_state_dict(model.state_dict())
    layer.eval()
    yield error(model(x), layer(paddle.to_tensor(x)).numpy()) < 1e-5
    jaxops.save_checkpoint(model.state_dict(), scratch / "live.pdparams")
    (fresh := Network()).set_state_dict(paddle.load(str(scratch / "live.pdparams")))
    fresh.eval()
    yield error(model(x), fresh(paddle.to_tensor(x)).numpy()) < 1e-5
    with warnings.catch_warnings(action="ignore"):  # Paddle's tensors, numbered otherwise than the export's
        again = jaxops.load(RECORDED / "checkpoints/pir", checkpoint=fresh.state_dict(), prefix="")
    yield error(again(x), np.asarray(model(x))) < 1e-5
    model.save(scratch / "live")
    np.save(scratch / "x.npy", x)
    arguments = ["compare", str(scratch / "live"), str(scratch / "x.npy")]
    yield command(arguments) == 0
    yield command([*arguments, "--tolerance", "0"]) == 1  # they round differently


def main(pythons):
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for number, python in enumerate(pythons):
            version = subprocess.check_output(
                [python, "-c", "import paddle; print(paddle.__version__)"], encoding="utf-8"
            )
            print("Paddle", version.strip())
            results += checkpoints(python, Path(scratch))
            kind = "legacy" if version.startswith("2") else "pir"
            results += hand_back(python, kind, Path(scratch, f"back{number}"))
            results += edits(python, kind, Path(scratch, str(number)))
        results += live(Path(scratch)) if importlib.util.find_spec("paddle") else []
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    return not (results and all(results))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
