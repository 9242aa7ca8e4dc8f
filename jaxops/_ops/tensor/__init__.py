"""Ops that make, reshape, index and search arrays."""
