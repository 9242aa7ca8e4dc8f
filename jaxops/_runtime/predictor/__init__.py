"""What `model.predictor()` runs: compiled segments, and what makes them fast on CPU."""
