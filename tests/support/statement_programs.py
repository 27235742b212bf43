"""Random programs about Python's own semantics: the types of scalars, and the state after an exception.

`ScalarProgram` mixes Python's numbers with narrow dtypes across branches and loops. `FailingProgram` raises
amid writes, stores and prints. Both use only exact arithmetic, so every bit and type must agree.
"""

import ast
import contextlib
import io
import linecache
import math
import random
import warnings
from dataclasses import dataclass

import numpy as np

import tenfold
from support.agreement import assert_same, clone

SIZE = 9


@dataclass
class Box:
    count: object
    total: object
    row: np.ndarray


class StatementProgram:
    """Nested branches and loops around the simple statements of a subclass."""

    def __init__(self, seed):
        self.seed, self.random, self.indices, self.serial = seed, random.Random(seed), [], 0
        lines = [*self.prologue(), *self.block(0, self.pick(2, 3, 4)), f"return {self.result()}"]
        self.source = "def program(x, y, k, u, v, box, n, r):\n" + "".join(f"    {line}\n" for line in lines)

    def __str__(self):
        return f"# {type(self).__name__}({self.seed}), with x and y of {self.dtypes}\n{self.source}"

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def index(self):
        return self.pick(*self.indices, *self.indices, str(self.random.randrange(SIZE)))

    def block(self, depth, count=None):
        return [line for _ in range(count or self.pick(1, 1, 2, 3)) for line in self.statement(depth)]

    def nested(self, header, depth, *first):
        return [header, *(f"    {line}" for line in (*first, *self.block(depth + 1)))]

    def statement(self, depth):
        if depth > 2 or self.chance(0.4 + 0.15 * depth):
            return self.simple().splitlines()
        if self.chance(0.5) or len(self.indices) > 1:
            lines = self.nested(f"if {self.condition()}:", depth)
            if self.indices and self.chance(0.15):
                return [*lines, f"    {self.pick('break', 'continue')}"]
            return lines + (self.nested("else:", depth) if self.chance(0.4) else [])
        self.serial += 1
        self.indices.append(i := f"i{self.serial}")
        if self.chance(0.15):
            lines = [f"{i} = -1", *self.nested(f"while {i} + 1 < n:", depth, f"{i} += 1")]
        else:
            lines = self.nested(f"for {i} in range({self.pick(SIZE, SIZE, 'n', 2, 'k[0]')}):", depth)
        self.indices.pop()
        return lines

    def arguments(self, call):
        rng = np.random.default_rng([self.seed, call])
        x, y = (self.numbers(rng, np.dtype(dtype)) for dtype in self.dtypes)
        box = Box(call, 0.5, np.arange(SIZE, dtype=float))
        u, v = rng.integers(0, 9, SIZE).astype(float), rng.integers(0, 9, (SIZE, 2)).astype(np.int32)
        return (
            x,
            y,
            self.positions(rng, call),
            u,
            v,
            box,
            int(rng.integers(0, SIZE)),
            float(rng.integers(0, 9) / 3),
        )

    def numbers(self, rng, dtype):
        small = rng.integers(0 if dtype.kind in "bu" else -3, 2 if dtype.kind == "b" else 6, SIZE)
        if dtype.kind == "b":
            return small.astype(dtype)
        limit = min(np.iinfo(dtype).max, 2**60) if dtype.kind in "iu" else 3000
        large = rng.integers(0, limit, SIZE) if dtype.kind in "iu" else rng.uniform(-limit, limit, SIZE)
        return np.where(rng.random(SIZE) < 0.4, large.astype(dtype), small.astype(dtype))

    def positions(self, rng, call):
        return rng.integers(0, SIZE, SIZE)


class ScalarProgram(StatementProgram):
    VARIABLES = "a", "b", "c", "box.total"
    LITERALS = "0", "1", "2", "7", "250", "-3", "0.0", "0.5", "0.1", "1.7e9", "math.inf", "True", "n", "r"

    def prologue(self):
        dtypes = "u1", "u1", "i1", "i2", "i4", "i8", "i8", "u4", "u8", "f2", "f4", "f4", "f8", "?"
        self.dtypes = self.pick(*dtypes), self.pick(*dtypes)
        self.elements = self.pick("x", "x", "xy")
        return [f"{name} = {self.pick(*self.LITERALS, self.element())}" for name in "abc"]

    def result(self):
        extra = self.pick(
            "a", "x * a", "np.array([a, b, c])", "np.full(2, b)", "y - c", "isinstance(a, float)"
        )
        return f"a, b, c, {extra}"

    def element(self):
        return f"{self.pick(*self.elements)}[{self.index()}]"

    def atom(self):
        return self.pick(
            self.pick(*self.VARIABLES), self.pick(*"abc"), self.pick(*self.LITERALS), self.element()
        )

    def expression(self, depth=0):
        if depth > 1 or self.chance(0.3):
            return self.atom()
        left, right = self.expression(depth + 1), self.expression(depth + 1)
        operator = self.pick(*"++++---***/", "//", "%")
        return self.pick(
            *[f"({left} {operator} {right})"] * 6,
            *[f"{self.pick('min', 'max')}({left}, {right})"] * 4,
            f"({left} if {self.condition(1)} else {right})",
            f"({left} {self.pick('and', 'or')} {right})",
            f"{self.pick('abs', 'float', '-', 'np.abs', 'np.float64', 'math.fabs')}({left})",
            f"np.{self.pick('add', 'multiply')}({left}, {right})",
            f"({self.condition(1)})",
        )

    def condition(self, depth=0):
        left = self.element() if self.chance(0.6) else self.expression(depth + 1)
        return f"{left} {self.pick('<', '>', '>', '<=', '==', '!=')} {self.atom()}"

    def simple(self):
        name = self.pick(*self.VARIABLES)
        return self.pick(
            *[f"{name} = {self.expression()}"] * 4,
            *[f"{name} {self.pick('+', '+', '-', '*')}= {self.expression(1)}"] * 3,
            f"{name} = {self.pick('min', 'max')}({name}, {self.element()})",
            f"u[{self.index()}] = {self.expression()}",
            f"u {self.pick('+', '*')}= {self.atom()}",
            f"a, b = b, {self.atom()}",
            f"c = u[k[{self.index()}] if {self.condition(1)} else 0]",
        )


