"""`jaxops port`, which rewrites Paddle source code. docs/architecture.md has the steps."""

try:
    import libcst  # noqa: F401
except ImportError as error:
    raise ImportError("jaxops port needs LibCST, which the extra `port` brings: pip install libcst") from error
