"""The exceptions that jaxops raises. Each is also a `ValueError`, a `TypeError` or an `IndexError`."""

from typing import Any as _Any


class InputError(Exception):
    """A function's argument breaks a rule. The message names the function, the rule and the value."""


class ArgumentError(InputError, ValueError):
    """An argument has the wrong shape or value."""


class ArgumentTypeError(InputError, TypeError):
    """An argument has the wrong type or dtype."""


class ArgumentIndexError(InputError, IndexError):
    """An index of `jaxops.at` is out of range."""


class TracedValueError(ArgumentTypeError):
    """An argument decides a shape, and so must be known while tracing, but it is traced."""


class SymbolicSizeError(ArgumentError):
    """Symbolic sizes did not pass a check. `constraint` is what would have to hold: (left, relation, right)."""

    def __init__(self, message: str, constraint: tuple[_Any, ...] = ()) -> None:
        super().__init__(message)
        self.constraint = constraint


class NodeError(ValueError):
    """A node of a model's graph cannot run in this way, or on these inputs."""


class NodeInputError(NodeError, TypeError):
    """A node's op rejected its inputs. The message opens with the node, and `__cause__` is the op's own error."""


class DynamicShapeError(NodeError):
    """A node's shapes depend on values, so `apply` cannot run it. `model.predictor()` can."""

    def __init__(self, message: str, node_id: str = "", explanation: str = "") -> None:
        super().__init__(message)
        self.node_id, self.explanation = node_id, explanation


class UnreadableFileError(ValueError):
    """A file is damaged, or is not of the expected format. The message names it."""


class UnsupportedModelError(ValueError):
    """A model uses ops or attributes that jaxops lacks. The message lists them all."""


class CheckpointMismatchError(ValueError):
    """No part of a checkpoint fits the export, or several do."""


class LayerExportError(ValueError):
    """A layer can be neither exported nor recorded. The message names the line of the layer's code."""


class ValueReadError(ValueError, TypeError):
    """A layer's Python needs a tensor's value, and so runs only outside `jit`. The message names the line."""


class PortError(ValueError):
    """`jaxops port` cannot read a file as Python code or as a notebook."""
