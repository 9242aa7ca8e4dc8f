"""Regions and detection, with the names, arguments and defaults of `paddle.vision.ops`."""
