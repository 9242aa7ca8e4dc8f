"""The layers of language models, audio features, and graphs."""

from tests.cases.table import BATCH, Input, array, call, exactly, int_array, invalid

Q, KV, TABLE = array(BATCH, 4, 4, 8), array(BATCH, 4, 2, 8), array(6, 8, low=-1, high=1)
POSITIONS = int_array(BATCH, 4, low=0, high=6, dtype="int64")
ROWS, FEATURES = array(BATCH, 3, 4), array(4)
ROTARY = "nn.fused_rotary_position_embedding"
QUANTISED = {"quant_scale": 0.15, "quant_max_bound": 127, "quant_min_bound": -127}
WINDOWS = ["hann", "hamming", "blackman", "bartlett", "bohman", "cosine", "nuttall", "taylor", "triang", "tukey"]
WINDOWS += [("gaussian", 2.5), ("kaiser", 12.0), ("exponential", None, 2.0), ("general_gaussian", 1.5, 3.0)]
WINDOWS += [("tukey", 0.3), ("tukey", 0.0), ("tukey", 1.5), ("taylor", 5, 40, False), ("general_hamming", 0.6)]
IDS, SOURCES, TARGETS = (exactly(ids, "int64") for ids in ([0, 0, 1, 1, 1, 3], [0, 1, 2, 0, 3, 3], [1, 2, 1, 0, 1, 2]))

CASES = [
    call("nn.flash_attention", Q, KV, KV, causal=True),
    *(
        call("nn.flash_attention", array(BATCH, n, 2, 4), array(BATCH, 4, 2, 4), array(BATCH, 4, 2, 4), 0.0, True)
        for n in (1, 2, 6)
    ),
    call("nn.flash_attention", Q, Q, Q, 0.5, False, True, training=False, softmax_scale=0.7),
    call(ROTARY, Q, KV, KV),
    call(ROTARY, array(4, BATCH, 2, 8), time_major=True, rotary_emb_base=50.0),
    call(ROTARY, Q, None, KV, array(1, 4, 1, 8), array(1, 4, 1, 8), use_neox_rotary_style=False),
    *(call(ROTARY, Q, KV, None, TABLE, TABLE, POSITIONS, style) for style in (True, False)),
    call(ROTARY, array(4, BATCH, 2, 8), None, None, TABLE, TABLE, POSITIONS, time_major=True),
    *(call(f"nn.fused_{name}_norm", ROWS, FEATURES, FEATURES, 1e-2, begin_norm_axis=2) for name in ("rms", "layer")),
    *(call(f"nn.fused_{name}_norm", ROWS, array(12), None, 1e-5, bias=array(12)) for name in ("rms", "layer")),
    call("nn.fused_rms_norm", ROWS, FEATURES, None, 1e-5, -1, FEATURES, ROWS),
    call("nn.fused_layer_norm", ROWS, FEATURES, FEATURES, 1e-5, 0.7, 2, FEATURES, ROWS),
    call("nn.fused_layer_norm", ROWS, None, None, 1e-5, 0.7, 2, FEATURES, ROWS),
    call("nn.fused_rms_norm", ROWS, FEATURES, FEATURES, 1e-5, 2, **QUANTISED).full_width().at_kink(),
    *(
        call("viterbi_decode", array(BATCH, 5, 4), array(4, 4), Input((BATCH,), "int64", values=(5, 2)), tags).at_kink()
        for tags in (True, False)
    ),
    *(call("audio.get_window", window, n, periodic) for window in WINDOWS for n, periodic in ((12, True), (8, False))),
    call("audio.get_window", ("exponential", 3.0, 2.0), 9),
    call("audio.get_window", "hann", 1, dtype="float32"),
    *(call("audio.hz_to_mel", array(BATCH, 4, low=0, high=4000), htk) for htk in (False, True)),
    *(call("audio.mel_to_hz", array(BATCH, 4, low=0, high=40), htk) for htk in (False, True)),
    call("audio.mel_frequencies"),
    call("audio.mel_frequencies", 9, 80.0, 4000.0, True),
    call("audio.fft_frequencies", 16000, 15),
    call("audio.compute_fbank_matrix", 16000, 64, 10).within(1e-4),
    call("audio.compute_fbank_matrix", 8000, 65, 6, 50.0, 3000.0, True, 2.0).within(1e-4),
    call("audio.compute_fbank_matrix", 8000, 32, 4, norm=None).within(1e-4),
    call("audio.power_to_db", array(BATCH, 6, low=-0.1, high=3), 2.0, 1e-3, 8.0),
    call("audio.power_to_db", array(BATCH, 6, low=0.1), top_db=None),
    *(call("audio.create_dct", 5, 8, norm) for norm in ("ortho", None)),
    *(
        call(f"geometric.segment_{name}", data, IDS).eagerly()
        for name in ("sum", "mean", "max", "min")
        for data in (array(6, 2, 2), int_array(6, dtype="int64"))
    ),
    call("geometric.segment_max", exactly([[1, 2], [1, 5], [3, -4]]), exactly([1, 1, 3], "int32")).eagerly().at_kink(),
    *(call("geometric.send_u_recv", array(4, 2), SOURCES, TARGETS, name) for name in ("sum", "mean", "max", "min")),
    call("geometric.send_u_recv", int_array(4, dtype="int64"), SOURCES, TARGETS, "mean", 6),
    *(
        call("geometric.send_ue_recv", array(4, 2), array(6, 2, low=0.5), SOURCES, TARGETS, *pair)
        for pair in (("add", "sum"), ("sub", "mean"), ("mul", "max"), ("div", "min"))
    ),
    call("geometric.send_ue_recv", array(4, 2, 3), array(6), SOURCES, TARGETS, "mul", "sum", 3),
    *(
        call("geometric.send_uv", array(4, 2), array(3, 2, low=0.5), SOURCES, TARGETS, name)
        for name in ("add", "sub", "div")
    ),
    call("geometric.send_uv", array(4), array(4), SOURCES, TARGETS, "mul"),
]
# The statistics of a norm have no gradient, so finite differences do not apply.
CASES = [(case.at_kink() if "layer_norm" in case.name else case).unexported() for case in CASES]

