"""How PIR's ops, whose operands have no names, map to the registry's records."""

from typing import Any, NamedTuple

from jaxops import registry

# "PIR names: record operands [-> results] [| attributes]". A record of "." has the PIR op's name.
# An operand is a slot, "=name" for an attribute that the graph computes, or "_" if it has no effect.
# Results default to the record's outputs. "old>new" renames an attribute, and "old>" drops it.
# An op that is not listed, but has a record, takes that record's inputs in order.
_TABLE = """
add: elementwise_add X Y
subtract: elementwise_sub X Y
multiply: elementwise_mul X Y
divide: elementwise_div X Y
floor_divide: elementwise_floordiv X Y
remainder: elementwise_mod X Y
maximum: elementwise_max X Y
minimum: elementwise_min X Y
add_n: sum X
scale: . X ScaleTensor
pow: . X | y>factor
increment: . X | value>step
matmul: matmul_v2 X Y | transpose_x>trans_x transpose_y>trans_y
isfinite: isfinite_v2 X
isinf: isinf_v2 X
isnan: isnan_v2 X
hardshrink: hard_shrink X
hardsigmoid: hard_sigmoid X
hardswish: hard_swish X
hardtanh: brelu X
leaky_relu: . X | negative_slope>alpha
mish: . X | lambda>threshold
softshrink: . X | threshold>lambda
sum: reduce_sum X =dim | axis>dim keepdim>keep_dim dtype>out_dtype
mean: reduce_mean X =dim | axis>dim keepdim>keep_dim
prod: reduce_prod X =dim | axis>dim dims>dim keepdim>keep_dim
max: reduce_max X =dim | axis>dim keepdim>keep_dim
min: reduce_min X =dim | axis>dim keepdim>keep_dim
amax: reduce_amax X | axis>dim keepdim>keep_dim
amin: reduce_amin X | axis>dim keepdim>keep_dim
all: reduce_all X | axis>dim keepdim>keep_dim
any: reduce_any X | axis>dim keepdim>keep_dim
frobenius_norm: . X =dim | axis>dim
mean_all: mean X
argmax: arg_max X =axis
argmin: arg_min X =axis
cumsum: . X =axis
topk: top_k_v2 X K
full: fill_constant
full_with_tensor: fill_constant ValueTensor =shape
full_like: fill_any_like X =value
full_batch_size_like: fill_constant_batch_size_like Input
full_int_array: assign_value | value>values
assign_value_: assign_value _
assign_out_: assign X _
share_data_ memcpy_d2h memcpy_h2d: assign X | dst_place_type>
arange: range Start End Step
eye: . =num_rows =num_columns
one_hot: one_hot_v2 X depth_tensor
numel: size Input
cast: . X | dtype>out_dtype
reshape: reshape2 X =shape
flatten: flatten_contiguous_range X
squeeze: squeeze2 X =axes
unsqueeze: unsqueeze2 X =axes
transpose: transpose2 X | perm>axis
split: . X =sections =axis
split_with_num: split X =axis
expand: expand_v2 X =shape
expand_as: expand_as_v2 X Y
tile: . X =repeat_times
repeat_interleave: . X | repeats>Repeats axis>dim
repeat_interleave_with_tensor_index: repeat_interleave X RepeatsTensor | axis>dim
diag: diag_v2 X
tril triu: tril_triu X
slice: . Input =starts =ends
strided_slice: . Input =starts =ends =strides
set_value: . Input =starts =ends =steps
set_value_with_tensor: set_value Input ValueTensor =starts =ends =steps
index_select: . X Index | axis>dim
take_along_axis: . Input Index | axis>Axis
conv2d_transpose depthwise_conv2d_transpose: . Input Filter =output_size
pool2d: . X =ksize
max_pool2d_with_index: . X | kernel_size>ksize
unpool: . X Indices =output_size | padding>paddings
batch_norm sync_batch_norm: batch_norm X Mean Variance Scale Bias | data_format>data_layout
group_norm: . X Scale Bias | data_format>data_layout
nearest_interp: nearest_interp_v2 X OutSize SizeTensor Scale | data_format>data_layout
bilinear_interp: bilinear_interp_v2 X OutSize SizeTensor Scale | data_format>data_layout
bicubic_interp: bicubic_interp_v2 X OutSize SizeTensor Scale | data_format>data_layout
grid_sample: grid_sampler X Grid
pad: . X =pad_value
pad3d: . X =paddings | pad_value>value
embedding: lookup_table_v2 Ids W | sparse>
dropout: . X _ =dropout_prob | p>dropout_prob mode>dropout_implementation
rnn: . Input PreState WeightList SequenceLength _ -> Out _ State
"""


class Signature(NamedTuple):
    record: str
    operands: list[str]
    results: list[str]
    renamed: dict[str, str]


def _signatures() -> dict[str, Signature]:
    table = {}
    for name in registry.names():
        schema = registry.schema(name)
        table[name] = Signature(name, list(schema.inputs), list(schema.outputs), {})
    for line in _TABLE.strip().splitlines():
        names, _, rest = line.partition(":")
        slots, _, renames = rest.partition("|")
        operands, _, results = slots.partition("->")
        record, *inputs = operands.split()
        renamed = dict(pair.split(">") for pair in renames.split())
        for name in names.split():
            schema = registry.schema(name if record == "." else record)
            table[name] = Signature(schema.name, inputs, results.split() or list(schema.outputs), renamed)
    return table


SIGNATURES = _signatures()


def implied_attrs(name: str, attrs: dict[str, Any]) -> dict[str, Any]:
    """Attributes of the record that the PIR op implies without having them."""
    if name == "full_int_array":
        return {"shape": [len(attrs["values"])]}
    return {"lower": True} if name == "tril" else {}
