"""Record models from `from_layer`, with eager Paddle's answers: `python -m tests.tools.oracle.export_layers`.

It needs Paddle 3.3.1 and jaxops in one environment.
"""

import pickle
from pathlib import Path

import numpy as np

import jaxops
from tests.tools.oracle import layers, training

RECORDING = Path(__file__).parents[2] / "recorded" / "layers.npz"
STEPS, RATE = 20, 0.02


def loss(outputs):
    return sum(((y - 1) ** 2).mean() for y in training.flat(outputs))


def recording(kind, examples, with_training):
    layer = layers.built(kind)
    model = jaxops.from_layer(layer, *examples, training=with_training)
    found = {"pickle": np.frombuffer(pickle.dumps((model, examples)), np.uint8)}
    layer.eval()
    found |= {f"inferred{n}": y.numpy() for n, y in enumerate(training.flat(layer(*training.tensors(examples))))}
    outputs, gradients, after = training.step(layers.built(kind), examples)
    found |= {f"y{n}": y for n, y in enumerate(outputs)}
    found |= {f"gradient {name}": x for name, x in gradients.items()} | {f"new {name}": x for name, x in after.items()}
    training.descend(layer := layers.built(kind), [examples] * STEPS, loss, RATE)
    found |= {f"tuned {name}": x for name, x in training.arrays(layer).items()}
    layer.eval()
    return found | {f"last{n}": y.numpy() for n, y in enumerate(training.flat(layer(*training.tensors(examples))))}


def sized():
    """A model that is made at length 3, with Paddle's answer at length 4."""
    layer, x = layers.built(layers.Sized), layers.floats(5, 4, 4)
    model = jaxops.from_layer(layer, layers.floats(2, 3, 4))
    expected = layer(*training.tensors([x])).numpy()
    return {"pickle": np.frombuffer(pickle.dumps((model, [x])), np.uint8), "inferred0": expected}


def main():
    groups = {name: recording(*row) for name, row in layers.LAYERS.items()} | {"sized": sized()}
    np.savez_compressed(RECORDING, **{f"{name}/{key}": x for name, group in groups.items() for key, x in group.items()})


if __name__ == "__main__":
    main()
