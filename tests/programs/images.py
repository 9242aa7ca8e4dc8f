"""The images of a generated program: convolutions, pooling, and ops over several axes in any order."""

import random

NAMES = ("p", "q")
SIZES = {1: 4, 2: 6, 3: 5}  # by axis; they differ, so that no axis can stand for another
START = "p = self.conv(paddle.tanh(self.spread(x)).reshape([-1, 4, 6, 5]))\nq = self.norm(self.depthwise(p))"


class Images:
    def __init__(self, seed):
        self.dice = random.Random(f"images {seed}")

    def pick(self, *options):
        return options[int(self.dice.random() * len(options))]  # Python keeps only `random()` stable

    def axes(self, count):
        return sorted(SIZES, key=lambda _: self.dice.random())[:count]

    def written(self, axes):
        """From either end."""
        return [axis - self.pick(0, 0, 4) for axis in axes]

    def statement(self, vectors):
        """It keeps the shape of an image, so it can stand in a branch or a loop."""
        u, v, axes = self.pick(*NAMES), self.pick(*NAMES), self.written(self.axes(2))
        value = self.pick(
            f"paddle.tanh(self.conv({u}))",
            f"self.norm(self.conv({u}))",
            f"paddle.tanh(self.conv({u}) + self.pointwise({u}))",
            f"self.depthwise({u}) * 0.5 + {v}",
            f"paddle.tanh(self.transposed({u}))",
            f"F.avg_pool2d({u}, 3, 1, 1, exclusive={self.pick(False, True)})",
            f"F.max_pool2d(self.conv({u}), [3, 1], 1, [1, 0])",
            f"F.interpolate(F.avg_pool2d({u}, 2), [6, 5], mode='{self.pick('nearest', 'bilinear')}')",
            f"{u} * F.sigmoid(F.adaptive_avg_pool2d({v}, {self.pick(1, [1, 5], [6, 1])}))",
            f"paddle.flip({u}, {axes})",
            f"paddle.roll({u}, [1, -2], {axes})",
            f"{u} - {v}.mean({self.pick(axes, [axes[0], 0])}, keepdim=True)",
            f"{u} - paddle.logsumexp({v}, {axes}, keepdim=True)",
            f"F.softmax({u}, {axes[0]}) + paddle.cumsum({v}, {axes[1]}) * 0.25",
            f"{u} + paddle.tanh({self.pick(*vectors)}[:, 0]).reshape([-1, 1, 1, 1])",
        )
        return f"{self.pick(*NAMES)} = {value}"

    def ending(self):
        """Lines that take `r` from a convolution through ops that change its shape."""
        sizes = dict(SIZES)
        return [f"r = self.conv({self.pick(*NAMES)})", *(f"r = {self.change(sizes)}" for _ in range(3))]

    def change(self, sizes):
        """An expression of `r`. It updates `sizes`."""
        axes = self.axes(self.pick(2, 2, 3))
        (first, second), written, old = axes[:2], self.written(axes), dict(sizes)
        starts = [int(self.dice.random() * sizes[axis] / 2) for axis in axes]
        ends = [max(sizes[axis] - self.pick(0, 1), start + 1) for axis, start in zip(axes, starts)]
        kind = self.pick("slice", "strided", "index", "reduce", "fourier", "pad", "pool", "join", "rank", "turn")
        if kind in ("slice", "strided"):
            steps = [self.pick(1, 2) if kind == "strided" else 1 for _ in axes]
            sizes.update((axis, len(range(*span))) for axis, *span in zip(axes, starts, ends, steps))
            if kind == "slice":
                return f"paddle.slice(r, {written}, {starts}, {ends})"
            return f"paddle.strided_slice(r, {axes}, {starts}, {ends}, {steps})"
        if kind == "index":
            sizes[3] = (old[3] + 1) // 2
            return "r[:, ::-1, :, ::2]"
        if kind == "reduce":
            sizes.update({first: 1, second: 1})
            return f"paddle.{self.pick('sum', 'mean', 'max', 'logsumexp')}(r, {written[:2]}, keepdim=True)"
        if kind == "fourier":
            sizes[second] = old[second] // 2 + 1
            return f"paddle.as_real(paddle.fft.rfft2(r, axes={written[:2]})).sum(-1) * 0.25"
        if kind == "pad":
            sizes.update({2: old[2] + 2, 3: old[3] + 1})
            return f"F.pad(r, [1, 0, 0, 2], mode='{self.pick('constant', 'replicate')}')"
        if kind == "pool":
            sizes.update({2: (old[2] + 1) // 2, 3: (old[3] + 1) // 2})
            return f"F.{self.pick('avg', 'max')}_pool2d(r, 3, 2, 1)"
        if kind == "join":
            sizes[first] *= 2
            return f"paddle.concat([r, paddle.flip(r, {written}) * 0.5], {written[0]})"
        if kind == "rank":
            sizes[first] = (old[first] + 1) // 2
            return f"paddle.topk(r, {sizes[first]}, {written[0]})[0]"
        order = self.axes(3)
        sizes.update(zip(SIZES, (old[axis] for axis in order)))
        return f"paddle.transpose(r, {[0, *order]})"
