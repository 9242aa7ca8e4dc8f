"""Growth of time and memory when the batch is ten times larger."""

import argparse

import jax
import jax.numpy as jnp

import jaxops
from benchmarks import plain, timing
from benchmarks.cases import Case, cases, compiled, operands

CHOSEN = (
    "roll swin static",
    "roll last traced grad",
    "as_real",
    "stack 8 ax-1",
    "stack 64 ax-1 grad",
    "fused yolo",
)


def _cost(case: Case) -> tuple[float, float, int]:
    operand, x, *shifts = operands(case, plain)
    program = compiled(case, jaxops, operand, x, *shifts)
    memory = program.memory_analysis()
    copy = timing.call(jax.jit(jnp.copy), timing.random((memory.output_size_in_bytes // 4,)))
    ours, copied = timing.race({"jaxops": timing.call(program, operand, *shifts), "copy": copy}, 2).values()
    return ours, copied, memory.temp_size_in_bytes + memory.output_size_in_bytes


def main(options: argparse.Namespace) -> None:
    timing.header("Growth at ten times the size", "Case", "time", "a copy's time", "memory")
    for small, large in zip(cases(1, options.dtype), cases(10, options.dtype)):
        if small.name in CHOSEN:
            timing.row(small.name, *(after / before for before, after in zip(_cost(small), _cost(large))))
