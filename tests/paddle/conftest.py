import pytest


@pytest.fixture
def views():
    """As users have it. The recorded answers are made with views turned off."""
    import paddle

    before = paddle.get_flags("FLAGS_use_stride_kernel")
    paddle.set_flags({"FLAGS_use_stride_kernel": True})
    yield
    paddle.set_flags(before)
