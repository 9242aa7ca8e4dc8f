"""An `if` on a tensor. `forward` runs again for each path, and the paths become nested `Branch` nodes.

Each call of a layer is a region. A condition belongs to the innermost one, and its paths are merged where that call
returns. So the paths of separate layers add up, and do not multiply. A run stops at the end of a region that has a path
left, and the next run starts from the top. Only the nodes after a condition are kept from each run.

Paths can be merged if they differ only in the values of tensors. If they leave other shapes or other Python state
behind, the region's conditions go to the one around it. A path that ends in `raise` or a failed `assert` only sets
`FAILURE`.
"""

import dis
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from jaxops._base.warning import PACKAGE
from jaxops._graph.graph import Block, Branch, Node, Op, Origin, Type, unary
from jaxops._layers.recording.tape import Cell, Knowledge, NotMergeable, Tape
from jaxops.errors import ValueReadError

MOST_PATHS = 64  # of one region
FAILURE = "failure"  # the variable that numbers the failed path that was taken, from 1
_Sides = tuple[bool, ...]


class Restart(BaseException):
    """Ends a run of `forward`."""


class _Fork(NamedTuple):
    condition: str
    origin: Origin
    position: int  # on the tape


class Result(NamedTuple):
    """A tensor that a region returns, on one path."""

    value: str
    kind: Type
    stop_gradient: bool
    older: str  # the owner of its memory, if that was made before the paths parted


class Ending(NamedTuple):
    results: list[Result]
    rest: Any  # all else that later code can see


class _Path(NamedTuple):
    forks: list[_Fork]
    nodes: list[list[Node]]  # after each fork
    ending: Ending | str  # or the message of its failure


@dataclass
class Region:
    name: str
    sides: _Sides = ()
    forks: list[_Fork] = field(default_factory=list)
    known: Knowledge | None = None  # before the first fork, as is the next
    cells: int = 0


