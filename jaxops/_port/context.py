"""What a rule may ask about the file, and the notes that it leaves."""

import functools
from collections import defaultdict
from typing import Any, NamedTuple

import libcst as cst

from jaxops._port import library, syntax
from jaxops._port.analysis.bindings import Binding, Bindings, Scope
from jaxops._port.analysis.classes import Classes
from jaxops._port.analysis.inference import Inference
from jaxops._port.analysis.kinds import Kind
from jaxops._port.analysis.sharing import Sharing

_USUAL_NAMES = {"numpy": "np", "jax.numpy": "jnp"}


class Note(NamedTuple):
    node: Any
    text: str
    if_kept: bool = False  # only while the node is in the result, as a rule further out may drop it


class Context:
    def __init__(self, tree: syntax.Tree, bindings: Bindings) -> None:
        self.tree, self.parents, self.bindings = tree, tree.parents, bindings
        self._by_name: dict[str, list[Binding]] = {}
        for scope in bindings.scopes.values():
            for name, found in scope.bindings.items():
                self._by_name.setdefault(name, []).extend(found)
        packages = {binding.imported.partition(".")[0] for found in self._by_name.values() for binding in found}
        self.has_paddle, self._has_numpy = "paddle" in packages, "numpy" in packages
        self.classes = Classes(bindings)
        self.inference = Inference(bindings, tree, self.classes, "torch" in packages or not self.has_paddle)
        self.types = self.inference.types
        self.notes: list[Note] = []
        self.not_jittable: list[Note] = []
        self.modules: dict[str, str] = {}  # those that the new code uses, each with its name in this file
        self.declarations: dict[Any, dict[str, type]] = {}  # by function, the names that it must declare
        self.written: dict[Any, tuple[Any, Any]] = {}  # by in-place call, its receiver as it was and as it is now
        self.memo: dict[Any, dict[Any, int]] = defaultdict(dict)  # what rules have worked out, by question

    @functools.cached_property
    def memory(self) -> Sharing:
        return Sharing(self.inference, views=True)

    @functools.cached_property
    def identity(self) -> Sharing:
        return Sharing(self.inference, views=False)

    @functools.cached_property
    def kept_nodes(self) -> set[Any]:
        """All that stays in Paddle, with the layers that have parameters."""
        return {node for scope in self.classes.kept for node in syntax.walk(scope.node)}

    @functools.cached_property
    def names_left_to_paddle(self) -> set[str]:
        """Names such as `F` that must keep their meaning, for a use that is not ported."""
        return {
            syntax.root(node).value
            for node, name in self.bindings.imported.items()
            if library.is_paddle(name)
            and not isinstance(self.parents[node], cst.Attribute)
            and (node in self.kept_nodes or not (library.counterpart(name) or name in library.MODULES))
        }

    @functools.cached_property
    def _aliases(self) -> dict[str, str]:
        """The file's own names for jaxops' modules, such as `F`."""
        return {
            library.MODULES[first.imported]: name
            for name, (first, *others) in self._by_name.items()
            if library.MODULES.get(first.imported, "jaxops") != "jaxops"
            and not (others or first.scope.parent or name in self.names_left_to_paddle)
        }

    @functools.cached_property
    def families_with_mode(self) -> set[Scope | None]:
        """Those whose `training` the file uses, and None if it uses that of anything else."""
        flags = (x for x in self.parents if isinstance(x, cst.Attribute) and x.attr.value == "training")
        return {(owner := self.types[x.value].instance_of) and self.classes.family(owner) for x in flags}

    @functools.cached_property
    def numbers(self) -> set[Any]:
        return {syntax.literal(node) for node in self.parents if isinstance(node, cst.Integer | cst.UnaryOperation)}

    @functools.cached_property
    def _is_tensor_code(self) -> bool:
        calls = (node for node in self.bindings.time if syntax.method_name(node))
        return self.has_paddle or any(self.inference.receivers(call) == Kind.TENSOR for call in calls)

    def includes_tensor(self, possible: Kind) -> bool:
        """In a file with no sign of Paddle, only an array counts, and only if the file does not import NumPy."""
        is_array = not possible & ~Kind.ARRAYS and not self._has_numpy
        return bool(possible & Kind.TENSOR) and (is_array or self._is_tensor_code)

    def may_be_tensor(self, node: cst.CSTNode) -> bool:
        return self.includes_tensor(self.types[node].kinds)

    def is_tensor(self, node: cst.CSTNode) -> bool:
        return self.types[node].kinds == Kind.TENSOR

    def holds_values(self, node: cst.CSTNode) -> bool:
        """Whether it is a tensor, and not one of sizes."""
        return self.is_tensor(node) and not self.types[node].is_size

    def imported(self, node: cst.CSTNode) -> str:
        return self.bindings.imported.get(node, "")

    def import_named(self, name: str) -> str:
        """What a name stands for anywhere in the file, for one that stands in a string."""
        return next((binding.imported for binding in self._by_name.get(name, ()) if binding.imported), "")

    def builtin(self, node: cst.CSTNode) -> str:
        return self.bindings.builtin(node)

    def scope(self, node: cst.CSTNode) -> Scope:
        """Of an expression."""
        return self.bindings.scope_of[node]

    def note(self, node: cst.CSTNode, text: str) -> None:
        self.notes.append(Note(node, text))

    def note_if_kept(self, node: cst.CSTNode, text: str) -> None:
        self.notes.append(Note(node, text, if_kept=True))

    def not_under_jit(self, node: cst.CSTNode, text: str) -> None:
        self.not_jittable.append(Note(node, text))

    def unused_name(self, name: str) -> str:
        while name in self._by_name:
            name += "_"
        return name

    def name(self, path: str) -> Any:
        """An expression for a path such as "numpy.array" or "jaxops.nn.relu". The import is added later."""
        owner, _, member = path.rpartition(".")
        if alias := self._aliases.get(owner):
            return syntax.dotted(f"{alias}.{member}")
        module = "jax.numpy" if path.startswith("jax.numpy.") else path.partition(".")[0]
        if module not in self.modules:
            names = (_USUAL_NAMES.get(module, module), module.replace(".", "_"))
            free = (name for name in names if all(x.imported == module for x in self._by_name.get(name, ())))
            self.modules[module] = next(free, self.unused_name(names[1]))
        return syntax.dotted(self.modules[module] + path.removeprefix(module))

    def call(self, path: str, *arguments: Any) -> cst.Call:
        return syntax.call(self.name(path), *arguments)

    def python(self, builtin: str, *arguments: Any) -> cst.Call:
        """A call of one of Python's own functions, whose name the file may use for something else."""
        return syntax.call(
            self.name(f"builtins.{builtin}") if builtin in self._by_name else cst.Name(builtin), *arguments
        )
