"""Small Paddle programs, as source text. Real Paddle exports and runs them, and jaxops must agree.

Each is the body of a `forward(self, x)`, where `x` is float32 of shape (rows, 3). `self.fc` is a `Linear(3, 3)`,
`self.count` a buffer, and `tests/tools/oracle/export_programs.py` has the layers for images. This package
needs only the standard library, as it is read in Paddle's environment too.
"""
