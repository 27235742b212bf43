"""Random float64 programs with views, writes and control flow, to check derivatives and batching on."""

import contextlib
import itertools
import textwrap
from types import SimpleNamespace

import numpy as np

import tenfold
from support.agreement import assert_same, clone
from support.program_writer import ProgramWriter, require
from support.shape_moves import SHAPE_MOVES, advanced_key, fitting, indices, integer, shaped, target

LIMITS = (6, 24, 24, 100, 500)
_STEPS = (1e-5, 1e-6, 1e-7)
"""A kink may lie within one step of finite differences, but hardly within all."""


def check_derivatives(seed, *, device=None):
    """First derivatives against differences of NumPy's results, and second ones against the first's."""
    program = SmoothProgram(seed)
    plain, loss = program.loss(program.function()), program.loss(program.function(tenfold=tenfold))
    others, at = program.calls[0], program.variables
    way = {name: program.numbers.normal(size=x.shape) for name, x in at.items()}

    def gradient(at):
        return tenfold.grad(loss)(at, others)

    def forward(at):
        return tenfold.jvp(lambda at: loss(at, others), (at,), (way,))

    def backward(at):
        return sum(np.vdot(slopes, way[name]) for name, slopes in gradient(at).items())

    first = tenfold.compile(lambda at: (*forward(at), backward(at), gradient(at)), device=device)
    second = program.pick(
        lambda at: tenfold.jvp(gradient, (at,), (way,))[1],
        tenfold.grad(backward),
        tenfold.grad(lambda at: forward(at)[1]),
    )
    with program.blamed():
        value, *slopes, _ = first(at)
        np.testing.assert_allclose(value, plain(at, others), rtol=1e-9, atol=1e-9)
        _assert_is_slope(slopes, lambda at: plain(at, others), at, way)
        curvature = tenfold.compile(second, device=device)(at)
        _assert_is_slope(_joined(curvature), lambda at: _joined(first(at)[-1]), at, way)


def _joined(arrays):
    return np.concatenate([arrays[name].ravel() for name in sorted(arrays)])


def _assert_is_slope(slope, function, at, way):
    estimates = []
    for step in _STEPS:
        low, high = (function({n: _moved(x, h * way[n]) for n, x in at.items()}) for h in (-step, step))
        estimates.append((high - low) / (2 * step))
        if (abs(slope - estimates[-1]) <= 1e-6 * (1 + np.max(abs(estimates[-1]), initial=0))).all():
            return
    raise AssertionError(f"the derivative is {slope}, but finite differences give {estimates}")


def _moved(x, change):
    """Keeps the layout, so that nothing is compiled again."""
    moved = clone(x)
    moved += change
    return moved


def check_batching(seed, *, device=None):
    """`vmap`s of unequal sizes, each over its own arguments and axes, against Python's loops."""
    program = SmoothProgram(seed)
    looped, mapped = program.function(), program.function(tenfold=tenfold)
    if program.chance(0.25):
        looped = mapped = tenfold.compile(program.gradient(mapped), device=device)
    arguments = list(program.calls[0].values())
    arrays = [n for n, x in enumerate(arguments) if isinstance(x, np.ndarray)]
    for size in program.random.sample((1, 2, 3, 5), program.pick(1, 1, 2)):
        chosen = program.random.sample(arrays, program.random.randint(1, len(arrays)))
        axes = [program.random.randint(0, x.ndim) if n in chosen else None for n, x in enumerate(arguments)]
        arguments = [
            x if axis is None else np.stack([program.like(x) for _ in range(size)], axis)
            for x, axis in zip(arguments, axes, strict=True)
        ]
        looped, mapped = _looped(looped, axes, size), tenfold.vmap(mapped, tuple(axes))
    with program.blamed():
        actual = tenfold.compile(mapped, device=device)(*arguments)
        assert_same(actual, looped(*arguments), rtol=1e-9, atol=1e-9)


def _looped(function, axes, size):
    def loop(*arguments):
        parts = [
            [x] * size if axis is None else np.unstack(x, axis=axis)
            for x, axis in zip(arguments, axes, strict=True)
        ]
        return tuple(map(np.stack, zip(*map(function, *parts), strict=True)))

    return loop


# What the control flow means, in plain Python.


def _while_loop(goes_on, step, carry):
    while goes_on(carry):
        carry = step(carry)
    return carry


def _fori_loop(begin, end, step, carry):
    for index in range(begin, end):
        carry = step(index, carry)
    return carry


def _scan(step, carry, rows, reverse):
    results = []
    for row in rows[::-1] if reverse else rows:
        carry, result = step(carry, row)
        results.append(result)
    return carry, np.stack(results[::-1] if reverse else results)


