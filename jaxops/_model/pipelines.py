"""The order of the passes, for each way to run a graph."""

import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxops._graph import overflow, support
from jaxops._graph.aliases import with_shared_writes
from jaxops._graph.fold import folded
from jaxops._graph.graph import Graph, printable
from jaxops._graph.hosting import with_host_marks
from jaxops._graph.layout import channels_last
from jaxops._graph.padding import padded
from jaxops._graph.precision import narrowed
from jaxops._graph.prune import pruned
from jaxops._graph.respell import respelled
from jaxops._graph.simplify import simplified
from jaxops._graph.single_assignment import single_assignment
from jaxops._graph.stops import with_stops
from jaxops._graph.training import for_inference, for_training
from jaxops._runtime import interpreter
from jaxops._runtime.errors import NeedsValues, in_the_files_terms


def assigned(read: Graph) -> Graph:
    """A reader's graph with each name written once, and without dead nodes."""
    return pruned(support.without_unsupported_updates(single_assignment(with_shared_writes(read))))


def checked(graph: Graph) -> tuple[Graph, support.Problems]:
    graph, problems = support.checked(graph)
    if not problems:
        simplified(graph)  # refuses a constant that is too large
    return graph, problems


def warn_of_overflow(source: Path, graph: Graph) -> None:
    if jax.dtypes.canonicalize_dtype(np.int64) != np.int64 and (node := overflow.first_overflow(simplified(graph))):
        warnings.warn(
            f"{source}: {node.label} computes on int64 data and may overflow, as JAX runs it in 32 bits. For Paddle's "
            "numbers, call jax.config.update('jax_enable_x64', True) before loading, or set JAX_ENABLE_X64=1",
            stacklevel=5,
        )


def warn_of_skipped_updates(graph: Graph) -> None:
    """Only those matter that the model reads too."""
    if graph.skipped_updates and (stale := sorted(graph.skipped_updates.intersection(graph.body.needs()))):
        text = f"apply_train: {printable(stale)} will not be updated, as that takes ops that jaxops does not support"
        warnings.warn(text, stacklevel=3)


def prepared(graph: Graph, frozen: Collection[str] | None = None) -> Graph:
    """In inference mode, or in training mode but for the `frozen` nodes."""
    return pruned(
        simplified(with_stops(pruned(for_inference(graph) if frozen is None else for_training(graph, frozen))))
    )


def tuned(graph: Graph, half: str | None, once_on: str | None = None) -> Graph:
    """The same function, faster. `half` is the dtype of the weights, if they were narrowed.

    `once_on` names the platform, if what follows from the weights alone will be computed only once.
    """
    graph = narrowed(graph, half) if half else pruned(folded(graph)) if once_on else graph
    winograd = jax.config.jax_default_matmul_precision not in ("highest", "float32")  # type: ignore[attr-defined]
    return respelled(pruned(channels_last(graph)), pack=once_on == "cpu" and not half, winograd=winograd)


def obstacles(graph: Graph) -> list[tuple[str, str]]:
    """The nodes that `apply` cannot run, with the reasons, as far as they show without tracing."""
    return padded(prepared(graph))[1]


def traced(graph: Graph, frozen: Collection[str] | None, half: str | None) -> Callable[..., Any]:
    """`run(weights, arguments)`, for JAX to trace."""
    plain, found = padded(prepared(graph, frozen))
    if found:
        raise NeedsValues(*found[0])
    fast = with_host_marks(tuned(plain, half))

    def run(weights: dict[str, Any], arguments: list[Any]) -> Any:
        return in_the_files_terms(
            lambda: interpreter.run(fast, weights, arguments),
            lambda: interpreter.run(with_host_marks(plain), weights, arguments),
        )

    return run
