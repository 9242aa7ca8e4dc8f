"""A training step beside eager Paddle's: cross entropy on each output, and plain gradient descent. Needs Paddle."""

import argparse
import functools
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import paddle

import jaxops
from benchmarks import networks, timing

EXPORTS = ("resnet18", "mobilenet_v3_small", "shufflenet_v2_x1_0", "resnext50_32x4d")
LAYERS = {"googlenet": 224, "segmenter": 128}  # with the side of their images; both have auxiliary heads
BATCH, SIDE, DETECTOR_SIDE, RATE = 8, 128, 256, 1e-3


def _step(model: Any, params: Any, state: Any, x: Any, labels: Any, key: Any) -> Any:
    def loss(params: Any) -> Any:
        outputs, new_state = model.apply_train(params, state, x, key=key)
        scores = (jax.nn.log_softmax(logits, 1) for logits in jax.tree.leaves(outputs))
        return -sum(jnp.take_along_axis(y, labels, 1).mean() for y in scores), new_state

    (value, state), gradients = jax.value_and_grad(loss, has_aux=True)(params)
    return value, jax.tree.map(lambda p, g: p - RATE * g, params, gradients), state


def _paddle_step(network: Any, optimizer: Any, x: Any, labels: Any) -> float:
    loss = sum(paddle.nn.functional.cross_entropy(y, labels, axis=1) for y in paddle.utils.flatten(network(x)))
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    return float(loss)


def _model(name: str, x: Any) -> tuple[Any, Any]:
    """The Paddle network, and ours."""
    if name in LAYERS:
        network = networks.built(name)
        return network, jaxops.from_layer(network, x[:2], training=True)
    with tempfile.TemporaryDirectory() as folder:
        return networks.exported(name, Path(folder), SIDE), jaxops.load(folder)


def _measure(name: str) -> float:
    x = timing.random((BATCH, 3, *[LAYERS.get(name, SIDE)] * 2))
    network, model = _model(name, x)
    network.train()
    labels = np.random.default_rng(0).integers(0, 2, (BATCH, 1, *model.outputs[0].shape[2:]))
    step = jax.jit(functools.partial(_step, model))
    ours = timing.call(step, model.params, model.state, x, labels, jax.random.key(0))
    optimizer = paddle.optimizer.SGD(RATE, network.parameters())
    theirs = functools.partial(_paddle_step, network, optimizer, *map(paddle.to_tensor, (np.asarray(x), labels)))
    first_call = timing.seconds(ours)
    drops_out = any("Dropout" in type(layer).__name__ for layer in network.sublayers())  # with other random numbers
    timing.check(name, ours()[0], np.float32(theirs()), 0.1 if drops_out else 1e-3)
    jax_time, paddle_time = timing.race_of_engines({"jaxops": ours, "Paddle": theirs}, 4, 1).values()
    timing.row(name, jax_time * 1e3, paddle_time * 1e3, paddle_time / jax_time, first_call)
    return paddle_time / jax_time


def _measure_detector() -> None:
    rng, network = np.random.default_rng(0), networks.built("detector")
    corners = rng.uniform(0, DETECTOR_SIDE / 2, (2, BATCH, 10, 2)).astype("float32")
    batch = {
        "image": np.asarray(timing.random((BATCH, 3, DETECTOR_SIDE, DETECTOR_SIDE))),
        "boxes": np.concatenate([corners[0], corners.sum(0) + 16], -1),
        "labels": rng.integers(0, network.classes, (BATCH, 10)),
    }
    started = time.perf_counter()
    model = jaxops.from_layer(network, batch, training=True)
    conversion, optimizer = time.perf_counter() - started, paddle.optimizer.SGD(RATE, network.parameters())

    @jax.jit
    def step(params: Any, state: Any, batch: Any) -> Any:
        def loss(params: Any) -> Any:
            outputs, new_state = model.apply_train(params, state, batch, key=jax.random.key(0))
            return outputs["loss"], new_state

        (value, state), gradients = jax.value_and_grad(loss, has_aux=True)(params)
        return value, jax.tree.map(lambda p, g: p - RATE * g, params, gradients), state

    tensors = jax.tree.map(paddle.to_tensor, batch)

    def theirs() -> float:
        (loss := network(tensors)["loss"]).backward()
        optimizer.step()
        optimizer.clear_grad()
        return float(loss)

    ours = timing.call(step, model.params, model.state, jax.device_put(batch))
    first_call = timing.seconds(ours)
    timing.check("detector", ours()[0], np.float32(theirs()), 1e-3)
    jax_time, paddle_time = timing.race_of_engines({"jaxops": ours, "Paddle": theirs}, 4, 1).values()
    title = f"A training step of a recorded detector with its loss, at batch {BATCH}"
    timing.header(title, "Model", "jaxops, ms", "Paddle, ms", "speed-up", "first call, s", "from_layer, s")
    timing.row("detector", jax_time * 1e3, paddle_time * 1e3, paddle_time / jax_time, first_call, conversion)


def main(options: argparse.Namespace) -> None:
    paddle.base.core.set_num_threads(timing.CORES)
    for source, names in (("an export", EXPORTS), ("from_layer(training=True)", LAYERS)):
        title = f"A training step of {source} at batch {BATCH}, float32, beside eager Paddle {paddle.__version__}"
        timing.header(title, "Model", "jaxops, ms", "Paddle, ms", "speed-up", "first call, s")
        if gains := [_measure(name) for name in names if options.only in name]:
            timing.row("Geometric mean", "", "", statistics.geometric_mean(gains), "")
    if options.only in "detector":
        _measure_detector()