INVALID_CALLS = [
    invalid(call("nn.flash_attention", array(4, 2, 8), KV, KV), ValueError, "4 dimensions"),
    invalid(call("nn.flash_attention", Q, KV, KV, 0.5), TypeError, "dropout_key"),
    invalid(call(ROTARY, array(2, 4, 2, 7)), ValueError, "even"),
    invalid(call(ROTARY, Q, sin=TABLE), ValueError, "together"),
    invalid(call(ROTARY, Q, sin=array(3, 8), cos=array(3, 8)), ValueError, "4 positions"),
    invalid(call(ROTARY, Q, array(2, 5, 2, 8)), ValueError, "heads alone"),
    invalid(call("nn.fused_rms_norm", ROWS, FEATURES, None, 1e-5), ValueError, "norm_weight", "(3, 4)"),
    invalid(call("nn.fused_layer_norm", ROWS, array(12), None, 1e-5, residual=array(4)), ValueError, "residual"),
    invalid(call("top_p_sampling", array(2, 4), 0.5), TypeError, "key"),
    invalid(call("top_p_sampling", array(2, 4), array(3), seed=1), ValueError, "ps", "2 rows"),
    invalid(call("audio.get_window", "gaussian", 8), ValueError, "('gaussian', std)"),
    invalid(call("audio.get_window", "square", 8), ValueError, "hann"),
    invalid(call("audio.power_to_db", array(3), amin=0.0), ValueError, "amin", "positive"),
    invalid(call("audio.compute_fbank_matrix", 8000, 32, 4, 5000.0), ValueError, "f_max"),
    invalid(call("geometric.segment_sum", array(5, 2), IDS, size=4), ValueError, "each row"),
    invalid(call("geometric.send_uv", array(4, 2), array(4, 3), SOURCES, TARGETS), ValueError, "broadcast"),
    invalid(call("geometric.send_u_recv", array(4, 2), SOURCES, TARGETS, "prod"), ValueError, "reduce_op"),
]

UNRECORDED = dict.fromkeys(
    ("top_p_sampling", "op.top_p_sampling", "op.flash_attn", "op.memory_efficient_attention"),
    "Paddle has it on GPU alone; in test_decoding and test_gpu_exports",
)
UNCOMPARED = {
    **dict.fromkeys((f"flash_attn.{slot}" for slot in ("softmax", "softmax_lse", "seed_offset")), "for the grad op"),
    **dict.fromkeys((f"memory_efficient_attention.{slot}" for slot in ("logsumexp", "seed_and_offset")), "likewise"),
}
EDGE_CASES = [call("top_p_sampling", array(2, 4, low=0), array(2, 1, low=0, high=0), seed=1)]
EDGE_CASES += [call("audio.get_window", "hann", 3)]
EDGE_REJECTIONS = {
    r"(flash_attention|fused_\w+): `": "the recorder's stand-in checks no shapes",
    "`sr` must be positive": "no signal has a rate of 0",
    r"send_\w+: `\w+_index` must lie in": "an edge needs a node",
}
EDGE_DIFFERENCES = {r"^nn.fused_layer_norm\(float32\[2, 3, 0\]": "`fused_layer_norm` of no features"}
