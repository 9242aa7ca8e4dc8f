"""PaddlePaddle's operators as pure JAX functions."""

from jaxops._core.complex_views import as_complex, as_real
from jaxops._core.roll import roll, roll_grad
from jaxops._core.stack import stack, stack_grad
from jaxops._core.transpose_flatten_concat import fusion_transpose_flatten_concat
from jaxops._core.unsqueeze import unsqueeze, unsqueeze_grad

__all__ = [
    "roll",
    "unsqueeze",
    "stack",
    "as_complex",
    "as_real",
    "fusion_transpose_flatten_concat",
    "roll_grad",
    "unsqueeze_grad",
    "stack_grad",
]
