"""The order of the passes, for each way to run a graph."""

from collections.abc import Collection

import jax

from jaxops._graph.graph import Graph
from jaxops._graph.passes import support
from jaxops._graph.passes.aliases import propagate_aliased_writes
from jaxops._graph.passes.convolutions import tune_convolutions
from jaxops._graph.passes.fold import fold_into_convolutions
from jaxops._graph.passes.layout import to_channels_last
from jaxops._graph.passes.precision import cast_products
from jaxops._graph.passes.prune import drop_unread_sources, prune
from jaxops._graph.passes.randomness import first_draw, thread_key
from jaxops._graph.passes.scalars import restore_scalar_axes
from jaxops._graph.passes.shared_images import store_shared_images
from jaxops._graph.passes.simplify import simplify
from jaxops._graph.passes.single_assignment import to_single_assignment
from jaxops._graph.passes.stop_gradients import insert_stop_gradients
from jaxops._graph.passes.training import to_inference_mode, to_training_mode, updating_values


def assign(read: Graph, *, as_traced: bool = False) -> Graph:
    """A reader's graph with each name written once, and without dead nodes.

    A graph is `as_traced` if Paddle has neither pruned it nor set it to inference mode.
    """
    written = read if read.format == "recorded" else propagate_aliased_writes(read)  # a recording states each write
    graph = support.drop_unsupported_updates(to_single_assignment(written))
    return drop_unread_sources(prune(graph, updating_values(graph))) if as_traced else prune(graph)


def check(assigned: Graph) -> tuple[Graph, support.Problems]:
    graph, problems = support.check_support(assigned)
    if not problems:
        normalise(graph)  # rejects a constant that is too large
    return graph, problems


def normalise(checked: Graph) -> Graph:
    return simplify(restore_scalar_axes(checked))


def in_mode(checked: Graph, frozen: Collection[str] | None = None) -> Graph:
    """For inference, or for training but for the `frozen` nodes. It takes a key if it trains or draws."""
    if frozen is not None:
        return thread_key(to_training_mode(checked, frozen))
    graph = to_inference_mode(checked)
    return thread_key(graph) if first_draw(graph) else graph


def prepare(checked: Graph, frozen: Collection[str] | None = None) -> Graph:
    return prune(normalise(insert_stop_gradients(prune(in_mode(checked, frozen)))))


def optimise(graph: Graph, half: str | None, once_on: str | None = None) -> Graph:
    """The same function, faster. `half` is the dtype of the weights, if they were narrowed.

    `once_on` names the platform, if what follows from the weights alone will be computed only once.
    """
    if half:
        graph = cast_products(graph, half)
    elif once_on:
        graph = prune(fold_into_convolutions(graph))
    winograd = jax.config.jax_default_matmul_precision not in ("highest", "float32")  # type: ignore[attr-defined]
    pack = once_on == "cpu" and not half
    graph = tune_convolutions(prune(to_channels_last(graph)), pack=pack, winograd=winograd)
    return store_shared_images(graph) if pack else graph
