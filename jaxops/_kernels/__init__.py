"""Pallas kernels, imported only when one is asked for."""
