"""Ways to transpose a batch of matrices on CPU in two passes.

XLA's loops write in order, so one pass reads with a stride, an element at a time. LLVM does interleave up to eight
rows in vector registers, and a run of elements moves as one.
"""

from jax import Array

from jaxops._kernels.workarounds import pin_layout

VECTOR = 8  # the most rows, or elements in a run, that interleave at the speed of a copy


def divisor(size: int, most: int) -> int:
    return max(n for n in range(1, max(most, 1) + 1) if size % n == 0)


def by_rows(x: Array, run: int) -> Array:
    """Transpose each `run` rows on their own, then move the runs into place. The result's last axis stays split."""
    count, rows, columns = x.shape
    return pin_layout(x.reshape(count, rows // run, run, columns).transpose(0, 1, 3, 2)).transpose(0, 2, 1, 3)


def by_columns(x: Array, run: int) -> Array:
    """The inverse: gather each `run` columns, then transpose those. The result's middle axis stays split."""
    count, rows, columns = x.shape
    return pin_layout(x.reshape(count, rows, columns // run, run).transpose(0, 2, 1, 3)).transpose(0, 1, 3, 2)
