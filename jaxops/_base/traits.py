"""What passes and the runtime may know of an op. Each is a promise, made in the op's declaration.

Slots and attributes go by their names in the schema.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from jaxops._base.declare import Attrs

Condition = Callable[[Attrs, Mapping[str, int]], bool]
"""Of a node's attributes, defaults included, and the rank of each input slot.

The attributes that the graph computes are absent, and a condition that reads one does not hold.
"""


class Elementwise:
    """Each element of each output follows from the same element of the first input. Other inputs are scalars."""


class Broadcasts:
    """Elementwise over all inputs once they are broadcast: from the attribute `axis` if it has one, else as NumPy."""


class Image(NamedTuple):
    """Its first input, and these outputs, are batches of images in the format that `attribute` names."""

    attribute: str = "data_format"
    outputs: int = 1  # how many outputs, from the first, are such images
    gains: bool = False  # channels-last is worth a transpose, as for a convolution
    when: Condition | None = None
    apart: Condition | None = None  # where no image's result depends on the others, if that is not everywhere


class AlongAxis(NamedTuple):
    """It works along the axis or axes in `attribute` of its first slot, and treats the others' positions alike.

    An output that has the input's rank has its axes in the same places.
    """

    attribute: str = "axis"
    when: Condition | None = None


class Rows(NamedTuple):
    """Row n of each output follows from row n of these slots and no other row, so rows may be added as padding.

    `Elementwise`, `Broadcasts`, `Image` and `AlongAxis` imply it where it holds.
    """

    slots: tuple[str, ...] = ("X",)
    when: Condition | None = None


Position = Callable[[Attrs, tuple[int, ...], int], int | None]
"""From a node's attributes, an operand's declared shape and one of its axes, to an axis of the output or None."""


def before_the_last(attrs: Attrs, shape: tuple[int, ...], axis: int) -> int | None:
    return axis if axis < len(shape) - 1 else None


class CarriesAxis(NamedTuple):
    """It treats each position along an axis of these slots alone, and `position` says where the outputs have that axis.

    By default each axis keeps its place. `Elementwise`, `Broadcasts`, `AlongAxis` and `Rows` imply it where they hold.
    """

    slots: tuple[str, ...] = ("X",)
    position: Position = lambda attrs, shape, axis: axis
    when: Condition | None = None


class Reshapes(NamedTuple):
    """Its output has the elements of `X` in their order. `position` is of the one size that grows if that axis does."""

    position: Position = lambda attrs, shape, axis: None


class ShapedBy(NamedTuple):
    """This attribute lists the sizes of its output. Unless it `Reshapes`, its operands broadcast to those."""

    attribute: str = "shape"


class Ignores(NamedTuple):
    """Entries of `value` at the end of an axis that it works along change no result, as zeros do not change a sum.

    Those axes are `AlongAxis`'s, or else all. `value` may be a function of the attributes, which gives None where there
    is no such value. For integers, NaN and the infinities stand for the extremes.
    """

    value: float | Callable[[Attrs], float | None]
    keeps_axis: bool = False  # its outputs have the input's size along it
    is_ordered: bool = False  # it matters where in the flattened input an element is
    averages: bool = False  # the entries only add to the count that it divides by


class Indexes(NamedTuple):
    """It gathers from its first input at the indices in `slot`, or scatters the slot `updates` there.

    By `form`, the indices are a vector of "entries" along the axis in `attribute`, or "elements" along it as for
    `take_along_axis`, or rows of "coordinates", or "arrays" for the leading axes, as in NumPy.
    """

    form: Literal["entries", "elements", "coordinates", "arrays"]
    slot: str = "Index"
    attribute: str = ""
    updates: str = ""


class Measures(NamedTuple):
    """It gives this quantity of its input."""

    quantity: Literal["shape", "size", "is_empty"]


class OnHost(NamedTuple):
    """`numpy_impl` takes the op's arguments by name, with NumPy arrays, and gives its results as NumPy arrays.

    It keeps int64, whatever x64 says. An array of dtype object holds symbolic sizes, as may an attribute. It declines
    by returning None, and the op itself runs. It may raise only where the op rejects the call, so it needs no messages
    of its own. An output that no model reads, such as `XShape`, may be None.
    """

    numpy_impl: Callable[..., Any]


class ReadsShape(NamedTuple):
    """It reads only the shape and dtype of these slots, so its NumPy implementation may get anything that has them."""

    slots: tuple[str, ...] = ("Input",)


class OutputShape(NamedTuple):
    """Its output may be far larger than its inputs. `shape` takes `OnHost`'s arguments, and gives about its shape."""

    shape: Callable[..., Any]


class SizedByValues(NamedTuple):
    """The size of an output depends on the inputs' values, so the op needs concrete arrays and has `OnHost`.

    `padded`, if given, takes the op's arguments under `jit`. It returns the op's outputs, and last the number of real
    rows. The outputs in `slots` have those rows first, then padding up to the most that there can be.
    """

    padded: Callable[..., Any] | None = None
    slots: tuple[str, ...] = ()
    when: Condition | None = None  # where `padded` applies
    mask: str = ""  # of a selection: the slot whose zeros select nothing


class Trains(NamedTuple):
    """An export runs it with `inference`'s attributes, and training with `training`'s."""

    training: Attrs = {"is_test": False}
    inference: Attrs = {"is_test": True}
    updates: Mapping[str, str] = {}  # the input slots that training updates, each with the output that replaces it


class Draws(NamedTuple):
    """Its results depend on the random key in the optional slot `Seed`, `unless` its attributes say otherwise."""

    unless: Callable[[Attrs], bool] | None = None


class Aliases:
    """In Paddle its output shares the first input's memory, so a write to either shows in both."""


class Views:
    """In eager Paddle its outputs are views of its first input. If it `Reshapes`, only where strides allow that."""


class Copies:
    """Its output holds the elements of its one input, so it is not set if that is not."""


class Product:
    """A matrix product or a convolution. It runs in half precision under `auto_cast`, or if a model's weights are."""


class FullPrecision:
    """It runs in float32 under `auto_cast`, as do softmax, norms, losses, sums and the rest of Paddle's black list."""


class KeepsDtype:
    """`auto_cast` leaves these parameters of a public function as they are given."""

    def __init__(self, *parameters: str) -> None:
        self.parameters = parameters


class RunsOps:
    """A public function stands for these ops, though it has another name. It has their traits."""

    def __init__(self, *ops: str) -> None:
        self.ops = ops


class ReadsNoFloats:
    """A public function looks at no value of a floating or boolean array, so an eager call of it may run under `jit`.

    `Elementwise`, `Broadcasts`, `Image`, `AlongAxis`, `Rows`, `Product` and `FullPrecision` imply it.
    """


class RunsPerShard:
    """XLA would gather its first argument, so on an Explicit mesh it runs on each shard, where that gives the same."""


class TakesAnyValue:
    """A public function passes on what is no array, so no mesh, policy or cached program stands before it."""


class ShardsItself:
    """On an Explicit mesh it states its results' shardings, and chooses its own collectives."""


class Quantises:
    """It rounds to a few levels or scales them back, so in its model a small error before it becomes a whole level."""


class IntegerBound(NamedTuple):
    """It does arithmetic on integers, so a model's node that gives int64 runs in 64 bits.

    `bound` takes the op's arguments by name, with each array's largest magnitude in its place, and gives the result's.
    """

    bound: Callable[..., float]
