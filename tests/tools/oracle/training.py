"""What eager Paddle computes when it trains a layer."""

import numpy as np
import paddle

from tests.tools.oracle.answers import weighted_sum


def tensors(examples):
    return paddle.utils.map_structure(lambda x: paddle.to_tensor(x) if isinstance(x, np.ndarray) else x, list(examples))


def flat(tree):
    """In the order of `jax.tree.leaves`."""
    if isinstance(tree, dict):
        return flat([tree[key] for key in sorted(tree)])
    if isinstance(tree, list | tuple):
        return [leaf for item in tree for leaf in flat(item)]
    return [tree] if isinstance(tree, paddle.Tensor) else []


def arrays(layer):
    return {name: x.numpy() for name, x in layer.state_dict().items()}


def step(layer, examples):
    """Of one call in the layer's present mode: its outputs, the gradients of their weighted sum, and its weights."""
    layer.clear_gradients(False)
    outputs = layer(*tensors(examples))
    weighted_sum(flat(outputs)).backward()
    gradients = {name: x.grad.numpy() for name, x in layer.named_parameters() if x.grad is not None}
    return [y.numpy() for y in flat(outputs)], gradients, arrays(layer)


def descend(layer, batches, loss, rate):
    """Steps with momentum."""
    optimizer = paddle.optimizer.Momentum(rate, 0.9, layer.parameters())
    for inputs in map(tensors, batches):
        loss(layer(*inputs)).backward()
        optimizer.step()
        optimizer.clear_grad(False)