class Paths:
    def __init__(self, tape: Tape) -> None:
        self.tape, self.explored, self.regions = tape, tape.explored, list[Region]()

    def decide(self, condition: str) -> bool:
        """The side that this run takes."""
        tape = self.tape
        region = next(each for each in reversed(self.regions) if each.name not in self.explored.not_mergeable)
        paths = self.explored.paths.setdefault(region.name, {})
        if len(paths) > MOST_PATHS or len(region.sides) >= MOST_PATHS:
            error = ValueReadError(
                f"{tape.origin.label} is one of too many conditions on tensors, as in a `while` loop: a layer may have "
                f"{MOST_PATHS} paths. Use `paddle.where`, or move the conditions into sublayers"
            )
            raise tape.ended_by(error)
        if not region.sides:
            region.known = Knowledge(dict(tape.known.values), set(tape.known.not_empty))
            region.cells = len(tape.cells)
        options = [(*region.sides, side) for side in (False, True)]
        if _is_explored(paths, ()):  # any path that ends well leads to the merge
            region.sides = max(options, key=lambda sides: bool(_endings(paths, sides)))
        else:
            region.sides = next(sides for sides in options if not _is_explored(paths, sides))
        region.forks.append(_Fork(condition, tape.origin, len(tape.nodes)))
        tape.enter_scope(region.name, region.sides)
        return region.sides[-1]

    def run(
        self, call: Callable[[], Any], ending: Callable[[Any, Region, Any], Ending]
    ) -> tuple[Any, list[Cell | None]]:
        """What `call` returns, and for each tensor in that a merged one, unless it stays as it is."""
        self.regions.append(region := Region(self.tape.new_name()))
        self.explored.enclosing[region.name] = [outer.name for outer in self.regions[:-1]]
        try:
            outputs = call()
        except Exception as error:
            if region.sides and _is_deliberate(error):
                self._store(region, f"{type(error).__name__}: {error}, at {_place(error)}")
                if _endings(self.explored.paths[region.name], ()):
                    raise self.tape.ended_by(Restart()) from None
            raise
        finally:
            self.regions.pop()
        if not region.sides:
            return outputs, []
        known = self.explored.paths[region.name].get(region.sides)
        self._store(region, ending(outputs, region, known and known.ending.rest))
        return outputs, self._merge(region)

    def _store(self, region: Region, ending: Ending | str) -> None:
        paths, starts = self.explored.paths[region.name], [fork.position for fork in region.forks]
        nodes = [self.tape.nodes[start:end] for start, end in zip(starts, [*starts[1:], None])]
        paths[region.sides] = _Path(region.forks, nodes, ending)
        if not _is_explored(paths, ()):
            raise self.tape.ended_by(Restart())

    def _merge(self, region: Region) -> list[Cell | None]:
        tape, paths = self.tape, self.explored.paths[region.name]
        endings = _endings(paths, ())
        assignments: dict[_Sides, list[Node]] = {sides: [] for sides in endings}
        cells: list[Cell | None] = []
        if len(endings) > 1:
            first, *others = endings.values()
            kinds = [[result.kind for result in ending.results] for ending in endings.values()]
            if any(other.rest != first.rest for other in others) or any(own != kinds[0] for own in kinds):
                raise self.tape.ended_by(NotMergeable(region.name))
            inside = tape.cells[region.cells :]
            tape.enter_scope(region.name)
            for results in zip(*(ending.results for ending in endings.values())):
                cells.append(self._merged_cell(region, results))
                for sides, result in zip(endings, results):
                    assignments[sides] += [
                        unary(tape.origin, "assign", result.value, cell.name) for cell in cells[-1:] if cell
                    ]
        nodes = self._nested(paths, (), assignments)
        tape.nodes[region.forks[0].position :] = nodes
        if len(endings) > 1:
            self._forget_the_path(
                region, inside, {name for node in nodes for each in node.walk() for name in each.writes()}
            )
        return cells

    def _merged_cell(self, region: Region, results: tuple[Result, ...]) -> Cell | None:
        if len({result.value for result in results}) == 1:
            return None
        if not self.tape.is_static(results[0].value) and self.regions:  # the paths may have other capacities
            raise self.tape.ended_by(NotMergeable(region.name))
        cell = self.tape.new_cell(self.tape.new_name(results[0].kind))
        cell.stop_gradient = all(result.stop_gradient for result in results)
        if owners := {result.older for result in results} - {""}:
            for shared in (cell, *(each for each in self.tape.cells if each.memory.owner in owners)):
                shared.memory.merged_in = region.name
        return cell

    def _nested(self, paths: dict[_Sides, _Path], sides: _Sides, assignments: dict[_Sides, list[Node]]) -> list[Node]:
        """The nodes from the fork that follows `sides` on."""
        if sides in paths:
            return assignments[sides]
        depth, blocks, always = len(sides), list[list[Node]](), list[Node]()
        for taken in ((*sides, True), (*sides, False)):
            path = next(path for own, path in paths.items() if own[: depth + 1] == taken)
            condition, origin, _ = path.forks[depth]
            if not _endings(paths, taken):
                blocks.append([self._failure(origin, str(path.ending))])
                continue
            nodes = [*path.nodes[depth], *self._nested(paths, taken, assignments)]
            is_only_way = not _endings(paths, (*sides, not taken[-1]))
            blocks.append([] if is_only_way else nodes)
            always += nodes if is_only_way else []
        return [Branch(origin, condition, [], *(Block([], nodes, []) for nodes in blocks)), *always]

    def _failure(self, origin: Origin, message: str) -> Op:
        failures = self.explored.failures
        failures += [message] * (message not in failures)
        return Op(origin, "fill_constant", {}, {"Out": [FAILURE]}, {"dtype": 2, "value": failures.index(message) + 1.0})

    def _forget_the_path(self, region: Region, made_inside: list[Cell], written: set[str]) -> None:
        assert region.known
        values = {name: value for name, value in region.known.values.items() if name not in written}
        self.tape.known = replace(region.known, values=values)
        for cell in made_inside:
            cell.left_in = cell.left_in or region.name
        for cell in (cell for cell in self.tape.cells[: region.cells] if cell.name in written):
            cell.memory.version, cell.handle = cell.memory.version + 1, None


def _is_explored(paths: dict[_Sides, _Path], sides: _Sides) -> bool:
    if sides in paths or not any(own[: len(sides)] == sides for own in paths):
        return sides in paths
    return all(_is_explored(paths, (*sides, side)) for side in (False, True))


def _endings(paths: dict[_Sides, _Path], sides: _Sides) -> dict[_Sides, Ending]:
    """Of the paths that begin with `sides`, and do not fail."""
    begun = ((own, path.ending) for own, path in paths.items() if own[: len(sides)] == sides)
    return {own: ending for own, ending in begun if isinstance(ending, Ending)}


def _is_deliberate(error: Exception) -> bool:
    """Whether a `raise` or an `assert` of the layer's or of Paddle's made it."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    assert last
    code = last.tb_frame.f_code
    return dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS" and not code.co_filename.startswith(str(PACKAGE))


def _place(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{frame.filename}:{frame.lineno}"
