"""Arithmetic, logic, reductions, linear algebra and signals."""
