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
