"""The calls that the `functions` suite times: every public function that does real work."""

from collections.abc import Iterator

from benchmarks.calls import algebra, elementwise, layers, losses, tensors, vision
from benchmarks.calls.call import Call, Sizes

SIZES = {"small": Sizes(2, 16, 14, 64, 96), "large": Sizes(8, 64, 56, 512, 768)}


def calls(sizes: Sizes) -> Iterator[Call]:
    for family in (layers, losses, elementwise, tensors, algebra, vision):
        yield from family.calls(*sizes)
