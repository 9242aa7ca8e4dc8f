"""The typed graph of a loaded model, and a file for each pass over it."""
