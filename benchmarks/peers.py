"""PyTorch and Paddle on JAX's device. Arrays pass between them there."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks import timing


def on_our_device(name: str) -> Any:
    """`torch` or `paddle`, if it is installed and built for the device."""
    peer = timing.installed(name)
    if peer is None:
        return None
    if name == "torch":
        return peer if peer.cuda.is_available() or not timing.ON_GPU else None
    peer.base.core.set_num_threads(timing.CORES)
    return peer if peer.is_compiled_with_cuda() == timing.ON_GPU else None


def tensors(peer: Any, arrays: Any, widen: bool = True) -> Any:
    """Copies that the peer owns. With `widen`, they have its 64-bit indices."""

    def tensor(x: jax.Array) -> Any:
        own = peer.from_dlpack(x).clone()
        return own.to(peer.int64) if widen and x.dtype == jnp.int32 else own

    return jax.tree.map(tensor, jax.block_until_ready(arrays))


def arrays(tensors: Any) -> Any:
    def array(tensor: Any) -> Any:
        if type(tensor).__module__.startswith("paddle") and not timing.ON_GPU:  # its DLPack names no CPU device
            return tensor.numpy().view(jnp.bfloat16) if "bfloat16" in str(tensor.dtype) else tensor.numpy()
        return jnp.from_dlpack(tensor.detach().contiguous().clone())

    return jax.tree.map(array, tensors)


def call(peer: Any, function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
    def run() -> Any:
        result = function(*args)
        if timing.ON_GPU:
            (peer.cuda if peer.__name__ == "torch" else peer.device).synchronize()
        return result

    return run
