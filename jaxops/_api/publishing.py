"""Makes the functions of a public module ready for users."""

import inspect
from collections.abc import Callable
from typing import Any

from jaxops._api.advice import missing_attribute
from jaxops._base.declare import function_traits
from jaxops._base.entry import entry_point
from jaxops._base.traits import TakesAnyValue


def publish(namespace: dict[str, Any]) -> None:
    """For the `globals()` of a public module. Each op gets its entry point, and a missing name gets advice."""

    def missing(name: str) -> Any:
        raise missing_attribute(namespace["__name__"], name)

    namespace["__getattr__"] = missing  # set here, as a type checker that saw it would accept any name
    for name, function in namespace.items():
        if name.startswith("_") or not inspect.isfunction(function):
            continue
        if _needs_entry_point(function):
            function = namespace[name] = entry_point(function)
        # `pickle` finds a function in the module that it names, and only the public one holds the entry point.
        if function.__module__.startswith("jaxops._") and name == function.__name__:
            function.__module__ = namespace["__name__"]


def _needs_entry_point(function: Callable[..., Any]) -> bool:
    takes_any_value = any(isinstance(trait, TakesAnyValue) for trait in function_traits(function))
    return function.__module__.startswith("jaxops._ops.") and not takes_any_value
