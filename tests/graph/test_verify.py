"""The verifier fails a pass that breaks an invariant, and the log shows what each pass gave."""

import logging
from dataclasses import replace

import numpy as np
import pytest

import jaxops
from jaxops._graph.graph import Block, Branch, Graph, Op, Origin, Tensor, Type, unary
from jaxops._graph.graph_pass import graph_pass
from jaxops._graph.passes.prune import prune
from jaxops._graph.verify import InvalidGraph
from tests.helpers import MODELS

FLOAT, BOOL = np.dtype("float32"), np.dtype(bool)
TURN = unary(Origin("the turn"), "transpose2", "x", "turned", axis=(1, 0))
INNER = unary(Origin("the exp"), "exp", "turned", "grown")
CHOICE = Branch(Origin("the choice"), "c", ["y"], Block([], [INNER], ["grown"]), Block([], [], ["turned"]))
TYPES = {"x": Type((-1, 3), FLOAT), "c": Type((), BOOL)} | dict.fromkeys(("turned", "grown", "y"), Type((3, -1), FLOAT))
INPUTS = [Tensor("x", (-1, 3), FLOAT), Tensor("c", (), BOOL)]
GRAPH = Graph("test", INPUTS, INPUTS, [], set(), Block(["x", "c"], [TURN, CHOICE], ["y"]), TYPES, "checked")


def rewrite(*nodes, graph=GRAPH, results=("y",), **types):
    @graph_pass
    def faulty(given):
        return replace(given, body=Block(["x", "c"], list(nodes), list(results)), types=given.types | types)

    return faulty(graph)


def test_a_sound_rewrite_passes():
    copy = unary(TURN.origin, "assign", "x", "copy")
    graph = rewrite(copy, TURN.reading(lambda _: "copy"), CHOICE, copy=TYPES["x"])
    assert len(graph.body.nodes) == 3


@pytest.mark.parametrize(
    ("nodes", "results", "text"),
    [
        ([CHOICE], ["y"], "the exp reads 'turned'"),
        ([CHOICE, TURN], ["y"], "the exp reads 'turned'"),
        ([TURN], ["y"], "an output reads 'y'"),
        ([TURN, CHOICE], ["grown"], "an output reads 'grown'"),
    ],
    ids=["dropped", "out of order", "an output", "from inside a block"],
)
def test_a_dangling_name_fails(nodes, results, text):
    with pytest.raises(InvalidGraph, match=f"(?s)the pass faulty.*{text}, which nothing writes"):
        rewrite(*nodes, results=results)


@pytest.mark.parametrize("name", ["turned", "grown", "x"])
def test_a_second_write_fails(name):
    with pytest.raises(InvalidGraph, match=f"'{name}' is written 2 times"):
        rewrite(TURN, CHOICE, unary(TURN.origin, "assign", "y", name))


@pytest.mark.parametrize("declared", [Type((4, -1), FLOAT), Type((3,), FLOAT), Type((3, -1), BOOL)], ids=str)
def test_a_wrong_declared_type_fails(declared):
    with pytest.raises(InvalidGraph, match=r"sin gives float32\[3, 32\] for 'new', which is declared"):
        rewrite(TURN, CHOICE, unary(TURN.origin, "sin", "y", "new"), new=declared)
    with pytest.raises(InvalidGraph, match="for 'turned'"):
        rewrite(TURN, CHOICE, turned=declared)


def test_a_changed_op_must_still_give_its_type():
    with pytest.raises(InvalidGraph, match=r"transpose2 gives float32\[32, 3\] for 'turned'"):
        rewrite(replace(TURN, attrs={"axis": (0, 1)}), CHOICE)


def test_a_type_that_the_file_had_wrong_is_no_fault_of_a_pass():
    wrong = replace(GRAPH, types=TYPES | {"turned": Type((5, -1), FLOAT)})
    assert rewrite(replace(TURN, op="transpose"), CHOICE, graph=wrong).body.nodes[0].op == "transpose"


def test_blocks_must_match_their_node():
    with pytest.raises(InvalidGraph, match="the blocks of the choice do not match"):
        rewrite(TURN, replace(CHOICE, otherwise=Block([], [], [])))


def test_a_graph_prints_through_logging(caplog):
    with caplog.at_level(logging.DEBUG, "jaxops"):
        prune(replace(GRAPH, body=replace(GRAPH.body, nodes=[Op(Origin("dead"), "sin", {}, {}), TURN, CHOICE])))
    assert caplog.messages == [
        """after prune:
block(x: float32[?, 3], c: bool[]):
  turned: float32[3, ?] = transpose2(X=[x], axis=(1, 0))  # the turn
  y: float32[3, ?] = if(c)  # the choice
    block():
      grown: float32[3, ?] = exp(X=[turned])  # the exp
      return grown
    block():
      return turned
  return y"""
    ]


@pytest.mark.cpu
def test_the_log_of_a_model_has_every_pass(caplog):
    with caplog.at_level(logging.DEBUG, "jaxops"):
        model = jaxops.load(MODELS / "convnet/pir")
        model.predictor()
    passes = [text.partition(":")[0].removeprefix("after ") for text in caplog.messages]
    assert passes[0] == "propagate_aliased_writes"
    last = caplog.messages[passes.index("split_into_segments")]
    assert "_packed_conv2d(" in last and "batch_norm(" not in last
