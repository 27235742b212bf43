"""Writes a NumPy function line by line, running each line as it goes.

The writer therefore knows every value, and a line can be refused when NumPy's answer to it would not be the
only right one. Each line runs on two sets of arguments, so that one compiled function can be called twice.
"""

import contextlib
import functools
import linecache
import math
import random
import re
import textwrap
import warnings

import ml_dtypes
import numpy as np

from support.agreement import clone

SIZES = (
    0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 256, 1000, 4099,
)  # fmt: skip


class Refused(Exception):
    """The move in hand does not suit these values."""


def require(condition):
    if not condition:
        raise Refused


class ProgramWriter:
    def __init__(self, seed, limit):
        self.seed, self.limit = seed, limit
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.calls = [{}, {}]
        """The arguments of each call, by name."""
        self.lines, self.names, self.results = [], [], []
        self.counters = []
        """The variables of the loops around the next line."""
        self.raises = False
        self._replay()

    # The finished program

    @functools.cached_property
    def source(self):
        body = "\n".join([*self.lines, f"return {', '.join(self.results)},"])
        return f"def program({', '.join(self.calls[0])}):\n{textwrap.indent(body, '    ')}\n"

    def function(self, **names):
        """The program as a function whose source can be found. `names` replace its globals."""
        filename = f"<{type(self).__name__} {self.seed}>"
        linecache.cache[filename] = (len(self.source), None, self.source.splitlines(keepends=True), filename)
        scope = {**self.globals(), **names}
        exec(compile(self.source, filename, "exec"), scope)
        return scope["program"]

    def __str__(self):
        def described(x):
            if not isinstance(x, np.ndarray):
                return repr(x)
            return f"{x.dtype}{list(x.shape)}, strides {x.strides}{'' if x.base is None else ', a view'}"

        used = set(re.findall(r"\w+", self.source.partition("\n")[2]))
        arguments = "".join(f"# {n}: {described(x)}\n" for n, x in self.calls[0].items() if n in used)
        return f"# {type(self).__name__}({self.seed})\n{arguments}{self.source}"

    @contextlib.contextmanager
    def blamed(self):
        try:
            yield
        except Exception as error:
            error.add_note(str(self))
            raise

    def globals(self):
        return {"np": np, "bfloat16": ml_dtypes.bfloat16, "__name__": "random_program"}

    # Writing

    def write(self, moves, count):
        """Make `count` moves, each a function of this writer and a value. A refused move leaves no line."""
        for _ in range(20 * count):
            before = len(self.lines), len(self.names), len(self.calls[0])
            try:
                with np.errstate(all="ignore"), warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    self.random.choice(moves)(self, self.recent())
                count -= 1
            except Refused:
                if self.raises:
                    break
                self.undo(*before)
            if not count:
                break
        self.results = [self.names[-1], *self.random.choices(self.names, k=self.pick(0, 1, 2, 4))]

    def undo(self, lines, names, arguments):
        has_run = len(self.lines) > lines
        del self.lines[lines:], self.names[names:]
        self.calls = [dict(list(call.items())[:arguments]) for call in self.calls]
        if has_run:
            self._replay()

    def _replay(self):
        self.scopes = [{**self.globals(), **clone(call)} for call in self.calls]
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for scope in self.scopes:
                exec("\n".join(self.lines), scope)

    def do(self, statement):
        self.lines.append(statement)
        try:
            for scope in self.scopes:
                exec(statement, scope)
        except (ValueError, IndexError, TypeError, OverflowError, AttributeError, ZeroDivisionError) as error:
            self.raises = self.keeps(error)
            raise Refused from error

    def keeps(self, error):
        """Whether the program should end with the line that raised this."""
        return False

    def let(self, expression):
        name = f"v{len(self.lines)}"
        self.do(f"{name} = {expression}")
        first, second = self.values(name)
        require(np.shape(first) == np.shape(second) and np.size(first) <= 4 * self.limit)
        require(isinstance(first, np.ndarray | np.generic) and first.dtype != object)
        self.names.append(name)
        return name

    def parameter(self, first, second):
        name = f"a{len(self.calls[0])}"
        for call, scope, value in zip(self.calls, self.scopes, (first, second), strict=True):
            call[name], scope[name] = value, clone(value)
        return name

    def argument(self, shape, fill):
        """An array in a random layout. `fill(shape)` gives its values."""
        require(math.prod(shape) <= 4 * self.limit)
        order = self.permutation(len(shape)) if self.chance(0.3) else list(range(len(shape)))
        steps = [self.pick(1, -1, 2, -3) if self.chance(0.15) else 1 for _ in shape]

        def laid_out():
            values = np.asarray(fill(shape))
            memory = np.zeros([shape[axis] * abs(steps[axis]) for axis in order], values.dtype)
            array = memory.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
            array[...] = values
            return array

        return self.parameter(laid_out(), laid_out())

    def alias(self, name, view):
        """A further argument that shares memory with the argument `name`."""
        require(name in self.calls[0])
        alias = self.parameter(*(view(call[name]) for call in self.calls))
        self._replay()
        return alias

    # Looking at values

    def values(self, expression):
        try:
            return [eval(expression, scope) for scope in self.scopes]
        except (ValueError, IndexError, TypeError, OverflowError, AttributeError, ZeroDivisionError) as error:
            raise Refused from error

    def __getitem__(self, expression):
        return np.asarray(self.values(expression)[0])

    def always(self, condition):
        return all(np.all(holds) for holds in self.values(condition))

    # Choosing

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def permutation(self, count):
        return self.random.sample(range(count), count)

    def recent(self):
        return self.random.choice(self.names[-3:] if self.chance(0.65) else self.names)

    def size(self, most=17):
        return self.random.choice([n for n in SIZES if n <= most and (n or self.chance(0.3))])

    def shape(self):
        while True:
            shape = tuple(self.random.choices(SIZES, k=self.pick(0, 1, 1, 2, 2, 2, 2, 3, 3, 4)))
            size = math.prod(shape)
            if size <= self.limit and (size * 20 > self.limit or self.chance(0.02)):
                return shape

    def axis(self, x):
        rank = self[x].ndim
        require(rank)
        return self.random.randrange(-rank, rank)

    def axes(self, x):
        """What a reduction takes as `axis`."""
        if not self[x].ndim or self.chance(0.2):
            return None
        if self.chance(0.7):
            return self.axis(x)
        return tuple(axis for axis in self.permutation(self[x].ndim) if self.chance(0.6))
