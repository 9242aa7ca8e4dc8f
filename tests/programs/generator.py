"""Seeded programs that mix branches, loops, slices, in-place writes, `detach`, casts and images."""

import random

from tests.programs import images

NAMES = ("a", "b", "c")


class _Writer:
    def __init__(self, seed):
        self.dice, self.lines, self.loops = random.Random(f"program {seed}"), [], 0
        self.images = images.Images(seed)

    def pick(self, *options):
        return options[int(self.dice.random() * len(options))]  # Python keeps only `random()` stable

    def name(self):
        return self.pick(*NAMES)

    def number(self):
        return self.pick(0.5, -0.75, 1.25, 2.0, -1.5)

    def row(self, counters):
        return self.pick("0", "-1", "1", "paddle.shape(x)[0] - 1", "x[:, 0].argmax()", *counters * 4)

    def value(self, counters):
        """Of the shape of x."""
        u, v, k = self.name(), self.pick("x", *NAMES), self.number()
        return self.pick(
            f"{u} * {k}",
            f"{u} + {v}",
            f"{u} - {v} * {k}",
            f"paddle.tanh({u} * {v})",
            f"paddle.tanh(self.fc({u}))",
            f"{u}.detach() * paddle.tanh({v})",
            f"{u} + ({v}.floor() - {v}).detach()",
            f"({u} * 3.3).astype('{self.pick('int32', 'int64')}').astype('float32') * 0.25",
            f"({u} > {k}).astype('float32') + {v}",
            f"({u}.astype('float64') * 0.5).astype('float32')",
            f"{u} + {v}[{self.row(counters)}]",
            f"{u} * {v}[:, {self.pick('0:1', '-1:', '1:2')}]",
            f"{u}[:, ::-1] + {k}",
            f"paddle.concat([{u}[1:], {v}[:1]])",
            f"paddle.where({u} > 0.1, {v}, {u} * {k})",
            f"paddle.zeros_like({u})",
            *(f"{u} + {t} * 0.25" for t in counters),
        )

    def condition(self, counters):
        return self.pick(
            f"{self.name()}.sum() > 0.1",
            f"{self.name()}[0, 1] < 0.3",
            f"{self.name()}.abs().max() > 1.3",
            "paddle.shape(x)[0] > 3",
            *(f"{t} {self.pick('> 0', '% 2 == 0', '== 1')}" for t in counters),
        )

    def simple(self, counters):
        u, v, k, row = self.name(), self.name(), self.number(), self.row(counters)
        return self.pick(
            *[f"{u} = {self.value(counters)}"] * 6,
            f"{u}[{row}] = {v}[{self.row(counters)}] * {k}",
            f"{u}[{row}] = {k}",
            f"{u}[{row}, 1:] = {v}[0, :2] + {k}",
            f"{u}[:, {self.pick(0, 2, -1)}] = {v}[:, 1] * {k}",
            f"{u}[::2] = {k}",
            f"{u}.detach()[{row}] = {k}",
            f"paddle.assign({self.value(counters)}, {u})",
            f"{u} = {v}.detach()",
            f"{u} = {v}",
            f"{u} = {v}.clone()",
        )

    def block(self, depth, counters, in_loop=False):
        indent = "    " * depth
        for _ in range(self.pick(1, 2, 3) if depth else self.pick(3, 4, 5)):
            if self.images.pick(False, False, True):
                self.lines.append(indent + self.images.statement(NAMES))
            kind = self.pick(*["simple"] * (3 + 3 * depth), "no_grad", *["if", "if", "for", "while"] * (depth < 2))
            if kind == "simple":
                self.lines.append(indent + self.simple(counters))
            elif kind == "no_grad":
                self.lines += [f"{indent}with paddle.no_grad():", f"{indent}    {self.name()} = {self.value(counters)}"]
            elif kind == "if":
                self.lines.append(f"{indent}if {self.condition(counters)}:")
                self.block(depth + 1, counters, in_loop)
                if self.pick(False, True):
                    self.lines.append(f"{indent}else:")
                    self.block(depth + 1, counters, in_loop)
            else:
                self.loop(kind, depth, counters)

    def loop(self, kind, depth, counters):
        self.loops += 1
        indent, t = "    " * depth, f"t{self.loops}"
        if kind == "for":
            self.lines.append(f"{indent}for {t} in range({self.pick('paddle.shape(x)[0]', '1, paddle.shape(x)[0]')}):")
        else:
            more = self.pick(f"{self.name()}.abs().sum() < 14.1", f"{self.name()}.max() < 2.1", f"{t} < 2")
            self.lines.append(f"{indent}{t} = paddle.zeros([], 'int64')")
            self.lines.append(f"{indent}while paddle.logical_and({t} < 3, {more}):")
        self.block(depth + 1, (*counters, t), True)
        if kind == "while":
            self.lines.append(f"{indent}    {t} = {t} + 1")
        elif not self.pick(0, 1, 1, 1):
            self.lines += [f"{indent}    if {self.condition(())}:", f"{indent}        break"]


def program(seed):
    writer = _Writer(seed)
    writer.block(0, ())
    start = ["a, b, c = x * 1.5, self.fc(x), paddle.tanh(x)", images.START]
    return "\n".join([*start, *writer.lines, *writer.images.ending(), "return a + 0.5, b * 2, c - x, p - q * 0.5, r"])
