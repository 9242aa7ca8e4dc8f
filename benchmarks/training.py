"""A training step of a loaded model beside eager Paddle's: cross entropy, and plain gradient descent. Needs Paddle."""

import argparse
import functools
import statistics
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
import paddle

import jaxops
from benchmarks import networks, timing

MODELS = ("resnet18", "mobilenet_v3_small", "shufflenet_v2_x1_0", "resnext50_32x4d")
BATCH, SIDE, RATE = 8, 128, 1e-3


def _step(model: Any, params: Any, state: Any, x: Any, labels: Any, key: Any) -> Any:
    def loss(params: Any) -> Any:
        logits, new_state = model.apply_train(params, state, x, key=key)
        return -jax.nn.log_softmax(logits)[np.arange(BATCH), labels].mean(), new_state

    (value, state), gradients = jax.value_and_grad(loss, has_aux=True)(params)
    return value, jax.tree.map(lambda p, g: p - RATE * g, params, gradients), state


def _paddle_step(network: Any, optimizer: Any, x: Any, labels: Any) -> float:
    loss = paddle.nn.functional.cross_entropy(network(x), labels)
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    return float(loss)


def _measure(name: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        network = networks.exported(name, Path(folder), SIDE)
        model = jaxops.load(folder)
    network.train()
    x, labels = timing.random((BATCH, 3, SIDE, SIDE)), np.arange(BATCH)
    step = jax.jit(functools.partial(_step, model))
    ours = timing.call(step, model.params, model.state, x, labels, jax.random.key(0))
    optimizer = paddle.optimizer.SGD(RATE, network.parameters())
    theirs = functools.partial(_paddle_step, network, optimizer, *map(paddle.to_tensor, (np.asarray(x), labels)))
    first_call = timing.seconds(ours)
    drops_out = any(isinstance(layer, paddle.nn.Dropout) for layer in network.sublayers())  # with other random numbers
    timing.check(name, ours()[0], np.float32(theirs()), 0.1 if drops_out else 1e-3)
    jax_time, paddle_time = timing.race({"jaxops": ours, "Paddle": theirs}, rounds=5).values()
    timing.row(name, jax_time * 1e3, paddle_time * 1e3, paddle_time / jax_time, first_call)
    return paddle_time / jax_time


def main(options: argparse.Namespace) -> None:
    paddle.base.core.set_num_threads(timing.CORES)
    title = f"A training step at batch {BATCH}, {SIDE}x{SIDE}, float32, beside eager Paddle {paddle.__version__}"
    timing.header(title, "Model", "jaxops, ms", "Paddle, ms", "speed-up", "first call, s")
    if gains := [_measure(name) for name in MODELS if options.only in name]:
        timing.row("Geometric mean", "", "", statistics.geometric_mean(gains), "")
