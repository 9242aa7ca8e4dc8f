"""Segment reductions and message passing, as in `paddle.geometric`."""

from jaxops._api.publishing import publish as _publish
from jaxops._ops.geometric import (
    segment_max,
    segment_mean,
    segment_min,
    segment_sum,
    send_u_recv,
    send_ue_recv,
    send_uv,
)

__all__ = ["segment_max", "segment_mean", "segment_min", "segment_sum", "send_u_recv", "send_ue_recv", "send_uv"]

_publish(globals())
