"""Train PaddleClas and PaddleSeg networks beside eager Paddle: `python -m tests.tools.check_training [NAME ...]`.

It needs Paddle 3, `paddleclas` and `paddleseg`. Weights are seeded, and nothing is downloaded.
"""

import argparse
import copy
import importlib.util
import logging
import sys
import types
from pathlib import Path

import jax
import numpy as np
import optax
import paddle

import jaxops
from tests.helpers import weighted_sum
from tests.tools.oracle import training

TOLERANCE, STEPS = 1e-3, 20
KINKS = 5e-2  # in float32, rounding puts a few values on the other side of a relu's kink


def classifier(name, **options):
    """It imports the architectures without PaddleClas's data stack."""
    root = Path(importlib.util.find_spec("paddleclas").submodule_search_locations[0]) / "ppcls"
    for package, path in (("ppcls", root), ("ppcls.arch", root / "arch"), ("ppcls.utils", root / "utils")):
        sys.modules.setdefault(package, types.ModuleType(package)).__path__ = [str(path)]
    importlib.import_module("ppcls.utils.logger")._logger = logging.getLogger("ppcls")
    return getattr(importlib.import_module("ppcls.arch.backbone"), name)(pretrained=False, class_num=10, **options)


def segmenter(name, backbone=None, **options):
    models = importlib.import_module("paddleseg.models")
    options |= {"backbone": getattr(models.backbones, backbone)()} if backbone else {}
    return getattr(models, name)(num_classes=5, **options)


# Each with the side of its images.
NETWORKS = {
    "GoogLeNet": (lambda: classifier("GoogLeNet"), 224),
    "RepVGG_A0": (lambda: classifier("RepVGG_A0"), 96),
    "PPLCNetV2_small": (lambda: classifier("PPLCNetV2_small"), 96),
    "EfficientNetB0": (lambda: classifier("EfficientNetB0"), 224),
    "ResNet18_vd": (lambda: classifier("ResNet18_vd"), 96),
    "DeiT_tiny": (lambda: classifier("DeiT_tiny_distilled_patch16_224", drop_path_rate=0.3), 224),
    "BiSeNetV2": (lambda: segmenter("BiSeNetV2"), 128),
    "FastSCNN": (lambda: segmenter("FastSCNN"), 128),
    "PPLiteSeg": (lambda: segmenter("PPLiteSeg", "STDC1"), 128),
    "STDCSeg": (lambda: segmenter("STDCSeg", "STDC1"), 128),
    "PSPNet": (lambda: segmenter("PSPNet", "ResNet18_vd"), 64),
    "SegFormer": (lambda: segmenter("SegFormer", "MixVisionTransformer_B0", embedding_dim=64), 64),
}


def without_dropout(layer):
    """It says whether there was any."""
    found = False
    for part in layer.sublayers(include_self=True):
        for name in ("p", "drop_prob", "drop_connect_rate"):
            if isinstance(vars(part).get(name), float | np.floating | np.ndarray):
                found |= bool(getattr(part, name) > 0)
                setattr(part, name, 0.0)
        if hasattr(options := vars(part).get("_global_params"), "drop_connect_rate"):  # EfficientNet's
            part._global_params = options._replace(drop_connect_rate=0.0)
    return found


def error(ours, theirs):
    """Over the largest value of all the arrays, since one may hold only rounding, as a bias before a norm does."""
    pairs = list(zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True))
    return max(abs(np.asarray(a) - b).max() for a, b in pairs) / max(abs(b).max() for _, b in pairs) if pairs else 0.0


def nudged(x):
    return x * (1 + 2 * np.finfo(x.dtype).eps)


def follows_the_key(layer, x):
    model = jaxops.from_layer(layer, x, training=True, check=False)
    a, b, c = (model.apply_train(model.params, model.state, x, key=jax.random.key(n))[0] for n in (0, 0, 1))
    return error(a, b) == 0 < error(a, c)


