"""Sampling, regions and detection."""
