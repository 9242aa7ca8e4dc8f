"""The form of the case table. It needs only NumPy, as the recorder reads it in Paddle's environment."""

import dataclasses
import zlib

import numpy as np


class Batch(int):
    """A size that the export checks leave symbolic."""


BATCH = Batch(2)


@dataclasses.dataclass(frozen=True)
class Input:
    """A seeded array in a case's arguments. Floats are distinct, so that no maximum is a tie."""

    shape: tuple
    dtype: str = "float32"
    low: float = -2
    high: float = 2
    values: tuple | None = None
    differentiate: bool = True

    def __repr__(self):
        bounds = "" if (self.low, self.high) == (-2, 2) else f"in[{self.low},{self.high})"
        return f"{self.dtype}{list(self.shape)}{bounds}{'' if self.values is None else self.values}"

    @property
    def has_gradient(self):
        return self.differentiate and np.dtype(self.dtype).kind in "fc"

    def draw(self, rng, batch=None):
        shape = tuple(batch if batch and isinstance(n, Batch) else int(n) for n in self.shape)
        size, kind = int(np.prod(shape)), np.dtype(self.dtype).kind
        if self.values is not None:
            values = np.resize(self.values, size)
        elif kind in "iub":
            values = rng.randint(*((0, 2) if kind == "b" else (self.low, self.high)), size)
        else:
            fractions = (rng.permutation(size) + rng.uniform(0.2, 0.8, size)) / max(size, 1)
            values = self.low + (self.high - self.low) * fractions
            if kind == "c":
                values = values + 1j * rng.permutation(values)
        return values.astype(self.dtype).reshape(shape)


@dataclasses.dataclass
class Tensor:
    """One of Paddle's, in a call that was captured. NumPy has no bfloat16, so the dtype goes by name."""

    values: np.ndarray
    dtype: str

    def __repr__(self):
        return f"{self.dtype}{list(self.values.shape)}{self.values.ravel().tolist() if self.values.size < 5 else ''}"


def array(*shape, **options):
    """A seeded input, of float32 unless `dtype` says otherwise."""
    return Input(shape, **options)


def int_array(*shape, low=-9, high=9, dtype="int32"):
    return Input(shape, dtype, low, high)


def exactly(values, dtype="float32", **options):
    return Input(np.shape(values), dtype, values=tuple(np.ravel(values).tolist()), **options)


def _map_inputs(function, tree):
    if isinstance(tree, dict):
        return {key: _map_inputs(function, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(_map_inputs(function, item) for item in tree)
    return function(tree) if isinstance(tree, Input) else tree


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    args: tuple
    kwargs: dict
    smooth: bool = True  # False where finite differences do not apply, as on a kink
    traceable: bool = True  # False where values decide a shape, so that it runs only eagerly
    exported: bool = True  # False where Paddle's export of the call means something else, or aborts
    half: bool = True  # False where the op has no bfloat16, or gives a dtype of its own
    tolerance: float = 1e-5  # of the largest expected value
    outputs: int | None = None  # how many arrays a description's repeated output holds, where nothing shows it

    def __repr__(self):
        arguments = [*map(repr, self.args), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        return f"{self.name}({', '.join(arguments)})"

    @property
    def key(self):
        return f"{self.name}-{zlib.crc32(repr(self).encode()):08x}"

    @property
    def specs(self):
        found = []
        _map_inputs(found.append, (self.args, self.kwargs))
        return found

    def arrays(self, batch=None):
        rng = np.random.RandomState(zlib.crc32(repr(self).encode()))  # its stream never changes
        return [spec.draw(rng, batch) for spec in self.specs]

    def filled(self, arrays):
        """The positional and keyword arguments, with `arrays` in place of the inputs."""
        remaining = iter(arrays)
        return _map_inputs(lambda _: next(remaining), (self.args, self.kwargs))

    @property
    def description(self):
        """The op's name, if the case is one for the registry."""
        return self.name[3:] if self.name.startswith("op.") else None

    def at_kink(self):
        return dataclasses.replace(self, smooth=False)

    def eagerly(self):
        return dataclasses.replace(self, traceable=False)

    def unexported(self):
        return dataclasses.replace(self, exported=False)

    def full_width(self):
        return dataclasses.replace(self, half=False)

    def within(self, tolerance):
        return dataclasses.replace(self, tolerance=tolerance)

    def giving(self, outputs):
        return dataclasses.replace(self, outputs=outputs)


def call(name, *args, **kwargs):
    """A call of `jaxops.<name>`."""
    return Case(name, args, kwargs)


def op(name, inputs, **attrs):
    """An op description for the registry. A lone input stands for `{"X": input}`."""
    return Case(f"op.{name}", (inputs if isinstance(inputs, dict) else {"X": inputs}, attrs), {})


def program(expression, *inputs):
    """Paddle code, in which the inputs are `x`, `y`, `z` and `w`. It is exported as PIR, and loaded here.

    It is for the PIR ops that no call of a public function reaches. `paddle` and `F` are in scope.
    """
    return Case("program", (expression, *inputs), {})


def invalid(case, error, *words):
    """A call that must raise `error`, with a message that holds the op's name and `words`."""
    return case, error, words


def weights(shape, phase=0.0):
    """Gradients are those of the sum of each output times these."""
    return np.cos(np.arange(int(np.prod(shape))) + phase).reshape(shape)
