"""Fourier transforms, with the names, arguments and defaults of `paddle.fft`."""
