"""The README's example: its blocks give Paddle's numbers, and it learns."""

import jax
import numpy as np
import pytest
from PIL import Image

from examples import blocks, detect, train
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


def test_only_real_boxes_above_the_threshold_are_drawn():
    rows = np.float32([[0, 0.9, 4, 4, 60, 40], [1, 0.2, 8, 30, 50, 50], [-1] * 6])
    picture = detect.drawn(Image.new("RGB", (64, 64)), rows, 0.5)
    assert picture.getpixel((30, 40)) == (255, 0, 0)
    assert not np.asarray(picture)[41:].any()
