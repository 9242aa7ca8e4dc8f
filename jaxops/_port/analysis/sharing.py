"""Who else would see a write to a tensor. No one does only if it is shown to be new, and nothing else holds it then."""

import bisect
import math
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import libcst as cst

from jaxops._port import syntax
from jaxops._port.analysis.bindings import Binding, Scope
from jaxops._port.analysis.inference import Inference
from jaxops._port.analysis.origins import UNKNOWN, Origin, Origins, Summary, Value
from jaxops._port.analysis.reaching import reached

_ROUNDS = 4  # each follows calls of the file's functions one level deeper
_STATEMENTS = (cst.BaseStatement, cst.BaseSmallStatement)
_KEEP_NO_RESULT = ("staticmethod", "classmethod", "no_grad")  # decorators


class Holder(NamedTuple):
    """What has a tensor from one time until another. Times compare only within a scope."""

    who: str
    scope: Scope
    first: float
    last: float = math.inf


class Sharing:
    """With `views`, tensors that share memory count as one."""

    def __init__(self, inference: Inference, views: bool) -> None:
        self.inference, self.bindings, self.tree = inference, inference.bindings, inference.tree
        calls = (x for x in self.bindings.time if x in inference.callees or self._may_write(x))
        self._times_of_calls = sorted(self.bindings.time[call] for call in calls)
        self._is_read: dict[Binding, int] = {}
        self._definitions = Counter(x.node.name.value for x in self.bindings.scopes.values() if _is_method(x))
        summaries: dict[Scope, Summary] = {}
        for _ in range(_ROUNDS):
            self._origins = Origins(inference, views, summaries)
            self._find_holders()
            earlier, summaries = summaries, {x: self._summary(x) for x in set(inference.callees.values())}
            if summaries == earlier:
                break

    def witness(self, node: cst.CSTNode) -> str:
        """Who may see a change that is made through this expression, or ""."""
        origins, scope = self._origins.of(node).own, self.bindings.scope_of[node]
        if outsiders := [origin.outsider for origin in origins if origin.outsider]:
            return min(outsiders)
        binding = self.bindings.of.get(node)
        if binding and binding.is_outer and not binding.scope.parent:
            return "a file that imports it"
        now = self._time_of_write(node)
        seeing = [
            holder
            for origin in origins
            for holder, is_old in self._holders.get(origin.site, ())
            if not (binding and (holder.who, holder.scope) == (f"`{binding.name}`", binding.scope))  # it is assigned
            and (holder.scope is not scope or self._holds_at(holder, is_old, origin, node, now))
        ]
        return min(seeing, key=lambda holder: (holder.first, holder.who)).who if seeing else ""

    def _holds_at(self, holder: Holder, is_old: bool, origin: Origin, node: cst.CSTNode, now: int) -> bool:
        if holder.last != math.inf:
            return is_old == origin.is_old and holder.first < now < holder.last
        if is_old and not origin.is_old:
            return False
        made = self.bindings.time_of(origin.site)
        loops = filter(None, map(self.bindings.loop_of.get, self.tree.ancestors(node)))
        from_an_earlier_turn = any(x.contains(holder.first) and (origin.is_old or not x.contains(made)) for x in loops)
        return holder.first < now or from_an_earlier_turn

    def _time_of_write(self, node: cst.CSTNode) -> int:
        """That is after its indices or its arguments are computed."""
        while isinstance(parent := self.tree.parents[node], cst.Subscript | cst.Attribute | cst.Arg):
            node = parent
        return self.bindings.time[parent if isinstance(parent, cst.Call) else node]

    def _may_write(self, node: cst.CSTNode) -> bool:
        if not isinstance(node, cst.Call):
            return False
        name = self.bindings.imported.get(node.func) or syntax.method_name(node)
        return name.endswith(("_", "assign", "increment", "set_value")) or "out" in syntax.keywords(node)

    def _find_holders(self) -> None:
        self._holders: dict[Any, set[tuple[Holder, bool]]] = defaultdict(set)  # by site, and if of an earlier turn
        for scope in self.bindings.scopes.values():
            for step in scope.steps:
                if step in self._origins.kept:
                    value, who = self._origins.kept[step]
                    self._hold(value, Holder(who, scope, self.bindings.time_of(step)))
                holder = self._name(step) if isinstance(step, Binding) else self._operand(step, scope)
                if holder and holder.last > holder.first:
                    self._hold(self._origins.of(step), holder)
            for result in scope.returns:
                is_finally_next = any(getattr(outer, "finalbody", None) for outer in self.tree.ancestors(result))
                first = self.bindings.time[result] if is_finally_next else math.inf
                self._hold(self._origins.of(result), Holder(UNKNOWN, scope, first))

    def _hold(self, value: Value, holder: Holder) -> None:
        for origin in value.reach:
            self._holders[origin.site].add((holder, origin.is_old))

    def _name(self, binding: Binding) -> Holder | None:
        """A binding holds its tensor until it is last read, or until it is merged into another."""
        if binding.is_outer:
            return None
        last: float = binding.time
        for read in binding.reads:
            again = [loop.end + 1 for loop in self.bindings.loops[read] if loop.start >= binding.time]
            is_renewed = bool(again) and binding in self.bindings.loop_of  # by the loop that it heads
            last = max(last, self.bindings.time[read], *again[is_renewed:])
        for later in filter(self._is_used, binding.feeds):
            is_next_turn = later in self.bindings.loop_of and later.time <= binding.time
            end = self.bindings.loop_of[later].end + 1 if is_next_turn else later.time
            last = max(last, math.inf if later.is_outer else end)
        is_kept = _outlives_scope(binding)
        return Holder(f"`{binding.name}`", binding.scope, binding.time, math.inf if is_kept else last)

    def _is_used(self, start: Binding) -> bool:
        def step(binding: Binding) -> tuple[int, list[Binding]]:
            return bool(binding.reads or _outlives_scope(binding)), binding.feeds

        return bool(reached(start, step, self._is_read))

    def _operand(self, node: cst.CSTNode, scope: Scope) -> Holder | None:
        """A value is held while the rest of its statement is computed, as the first `x` in `x + x.zero_()`."""
        time, parent = self.bindings.time, self.tree.parents[node]
        if isinstance(parent, cst.For) and node is parent.iter:
            return Holder("the loop", scope, time[node], self.bindings.loop_of[parent].end + 1)
        if isinstance(parent, cst.Assign) and node is parent.value:
            last = max(self.bindings.time_of(self.bindings.of.get(x, x)) for x in syntax.statement_targets(parent))
            is_unpacked = len(syntax.statement_targets(parent)) > 1
            return Holder("the right side", scope, time[node], last) if is_unpacked else None
        user = next((x for x in self.tree.ancestors(node) if x in time or isinstance(x, _STATEMENTS)), None)
        if isinstance(user, cst.AugAssign) and node is user.target:  # read before the right side, though timed after
            first, last = min(time[x] for x in syntax.walk(user.value) if x in time) - 1, time[node]
        elif user in time and not isinstance(user, cst.Lambda):
            first, last = time[node], time[user]
        else:
            return None
        calls = self._times_of_calls
        has_call_between = bisect.bisect_right(calls, first) < bisect.bisect_left(calls, last)
        return Holder("the rest of this line", scope, first, last) if has_call_between else None

    def _summary(self, function: Scope) -> Summary:
        decorators = [syntax.code(x.decorator).removesuffix("()") for x in getattr(function.node, "decorators", ())]
        may_be_overridden = _is_method(function) and self._definitions[function.node.name.value] > 1
        if may_be_overridden or not all(name.endswith(_KEEP_NO_RESULT) for name in decorators):
            return Summary()
        if any(isinstance(result, cst.Yield) for result in function.returns):  # it runs after the call
            return Summary()
        parts = [syntax.elements(result) for result in function.returns]
        return Summary(
            all(self._are_new([result], function) for result in function.returns),
            all(found is not None and self._are_new(found, function) for found in parts),
            frozenset(x for x in function.parameters.values() if not self._lasting_holders(x, function)),
        )

    def _lasting_holders(self, site: Any, function: Scope) -> list[Holder]:
        holders = (holder for holder, _ in self._holders.get(site, ()))
        return [holder for holder in holders if holder.last == math.inf or holder.scope is not function]

    def _are_new(self, results: list[Any], function: Scope) -> bool:
        """Whether the function makes each, apart from the others, and only its caller gets them."""
        sites = [site for result in results for site in {origin.site for origin in self._origins.of(result).own}]
        if len(set(sites)) < len(sites) or any(x.outsider for result in results for x in self._origins.of(result).own):
            return False
        makers = (site.scope if isinstance(site, Binding) else self.bindings.scope_of[site] for site in sites)
        holders = (holder for site in sites for holder in self._lasting_holders(site, function))
        return all(x is function for x in makers) and all((x.scope, x.first) == (function, math.inf) for x in holders)


def _is_method(scope: Scope) -> bool:
    return isinstance(scope.node, cst.FunctionDef) and bool(scope.parent and scope.parent.is_class)


def _outlives_scope(binding: Binding) -> bool:
    """As a name of a module or a class does, and one that is declared `global` or `nonlocal`."""
    scope = binding.scope
    is_public = (scope.is_class or not scope.parent) and scope.at_end.get(binding.name) is binding
    return is_public or binding.name in scope.declared
