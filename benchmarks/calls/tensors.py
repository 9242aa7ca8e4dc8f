"""Reductions, scans, sorting, indexing and joining."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jax import lax

from benchmarks.calls.call import SAME, Call, below, flags, mapped, normal, uniform


def _listed(function: Any, *arrays: Any) -> Any:
    return function(list(arrays), 1)


def _reductions(n: int, c: int, s: int, t: int, d: int) -> Iterator[Call]:
    tokens, rows = normal(n, t, d), normal(n * t // 8, 8 * d)
    yield Call("sum", [tokens], torch=SAME, plain=SAME)
    yield Call("sum of rows", [rows], 0, torch=SAME, plain=SAME)
    yield Call("mean", [normal(n, c, s, s)], (0, 2, 3), torch=SAME, plain=SAME)
    yield Call("prod", [uniform(n, t, d, low=0.99, high=1.01)], -1, torch=SAME, plain=SAME)
    for name in ("max", "min"):
        yield Call(name, [normal(n, 16 * t, 80)], -1, torch=f"a{name}", plain=SAME)
    for name in ("var", "std"):
        yield Call(name, [tokens], -1, torch=SAME, plain=lambda jnp, x, name=name: getattr(jnp, name)(x, -1, ddof=1))
    for name in ("logsumexp", "nansum", "nanmean", "count_nonzero", "argmax", "argmin"):
        yield Call(name, [rows], -1, torch=SAME, plain=SAME)
    yield Call("argmax of channels", [normal(n, 19, 2 * s, 2 * s)], 1, torch=SAME, plain=SAME)
    for name in ("all", "any"):
        yield Call(name, [flags(n, t, d)], -1, torch=SAME, plain=SAME)
    yield Call("reduce_as", [tokens, normal(d)], torch=lambda _, x, y: x.sum((0, 1)) + 0 * y)
    yield Call("cumsum", [rows], -1, torch=SAME, plain=SAME)
    yield Call("cumsum of rows", [rows], 0, torch=SAME, plain=SAME)
    yield Call("cumprod", [uniform(n * t, c, low=0.99, high=1.01)], -1, torch=SAME, plain=SAME)
    for name in ("cummax", "cummin"):
        yield Call(name, [normal(n * c, t)], -1, torch=SAME)
    yield Call("logcumsumexp", [normal(n * c, t)], 1, torch=SAME, plain="cumlogsumexp")
    for name in ("diff", "trapezoid"):
        yield Call(name, [rows], torch=SAME, plain=SAME)
    yield Call("cumulative_trapezoid", [rows], torch=SAME)


def _orders(n: int, c: int, t: int) -> Iterator[Call]:
    rows, many = normal(n * c, t), n * t * c
    yield Call("sort", [normal(t * t)], torch=SAME, plain=SAME)
    yield Call("sort of rows", [rows], torch=SAME, plain=SAME)
    yield Call("argsort", [normal(n, 16 * t)], stable=True, torch=SAME, plain=SAME)
    for name, x, k in (
        ("13", normal(n * c, 16 * t), 13),
        ("300", normal(n, 48 * t), 300),
        ("2 of 8", normal(n * t, 8), 2),
    ):
        yield Call(f"topk {name}", [x], k, torch=SAME, plain="top_k")
    yield Call("kthvalue", [rows], t // 5, torch=SAME)
    for name in ("median", "nanmedian"):
        yield Call(name, [normal(n * c, t + 1)], -1, torch=SAME, plain=SAME)
    for name in ("quantile", "nanquantile"):
        yield Call(name, [normal(n, 48 * t)], 0.9, -1, torch=SAME, plain=SAME)
    yield Call("mode", [below(20, n * c, t)], torch=SAME)
    edges = mapped(np.sort, normal(4 * t))
    yield Call("searchsorted", [edges, normal(t * t)], torch=SAME, plain=SAME)
    yield Call("bucketize", [normal(t * t), edges], torch=SAME)
    yield Call("isin", [below(4 * t, t * t), below(4 * t, t)], torch=SAME)
    yield Call(
        "bincount",
        [below(361, many)],
        minlength=361,
        size=361,
        torch=SAME,
        plain=lambda jnp, x: jnp.bincount(x, length=361),
    )
    yield Call("histogram", [normal(many)], 100, -5, 5, torch="histc")
    yield Call("histogramdd", [normal(many, 2)], 16, torch=lambda torch, x: torch.histogramdd(x.detach(), [16, 16]))
    ids = mapped(lambda x: x % (2 * t), lambda rng: rng.permutation(t * t).astype(np.int32))
    yield Call("unique", [ids], size=2 * t, torch=SAME, plain=lambda jnp, x: jnp.unique(x, size=2 * t))
    yield Call("unique_consecutive", [mapped(np.sort, ids)], size=2 * t, torch=SAME)
    sparse = mapped(lambda x: np.arange(x.size) % 64 == 5, flags(many))
    yield Call("nonzero", [sparse], size=many // 64, torch=SAME, plain=lambda jnp, x: jnp.argwhere(x, size=many // 64))
    yield Call("masked_select", [normal(many), sparse], size=many // 64, torch=SAME)
    yield Call("masked_scatter", [normal(many), sparse, normal(many)], torch=SAME)


def _indexing(n: int, c: int, t: int, d: int) -> Iterator[Call]:
    wide, narrow, count = normal(n * t, d), normal(n * t, c), n * t
    distinct = lambda rng: rng.permutation(count)[: count // 4].astype(np.int32)  # noqa: E731
    columns = mapped(lambda x: np.argsort(x)[:, : c // 4].astype(np.int32), narrow)
    points = lambda rng: np.stack([below(n, 32 * t)(rng), below(t, 32 * t)(rng)], 1)  # noqa: E731
    yield Call(
        "gather",
        [wide, below(count, count)],
        torch=lambda _, x, at: x.index_select(0, at),
        plain=lambda _, x, at: x[at],
    )
    yield Call(
        "index_select of columns",
        [wide, below(d, d // 2)],
        1,
        torch=lambda _, x, at: x.index_select(1, at),
        plain="take",
    )
    at_points = lambda _, x, at: x[at[:, 0], at[:, 1]]  # noqa: E731
    yield Call("gather_nd", [normal(n, t, c), points], torch=at_points, plain=at_points)
    yield Call("take", [wide, below(count * d, count * c)], torch=SAME, plain=SAME)
    along = lambda _, x, at: x.gather(1, at)  # noqa: E731
    yield Call("take_along_axis", [narrow, below(c, count, c)], 1, torch=along, plain=SAME)
    yield Call("index_sample", [narrow, below(c, count, c)], torch=along)
    yield Call(
        "put_along_axis",
        [narrow, columns, normal(count, c // 4)],
        1,
        torch=lambda _, x, at, values: x.scatter(1, at, values),
        plain=lambda jnp, *xs: jnp.put_along_axis(*xs, 1, inplace=False),
    )
    scattered = [narrow, columns, normal(count, c // 4)]
    yield Call("scatter_add", scattered, use=lambda f, x, at, values: f(x, 1, at, values), torch=SAME)
    yield Call("scatter_reduce", scattered, use=lambda f, x, at, values: f(x, 1, at, values, "amax"), torch=SAME)
    yield Call(
        "slice_scatter",
        [wide, normal(count, d // 2)],
        use=lambda f, x, values: f(x, values, [1], [0], [d // 2], [1]),
        torch=lambda torch, x, values: torch.slice_scatter(x, values, 1, 0, d // 2),
    )
    rows = [wide, distinct, normal(count // 4, d)]
    yield Call(
        "scatter", rows, torch=lambda _, x, at, y: x.index_copy(0, at, y), plain=lambda _, x, at, y: x.at[at].set(y)
    )
    yield Call("index_put", rows, use=lambda f, x, at, y: f(x, (at,), y), torch=SAME)
    yield Call("index_fill", rows[:2], 0, 0.5, torch=lambda _, x, at: x.index_fill(0, at, 0.5))
    edges = [below(count, 16 * count), normal(16 * count, c)]
    yield Call(
        "index_add",
        [narrow, *edges],
        use=lambda f, x, at, y: f(x, at, 0, y),
        torch=lambda _, x, at, y: x.index_add(0, at, y),
        plain=lambda _, x, at, y: x.at[at].add(y),
    )
    added = lambda _, x, at, y: x.index_put((at[:, 0], at[:, 1]), y, accumulate=True)  # noqa: E731
    yield Call("scatter_nd_add", [normal(n, t, c), points, normal(32 * t, c)], torch=added)
    segments = [edges[1], mapped(lambda x: np.arange(x.size, dtype=np.int32) // 16, edges[0])]
    for name in ("sum", "mean", "max", "min"):
        yield Call(f"geometric.segment_{name}", segments, size=count)
    yield Call("geometric.send_u_recv", [narrow, edges[0], edges[0]])
    yield Call("geometric.send_ue_recv", [narrow, edges[1], edges[0], edges[0]])
    yield Call("geometric.send_uv", [narrow, narrow, edges[0], edges[0]])


def calls(n: int, c: int, s: int, t: int, d: int) -> Iterator[Call]:
    yield from _reductions(n, c, s, t, d)
    yield from _orders(n, c, t)
    yield from _indexing(n, c, t, d)
    image, square = normal(n, c, s, s), normal(n, t, t)
    yield Call("concat", [image] * 3, use=_listed, torch=SAME, plain="concatenate")
    yield Call("stack", [image] * 3, use=_listed, torch=SAME, plain=SAME)
    yield Call("split", [image], 4, 1, torch=lambda _, x: [part.contiguous() for part in x.chunk(4, 1)], plain=SAME)
    yield Call("roll", [image], (3, 3), (2, 3), torch=SAME, plain=SAME)
    yield Call("transpose", [image], (0, 2, 3, 1), torch=lambda _, x: x.permute(0, 2, 3, 1).contiguous(), plain=SAME)
    yield Call("flip", [image], (3,), torch=SAME, plain=SAME)
    yield Call("rot90", [image], 1, (2, 3), torch=lambda _, x: x.rot90(1, (2, 3)).contiguous(), plain=SAME)
    every_other = lambda _, x: x[..., ::2, ::2] * 1  # noqa: E731
    yield Call(
        "strided_slice",
        [image],
        [2, 3],
        [0, 0],
        [s, s],
        [2, 2],
        torch=every_other,
        plain=lambda _, x: lax.slice(x, (0,) * 4, x.shape, (1, 1, 2, 2)),
    )
    yield Call("tile", [normal(n, t, c)], (1, 4, 3), torch=SAME, plain=SAME)
    yield Call(
        "expand", [normal(n, t, 1)], (n, t, d), torch=lambda _, x: x.expand(n, t, d).contiguous(), plain="broadcast_to"
    )
    yield Call("repeat_interleave", [normal(n, 4, t, 64)], 4, 1, torch=SAME, plain="repeat")
    yield Call("unfold", [normal(n, 128 * t)], 1, 400, 160, torch=lambda _, x: x.unfold(1, 400, 160).contiguous())
    for name in ("tril", "triu"):
        yield Call(name, [square], torch=SAME, plain=SAME)
    yield Call("diag_embed", [normal(n, t)], torch=SAME)
    yield Call("vander", [uniform(n * t)], 16, torch=lambda torch, x: torch.linalg.vander(x, N=16).flip(1), plain=SAME)