def one_step(model, layer, x):
    """The errors of outputs, statistics and gradients, and how far rounding moves Paddle's gradients."""

    def total(params):
        outputs, state = model.apply_train(params, model.state, x, key=jax.random.key(0))
        return weighted_sum(outputs), (outputs, state)

    gradients, (outputs, state) = jax.jit(jax.grad(total, has_aux=True))(model.params)
    expected, theirs, after = training.step(copy.deepcopy(layer), [x])
    moved = training.step(copy.deepcopy(layer), [nudged(x)])[1]
    assert theirs.keys() <= gradients.keys()
    return (
        max(map(error, jax.tree.leaves(outputs), expected)),
        error(*({name: side[name] for name in state.keys() & after.keys()} for side in (state, after))),
        error(gradients, {name: theirs.get(name, np.zeros(g.shape)) for name, g in gradients.items()}),
        error(moved, theirs),
    )


def loss(outputs):
    return sum(((y - 1) ** 2).mean() for y in (training.flat(outputs) or jax.tree.leaves(outputs)))


def gentle_rate(layer, x):
    """So that no matrix moves by over a few percent in all. Seeded weights are tiny, and longer steps are chaotic."""
    loss((clone := copy.deepcopy(layer))(paddle.to_tensor(x))).backward()
    matrices = (w for w in clone.parameters() if w.ndim > 1 and w.grad is not None and w.numpy().any())
    return 2e-4 * min(np.linalg.norm(w.numpy()) / (np.linalg.norm(w.grad.numpy()) + 1e-30) for w in matrices)


def steps(model, layer, batches):
    """How far the parameters end from Paddle's, over how far those moved, and the same for a second run of Paddle's."""
    optimizer = optax.sgd(rate := float(gentle_rate(layer, batches[0])), 0.9)

    @jax.jit
    def step(params, state, moments, x):
        def total(params):
            outputs, new = model.apply_train(params, state, x, key=jax.random.key(0))
            return loss(outputs), new

        gradients, state = jax.grad(total, has_aux=True)(params)
        updates, moments = optimizer.update(gradients, moments)
        return optax.apply_updates(params, updates), state, moments

    carried = model.params, model.state, optimizer.init(model.params)
    for x in batches:
        carried = step(*carried, x)
    ours, theirs, second = (copy.deepcopy(layer) for _ in range(3))
    ours.set_state_dict({name: np.asarray(x) for name, x in (carried[0] | carried[1]).items()})
    training.descend(theirs, [[x] for x in batches], loss, rate)

    def distance(other):
        a, b = training.arrays(other), training.arrays(theirs)
        return sum(((a[name] - b[name]) ** 2).sum() for name in model.params) ** 0.5

    if (apart := distance(ours) / distance(layer)) <= TOLERANCE:
        return [apart]
    training.descend(second, [[nudged(x)] for x in batches], loss, rate)
    return [apart, distance(second) / distance(layer)]


def check(name, with_steps):
    (build, side), rng = NETWORKS[name], np.random.default_rng(0)
    paddle.seed(0)
    layer, shape = build(), (STEPS, 4, 3, side, side)
    batches = (rng.normal(size=shape) + rng.normal(size=(*shape[:3], 1, 1))).astype(paddle.get_default_dtype())
    random = copy.deepcopy(layer)
    follows = follows_the_key(random, batches[0]) if without_dropout(layer) else "no dropout"
    model = jaxops.from_layer(layer, batches[0], training=True)
    outputs, state, gradients, _ = errors = one_step(model, layer, batches[0])
    tuned = steps(model, layer, batches) if with_steps else ()
    print(f"| {name} | {follows} | {' | '.join(f'{size:.0e}' for size in (*errors, *tuned))} |", flush=True)
    kinks = TOLERANCE if batches.dtype == np.float64 else KINKS
    stays_close = len(tuned) < 2 or tuned[0] <= 10 * tuned[1]
    return follows and max(outputs, state) <= TOLERANCE and gradients <= kinks and stays_close


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NETWORKS))
    parser.add_argument("--steps", action="store_true", help=f"also take {STEPS} steps, and hand the weights back")
    parser.add_argument("--float64", action="store_true", help="so that rounding cannot move a kink, such as relu's")
    options = parser.parse_args()
    if options.float64:
        paddle.set_default_dtype("float64")
        jax.config.update("jax_enable_x64", True)
    titles = ["Network", "follows the key", "outputs", "statistics", "gradients", "Paddle's, if x moves by 2 ulps"]
    print("|", " | ".join(titles + ["after the steps", "Paddle's, likewise"] * options.steps), "|")
    failed = [name for name in options.names or NETWORKS if not check(name, options.steps)]
    return f"failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    raise SystemExit(main())
