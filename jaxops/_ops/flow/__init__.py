"""Tensor arrays, and the ops that only passes make."""
