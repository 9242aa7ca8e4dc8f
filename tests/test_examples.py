"""The README's example: its blocks give Paddle's numbers, and it learns."""

import jax
import pytest

from examples import blocks, train
from tests.helpers import assert_close, numbered, recorded, weighted_sum

BLOCKS = {
    "shifted_window_block": lambda x, qkv, out: blocks.shifted_window_block({"qkv": qkv, "out": out}, x, 4, 2),
    "rotary_attention": lambda x, qkv, out: blocks.rotary_attention({"qkv": qkv, "out": out}, x, 2),
    "detection_head": lambda *arrays: blocks.detection_head(arrays[2:], arrays[:2]),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_block_matches_paddle(name):
    answer = recorded("blocks")[name]
    inputs, gradients = numbered(answer, "x"), numbered(answer, "g")
    assert_close(jax.jit(BLOCKS[name])(*inputs), answer["y"])
    assert_close(jax.jit(jax.grad(lambda xs: weighted_sum(BLOCKS[name](*xs))))(inputs), gradients)


def test_the_loss_falls():
    losses = train.main()
    assert losses[-1] < losses[0] / 10
