"""fusion_transpose_flatten_concat as one pass over memory: each program moves one tile of one input."""

import functools
import importlib
import importlib.util
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl

from jaxops._base.checks import type_error, value_error
from jaxops._base.sizes import Shape, is_static
from jaxops._base.warning import warn
from jaxops._kernels import fusion_xla
from jaxops._kernels.fusion import Fusion
from jaxops._kernels.target import Target

_NAME = "fusion_transpose_flatten_concat"
_TILE_SIDE = 64
_MAX_ELEMENTS = 2**31 - 1 - _TILE_SIDE**2
_DTYPES = ("float16", "bfloat16", "float32", "float64", "int8", "int16", "int32", "int64")
_TRITON = "jax.experimental.pallas.triton"


class _Axis(NamedTuple):
    size: int
    input_stride: int
    output_stride: int
    tile: int = 1

    @property
    def tile_count(self) -> int:
        return -(-self.size // self.tile)


def check(fusion: Fusion, dtype: np.dtype) -> None:
    if str(dtype) not in _DTYPES:
        raise type_error(_NAME, "x", f"be one of {', '.join(_DTYPES)} for implementation='pallas'", dtype)
    if not all(map(is_static, fusion.shapes)):
        raise value_error(_NAME, "x", "have no symbolic size for implementation='pallas'", fusion.shapes)
    if (size := math.prod(fusion.out_shape())) > _MAX_ELEMENTS:
        rule = f"hold at most {_MAX_ELEMENTS} elements for implementation='pallas'"
        raise value_error(_NAME, "x", rule, size)


def merge(target: Target, fusion: Fusion, arrays: list[Array]) -> list[Array]:
    if not _runs(target, fusion):
        return fusion_xla.merge(target, fusion, arrays)
    return _launch(target, fusion, arrays, backward=False)


def split(target: Target, fusion: Fusion, arrays: list[Array]) -> list[Array]:
    if not _runs(target, fusion):
        return fusion_xla.split(target, fusion, arrays)
    return _launch(target, fusion, arrays, backward=True)


def _triton() -> Any:
    return importlib.import_module(_TRITON) if importlib.util.find_spec(_TRITON) else None


def _runs(target: Target, fusion: Fusion) -> bool:
    if target.platform is None or 0 in fusion.out_shape():
        return False
    obstacle = None
    if target.platform == "tpu":
        obstacle = "it is a GPU kernel, and this program is for a TPU"
    elif target.partitioned:
        obstacle = "XLA cannot split a kernel over devices (inside jax.shard_map it works)"
    elif target.is_old_gpu:
        obstacle = "it needs a GPU of compute capability 8.0 or later, such as an A100 or an L4"
    elif target.exported and target.platform == "gpu":
        obstacle = "jax.export cannot serialise a GPU kernel"
    if obstacle:
        raise ValueError(f"{_NAME}: implementation='pallas' cannot run here: {obstacle}; use 'xla'")
    if target.platform == "gpu" and _triton() is None:
        reason = f"needs Pallas's Triton backend, which JAX {jax.__version__} lacks"
        warn(f"{_NAME}: implementation='pallas' {reason}; using 'xla'")
        return False
    return True


def _launch(target: Target, fusion: Fusion, arrays: list[Array], *, backward: bool) -> list[Array]:
    """Move the inputs into the output, or with `backward` the output into the inputs."""
    triton = _triton()
    filled = [shape for shape in fusion.shapes if 0 not in shape]
    layouts = [_axes(fusion, shape) for shape in filled]
    shapes = filled if backward else [fusion.out_shape()]
    interpret = target.platform == "cpu"
    first = arrays[0]
    varying = jax.typeof(first).manual_axis_type
    results = pl.pallas_call(
        functools.partial(_kernel, fusion, filled, layouts, backward, triton, interpret),
        [jax.ShapeDtypeStruct((math.prod(s),), first.dtype, manual_axis_type=varying) for s in shapes],
        grid=(sum(map(_program_count, layouts)),),
        interpret=interpret,
        compiler_params=triton.CompilerParams(num_warps=4) if triton else None,
        name=_NAME,
    )(*(x.ravel() for x in arrays if x.size))
    moved = (result.reshape(shape) for result, shape in zip(results, shapes))
    if not backward:
        return list(moved)
    return [jnp.zeros_like(first, shape=shape) if 0 in shape else next(moved) for shape in fusion.shapes]


def _axes(fusion: Fusion, shape: Shape) -> list[_Axis]:
    """An input's axes with their strides on both sides. The last two span a tile."""
    sizes, width = fusion.transposed(shape), fusion.out_shape()[1]
    axes: list[_Axis] = []
    for position, source in enumerate(fusion.trans_axis):
        if position < fusion.flatten_axis:
            output_stride = math.prod(sizes[position + 1 : fusion.flatten_axis]) * width
        else:
            output_stride = math.prod(sizes[position + 1 :])
        axis = _Axis(sizes[position], math.prod(shape[source + 1 :]), output_stride)
        if axes and axes[-1][1:3] == (axis.size * axis.input_stride, axis.size * axis.output_stride):
            axis = axis._replace(size=axes.pop().size * axis.size)
        if axis.size > 1:
            axes.append(axis)
    axes = [_Axis(1, 0, 0)] * (2 - len(axes)) + axes

    # A tile that is contiguous one way in the input and the other way in the output coalesces both.
    written = axes.pop()
    read = axes.pop(min(range(len(axes)), key=lambda i: axes[i].input_stride))
    written_tile = min(pl.next_power_of_2(written.size), _TILE_SIDE)
    read_tile = min(pl.next_power_of_2(read.size), _TILE_SIDE**2 // written_tile)
    written_tile = min(pl.next_power_of_2(written.size), _TILE_SIDE**2 // read_tile)
    return [*axes, read._replace(tile=read_tile), written._replace(tile=written_tile)]


def _program_count(axes: list[_Axis]) -> int:
    return math.prod(axis.tile_count for axis in axes)


def _tile(axes: list[_Axis], program: Array) -> tuple[Array, Array, Array]:
    """A program's flat positions in its input and in that input's part of the output, and which are real."""
    shape = (axes[-2].tile, axes[-1].tile)
    in_input = in_output = jnp.zeros(shape, np.int32)
    real = jnp.ones(shape, bool)
    for depth, axis in enumerate(reversed(axes)):
        index = lax.rem(program, np.int32(axis.tile_count)) * axis.tile
        program = lax.div(program, np.int32(axis.tile_count))
        if depth < 2:
            index = index + lax.broadcasted_iota(np.int32, shape, 1 - depth)
            real &= index < axis.size
        in_input += index * axis.input_stride
        in_output += index * axis.output_stride
    return in_input, in_output, real


def _kernel(
    fusion: Fusion,
    shapes: list[Shape],
    layouts: list[list[_Axis]],
    backward: bool,
    triton: Any,
    interpret: bool,
    *refs: Any,
) -> None:
    whole, parts = (refs[0], refs[1:]) if backward else (refs[-1], refs[:-1])

    def move_tile(part: Any, axes: list[_Axis], program: Array, start: int) -> None:
        in_part, in_whole, real = _tile(axes, program)
        sides = [(part, in_part), (whole, in_whole + start)]
        (source, reads), (destination, writes) = reversed(sides) if backward else sides
        if interpret:  # the interpreter would write masked lanes back, so send them out of bounds
            writes = jnp.where(real, writes, destination.shape[0])
        if triton is None:
            destination[writes] = source[reads]
        else:
            triton.store(destination.at[writes], triton.load(source.at[reads], mask=real), mask=real)

    program, start = pl.program_id(0), 0
    for part, shape, axes in zip(parts, shapes, layouts):
        count = _program_count(axes)
        pl.when((program >= 0) & (program < count))(functools.partial(move_tile, part, axes, program, start))
        program -= count
        start += fusion.flattened(shape)[1] if fusion.concat_axis else math.prod(shape)