_PLAIN = SimpleNamespace(
    cond=lambda holds, if_true, if_false, x: (if_true if holds else if_false)(x),
    checkpoint=lambda function: function,
    while_loop=_while_loop,
    fori_loop=_fori_loop,
    scan=_scan,
    vmap=lambda function, axis: lambda x: np.stack([function(part) for part in np.unstack(x, axis=axis)]),
)


class SmoothProgram(ProgramWriter):
    """It writes only to copies of its arguments, and its values stay moderate."""

    def __init__(self, seed):
        super().__init__(seed, LIMITS[seed % len(LIMITS)])
        self.depth, self.serials = 0, itertools.count()
        self.data(self.shape())
        self.write(MOVES, self.random.randint(2, 9))
        self.variables = {
            name: x for name, x in self.calls[0].items() if isinstance(x, np.ndarray) and x.dtype == float
        }

    def globals(self):
        return {**super().globals(), "tenfold": _PLAIN}

    @contextlib.contextmanager
    def blamed(self):
        try:
            yield
        except Exception as error:
            error.add_note(str(self))
            raise

    def loss(self, function):
        """A scalar that depends on every element of every result. The variables replace some arguments."""

        def loss(variables, arguments):
            results = function(**(arguments | variables))
            return sum(np.sin(np.ravel(x) + np.arange(x.size)).sum() / (x.size + 1) for x in results)

        return loss

    def gradient(self, function):
        loss, names, variables = self.loss(function), list(self.calls[0]), list(self.variables)

        def gradient(*values):
            arguments = dict(zip(names, values, strict=True))
            slopes = tenfold.grad(loss)({name: arguments[name] for name in variables}, arguments)
            return tuple(slopes[name] for name in variables)

        return gradient

    def like(self, x):
        """Other valid values for the argument `x`."""
        return self.numbers.normal(size=x.shape) if x.dtype == float else self.numbers.permuted(x)

    def let(self, expression):
        name = super().let(expression)
        require(self[name].dtype == float and self.always(f"abs({name}) < 30"))
        return name

    def data(self, shape):
        argument = self.argument(shape, lambda shape: self.numbers.normal(size=shape))
        return self.let(f"np.array({argument}, order='C')")

    def scalar(self):
        return self.pick("0.5", "2", "(-1.5)", "0") if self.chance(0.7) else self.parameter(0.75, -0.25)

    def storable(self, value, into):
        return value

    def block(self, parameters, start, like, result="{}"):
        """Write a function whose body is more moves, from `start`. It gives an array shaped `like`."""
        require(self.depth < 2)
        name, lines, names = f"block{next(self.serials)}", len(self.lines), len(self.names)
        self.do(f"{', '.join(parameters)} = {', '.join(parameters.values())}")
        self.depth += 1
        try:
            first = self.let(start)
            self.write(MOVES, self.pick(1, 2, 3))
            last = f"np.tanh({first} + {shaped(self, self[like].shape)})"
        finally:
            self.depth -= 1
        body = "\n".join([*self.lines[lines + 1 :], f"return {result.format(last)}"])
        self.undo(lines, names, len(self.calls[0]))
        self.do(f"def {name}({', '.join(parameters)}):\n{textwrap.indent(body, '    ')}")
        return name


def unary(p, x):
    templates = (
        *("np.sin({0})", "np.tanh({0})", "np.exp(-{0} ** 2)", "np.log1p({0} * {0})", "np.sqrt({0} ** 2 + 1)"),
        *(
            "abs({0})",
            "{0} ** 3",
            "-{0}",
            "np.arctan({0})",
            "np.maximum({0}, 0.1)",
            "np.clip({0}, -0.7, 0.6)",
        ),
        *("np.floor({0} + 0.123)", "np.exp(1j * {0}).imag", "abs({0} + 1j)", "np.arcsinh({0})", "2.0 ** {0}"),
    )
    p.let(p.pick(*templates).format(x))


def binary(p, x):
    templates = (
        *("{0} + {1}", "{0} - {1}", "{0} * {1}", "{1} * {0}", "{0} / (1 + {1} ** 2)", "np.minimum({0}, {1})"),
        *("np.logaddexp({0}, {1})", "({0} ** 2 + 1) ** np.sin({1})", "np.where({1} > 0.1, {0}, {1} ** 2)"),
        *("np.arctan2({0}, 1 + {1} ** 2)", "np.hypot({0}, abs({1} + 0.123) + 1)"),
    )
    p.let(p.pick(*templates).format(x, fitting(p, p[x].shape)))


