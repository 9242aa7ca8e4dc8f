"""Loaded models: the pipelines from a file to a running function, and the class that users hold."""
