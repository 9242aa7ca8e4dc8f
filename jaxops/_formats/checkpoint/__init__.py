"""Training checkpoints: reading, writing, and matching them to an export."""
