"""Seeded draws of valid calls."""

import random

from tests.cases.table import BATCH, array

DRAWS = {}


class Dice(random.Random):
    """Built on `random()` alone, whose stream Python keeps stable."""

    def between(self, low, high):
        return low + int(self.random() * (high - low + 1))

    def pick(self, *options):
        return options[self.between(0, len(options) - 1)]

    def flag(self):
        return self.pick(False, True)

    def several(self, count, low, high):
        return [self.between(low, high) for _ in range(count)]

    def pair(self, low, high):
        return self.pick(self.between(low, high), self.several(2, low, high))

    def shape(self, least=1, most=4):
        return self.several(self.between(least, most), 1, 5)

    def axis(self, rank):
        return self.between(-rank, rank - 1)

    def axes(self, rank):
        return sorted(range(rank), key=lambda _: self.random())[: self.between(1, rank)]

    def image(self, channels, layout="NCHW", low=5, high=9):
        sizes = self.several(2, low, high)
        return array(BATCH, channels, *sizes) if layout == "NCHW" else array(BATCH, *sizes, channels)

    def layout(self):
        return self.pick("NCHW", "NHWC")

    def padding(self, layout, most):
        rows, columns, none = self.several(2, 0, most), self.several(2, 0, most), [0, 0]
        nested = [none, none, rows, columns] if layout == "NCHW" else [none, rows, columns, none]
        return self.pick(rows[0], rows, rows + columns, nested, "SAME", "VALID")


def draw(name, seed):
    return DRAWS[name](Dice(f"{name} {seed}"))


def drawn(function):
    assert function.__name__ not in DRAWS, function.__name__
    DRAWS[function.__name__] = function
    return function
