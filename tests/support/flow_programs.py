"""Random programs of nested loops and branches, with jumps, rebinding, aliasing and writes in place.

All numbers are small integers, so that a compiled program must agree with Python exactly.
"""

import linecache
import random
from dataclasses import dataclass

import numpy as np

import tenfold
from support.agreement import assert_agrees

SIZE = 6
VECTORS, NUMBERS = ("a", "b", "c", "d"), ("s", "t", "box.n", 'bag["n"]')
PROLOGUE = """\
def program(a, b, m, n, box):
    c, d = a + 1, {alias}
    s, t, k = a[0], b[1], 0
    bag, first, view = {{"n": a[2], "v": b + 2}}, c, c[1:4]
"""


@dataclass
class Box:
    n: np.int64
    v: np.ndarray


class FlowProgram:
    def __init__(self, seed):
        self.random, self.indices, self.loops, self.serial = random.Random(seed), [], 0, 0
        self.seed, self.has_views = seed, self.random.random() < 0.3
        alias = self.pick("b", "c", "b * 2", "np.zeros(6, int)")
        self.result = ", ".join(self.random.sample([*VECTORS, *NUMBERS, "k", "first", "view", 'bag["v"]'], 5))
        lines = [*self.block(0, 4), f"return {self.result}"]
        self.source = PROLOGUE.format(alias=alias) + "".join(f"    {line}\n" for line in lines)

    def __str__(self):
        return f"# FlowProgram({self.seed})\n{self.source}"

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def vector(self):
        return self.pick(*VECTORS, *VECTORS, 'bag["v"]', "box.v")

    def index(self):
        moving = [f"{name} % {SIZE}" for name in self.indices] * 2
        return self.pick(str(self.random.randrange(-SIZE, SIZE)), f"s % {SIZE}", f"k % {SIZE}", *moving)

    def number(self):
        element, entry = f"{self.vector()}[{self.index()}]", f"m[{self.index()}, {self.index()}]"
        return self.pick(*NUMBERS, element, entry, f"{self.vector()}.sum()", "view[1]")

    def value(self):
        return self.pick(
            lambda: f"({self.number()} * 3 + {self.number()} + {self.pick('1', 'k', *self.indices)}) % 17",
            lambda: f"({self.number()} if {self.condition()} else {self.number()}) % 19",
            lambda: f"({self.number()} % 3 {self.pick('and', 'or')} {self.number()} % 11)",
        )

    def condition(self):
        return self.pick(
            lambda: f"{self.number()} % 3 == 0",
            lambda: f"{self.number()} < {self.number()}",
            lambda: f"{self.pick('k', 'n', *self.indices)} % 2",
            lambda: f"2 < {self.number()} % 9 <= {self.number()}",
            lambda: f"(not {self.number()} % 2 {self.pick('and', 'or')} {self.number()} > 5)",
        )

    def simple(self):
        x, y = self.vector(), self.vector()
        views = [f"{x} = m[{self.index()}]", f"{x} = {y}[::-1]"] if self.has_views else []
        return self.pick(
            *[lambda: f"{self.pick(*NUMBERS)} = {self.value()}"] * 2,
            *[lambda: f"{x}[{self.index()}] = {self.value()}"] * 3,
            lambda: f"m[{self.index()}] = {x} % 13",
            lambda: f"view[{self.index()} % 3] += 1",
            lambda: f"{x} = {y} if {self.condition()} else {self.vector()}",
            f"{x} = ({y} * 2 + s) % 23",
            f"{x} += {y} % 3",
            f"{x}[1:] = {y}[:-1]",
            f"{x} = {y}",
            f"{x}, {y} = {y}, {x}",
            "k += 1",
            *views,
        )

    def block(self, depth, most=3):
        return [line for _ in range(self.random.randint(1, most)) for line in self.statement(depth)]

    def nested(self, header, lines):
        return [header, *(f"    {line}" for line in lines)]

    def statement(self, depth):
        roll = self.random.random()
        if depth >= 3 or roll < 0.2 + 0.15 * depth:
            return [self.simple()]
        return self.pick(*[lambda: self.branch(depth)] * 2, *[lambda: self.loop(depth)] * (3 - depth))

    def arm(self, depth):
        jumps = ("break", "continue") * 2 if self.loops else ()
        jump = self.pick(*jumps, f"return {self.result}", "assert s % 5, f'{t} at {k}'", *[None] * 5)
        return [*self.block(depth + 1, 2), *filter(None, [jump])]

    def branch(self, depth):
        lines = self.nested(f"if {self.condition()}:", self.arm(depth))
        return lines + (self.nested("else:", self.arm(depth)) if self.random.random() < 0.4 else [])

    def loop(self, depth):
        self.serial += 1
        i, before, start = f"i{self.serial}", [], []
        bound = self.pick("2", "5", "7", "n", "s % 4", f"{self.pick('3', *self.indices)}, 6", "5, -1, -2")
        header = self.pick(
            *[f"for {i} in range({bound}):"] * 3,
            f"for {i} in reversed(range({bound})):",
            f"for {i}, t in enumerate({self.vector()}):",
            f"for {i}, s, t in zip(range(n), {self.vector()}, {self.vector()}):",
            f"while {i} < 5 and ({i} < 2 or {self.condition()}):",
            f"for {i} in (1, 4):",
        )
        if header.startswith("while"):
            before, start = [f"{i} = 0"], [f"{i} += 1"]
        self.indices.append(i)
        self.loops += 1
        lines = [*before, *self.nested(header, [*start, *self.block(depth + 1)])]
        self.indices.pop()
        self.loops -= 1
        return lines + (self.nested("else:", self.arm(depth)) if self.random.random() < 0.2 else [])


def check_flow_program(program, *, device=None):
    """Compare a program with its compiled form on several inputs. Gives False if it was refused."""
    seed, source, namespace = program.seed, program.source, {"np": np}
    name = f"<flow program {seed}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    function, rng = namespace["program"], np.random.default_rng(seed)
    compiled = tenfold.compile(function, device=device)
    try:
        for n in (3, 0, 6, 1):
            a, b, v = (rng.integers(0, 20, SIZE) for _ in range(3))
            box = Box(n=np.int64(n + 2), v=v)
            assert_agrees(function, a, b, rng.integers(0, 20, (SIZE, SIZE)), n, box, compiled=compiled)
    except tenfold.CompileError:
        return False
    except Exception as error:
        error.add_note(f"{program}# n = {n}")
        raise
    return True
