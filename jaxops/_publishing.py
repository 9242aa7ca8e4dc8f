"""Makes the functions of a public module ready for users."""

import inspect
from typing import Any

from jaxops._advice import missing_attribute
from jaxops._base.entry import entry_point


def publish(namespace: dict[str, Any]) -> None:
    """For the `globals()` of a public module. Each op gets its entry point, and a missing name some advice.

    `help` and `pickle` name each function by its public module. One that two modules offer goes by the first.
    """

    def missing(name: str) -> Any:
        raise missing_attribute(namespace["__name__"], name)

    namespace["__getattr__"] = missing  # set here, as a type checker that saw it would accept any name
    for name, value in namespace.items():
        if name.startswith("_") or not (inspect.isfunction(value) or inspect.isclass(value)):
            continue
        if inspect.isfunction(value) and _is_op(value):
            value = namespace[name] = entry_point(value)
        if value.__module__.startswith("jaxops._") and name == value.__name__:
            value.__module__ = namespace["__name__"]


def _is_op(function: Any) -> bool:
    return function.__module__.startswith("jaxops._ops.")
