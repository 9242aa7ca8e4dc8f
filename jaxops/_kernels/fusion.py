"""The geometry of transposing arrays, flattening each to a matrix, and concatenating those."""

import math
from typing import NamedTuple

from jaxops._base.sizes import Shape


class Fusion(NamedTuple):
    """The op's attributes, and its inputs' shapes."""

    shapes: tuple[Shape, ...]
    trans_axis: tuple[int, ...]
    flatten_axis: int
    concat_axis: int

    def transposed(self, shape: Shape) -> Shape:
        return tuple(shape[a] for a in self.trans_axis)

    def flattened(self, shape: Shape) -> Shape:
        sizes = self.transposed(shape)
        return math.prod(sizes[: self.flatten_axis]), math.prod(sizes[self.flatten_axis :])

    def lengths(self) -> list[int]:
        """Each input's share of the concatenated axis."""
        return [self.flattened(shape)[self.concat_axis] for shape in self.shapes]

    def out_shape(self) -> Shape:
        rows, columns = self.flattened(self.shapes[0])
        return (rows, sum(self.lengths())) if self.concat_axis else (sum(self.lengths()), columns)
