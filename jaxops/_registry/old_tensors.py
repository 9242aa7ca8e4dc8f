"""Records of the ops that make, reshape and index tensors."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.export import is_symbolic_dim

import jaxops
from jaxops._base import checks
from jaxops._base.checks import message
from jaxops._base.dtypes import dtype_of
from jaxops._base.sizes import surely_less
from jaxops._ops.math import arithmetic
from jaxops._ops.tensor import creation, indexing, shapes, slicing
from jaxops._registry.old_core import with_x_shape
from jaxops._registry.old_record import register


def fill_value(value: Any, text: str, tensor: Any = None) -> Any:
    """Old files round `value` to float32, and keep the exact one as text."""
    if tensor is not None:
        return tensor[0]
    if text in ("True", "False"):
        return text == "True"
    if not text:
        return value
    try:
        return int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        raise ValueError(message("fill_constant", "str_value", "be a number", checks.describe(text))) from None


def _fill_constant(dtype: int, shape: Any, value: Any, text: str, tensor: Any) -> Array:
    return creation.full("fill_constant", shape, fill_value(value, text, tensor), dtype_of("fill_constant", dtype))


def _fill_like(x: Array, value: Any, dtype: int) -> Array:
    return creation.full("fill_any_like", x.shape, value, dtype_of("fill_any_like", dtype, x.dtype))


def _fill_like_batch(x: Array, shape: Any, source: int, target: int, dtype: int, value: Any, text: str) -> Array:
    op, sizes = "fill_constant_batch_size_like", list(shape)
    batch = x.shape[checks.axis(op, "input_dim_idx", source, x.ndim)]
    sizes[checks.axis(op, "output_dim_idx", target, len(sizes))] = batch
    return creation.full(op, sizes, fill_value(value, text), dtype_of(op, dtype))


def _range(dtype: int, *bounds: Any) -> Array:
    if any(bound is None or len(bound) != 1 for bound in bounds):
        raise ValueError(message("range", "Start, End and Step", "each hold one value", bounds))
    start, end, step = (bound[0] for bound in bounds)
    whole = all(type(value) is int or is_symbolic_dim(value) for value in (start, end, step))
    return creation.arange(start, end, step, dtype_of("range", dtype, jnp.result_type(int if whole else jnp.float32)))


def _linspace(start: Array, stop: Array, dtype: int, count: Any) -> Array:
    number = checks.at_least("linspace", "Num", count, 0)
    return jnp.linspace(start.reshape(()), stop.reshape(()), number).astype(dtype_of("linspace", dtype))


def _flatten2(x: Array, axis: int) -> tuple[Array, Array]:
    axis = checks.axis("flatten2", "axis", axis, x.ndim + 1)
    return with_x_shape(x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])), x)


def _ends(ends: Any, strides: Any, minus_one_runs_to_start: bool) -> Any:
    """Paddle 2 writes `x[::-1]` with an end of -1, which to Paddle 3 is the last element."""
    if not minus_one_runs_to_start or len(ends) != len(strides):
        return ends
    return [-(2**31) if stride < 0 and end == -1 else end for end, stride in zip(ends, strides)]


def _strided_slice(x: Array, axes: Any, starts: Any, ends: Any, strides: Any, drop: Any, old: bool) -> Array:
    if old and len(axes) == len(ends) == len(strides):  # there, too, any lower end stops short of the start
        sizes = (x.shape[axis] for axis in checks.axes("strided_slice", "axes", axes, x.ndim))
        ends = [0 if s < 0 and surely_less(end, -n) else end for end, s, n in zip(ends, strides, sizes)]
    return slicing.read("strided_slice", x, axes, starts, _ends(ends, strides, old), strides, drop)


def _set_value(x: Array, value: Array | None, values: Any, shape: Any, *index: Any) -> Array:
    axes, starts, ends, steps, drop, add, old = index
    if value is None:
        value = creation.constant("set_value", shape or (len(values),), values, x.dtype)
    return slicing.write(x, value, axes, starts, _ends(ends, steps, old), steps, drop, add)


def _cast(x: Array, out_dtype: int) -> Array:
    dtype = dtype_of("cast", out_dtype)
    return (x.real if jnp.iscomplexobj(x) and dtype.kind not in "cb" else x).astype(dtype)


def _one_hot(x: Array, depth: int, dtype: int, lenient: bool) -> Array:
    depth = checks.at_least("one_hot_v2", "depth", depth, 1)
    ids = x if lenient else indexing.indices("one_hot_v2", "X", x, depth, negative=False)
    return jax.nn.one_hot(ids, depth, dtype=dtype_of("one_hot_v2", dtype))


_BOUNDS = "StartsTensor=starts StartsTensorList*=starts EndsTensor=ends EndsTensorList*=ends"

# fmt: off
register("fill_constant", "ValueTensor~tensor ShapeTensor=shape ShapeTensorList*=shape -> Out", _fill_constant,
         dtype=5, shape=(), value=0.0, str_value="")
register("fill_any_like", "X -> Out", _fill_like, value=0.0, dtype=-1)
register("fill_constant_batch_size_like", "Input -> Out", _fill_like_batch,
         shape=list[int], input_dim_idx=0, output_dim_idx=0, dtype=5, value=0.0, str_value="")
register("assign_value", "-> Out",
         lambda shape, dtype, values: creation.constant("assign_value", shape, values, dtype_of("assign_value", dtype)),
         shape=list[int], dtype=int, values=[])
register("range", "Start=start End=end Step=step -> Out", _range, dtype=-1)
register("linspace", "Start Stop Num=count -> Out", _linspace, dtype=5)
register("eye", "-> Out", lambda n, m, dtype: jnp.eye(n, n if m == -1 else m, dtype=dtype_of("eye", dtype)),
         num_rows=int, num_columns=-1, dtype=5)
register("one_hot_v2", "X:int32 depth_tensor=depth -> Out", _one_hot, depth=-1, dtype=5, allow_out_of_range=False)
register("shape", "Input -> Out", lambda x: jnp.array(x.shape, jnp.int32))
register("shape64", "Input -> Out", lambda x: jnp.array(x.shape, int))
register("size", "Input -> Out", lambda x: jnp.array(x.size, int))
register("meshgrid", "X* -> Out*", shapes.meshgrid)
register("broadcast_tensors", "X* -> Out*", shapes.broadcast_together)
register("assign share_data", "X -> Out", jnp.asarray)
register("cast", "X -> Out", _cast, out_dtype=int)

register("reshape2", "X ShapeTensor*=shape Shape=shape -> Out XShape",
         lambda x, shape: with_x_shape(jaxops.reshape(x, shape), x), shape=())
register("flatten_contiguous_range", "X -> Out XShape",
         lambda x, *axes: with_x_shape(jaxops.flatten(x, *axes), x), start_axis=1, stop_axis=1)
register("flatten2", "X -> Out XShape", _flatten2, axis=1)
register("squeeze2", "X -> Out XShape", lambda x, axes: with_x_shape(jaxops.squeeze(x, axes), x), axes=())
register("transpose2", "X -> Out XShape", lambda x, axis: with_x_shape(shapes.transpose(x, axis), x), axis=list[int])
register("concat", "X* AxisTensor=axis -> Out", shapes.concat, axis=0)
register("split", "X AxisTensor=axis SectionsTensorList*=sections -> Out*",
         lambda x, sections, num, axis: jaxops.split(x, num or sections, axis), sections=(), num=0, axis=0)
register("unstack", "X -> Y*", lambda x, axis, num: jaxops.unstack(x, axis, num or None), axis=0, num=0)
register("unbind", "X -> Out*", jaxops.unstack, axis=0)
register("expand_v2", "X Shape=shape expand_shapes_tensor*=shape -> Out", jaxops.expand, shape=())
register("expand_as_v2", "X Y? -> Out", lambda x, y, shape: jaxops.expand(x, shape if y is None else y.shape),
         target_shape=())
register("tile", "X RepeatTimes=repeat_times repeat_times_tensor*=repeat_times -> Out", shapes.tile, repeat_times=())
register("repeat_interleave", "X RepeatsTensor=repeats -> Out", shapes.repeat_interleave, Repeats=0, dim=0)
register("flip", "X -> Out", lambda x, axis: jnp.flip(x, checks.axes("flip", "axis", axis, x.ndim)), axis=list[int])
register("tril_triu", "X -> Out", arithmetic.triangle, diagonal=0, lower=False)
register("diag_v2", "X -> Out", arithmetic.diag, offset=0, padding_value=0.0)

register("slice", f"Input {_BOUNDS} -> Out",
         lambda x, axes, starts, ends, drop: slicing.read("slice", x, axes, starts, ends, None, drop),
         axes=list[int], starts=(), ends=(), decrease_axis=())
register("strided_slice", f"Input {_BOUNDS} StridesTensor=strides StridesTensorList*=strides -> Out",
         _strided_slice, axes=list[int], starts=(), ends=(), strides=(), decrease_axis=(),
         minus_one_runs_to_start=False)
register("set_value", "Input ValueTensor? StartsTensorList*=starts EndsTensorList*=ends StepsTensorList*=steps -> Out",
         _set_value, values=[], shape=(), axes=list[int], starts=(), ends=(), steps=(), decrease_axes=(), none_axes=(),
         minus_one_runs_to_start=False)
register("gather", "X Index:int32 Axis=axis -> Out", jaxops.gather, axis=0)
register("gather_nd", "X Index:int32 -> Out", jaxops.gather_nd)
register("index_select", "X Index:int32 -> Out", jaxops.index_select, dim=0)
register("take_along_axis", "Input Index:int32 -> Result", indexing.take_along_axis, Axis=int)
register("index_sample", "X Index:int32 -> Out", indexing.index_sample)
register("masked_fill", "x mask:bool value -> out", indexing.masked_fill)
register("where", "Condition:bool X Y -> Out", indexing.where)
register("top_k_v2", "X K=k -> Out Indices", jaxops.topk, k=1, axis=-1, largest=True, sorted=True)
# fmt: on
