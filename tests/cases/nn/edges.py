"""Empty and 0-d inputs, and Paddle's docstring examples: more calls, and where we part from Paddle."""

from tests.cases.table import array, call

EDGE_CASES = [call("nn.gumbel_softmax", array(2, 3), hard=True), call("nn.rms_norm", array(2, 3), [3], array(3))]

_UNCHECKED = "the arguments do not fit together, and Paddle does not check that of empty tensors"
_INVENTED = "Paddle makes up values for an output that no element of the input decides"

EDGE_REJECTIONS = {
    r"must not be an empty image|`size` must be positive, as must the image|`pad` must be less than": _INVENTED,
    r"_transpose\(.*(`padding` must leave an output|`output_size` must be)": "no size follows from an empty axis",
    r"`(running_mean|running_var|weight)` must have one entry": _UNCHECKED,
    r"`padding_idx` must lie|the batches|heads of query": _UNCHECKED,
    r"normalize\(float32\[\].*`axis` must lie": "the axis does not exist",
}
EDGE_DIFFERENCES = {
    r"normalize\(float32\[\]": "`normalize` of a 0-d array",
    r"bilinear\(float32\[2, 0\]": "`bilinear` with no features",
    r"conv.*\(float32\[[^]]*\b0\b.*has shape": "A convolution of an empty image",
    r"interpolate\(float32\[[^]]*\b0\b.*has shape": "`interpolate` of an empty batch",
}
