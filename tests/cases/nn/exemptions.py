"""What Paddle's recordings cannot check."""

UNCOMPARED = {
    "batch_norm.SavedMean": "uninitialised in inference",
    "batch_norm.SavedVariance": "uninitialised in inference",
    "batch_norm.ReserveSpace": "scratch space",
    "dropout.Mask": "uninitialised in inference",
    "rnn.Reserve": "scratch space",
    "rnn.DropoutState": "scratch space",
}
UNRECORDED = dict.fromkeys(("op.sync_batch_norm", "op.pad2d"), "Paddle 3 cannot run it on CPU; in test_registry.py")
UNRECORDED |= dict.fromkeys(
    ("op.linear_interp", "op.trilinear_interp", "op.bicubic_interp"), "Paddle 3 lacks it; in test_nn.py"
)
UNRECORDED["op.interp_antialias"] = "only PIR has it; in the programs of interpolate"
UNRECORDED["op.linear_v2"] = "only PIR has it; in a program"
UNRECORDED["nn.rms_norm"] = "Paddle cannot run it on CPU; in test_nn.py"
_INTERPOLATIONS = [
    f"{mode}_interp{v}" for mode in ("nearest", "linear", "bilinear", "trilinear", "bicubic") for v in ("", "_v2")
]
ADDITIONS = {
    f"{name}.{attribute}"
    for name in (*_INTERPOLATIONS, "interp_antialias")
    for attribute in ("size_one_takes_first", "scale_precision")
}
ADDITIONS |= {"hard_shrink.zero_at_threshold", "rrelu.Seed"}
