"""A file's classes: their methods, which are layers, and which of those have parameters."""

import re
from typing import Any

import libcst as cst

from jaxops._port import layers, syntax
from jaxops._port.analysis.bindings import Bindings, Scope

_MAKES_PARAMETERS = re.compile(r"paddle\.(.*\.)?(ParamAttr|create_parameter|[A-Za-z]*(Linear|Conv\w+|Embedding))")
_LAYER_OR_ITS_PART = re.compile(r"paddle\.nn\.((\w+\.)*[A-Z]\w+|(init|initializer|utils)\..*)")
_PARAMETER_METHODS = re.compile(
    r"(create|add|register)_parameter|(named_)?(parameters|sublayers)|add_sublayer|(set_)?state_dict"
)


class Classes:
    def __init__(self, bindings: Bindings) -> None:
        self.bindings = bindings
        scopes = [scope for scope in bindings.scopes.values() if scope.is_class]
        self.bases = {scope: list(filter(None, (self.defined(x.value) for x in scope.node.bases))) for scope in scopes}
        self.method_names = {name for scope in scopes for name in scope.bindings}
        self._lineages: dict[Scope, list[Scope]] = {}
        for scope in scopes:
            inherited = (other for base in self.bases[scope] for other in self._lineages.get(base, ()))
            self._lineages[scope] = list(dict.fromkeys([scope, *inherited]))
        self.with_parameters = self._with_parameters()
        self.kept = {x for x in scopes if x in self.with_parameters and self.is_layer(x)}  # these stay in Paddle

    def defined(self, node: cst.CSTNode) -> Scope | None:
        """The class or function in this file that a name stands for."""
        binding = self.bindings.of.get(node)
        while binding and binding.node is None and binding.merged:
            earlier = binding.merged[0]
            binding = earlier if earlier.time < binding.time or binding.is_outer else None  # or a loop leads back here
        is_definition = binding and isinstance(binding.node, cst.ClassDef | cst.FunctionDef)
        return self.bindings.scopes[binding.node] if binding and is_definition else None

    def imported_bases(self, scope: Scope) -> list[str]:
        named = (self.bindings.imported.get(base.value) for owner in self._lineages[scope] for base in owner.node.bases)
        return list(filter(None, named))

    def is_layer(self, scope: Scope) -> bool:
        """A class with a `forward` and a base from another file is taken for one."""
        bases = self.imported_bases(scope)
        is_paddles = any(layers.BASE.fullmatch(name) or layers.class_name(name) for name in bases)
        is_others = any(not name.startswith(("torch.", "abc.")) for name in bases)
        return is_paddles or (is_others and self.method(scope, "forward") is not None)

    def inherited_layer(self, scope: Scope) -> layers.Layer | None:
        """The layer without parameters that is the class's one base, and that its `__init__` sets up."""
        names = [layers.class_name(self.bindings.imported.get(base.value, "")) for base in scope.node.bases]
        return layers.layer(names[0]) if len(names) == 1 and names[0] and "__init__" in scope.bindings else None

    def family(self, scope: Scope) -> Scope:
        """The same for a class and its bases, which share attributes."""
        return self._lineages[scope][-1]

    def method(self, scope: Scope, name: str) -> Scope | None:
        found = (binding.node for owner in self._lineages[scope] for binding in owner.bindings.get(name, ()))
        return next((self.bindings.scopes[node] for node in found if isinstance(node, cst.FunctionDef)), None)

    def owner_of(self, function: Scope) -> Scope | None:
        """The class of a method that takes `self`."""
        is_method = isinstance(function.node, cst.FunctionDef) and function.parent and function.parent.is_class
        is_static = is_method and any(
            self.bindings.builtin(x.decorator) == "staticmethod" for x in function.node.decorators
        )
        return function.parent if is_method and not is_static else None

    def is_forward(self, function: Scope) -> bool:
        owner = self.owner_of(function)
        return bool(owner and function.node.name.value == "forward" and self.is_layer(owner))

    def _with_parameters(self) -> set[Scope]:
        """Classes and functions that make parameters, or that use a class or a function of this file which does."""
        users: dict[Any, list[Scope]] = {}
        pending = []
        for scope in self.bindings.scopes.values():
            makes_any = scope.is_class and self._needs_base(scope)
            for step in scope.steps:
                makes_any |= self._makes_parameters(step)
                if isinstance(step, cst.Call) and (used := self.defined(step.func)):
                    users.setdefault(used, []).append(scope)
            for used in self.bases.get(scope, ()):
                users.setdefault(used, []).append(scope)
            if scope.parent and scope.parent.parent:
                users.setdefault(scope, []).append(scope.parent)
            pending += [scope] * makes_any
        found = set(pending)
        while pending:
            new = [user for user in dict.fromkeys(users.get(pending.pop(), ())) if user not in found]
            found.update(new)
            pending += new
        return found

    def _makes_parameters(self, step: Any) -> bool:
        if not isinstance(step, cst.Call):
            return False
        name, method = self.bindings.imported.get(step.func, ""), syntax.method_name(step)
        may_be_layer = _LAYER_OR_ITS_PART.fullmatch(name) and not layers.is_parameter_free(name)
        if may_be_layer or _MAKES_PARAMETERS.fullmatch(name):
            return True
        return bool(_PARAMETER_METHODS.fullmatch(method)) and syntax.code(step.func) == f"self.{method}"

    def _needs_base(self, scope: Scope) -> bool:
        """A subclass of `nn.Conv2D` or `nn.Sequential` needs that class. One of `nn.L1Loss` needs only its function."""
        named = (self.bindings.imported.get(base.value, "") for base in scope.node.bases)
        built_on = [name for name in named if name.startswith("paddle.nn.") and not layers.BASE.fullmatch(name)]
        return bool(built_on) and not self.inherited_layer(scope)
