"""Random `ten` functions, and a way to run them on memory fenced by guard pages."""

import math
import random

import numpy as np
from xdsl.ir import Block

from support.guard_pages import fenced
from tenfold.dialects import ten
from tenfold.dialects.ten.regions import build_block
from tenfold.dialects.types import array_type, dense_strides, type_of
from tenfold.pipeline import compile_function
from tenfold.runtime.loader import load

_SIZES = (1, 2, 3, 4, 5, 6, 8, 12, 16, 17, 31, 32, 48, 64, 67, 130, 256, 1000)


def run_compiled(function, arguments, target=None, at_end=True):
    """Every result of the function, as `ten.interpret` gives them. Other arguments must stay as they were."""
    layouts = zip(arguments, function.argument_strides, strict=True)
    placed = [fenced(x, strides or dense_strides(x.shape), at_end) for x, strides in layouts]
    returned = iter(load(compile_function(function, target=target).program).run(placed))
    for position, (before, after) in enumerate(zip(arguments, placed, strict=True)):
        assert position in function.into or before.tobytes() == after.tobytes()
    return [next(returned) if position is None else placed[position] for position in function.into]


def function_of(body, *arguments):
    """The function that `body` builds from one Value for each array."""
    block = Block(arg_types=[array_type(x.shape, x.dtype) for x in arguments])
    builder = ten.IRBuilder(block)
    results = body(*map(builder.wrap, block.args))
    results = results if isinstance(results, tuple) else (results,)
    builder.insert(ten.ReturnOp.make([result.handle for result in results]))
    return ten.FuncOp.around("main", block)


