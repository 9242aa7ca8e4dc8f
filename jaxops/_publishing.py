"""Has `help` and `pickle` name each public function by its public module."""

import inspect
from typing import Any


def publish(namespace: dict[str, Any]) -> None:
    """For the `globals()` of a public module. A function that two modules offer goes by the first."""
    for name, value in namespace.items():
        is_ours = (inspect.isfunction(value) or inspect.isclass(value)) and value.__module__.startswith("jaxops._")
        if is_ours and name == value.__name__ and not name.startswith("_"):
            value.__module__ = namespace["__name__"]