class FailingProgram(StatementProgram):
    def prologue(self):
        self.dtypes = "i8", self.pick("f8", "f4")
        return ["a, t = 0, u * 2", f"w = {self.pick('u[::-1]', 'u', 'box.row', 'u.copy()')}"]

    def result(self):
        return "a, t, w[0]"

    def positions(self, rng, call):
        return np.where(rng.random(SIZE) < 0.08 * call, SIZE + 1, rng.integers(0, SIZE, SIZE))

    def numbers(self, rng, dtype):
        return rng.integers(-1, 9, SIZE).astype(dtype)

    def place(self):
        return self.pick(self.index(), self.index(), f"k[{self.index()}]")

    def number(self):
        return self.pick(
            f"x[{self.place()}]", f"u[{self.place()}]", f"t[{self.index()}]", "box.count", "a", "2"
        )

    def condition(self):
        return self.pick(f"x[{self.index()}] > {self.pick(1, 3, 5)}", f"y[{self.place()}] < r", "u[1] > u[2]")

    def rarely(self):
        return self.pick(
            f"x[{self.index()}] < 0", f"y[{self.index()}] == 8", "(x > 7).sum() > 1", "u.max() > 30"
        )

    def simple(self):
        return self.pick(self.write, self.write, self.effect, self.failure)()

    def write(self):
        array = self.pick("u", "u", "w", "t", "box.row")
        return self.pick(
            f"{array}[{self.place()}] = {self.number()}",
            f"{array}[{self.place()}] += {self.number()}",
            f"{array} {self.pick('+', '-')}= {self.pick('1', 'y', 'x[k]', self.number())}",
            f"{array}[{self.pick('2:5', '::2', 'x > 3', 'k')}] = {self.number()}",
            f"v[{self.place()}{self.pick('', ', 1')}] += 1",
            f"np.add.at({array}, k, 1)",
        )

    def effect(self):
        return self.pick(
            "box.count += 1",
            "a += 1",
            f"box.total = float({self.number()})",
            "box.row = box.row + 1",
            "box.count += 1" if self.indices else f"print({self.pick('a', 'u[:2]', 'box.count', '7')})",
        )

    def failure(self):
        return self.pick(
            f"if {self.rarely()}:\n    raise {self.pick('ValueError', 'KeyError', 'ArithmeticError')}('no')",
            f"if {self.rarely()}:\n    {self.pick(self.write, self.effect)()}\n    raise RuntimeError",
            f"assert not {self.rarely()}",
            f"a += 12 // int(x[{self.index()}])",
            f"math.sqrt(y[{self.index()}])",
            f"np.linalg.{self.pick('inv', 'cholesky')}(np.diag(y[:{self.pick(2, SIZE)}]))",
        )


class _Outgrown(BaseException):
    """A Python int has passed 64 bits, which a choice among types may report as an `OverflowError`."""


def _function(program, watch=None):
    name, tree = f"<{type(program).__name__} {program.seed}>", ast.parse(program.source)
    linecache.cache[name] = len(program.source), None, program.source.splitlines(keepends=True), name

    class Watching(ast.NodeTransformer):
        def visit_BinOp(self, node):
            return ast.Call(ast.Name("watch", ast.Load()), [self.generic_visit(node)], [])

        def visit_AugAssign(self, node):
            return [self.generic_visit(node), ast.parse(f"watch({ast.unparse(node.target)})").body[0]]

    tree = ast.fix_missing_locations(Watching().visit(tree)) if watch else tree
    exec(compile(tree, name, "exec"), namespace := {"np": np, "math": math, "watch": watch})
    return namespace["program"]


def _within_64_bits(x):
    if type(x) is int and abs(x) >= 2**63:
        raise _Outgrown
    return x


def _observe(function, arguments):
    """The result or the exception's type, the arguments afterwards, and what was printed."""
    arguments = clone(arguments)
    with (
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
        contextlib.redirect_stdout(io.StringIO()) as text,
    ):
        warnings.simplefilter("ignore")
        try:
            result = function(*arguments)
        except tenfold.CompileError:
            raise
        except Exception as error:
            result = next(cls for cls in type(error).__mro__ if not cls.__module__.startswith("numpy._"))
    return {"result": result, "arguments": arguments, "printed": text.getvalue()}


def check_statement_program(program, *, device=None):
    """Compare a program with its compiled form on several inputs. A refusal is a failure too."""
    plain, compiled = _function(program, _within_64_bits), tenfold.compile(_function(program), device=device)
    for call in range(6):
        try:
            expected = _observe(plain, arguments := program.arguments(call))
            assert_same(_observe(compiled, arguments), expected, f"call {call}")
        except _Outgrown:
            continue
        except Exception as error:
            error.add_note(str(program))
            raise