class RandomFunction:
    """Works on small integers, whatever the dtype, so that any order of summation gives the same bits."""

    def __init__(self, seed, control=False):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.limit = self.random.choice((60, 600, 6000, 200_000))
        self.dtype = np.dtype(self.random.choice(("f4", "f8", "f8", "i4", "i8", "u1", "i2", "c16")))
        self.block = Block()
        self.builder = ten.IRBuilder(self.block)
        self.arguments, self.strides, self.values = [], [], []
        self.nesting, self.moves = 0, self.MOVES + self.CONTROL * (2 if control else 0)
        self.argument(self.shape())
        self.play(self.random.randint(1, 14))
        self.function = self.finish()

    def play(self, count):
        for _ in range(count):
            move = self.random.choice(self.moves if self.nesting < 2 else self.MOVES)
            x = self.random.choice(self.values[-3:] if self.random.random() < 0.7 else self.values)
            if (made := move(self, x)) is not None and made.size <= 2 * self.limit:
                self.values.append(made)

    def shape(self):
        while True:
            shape = tuple(self.random.choices(_SIZES, k=self.random.choice((0, 1, 1, 2, 2, 2, 3, 3, 4))))
            if math.prod(shape) <= self.limit and (
                math.prod(shape) * 30 > self.limit or self.random.random() < 0.1
            ):
                return shape

    def layout(self, shape, dense):
        order = list(range(len(shape)))
        if self.random.random() < 0.3:
            self.random.shuffle(order)
        strides, step = [0] * len(shape), 1
        for axis in reversed(order):
            factor = 1 if dense else self.random.choice((1, 1, 1, 1, 1, 1, -1, 2, -3))
            strides[axis] = step * factor
            step *= shape[axis] * abs(factor)
        return tuple(strides)

    def argument(self, shape, dtype=None, low=-3, high=4):
        data = np.asarray(self.numbers.integers(low, high, shape)).astype(dtype or self.dtype)
        if data.dtype.kind == "c":
            data += 1j * self.numbers.integers(low, high, shape)
        if self.nesting:
            return self.builder.constant(data)
        self.arguments.append(data)
        self.strides.append(self.layout(shape, dense=False))
        value = self.builder.wrap(self.block.insert_arg(array_type(shape, data.dtype), len(self.block.args)))
        if dtype is None:
            self.values.append(value)
        return value

    def of_shape(self, shape):
        """An existing value made to fit, where possible: that is what makes programs hard to fuse."""
        fitting = [x for x in self.values if x.size >= math.prod(shape)]
        if not fitting or self.random.random() < 0.2:
            return self.argument(shape)
        x = self.random.choice([x for x in fitting if x.shape == shape] * 3 + fitting)
        if x.ndim == len(shape) and all(a >= b for a, b in zip(x.shape, shape, strict=True)):
            return x.slice(
                [self.random.randint(0, a - b) for a, b in zip(x.shape, shape, strict=True)], shape
            )
        size = math.prod(shape)
        return x.reshape((x.size,)).slice([self.random.randint(0, x.size - size)], [size]).reshape(shape)

    def tamed(self, x):
        if self.dtype.kind == "c":
            return self.tamed_real(x.apply("real")).apply("complex", self.tamed_real(x.apply("imag")))
        return self.tamed_real(x) if self.dtype.kind == "f" else x

    def tamed_real(self, x):
        return (x.cast(np.int32) & 7).cast(x.dtype) - 3

    def axis(self, x):
        return self.random.randrange(x.ndim)

    def window(self, x):
        starts, shape, steps, shifts = [], [], [], {}
        for axis, extent in enumerate(x.shape):
            step = self.random.choice((1, 1, 1, 1, 1, -1, 2, -2, 5))
            most = (extent - 1) // abs(step) + 1
            size = self.random.choice(
                (most, most, max(1, most - 1), max(1, most - 2), self.random.randint(1, most))
            )
            start = self.random.randint(0, extent - 1 - (size - 1) * abs(step))
            starts.append(start if step > 0 else extent - 1 - start)
            shape.append(size)
            steps.append(step)
            if self.random.random() < 0.1:
                shifts[axis] = self.argument((), np.int64, -2, extent + 2)
        return starts, tuple(shape), steps, shifts

    def indices(self, x):
        shape = tuple(self.random.choices(_SIZES[:12], k=self.random.randint(0, 2)))
        indices = []
        for extent in x.shape[: self.random.randint(1, x.ndim)]:
            if shape and self.random.random() < 0.3:
                walk = self.builder.iota(shape[-1]) * self.random.randint(-1, 2) + self.random.randint(0, 3)
                indices.append((walk % extent if self.random.random() < 0.5 else walk).broadcast(shape))
            else:
                indices.append(self.argument(shape, np.int64, -1, extent + 1))
        return indices, shape + x.shape[len(indices) :]

    # Moves

    def binary(self, x):
        shape = tuple(n if self.random.random() < 0.8 else 1 for n in x.shape)
        other = self.of_shape(shape[self.random.choice((0, 0, 0, 1)) :])
        return self.tamed(x.apply(self.random.choice(("add", "subtract", "multiply", "maximum")), other))

    def cheap(self, x):
        return self.random.choice(
            (lambda: x + 1, lambda: -x, lambda: (x > 0).select(x, self.of_shape(x.shape)))
        )()

    def outer(self, x):
        return x.reshape((*x.shape, 1)) + self.of_shape((self.random.choice(_SIZES[:10]),))

    def normalise(self, x):
        if x.ndim:
            axis = self.axis(x)
            kept = [a for a in range(x.ndim) if a != axis]
            return self.tamed(
                x - x.reduce(self.random.choice(("add", "maximum")), [axis]).broadcast(x.shape, kept)
            )

    def reduce(self, x):
        axes = [axis for axis in range(x.ndim) if self.random.random() < 0.5]
        return self.tamed(x.reduce(self.random.choice(("add", "add", "maximum", "minimum")), axes))

    def search(self, x):
        if x.ndim:
            return (x.arg_reduce(self.random.choice(("maximum", "minimum")), self.axis(x)) % 5).cast(
                self.dtype
            )

    def cumulative(self, x):
        if x.ndim:
            return self.tamed(x.cumulative(self.random.choice(("add", "maximum")), self.axis(x)))

    def contract(self, x):
        axes = self.random.sample(range(x.ndim), self.random.randint(0, min(3, x.ndim)))
        sizes = [x.shape[axis] for axis in axes] + self.random.choices(
            _SIZES[:15], k=self.random.randint(0, 2)
        )
        order = self.random.sample(range(len(sizes)), len(sizes))
        if math.prod(sizes) <= self.limit and x.size * math.prod(sizes[len(axes) :]) <= 30 * self.limit:
            pairs = [(axis, order.index(n)) for n, axis in enumerate(axes)]
            cut = int(len(pairs) > 1 and self.random.random() < 0.6)
            return self.tamed(
                x.contract(self.of_shape(tuple(sizes[n] for n in order)), pairs[cut:], pairs[:cut])
            )

    def transpose(self, x):
        return x.transpose(self.random.sample(range(x.ndim), x.ndim))

    def reshape(self, x):
        shape, rest = [], x.size
        for _ in range(self.random.randint(0, 3)):
            shape.append(self.random.choice([n for n in range(1, min(rest, 300) + 1) if rest % n == 0]))
            rest //= shape[-1]
        return x.reshape(self.random.sample([*shape, rest], len(shape) + 1))

    def slice(self, x):
        return x.slice(*self.window(x))

    def update(self, x):
        starts, shape, steps, shifts = self.window(x)
        new = self.of_shape(shape)
        if self.random.random() < 0.4:
            new = self.tamed(new + x.slice(starts, shape, steps, shifts))
        return x.update(new, starts, steps, shifts)

    def concatenate(self, x):
        if x.ndim:
            axis = self.axis(x)
            other = (*x.shape[:axis], self.random.choice((1, 3, x.shape[axis])), *x.shape[axis + 1 :])
            return self.builder.concatenate(self.random.sample([x, self.of_shape(other)], 2), axis)

    def gather(self, x):
        if x.ndim:
            return x.gather(*self.indices(x)[0])

    def scatter(self, x):
        if x.ndim:
            indices, shape = self.indices(x)
            if math.prod(shape) <= self.limit:
                return x.scatter(self.of_shape(shape), *indices, combine=self.random.choice((None, "add")))

    def sort(self, x):
        if x.ndim:
            return self.builder.library("sort", x)[0]

    def count(self, x):
        if x.ndim:
            axis = self.axis(x)
            return x + (self.builder.iota(x.shape[axis]) % 3).cast(self.dtype).broadcast(x.shape, [axis])

    def constant(self, x):
        return x + self.builder.constant(self.numbers.integers(0, 3, x.shape[-1:]), self.dtype)

    def ranged(self, x):
        """What slices of run-time length turn into: a masked write, reduction or product."""
        if not x.ndim:
            return None
        axes, mask = self.random.sample(range(x.ndim), self.random.randint(1, min(2, x.ndim))), None
        for axis in axes:
            count = self.builder.iota(x.shape[axis])
            low, high = (self.argument((), np.int64, -2, x.shape[axis] + 3) for _ in range(2))
            inside = self.random.choice(((count >= low) & (count < high), low < count, high >= count))
            mask = inside.broadcast(x.shape, [axis]) & (True if mask is None else mask)
        other = self.of_shape(x.shape).transpose([axis, *(a for a in range(x.ndim) if a != axis)])
        other = other.gather(count + low) if self.random.random() < 0.5 else other
        other = other.transpose([*range(1, axis + 1), 0, *range(axis + 1, x.ndim)])
        match self.random.randrange(4):
            case 0:
                return self.tamed(mask.select(other, 0).reduce("add", axes))
            case 1:
                pairs = [(a, a) for a in range(x.ndim)]
                return self.tamed(mask.select(x, 0).contract(mask.select(other, 0), pairs[-1:], pairs[:-1]))
        return mask.select(self.tamed(x + other), x)

    MOVES = (
        *(binary, binary, cheap, outer, normalise, normalise, reduce, search, cumulative, contract, contract),
        *(
            transpose,
            reshape,
            slice,
            update,
            update,
            update,
            concatenate,
            gather,
            scatter,
            sort,
            count,
            constant,
        ),
    )

    # Control flow

    def nested(self, types, finish):
        """A block of a few moves on its arguments. `finish` gives its results."""

        def body(builder, arguments):
            outer = self.builder, self.values
            self.builder, self.values = builder, [x for x in arguments if x.dtype == self.dtype]
            self.nesting += 1
            self.play(self.random.randint(0, 4))
            results = finish(arguments)
            self.nesting -= 1
            self.builder, self.values = outer
            return results

        return build_block(types, body, self.builder.location)

    def successor(self, x):
        return self.random.choice((self.update, self.update, lambda x: self.tamed(self.of_shape(x.shape))))(x)

    def some(self, most):
        return self.random.choices(self.values, k=self.random.randint(0, most))

    def loop(self, x):
        carries, steps = [x, *self.some(2)], self.argument((), np.uint32, 0, 4)
        operands, count = [steps, *carries, *self.some(2)], 1 + len(carries)
        body = self.nested(
            [x.type for x in operands], lambda xs: [xs[0] > 1, xs[0] - 1, *map(self.successor, xs[1:count])]
        )
        _, *results = ten.WhileOp.emit(self.builder, [steps > 0, *operands], [body], carries=count)
        self.values += results

    def scan(self, x):
        if x.ndim and x.shape[0] <= 17:
            carries, invariants = self.some(2), self.some(1)
            types = [y.type for y in (*carries, x, *invariants)]
            types[len(carries)] = array_type(x.shape[1:], x.dtype)
            body = self.nested(types, lambda xs: [*map(self.successor, xs[: len(carries)]), self.values[-1]])
            options = {"length": x.shape[0], "carries": len(carries), "reverse": self.random.random() < 0.3}
            *carries, rows = ten.ScanOp.emit(
                self.builder, [*carries, x, *invariants], [body], sequences=1, **options
            )
            self.values += carries
            return rows

    def cond(self, x):
        operands, count = [x, *self.some(2)], self.random.randint(1, 3)
        types = [x.type for x in operands]
        branches = [self.nested(types, lambda xs: list(map(self.successor, xs[:2]))) for _ in range(count)]
        index = (self.argument((), np.int16, -1, count + 1) + 0).cast(np.int64)
        self.values += ten.CondOp.emit(self.builder, [index, *operands], branches)

    CONTROL = (loop, scan, cond, ranged, ranged)

    def finish(self):
        results = [self.values[-1], *self.random.choices(self.values, k=self.random.choice((0, 0, 1, 3)))]
        into = [None] * len(results)
        for argument in self.block.args:
            fitting = [x for x in self.values if x.type == type_of(argument)]
            if fitting and self.random.random() < 0.4:
                results.append(self.random.choice([*fitting, fitting[-1]]))
                into.append(argument.index)
        self.builder.insert(ten.ReturnOp.make([result.handle for result in results]))
        layouts = [self.layout(result.shape, dense=True) for result in results]
        return ten.FuncOp.around("main", self.block, self.strides, layouts, into)
