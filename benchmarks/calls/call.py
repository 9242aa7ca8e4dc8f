"""One call of a function, as each library spells it, and the arrays that it takes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np

import jaxops

Input = Callable[[np.random.Generator], np.ndarray]
SAME = "="  # a peer's function has the same name and takes the same arguments

_PADDLE_MODULES = {"nn": "nn.functional", "vision": "vision.ops", "audio": "audio.functional"}
_ONLY_OURS = ("size",)  # what fixes a shape under `jit`


class Sizes(NamedTuple):
    batch: int
    channels: int
    side: int
    tokens: int
    width: int


def normal(*shape: int) -> Input:
    return lambda rng: rng.standard_normal(shape, np.float32)


def uniform(*shape: int, low: float = 0.05, high: float = 0.95) -> Input:
    return lambda rng: rng.uniform(low, high, shape).astype(np.float32)


def below(limit: int, *shape: int) -> Input:
    return lambda rng: rng.integers(0, limit, shape, np.int32)


def flags(*shape: int, share: float = 0.5) -> Input:
    return lambda rng: rng.random(shape) < share


def mapped(function: Callable[[np.ndarray], Any], given: Input) -> Input:
    return lambda rng: np.ascontiguousarray(function(given(rng)))


def fixed(values: Any, dtype: Any = np.int32) -> Input:
    return lambda _: np.asarray(values, dtype)


def _found(path: str, *modules: Any) -> Any:
    return next(getattr(module, path) for module in modules if hasattr(module, path))


class Call:
    """`name` is a function's path in `jaxops`, and then any words that tell its calls apart.

    The function takes the arrays, then `args` and `kwargs`. If it takes them otherwise, `use(function, *arrays)` calls
    it. `torch` and `plain` are PyTorch's call and plain JAX's: `SAME`, another name, or `implementation(module,
    *arrays)`. With `draws`, it gets a random key, and results are not compared. Peers get their integers as int64, but
    for a call that `takes_int32`.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[Input],
        *args: Any,
        use: Callable[..., Any] | None = None,
        torch: Any = None,
        plain: Any = None,
        draws: bool = False,
        without_paddle: bool = False,
        takes_int32: bool = False,
        **kwargs: Any,
    ) -> None:
        self.name, self.path, self.inputs, self.draws = name, name.split()[0].rstrip(","), inputs, draws
        self._args, self._kwargs, self._use, self._torch, self._plain = args, kwargs, use, torch, plain
        self._without_paddle, self.takes_int32 = without_paddle, takes_int32

    def _calling(self, function: Any, **kwargs: Any) -> Callable[..., Any]:
        if self._use:
            return functools.partial(self._use, functools.partial(function, **kwargs))
        return lambda *arrays: function(*arrays, *self._args, **kwargs)

    def _peer_kwargs(self) -> dict[str, Any]:
        is_resizing = "interpolate" in self.path
        return {name: value for name, value in self._kwargs.items() if is_resizing or name not in _ONLY_OURS}

    def ours(self, key: Any) -> Callable[..., Any]:
        function = functools.reduce(getattr, self.path.split("."), jaxops)
        return self._calling(function, **self._kwargs, **({"key": key} if self.draws else {}))

    def in_paddle(self, paddle: Any) -> Callable[..., Any] | None:
        *modules, name = self.path.split(".")
        path = ".".join(_PADDLE_MODULES.get(module, module) for module in modules)
        function = getattr(functools.reduce(getattr, path.split("."), paddle) if path else paddle, name, None)
        return self._calling(function, **self._peer_kwargs()) if function and not self._without_paddle else None

    def in_torch(self, torch: Any) -> Callable[..., Any] | None:
        module = {"nn": torch.nn.functional, "linalg": torch.linalg, "fft": torch.fft}.get(
            self.path.split(".")[0], torch
        )
        return self._peer(self._torch, module, torch, torch.special)

    def in_plain_jax(self) -> Callable[..., Any] | None:
        module = {"nn": jax.nn, "linalg": jnp.linalg, "fft": jnp.fft}.get(self.path.split(".")[0], jnp)
        return self._peer(self._plain, module, jnp, jax.scipy.special, jax.lax)

    def _peer(self, implementation: Any, module: Any, *others: Any) -> Callable[..., Any] | None:
        if implementation is None or callable(implementation):
            return implementation and functools.partial(implementation, module)
        name = self.path.split(".")[-1] if implementation == SAME else implementation
        return self._calling(_found(name, module, *others), **self._peer_kwargs())
