"""What the uses of a value say about it: whatever is given to `paddle.exp`, or is `unsqueeze`d, is a tensor."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import libcst as cst

from jaxops._port import syntax, tensors
from jaxops._port.analysis import kinds
from jaxops._port.analysis.bindings import Binding, Bindings
from jaxops._port.analysis.kinds import Kind, Type

_NUMPY_KEYWORDS = {"keepdims", "ddof", "out", "order", "copy", "kind", "initial", "where", "casting"}
_PADDLE_KEYWORDS = {"keepdim", "dim", "perm", "start_axis", "stop_axis", "descending", "unbiased", "num_or_sections"}


class _Clue(NamedTuple):
    possible: Kind = Kind.ANY
    hints_numpy: bool = False  # this counts only where nothing else tells a tensor from a NumPy array


class Evidence:
    def __init__(self, bindings: Bindings) -> None:
        self.bindings = bindings
        self.links: dict[Any, list[Any]] = {}  # what else is the same value, such as a parameter's arguments
        self.changes = 0
        self._clues: dict[Any, _Clue] = {}

    def observe(self, key: Any, possible: Kind) -> None:
        self._spread(key, _Clue(possible))

    def hint_numpy(self, key: Any) -> None:
        self._spread(key, _Clue(hints_numpy=True))

    def link(self, key: Any, source: Any) -> None:
        """From now on, and for what is known already, `source` shares the evidence of `key`."""
        self.links.setdefault(key, []).append(source)
        self._spread(source, self._clues.get(key, _Clue()))

    def applied(self, key: Any, given: Type, is_presumed: bool = False) -> Type:
        """Where the evidence contradicts `given`, it wins only over a presumption."""
        clue = self._clues.get(key)
        if clue is None:
            return given
        left = given.kinds & clue.possible or (clue.possible if is_presumed else Kind.NONE) or given.kinds
        if Kind.ARRAYS in left and clue.hints_numpy:
            left &= ~Kind.TENSOR
        return kinds.narrowed(given, left)

    def _spread(self, key: Any, clue: _Clue) -> None:
        pending = [(key, clue)]
        while pending:
            key, clue = pending.pop()
            known = self._clues.get(key, _Clue())
            both = _Clue(known.possible & clue.possible, known.hints_numpy or clue.hints_numpy)
            if both != known:
                self._clues[key] = both
                self.changes += 1
                pending += [(source, clue) for source in self.links.get(key, ())]
                pending += self._sources(key, clue)

    def _sources(self, key: Any, clue: _Clue) -> Iterator[tuple[Any, _Clue]]:
        """What `key` is computed from, each with what follows for it."""
        # No NumPy array goes into making a tensor.
        family = clue._replace(possible=clue.possible | ~Kind.NUMPY) if clue.possible & Kind.TENSOR else _Clue()
        match key:
            case Binding(test=None):
                yield from ((source, clue) for source in key.merged)
                if key.value:
                    yield (self._unpacked(key), family) if key.path else (key.value, clue)
            case cst.Name() if key in self.bindings.of:
                yield self.bindings.of[key], clue
            case cst.Subscript() if not isinstance(syntax.literal(syntax.indices(key)[0]), str):
                yield key.value, family
            case cst.BinaryOperation():
                yield from ((key.left, family), (key.right, family))
            case cst.AugAssign():
                yield from ((key.target, family), (key.value, family))
            case cst.Comparison(comparisons=[cst.ComparisonTarget(comparator=right)]):
                yield from ((key.left, family), (right, family))
            case cst.UnaryOperation():
                yield key.expression, family
            case cst.IfExp():
                yield from ((key.body, clue), (key.orelse, clue))
            case cst.Call(func=cst.Attribute(value=receiver)) if tensors.function_of(syntax.method_name(key)):
                if syntax.method_name(key) != "tolist":
                    yield receiver, family

    def _unpacked(self, binding: Binding) -> Any:
        """What it is an item of, seen through `zip` and `enumerate`."""
        value, path = binding.value, binding.path
        builtin = self.bindings.builtin(value.func) if isinstance(value, cst.Call) and len(path) > 1 else ""
        sources = {"zip": [], "enumerate": [None]}.get(builtin)
        given = [] if sources is None else [*sources, *syntax.positional(value)]
        return given[path[1]] if given and 0 <= path[1] < len(given) else value


def callers_of(call: cst.Call, types: dict[Any, Type], bindings: Bindings, has_rivals: bool) -> Kind:
    """The kinds of value that have the method and take these arguments."""
    method, given, keywords = syntax.method_name(call), syntax.positional(call), syntax.keywords(call)
    owners, first = tensors.owners(method, has_rivals), types[given[0]] if given else kinds.NOTHING
    if not owners & Kind.TENSOR:
        return owners
    has_paddle_dtype = any(bindings.imported.get(x, "").startswith("paddle.") for x in given)
    if keywords.keys() & _NUMPY_KEYWORDS or (method == "transpose" and len(given) > 2):
        return owners & ~Kind.TENSOR
    if keywords.keys() & _PADDLE_KEYWORDS or has_paddle_dtype:
        return Kind.TENSOR
    match method:
        case "split" if not call.args or first.kinds == Kind.TEXT or keywords.keys() & {"sep", "maxsplit"}:
            return Kind.TEXT | Kind.OTHER
        case "split" if "axis" in keywords or first.is_only(Kind.NUMBER | Kind.SEQUENCES | Kind.TENSOR):
            return Kind.TENSOR
        case "flatten" if first.kinds == Kind.NUMBER or len(given) > 1:
            return Kind.TENSOR
        case "reshape" if given and 0 in map(syntax.literal, syntax.elements(given[0]) or ()):
            return Kind.TENSOR if -1 in map(syntax.literal, syntax.elements(given[0]) or ()) else owners
        case "repeat" if "axis" in keywords:
            return Kind.NUMPY
        case "sort" if keywords.keys() & {"key", "reverse"}:
            return Kind.LIST
    function = tensors.function_of(method)
    return owners if not function or _may_take(function, call, types) else owners & ~Kind.TENSOR


def _may_take(function: Any, call: cst.Call, types: dict[Any, Type]) -> bool:
    """A logger's `log(text)` and a block's `norm(x)` are no methods of a tensor."""
    bound = function.bind([cst.Arg(call.func), *call.args])
    if not call.args:
        return all(
            function.parameters[name].default is not function.signature.empty for name in function.positional[1:]
        )
    for name, value in bound.items():
        annotation, given = function.annotation(name), types[value]
        if (
            value is not call.func
            and given.kinds == Kind.TEXT
            and not any(w in annotation for w in ("str", "DType", "Lit"))
        ):
            return False
    is_unary = len(function.parameters) == 1
    return not (is_unary and syntax.positional(call)) and not (function.name == "norm" and _is_tensor(bound, types))


def _is_tensor(bound: dict[str, Any], types: dict[Any, Type]) -> bool:
    return "p" in bound and types[bound["p"]].kinds == Kind.TENSOR
