"""Paddle's files: finding, reading and writing them."""
