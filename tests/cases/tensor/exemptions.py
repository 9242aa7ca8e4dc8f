"""What Paddle's recordings cannot check."""

_RESHAPES = ("reshape2", "flatten2", "flatten_contiguous_range", "squeeze2", "unsqueeze2", "transpose2")
UNCOMPARED = {f"{name}.XShape": "holds no elements, and Paddle's executor leaves it unset" for name in _RESHAPES}

_RANDOM = "rand rand_like randn randn_like standard_normal normal uniform randint randint_like randperm bernoulli"
UNRECORDED = {
    **dict.fromkeys(
        (*_RANDOM.split(), "poisson", "multinomial"), "its numbers are not Paddle's; in test_tensor_random"
    ),
    **dict.fromkeys(("shape", "numel", "rank", "broadcast_shape"), "it gives sizes on the host; in test_tensor_sizes"),
    **dict.fromkeys(("empty", "empty_like"), "Paddle leaves the values unset; in test_tensor"),
    **dict.fromkeys(
        ("view", "view_as", "narrow", "unfold", "as_strided"), "the recorder has strides off; in test_tensor"
    ),
    "op.shape64": "only PIR has it; in a program",
    "op.nanmedian": "it has no default for keepdim, unlike Paddle's; in the programs of its function",
}
_DRAWING = """uniform_random uniform_random_batch_size_like gaussian_random gaussian_random_batch_size_like
randint randperm bernoulli poisson multinomial binomial standard_gamma dirichlet exponential gumbel_softmax"""
UNRECORDED |= {f"op.{name}": "its numbers are not Paddle's; in test_random" for name in _DRAWING.split()}
_ARRAYS = "create_array write_to_array read_from_array slice_array slice_array_dense array_pop lod_array_length"
UNRECORDED |= {
    f"op.{name}": "a tensor array is no input or output of a program; in test_programs"
    for name in (*_ARRAYS.split(), "tensor_array_to_tensor")
}
