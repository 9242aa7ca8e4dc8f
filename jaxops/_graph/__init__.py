"""The typed graph of a loaded model, and the passes over it."""
