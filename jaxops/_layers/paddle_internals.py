"""Keeps the effect of in-place methods, such as `y.scale_(3.0)`, which Paddle's exporter turns into plain calls.

Paddle keeps a table for `y[i] = v`, by which converted code reads the newest value of a tensor. The results of these
methods go into it too. The table knows nothing of views, so it is left to the check to find a write through one.
"""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from jaxops._layers import call_stack, copies


@contextlib.contextmanager
def writes_kept(trains: bool) -> Iterator[None]:
    """It is for PIR. Only an export that `trains` writes to buffers."""
    paddle = copies.imported_paddle()
    usual = paddle.tensor.creation._to_tensor_static

    def to_tensor(data: Any, *rest: Any, **options: Any) -> Any:
        """It copies in the live layer, so a write to its result must not show in `data`."""
        return usual(paddle.assign(data) if isinstance(data, paddle.pir.Value) else data, *rest, **options)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(paddle.tensor.creation, "_to_tensor_static", to_tensor))
        for owner in (paddle.pir.Value, paddle, paddle.nn.functional):
            names = [name for name, x in vars(owner).items() if re.fullmatch(r"[a-z]\w*_", name) and callable(x)]
            methods: dict[str, Any] = {name: _keeping(owner, name, trains) for name in names}
            stack.enter_context(mock.patch.multiple(owner, **methods))
        yield


def _keeping(owner: Any, name: str, trains: bool) -> Callable[..., Any]:
    paddle, usual = copies.imported_paddle(), getattr(owner, name)

    @paddle.jit.not_to_static
    def write(*arguments: Any, **options: Any) -> Any:
        result, target = usual(*arguments, **options), arguments[0] if arguments else options.get("x")
        if not isinstance(target, paddle.pir.Value):
            return result
        if result is None:  # some do nothing at all while Paddle traces
            result = getattr(owner, name.removesuffix("_"))(*arguments, **options)
        if not isinstance(result, paddle.pir.Value) or result.is_same(target):
            return result
        if trains and target.persistable:
            paddle.assign(result, target)
            return target
        if result.block != target.block and call_stack.discards_result():  # the table ends with the block
            raise NotImplementedError(f"a branch or a loop loses what `{name}` writes; write `y = y.{name}(...)`")
        newest = copies.exporters_tables()._global_inplace_map
        newest.add(paddle.static.default_main_program(), target, result)
        return result

    return write
