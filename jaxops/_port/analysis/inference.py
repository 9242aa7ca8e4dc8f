"""The type of each expression in a file.

Types flow forward from where values are made, through calls and `self`'s attributes, and evidence flows back from
where they are used. Each round starts from what the last one found, and what is not known after the last is `ANYTHING`.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from typing import Any

import libcst as cst

from jaxops._port import layers, library, syntax, tensors
from jaxops._port.analysis import kinds, python_types, results
from jaxops._port.analysis.annotations import type_named
from jaxops._port.analysis.bindings import EACH, Binding, Bindings, Scope
from jaxops._port.analysis.classes import Classes
from jaxops._port.analysis.evidence import Evidence, callers_of
from jaxops._port.analysis.kinds import ANYTHING, NOTHING, Dtype, Kind, Type

_ROUNDS = 6
_MAKES_NUMPY = ("numpy", "cv2", "scipy", "skimage", "librosa", "jax", "jaxops")
_PASSES_VALUES = {"copy", "functools", "itertools", "operator", "pickle", "random", "typing", "queue"}
_Facts = dict[Any, Type]


class Inference:
    def __init__(self, bindings: Bindings, tree: syntax.Tree, classes: Classes, has_rivals: bool) -> None:
        self.bindings, self.tree, self.classes, self.has_rivals = bindings, tree, classes, has_rivals
        self.types: _Facts = defaultdict(lambda: ANYTHING)
        self.callees: dict[cst.Call, Scope] = {}
        self.parameter_of: dict[cst.Arg, Binding] = {}  # in those calls
        self._evidence = Evidence(bindings)
        self._linked: set[Any] = set()
        self._known: _Facts = {}  # of parameters, results, attributes and what containers are filled with
        for _ in range(_ROUNDS):
            changes, self._found = self._evidence.changes, _Facts()
            for scope in bindings.scopes.values():
                self._sweep(scope)
            if self._found == self._known and self._evidence.changes == changes:
                break
            self._known = self._found

    def receivers(self, call: cst.Call) -> Kind:
        """The kinds of value on which this method call could run."""
        func: Any = call.func
        given = self.types[func.value]
        if func.value in self.bindings.imported or given.instance_of or given.scope or given.kinds == Kind.OTHER:
            return Kind.OTHER
        owners = callers_of(call, self.types, self.bindings, self.has_rivals)
        if func.attr.value in self.classes.method_names and not owners & Kind.NUMPY:
            owners |= Kind.OTHER
        if (
            isinstance(func.value, cst.BinaryOperation | cst.Comparison)
            and owners & Kind.TENSOR
            and not self.has_rivals
        ):
            owners &= ~Kind.OTHER  # what else is computed with operators has few such methods
        return given.kinds & owners or owners  # an annotation may be wrong

    def is_attribute(self, owner: Scope, name: str) -> bool:
        """Whether the file assigns it on instances of this class."""
        return (self.classes.family(owner), name) in self._known

    def _sweep(self, scope: Scope) -> None:
        for step in scope.steps if scope.has_loop else ():
            self.types[step] = NOTHING
        for is_last in [False, True] if scope.has_loop else [True]:  # a loop's second turn sees what its first assigned
            found, self._found = self._found, self._found if is_last else {}
            for step in scope.steps:
                is_presumed = isinstance(step, Binding) and isinstance(step.node, cst.Param)
                given = self._binding(step) if isinstance(step, Binding) else self._expression(step)
                self.types[step] = self._evidence.applied(step, given, is_presumed)
            self._found = found
        self._record(scope, kinds.joined(self.types[value] for value in scope.returns))

    def _record(self, key: Any, given: Type) -> None:
        self._found[key] = kinds.join(self._found.get(key, NOTHING), given)

    def _link(self, key: Any, source: Any) -> None:
        if (key, source) not in self._linked:
            self._linked.add((key, source))
            self._evidence.link(key, source)

    def _binding(self, binding: Binding) -> Type:
        node, value = binding.node, binding.value
        if isinstance(node, cst.Param):
            return self._parameter(binding, node)
        if isinstance(node, cst.FunctionDef | cst.ClassDef):
            return Type(Kind.OTHER, scope=self.bindings.scopes[node])
        if binding.test:
            return self._tested(self.types[binding.merged[0]], *binding.test)
        if node is None:
            return kinds.joined(self.types[source] for source in binding.merged)
        if isinstance(value, cst.AugAssign):
            return self._operation(value.operator, value.target, value.value)
        found = self.types[value] if value else kinds.OBJECT if binding.imported else ANYTHING
        for place in binding.path:
            is_key = found.kinds == Kind.DICT
            found = python_types.KEY if is_key else kinds.item_of(found, None if place == EACH else place)
        return self._filled(found, (binding.scope, binding.name))

    def _filled(self, given: Type, key: Any) -> Type:
        """A list or dict, with what is put into it later."""
        if not given.is_only(Kind.LIST | Kind.DICT) or not given.item:
            return given
        later = self._known.get(("items", key), NOTHING if self._known else ANYTHING)
        return given._replace(item=kinds.join(given.item, later), parts=None if later.kinds else given.parts)

    def _parameter(self, binding: Binding, node: cst.Param) -> Type:
        scope = binding.scope
        if (owner := self.classes.owner_of(scope)) and binding is next(iter(scope.parameters.values())):
            return Type(Kind.OTHER, instance_of=owner)
        presumed = kinds.LAYER_INPUT if self.classes.is_forward(scope) else ANYTHING
        if node.star:
            return Type(Kind.TUPLE if node.star == "*" else Kind.DICT, item=presumed)
        annotated = type_named(self.bindings, node.annotation.annotation) if node.annotation else ANYTHING
        default, passed = self.types[node.default] if node.default else NOTHING, self._known.get(binding, NOTHING)
        if annotated.kinds != Kind.ANY:
            return passed if passed.kinds == annotated.kinds else annotated
        if passed.kinds and passed.kinds & Kind.ARRAYS != Kind.ARRAYS:
            return kinds.join(passed, default)
        return default if default.kinds == Kind.TEXT else presumed

    def _tested(self, given: Type, test: cst.Call, holds: bool) -> Type:
        is_ours = self.bindings.imported.get(test.func, "").startswith("jaxops")
        named = type_named(self.bindings, test.args[1].value) if len(test.args) > 1 else kinds.ANY_TENSOR
        if named.kinds == Kind.ANY:
            return given
        if holds:
            return kinds.narrowed(given, named.kinds)
        return kinds.narrowed(
            given, given.kinds & ~(named.kinds & ~Kind.NUMBER) or (Kind.NUMPY if is_ours else given.kinds)
        )

    def _expression(self, node: cst.CSTNode) -> Type:
        if handler := getattr(self, f"_of_{type(node).__name__}", None):
            return handler(node)
        return python_types.of_display(node, self.types)

    def _of_Name(self, node: cst.Name) -> Type:
        if node in self.bindings.imported:
            return self._imported(self.bindings.imported[node])
        if node in self.bindings.of:
            return self.types[self.bindings.of[node]]
        return {"None": NOTHING, "True": kinds.TRUTH, "False": kinds.TRUTH}.get(node.value, ANYTHING)

    def _imported(self, name: str) -> Type:
        if name.rpartition(".")[2] in ("pi", "e", "inf", "nan"):
            return Type(Kind.NUMBER, Dtype.FLOAT)
        return Type(Kind.OTHER, result=kinds.ANY_TENSOR if library.function_for(name) else None)

    def _of_Attribute(self, node: cst.Attribute) -> Type:
        if node in self.bindings.imported:
            return self._imported(self.bindings.imported[node])
        given, name = self.types[node.value], node.attr.value
        owner = given.instance_of or given.scope
        if owner and owner.is_class:
            return self._member(node, owner, name)
        if name in ("shape", "ndim", "dtype", "T"):
            self._evidence.observe(node.value, Kind.ARRAYS)
            return {"shape": kinds.SHAPE, "ndim": kinds.SIZE, "dtype": kinds.OBJECT}.get(name, given)
        if name == "stop_gradient":
            self._evidence.observe(node.value, Kind.TENSOR)
        if given.is_only(Kind.ARRAYS) and name in ("size", "data", "mT"):
            return kinds.SIZE if name == "size" else given
        if given.parts and name in ("values", "indices"):
            return given.parts[-(name == "indices")]
        return ANYTHING

    def _member(self, node: cst.Attribute, owner: Scope, name: str) -> Type:
        if method := self.classes.method(owner, name):
            is_property = any("property" in syntax.code(x.decorator) for x in method.node.decorators)
            return self._known.get(method, ANYTHING) if is_property else Type(Kind.OTHER, scope=method)
        key = (self.classes.family(owner), name)
        self._link(node, key)
        if isinstance(target := self.tree.parents[node], cst.AssignTarget):
            value = self.tree.parents[target].value
            self._record(key, self.types[value])
            self._link(key, value)
        elif self.tree.is_target(node):
            self._record(key, self.types[target.value] if isinstance(target, cst.AugAssign) else ANYTHING)
        found = self._known.get(key, NOTHING)
        return self._evidence.applied(key, self._filled(found, key) if found.kinds else ANYTHING)

    def _container_key(self, node: cst.CSTNode) -> Any:
        if isinstance(node, cst.Attribute) and (owner := self.types[node.value].instance_of):
            return "items", (self.classes.family(owner), node.attr.value)
        binding = self.bindings.of.get(node)
        return binding and ("items", (binding.scope, binding.name))

    def _of_Subscript(self, node: cst.Subscript) -> Type:
        given, parts = self.types[node.value], syntax.indices(node)
        first = parts[0]
        if isinstance(target := self.tree.parents[node], cst.AssignTarget | cst.AugAssign) and target.target is node:
            value = (target if isinstance(target, cst.AugAssign) else self.tree.parents[target]).value
            self._record(self._container_key(node.value), self.types[value])
        if isinstance(first, cst.Slice) and len(parts) == 1:
            self._evidence.observe(node.value, Kind.ARRAYS | Kind.SEQUENCES | Kind.TEXT)
            return given._replace(parts=None)
        index = self.types[first] if len(parts) == 1 else NOTHING
        if len(parts) > 1 or isinstance(first, cst.Ellipsis) or syntax.literal(first) is None:
            is_key = not any(isinstance(x, cst.Slice | cst.Ellipsis) or syntax.literal(x) is None for x in parts)
            self._evidence.observe(node.value, Kind.ARRAYS | Kind.DICT if is_key else Kind.ARRAYS)
            if given.kinds & Kind.ARRAYS:
                return Type(given.kinds & Kind.ARRAYS, given.dtypes, given.is_size)
        elif index.kinds == Kind.TEXT:
            self._evidence.observe(node.value, Kind.DICT)
        elif index.is_only(Kind.ARRAYS) and index.dtypes == Dtype.BOOL:
            self._evidence.observe(node.value, Kind.TENSOR if index.kinds == Kind.TENSOR else Kind.ARRAYS)
        place = syntax.literal(first)
        found = kinds.item_of(given, place if type(place) is int else None)
        return found if found.kinds or not given.kinds else ANYTHING

    def _operation(self, operator: cst.CSTNode, left: cst.CSTNode, right: cst.CSTNode) -> Type:
        for side, other in ((left, right), (right, left)):
            if self.types[other].kinds == Kind.TENSOR and not isinstance(
                operator, cst.In | cst.NotIn | cst.Is | cst.IsNot
            ):
                self._evidence.observe(side, ~Kind.NUMPY)
        return results.of_operator(operator, self.types[left], self.types[right])

    def _of_BinaryOperation(self, node: cst.BinaryOperation) -> Type:
        return self._operation(node.operator, node.left, node.right)

    def _of_Comparison(self, node: cst.Comparison) -> Type:
        return self._operation(node.comparisons[0].operator, node.left, node.comparisons[0].comparator)

    def _of_Lambda(self, node: cst.Lambda) -> Type:
        return Type(Kind.OTHER, scope=self.bindings.scopes[node])

    def _of_Call(self, node: cst.Call) -> Type:
        callee = self.types[node.func]
        if name := self.bindings.imported.get(node.func):
            return self._imported_call(node, name)
        if builtin := self.bindings.builtin(node.func):
            if builtin == "super" and (owner := self.classes.owner_of(self.bindings.scope_of[node])):
                return Type(Kind.OTHER, instance_of=next(iter(self.classes.bases[owner]), None))
            return python_types.of_builtin(builtin, node, self.types)
        if callee.scope or callee.instance_of:
            return self._own_call(node, callee)
        if isinstance(node.func, cst.Attribute) and not self.types[node.func.value].instance_of:
            return self._method_call(node, node.func.value, node.func.attr.value)
        return callee.result or ANYTHING

    def _imported_call(self, node: cst.Call, name: str) -> Type:
        package, given = name.partition(".")[0], syntax.positional(node)
        if package == "paddle":
            if function := library.function_for(name) or library.function_for(name.removesuffix("_")):
                return self._library_call(function, node.args)
            if name.startswith("paddle.nn.") and not name.endswith(("List", "Dict")):
                layer = layers.layer(layers.class_name(name))
                return kinds.LAYER._replace(copies=bool(layer and tensors.copies(layer.function.name)))
            if library.DIRECT_OP.fullmatch(name):
                return Type(Kind.TENSOR | Kind.TUPLE, item=kinds.ANY_TENSOR)
            if tensors.CLASSES.fullmatch(name):
                return kinds.ANY_TENSOR
            return kinds.OBJECT if name.rpartition(".")[2][0].isupper() else ANYTHING
        if package in _MAKES_NUMPY:
            for argument in given if package != "jaxops" and not name.endswith("array") else ():
                for value in syntax.elements(argument) or [argument]:
                    self._evidence.hint_numpy(value)
            return kinds.ANY_NUMPY
        if package == "copy" and given:
            return self.types[given[0]]
        if package == "torch" or (package in sys.stdlib_module_names and package not in _PASSES_VALUES):
            is_dict = name.lower().endswith("dict")
            return Type(Kind.DICT if is_dict else {"math": Kind.NUMBER, "torch": Kind.OTHER}.get(package, ~Kind.TENSOR))
        return ANYTHING

    def _library_call(self, function: library.Function, arguments: Any) -> Type:
        given = function.bind(arguments)
        for name, argument in zip(function.places(arguments), arguments):
            annotation, value = function.annotation(name) if name else "", argument.value
            if function.name in ("to_tensor", "assign", "is_tensor"):
                if function.name == "to_tensor" and name == "data":
                    self._evidence.hint_numpy(value)
            elif annotation.startswith("Sequence[ArrayLike]"):
                for item in syntax.elements(value) or ():
                    self._evidence.observe(item, Kind.TENSOR)
                self._evidence.observe(value, ~Kind.NUMPY)
            elif annotation in ("ArrayLike", "ArrayLike | None"):
                is_first = name == next(iter(function.parameters)) and name not in ("start", "mean")
                self._evidence.observe(value, Kind.TENSOR if is_first and not function.variadic else ~Kind.NUMPY)
        dtype = given.pop("dtype", None)
        dtypes = None if dtype is None or syntax.literal(dtype) is None else self.dtypes_named_by(dtype)
        return results.of_function(function, {name: self.types[value] for name, value in given.items()}, dtypes)

    def dtypes_named_by(self, node: cst.CSTNode) -> Dtype:
        if isinstance(node, cst.Attribute) and node.attr.value == "dtype":
            return self.types[node.value].dtypes
        name = self.bindings.imported.get(node) or self.bindings.builtin(node) or syntax.literal(node)
        return kinds.dtypes_named(str(name).rpartition(".")[2])

    def _method_call(self, node: cst.Call, receiver: cst.BaseExpression, method: str) -> Type:
        given, possible = self.types[receiver], self.receivers(node)
        if not given.kinds:
            return NOTHING
        if possible != Kind.OTHER:
            self._evidence.observe(receiver, possible if possible & Kind.ARRAYS else possible | Kind.OTHER)
        if method in ("append", "insert", "extend", "update", "setdefault") and node.args:
            added, adds_several = self.types[node.args[-1].value], method in ("extend", "update")
            self._record(self._container_key(receiver), kinds.item_of(added) if adds_several else added)
        if method == "astype" and node.args and self.bindings.imported.get(node.args[0].value, "").startswith("numpy"):
            self._evidence.hint_numpy(receiver)
        if not possible & Kind.TENSOR or method in ("numpy", "item", "tolist", "dim", "ndimension", "size"):
            return python_types.of_method(method, node, kinds.narrowed(given, possible))
        if possible & Kind.OTHER:
            return ANYTHING
        if method in ("astype", "to", "type_as", *tensors.CASTS):
            named = self.dtypes_named_by(node.args[0].value) if node.args else kinds.dtypes_named(method)
            return Type(possible, named, given.is_size and named == Dtype.INT)
        if (function := tensors.function_of(method)) and possible == Kind.TENSOR:
            return self._library_call(function, [cst.Arg(receiver), *node.args])
        if possible & ~Kind.ARRAYS:
            return ANYTHING
        return Type(possible, given.dtypes if method in tensors.MOVES else Dtype.ANY)

    def _own_call(self, node: cst.Call, callee: Type) -> Type:
        """Of a function, a class or an instance of one in this file."""
        function, is_class = callee.scope, False
        if function and function.is_class:
            function, is_class = self.classes.method(function, "__init__"), True
        elif owner := callee.instance_of:
            function = self.classes.method(owner, "__call__") or self.classes.method(owner, "forward")
        if function:
            self.callees[node] = function
            self._pass_arguments(node, function)
        if is_class:
            return Type(Kind.OTHER, instance_of=callee.scope)
        found = self._known.get(function, ANYTHING)
        return found if found.kinds else ANYTHING

    def _pass_arguments(self, node: cst.Call, function: Scope) -> None:
        named = {name: binding for name, binding in function.parameters.items() if not binding.node.star}
        is_unbound = isinstance(node.func, cst.Attribute) and self.types[node.func.value].scope
        skipped = bool(self.classes.owner_of(function)) and not is_unbound
        order = iter(
            [p.name.value for p in (*function.node.params.posonly_params, *function.node.params.params)][skipped:]
        )
        for argument in node.args:
            if argument.star:
                for binding in named.values():
                    self._record(binding, ANYTHING)
                return
            if parameter := named.pop(argument.keyword.value if argument.keyword else next(order, ""), None):
                self.parameter_of[argument] = parameter
                self._record(parameter, self.types[argument.value])
                self._link(parameter, argument.value)