def reduce(p, x):
    name, axes = p.pick("sum", "sum", "mean", "max", "min", "var", "prod"), p.axes(x)
    require(p[x].size)
    p.let(p.pick(f"{x}.{name}({axes})", f"{x} - {x}.{name}({axes}, keepdims=True)"))


def along_axis(p, x):
    name = p.pick("cumsum", "cumsum", "cumprod", "sort", "diff", "maximum.accumulate")
    p.let(f"np.{name}({x}, axis={p.axis(x)})")


def product(p, x):
    shape, size = p[x].shape, p.size(9)
    require(shape)
    template, other = p.pick(
        ("{} @ {}", (shape[-1], size)),
        ("{} @ {}", (shape[-1],)),
        ("{} @ {}.mT", (*shape[:-2], size, shape[-1])),
        ("np.tensordot({}, {}, (0, 1))", (size, shape[0])),
        ("np.convolve({}.ravel(), {}, 'same')", (3,)),
    )
    p.let(f"{template.format(x, shaped(p, other))} / {max(1, shape[-1])}")


def update(p, x):
    shape = p[x].shape
    match p.pick("view", "view", "key", "mask", "out", "at"):
        case "view":
            place = target(p, x)
            p.do(f"{place}[...] {p.pick('+', '-', '*')}= np.sin({fitting(p, p[place].shape)})")
        case "key":
            place = f"{x}[{advanced_key(p, shape)}]"
            p.do(f"{place} {p.pick('+', '*')}= np.cos({fitting(p, p[place].shape)})")
        case "mask":
            p.do(f"{x}[{shaped(p, shape)} > 0.1] {p.pick('=', '*=')} {p.scalar()}")
        case "out":
            p.do(f"np.tanh({fitting(p, shape)}, out={x})")
        case "at":
            require(shape and p[x].flags.writeable)
            count = p.size(9)
            p.do(f"np.add.at({x}, {indices(p, (count,), shape[0])}, {shaped(p, (count, *shape[1:]))})")
    p.names.append(x)


def control(p, x):
    """The blocks read and write any array around them. A carry is copied, as its layout is not promised."""
    serial = next(p.serials)
    carry, index, row = f"carry{serial}", f"i{serial}", f"row{serial}"
    match p.pick("cond", "fori", "while", "scan", "checkpoint"):
        case "cond":
            branches = [p.block({carry: x}, f"{carry}.copy()", x) for _ in range(2)]
            call = f"tenfold.cond({p.recent()}.sum() > 0.123, {', '.join(branches)}, {x}.copy())"
        case "fori":
            start = p.pick(
                f"{carry}.copy() + {index} / 4", f"{carry}.copy() * {x}.ravel()[{index} % {x}.size]"
            )
            step = p.block({index: "0", carry: x}, start, x)
            call = f"tenfold.fori_loop({p.pick(0, 1)}, {integer(p, 0, 4)}, {step}, {x}.copy())"
        case "while":
            # Each step adds at least a half to the clock, by an amount that depends on the data.
            advanced = f"({carry}[0] + 1 + np.sin({carry}[1].sum()) / 2, {{}})"
            step = p.block({carry: f"(0.0, {x})"}, f"{carry}[1].copy()", x, advanced)
            call = f"tenfold.while_loop(lambda carry: carry[0] < 2.123, {step}, (0.0, {x}.copy()))[1]"
        case "scan":
            rows = p.let(f"{shaped(p, (p.pick(1, 2, 3), *p[x].shape[-1:]))}.copy()")
            p.names.pop()
            step = p.block({carry: x, row: f"{rows}[0]"}, f"{carry}.copy() * {row}", x, f"{{}}, {carry} * 2")
            call = f"tenfold.scan({step}, {x}.copy(), {rows}, reverse={p.chance(0.3)})[{p.pick(0, 1)}]"
        case _:
            call = f"tenfold.checkpoint({p.block({carry: x}, f'{carry}.copy()', x)})({x}.copy())"
    p.let(f"{call}.copy()")


def mapped(p, x):
    """The block sees one array from around it, and cannot write to that."""
    axis, part, names = p.axis(x), f"part{next(p.serials)}", p.names
    example, factor = f"np.take({x}, 0, {axis})", p.recent()
    p.names = []
    try:
        function = p.block({part: example}, f"{part}.copy() + np.sin({factor}).sum() / 9", example)
    finally:
        p.names = names
    p.let(f"tenfold.vmap({function}, {axis})({x}).copy()")


MOVES = (*SHAPE_MOVES, *(unary, binary, reduce, update, control) * 3, along_axis, product, product, mapped)
