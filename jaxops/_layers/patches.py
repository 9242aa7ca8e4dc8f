"""Replaces attributes of Paddle's modules and classes for one thread. Any other thread gets what was there."""

import contextlib
import inspect
import threading
from collections.abc import Callable
from typing import Any

# Two threads that patched the same attribute could put back each other's replacements.
LOCK = threading.RLock()


class Patches(contextlib.ExitStack):
    """A context, at whose end each attribute is as it was."""

    def __init__(self) -> None:
        super().__init__()
        self.thread: int | None = threading.get_ident()  # None while the patches are paused
        self.enter_context(LOCK)

    def apply(self) -> bool:
        return self.thread == threading.get_ident()

    def replace(self, owner: Any, name: str, replacement: Callable[..., Any], missing: Any = None) -> None:
        """`replacement` gets the usual function, and then its arguments. `missing` stands for one that is not there."""
        found = vars(owner).get(name) or inspect.getattr_static(owner, name, missing)
        is_class_method = type(found).__name__ in ("classmethod", "classmethod_descriptor")
        usual = found.__func__ if isinstance(found, classmethod) else found

        def either(*arguments: Any, **options: Any) -> Any:
            return replacement(usual, *arguments, **options) if self.apply() else usual(*arguments, **options)

        self.set(owner, name, classmethod(either) if is_class_method else either)

    def add_global(self, names: dict[str, Any], name: str, replacement: Any, builtin: Any) -> None:
        """In front of a built-in function, for the module that has these `names`."""
        self.callback(names.pop, name)
        names[name] = lambda *arguments: (replacement if self.apply() else builtin)(*arguments)

    def set(self, owner: Any, name: str, value: Any) -> None:
        """For every thread."""
        own = vars(owner)
        self.callback(*((setattr, owner, name, own[name]) if name in own else (delattr, owner, name)))
        setattr(owner, name, value)
