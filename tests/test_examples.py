"""The README's example: its blocks give Paddle's numbers, and it learns."""

import functools

import cv2
import jax
import numpy as np
import pytest
from jax.sharding import AxisType
from PIL import Image

from examples import blocks, decoder, detect, read_text, train
from tests.helpers import assert_close, mesh_of, numbered, recorded, weighted_sum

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


@pytest.mark.parametrize("degrees", [0, 3, -10, 10])
def test_skewed_lines_are_found_in_reading_order_and_cut_out_upright(degrees):
    cells = [(left, top) for top in range(100, 300, 24) for left in (60, 220)]  # two columns
    scores, pixels = np.zeros((400, 400), np.float32), np.zeros((400, 400), np.uint8)
    for number, (left, top) in enumerate(cells, 1):
        scores[top : top + 6, left : left + 120] = 0.9
        pixels[top - 4 : top + 10, left : left + 60] = 10 * number  # its left half has its number
    scores[5:7, 5:7], scores[20:30, 100:200] = 0.9, 0.4  # a speck and a smudge
    turn = cv2.getRotationMatrix2D((200, 200), degrees, 1)
    scores, pixels = (cv2.warpAffine(x, turn, (400, 400)) for x in (scores, pixels))
    lines = [read_text.upright(pixels, box) for box in read_text.in_reading_order(read_text.boxes_in(scores))]
    assert all(12 <= len(line) <= 18 and 124 <= line.shape[1] <= 132 for line in lines)
    assert [(line[7, 15], line[7, 50], line[7, 100]) for line in lines] == [(n, n, 0) for n in range(10, 190, 10)]


def test_lines_share_a_few_shapes_and_come_back_in_order():
    def recognize(batch):
        """It reads a line's brightness as one character, twice over."""
        shapes.add(batch.shape)
        number = np.rint((batch[:, 0, 0, 0] + 1) * 255 / 2).astype(int)
        return np.eye(256)[np.stack([number, number, 0 * number, number], 1)]

    reader, shapes = object.__new__(read_text.Reader), set()
    reader.recognize, reader.characters = recognize, ["", *(chr(0x4E00 + n) for n in range(1, 256))]
    widths = np.random.default_rng(0).integers(5, 900, 150)
    lines = [np.full((24, width, 3), n, np.uint8) for n, width in enumerate(widths)]
    assert reader.read(lines) == [2 * character for character in reader.characters[:150]]
    assert shapes == {(8, 3, 48, 320), (4, 3, 48, 640), (2, 3, 48, 1280), (1, 3, 48, 2560)}


@functools.cache
def trained(data, model, mixed_precision=True):
    with jax.set_mesh(mesh := mesh_of(AxisType.Explicit, data=data, model=model)):
        return mesh, *decoder.train(60, mixed_precision)


@pytest.mark.cpu
@pytest.mark.thorough
def test_the_decoder_learns_alike_on_a_mesh_and_in_mixed_precision():
    alone, on_four, in_float32 = (np.mean(trained(*how)[2][-10:]) for how in ((1, 1), (2, 2), (1, 1, False)))
    assert alone < 0.1 * trained(1, 1)[2][0]
    assert on_four == pytest.approx(alone, rel=0.01) and in_float32 == pytest.approx(alone, rel=0.02)


@pytest.mark.cpu
def test_the_decoders_cache_gives_the_logits_of_a_full_pass():
    with jax.set_mesh(mesh_of(AxisType.Explicit, data=2, model=2)):
        params, prompts = decoder.initial_params(jax.random.key(0)), decoder.left_padded(decoder.PROMPTS)
        tokens, logits = jax.device_get(decoder.generate(params, prompts, 0.9, jax.random.key(1), count=5))
    full_pass = jax.jit(lambda tokens: decoder.logits_of(jax.device_get(params), tokens)[0])
    for prompt, drawn, found in list(zip(decoder.PROMPTS, tokens, logits))[:2]:  # with padding, and without
        assert_close(found, full_pass(np.array([[*decoder.encoded(prompt), *drawn[:-1]]]))[0, -5:], 1e-4)
