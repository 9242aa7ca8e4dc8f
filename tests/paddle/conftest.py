import pytest

from jaxops._layers.recording import paths


@pytest.fixture(autouse=True)
def _seeded():
    """Or a layer's weights would differ from run to run."""
    import paddle

    paddle.seed(0)


@pytest.fixture
def few_paths(monkeypatch):
    """A `while` on a tensor then reaches the limit sooner."""
    monkeypatch.setattr(paths, "MOST_PATHS", 8)


@pytest.fixture
def views():
    """As users have it. The recorded answers are made with views turned off."""
    import paddle

    before = paddle.get_flags("FLAGS_use_stride_kernel")
    paddle.set_flags({"FLAGS_use_stride_kernel": True})
    yield
    paddle.set_flags(before)
