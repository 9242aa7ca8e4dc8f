"""Bytes moved and memory per device for a roll along a sharded axis, read from the compiled program."""

import argparse
import itertools
import math
import re
import subprocess
import sys
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AxisType

import jaxops
from benchmarks import plain, timing

SHAPE = (8192, 1024)
COLLECTIVE = re.compile(r"= (.*?) (?:all-gather|all-reduce|all-to-all|reduce-scatter|collective-permute)\(")


def _cost(ops: Any, kind: AxisType, devices: int, traced: bool) -> str:
    mesh = jax.make_mesh((devices,), ("x",), (kind,), devices=jax.devices("cpu")[:devices])
    x = jax.ShapeDtypeStruct(SHAPE, jnp.float32, sharding=jax.NamedSharding(mesh, jax.P("x")))

    def both_ways(x: Any, cotangent: Any, shift: Any) -> Any:
        out, pullback = jax.vjp(lambda x: ops.roll(x, shift if traced else 100, 0), x)
        return out, pullback(cotangent)

    try:
        program = jax.jit(both_ways).lower(x, x, 100).compile()
    except Exception:
        if ops is jaxops:
            raise
        return "raises"
    results = " ".join(COLLECTIVE.findall(program.as_text()))
    received = sum(4 * math.prod(map(int, sizes.split(","))) for sizes in re.findall(r"[fu]32\[([\d,]+)\]", results))
    memory = program.memory_analysis()
    return f"{received / 2**20:.1f} / {(memory.temp_size_in_bytes + memory.output_size_in_bytes) / 2**20:.0f}"


def main(options: argparse.Namespace) -> None:
    subprocess.run([sys.executable, "-m", __name__], check=True)  # the device count is fixed at start-up


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 8)
    title = "Roll of 32 MiB by 100 and its gradient: MiB out of collectives / MiB of memory, per device"
    timing.header(title, "Mesh, shift", "devices", "jaxops", "jnp")
    for kind, traced, devices in itertools.product((AxisType.Explicit, AxisType.Auto), (False, True), (2, 4, 8)):
        costs = (_cost(ops, kind, devices, traced) for ops in (jaxops, plain))
        timing.row(f"{kind.name}, {'traced' if traced else 'static'}", devices, *costs)
