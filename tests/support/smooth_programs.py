"""Random float64 programs with views, writes and control flow, to check derivatives and batching on."""

import itertools
import textwrap

import numpy as np

import tenfold
from support.plain_loops import PLAIN
from support.program_writer import ProgramWriter, require
from support.shape_moves import SHAPE_MOVES, advanced_key, fitting, indices, integer, shaped, target

LIMITS = (6, 24, 24, 100, 500)


class SmoothProgram(ProgramWriter):
    """It writes only to copies of its arguments, and its values stay moderate."""

    def __init__(self, seed):
        super().__init__(seed, LIMITS[seed % len(LIMITS)])
        self.depth, self.serials = 0, itertools.count()
        self.data(self.shape())
        self.compose()
        self.variables = {
            name: x for name, x in self.calls[0].items() if isinstance(x, np.ndarray) and x.dtype == float
        }

    def compose(self):
        self.write(MOVES, self.random.randint(2, 9))

    def globals(self):
        return {**super().globals(), "tenfold": PLAIN}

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

    def body(self, variables, start, like, ending):
        """Indented moves, from `start` to the line `ending`, which takes an array shaped `like`.

        The moves run once, with the sample values that `variables` gives for the enclosing statement's.
        """
        require(self.depth < 2)
        lines, names, counters = len(self.lines), len(self.names), self.counters
        self.do("; ".join(f"{name} = {value}" for name, value in variables.items()) or "pass")
        self.depth, self.counters = self.depth + 1, [*counters, *(x for x in variables if x.startswith("i"))]
        try:
            first = self.let(start)
            self.write(MOVES, self.pick(1, 2, 3))
            last = f"np.tanh({first} + {shaped(self, self[like].shape)})"
        finally:
            self.depth, self.counters = self.depth - 1, counters
        body = "\n".join([*self.lines[lines + 1 :], ending.format(last)])
        self.undo(lines, names, len(self.calls[0]))
        return textwrap.indent(body, "    ")

    def block(self, parameters, start, like, result="{}"):
        """Write a function whose body is more moves, and give its name."""
        name = f"block{next(self.serials)}"
        self.do(
            f"def {name}({', '.join(parameters)}):\n{self.body(parameters, start, like, f'return {result}')}"
        )
        return name


class RepeatingProgram(SmoothProgram):
    """It calls a helper so often that the helper is outlined."""

    def compose(self):
        self.write(MOVES, self.pick(1, 2))
        self.write([repeated], 1)
        self.write(MOVES, 1)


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
    # A carry cannot be a 0-d array on one path and a scalar on another.
    require(p[x].ndim)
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
    p.let(f"tenfold.vmap({function})(np.moveaxis({x}, {axis}, 0)).copy()")


def python_flow(p, x):
    """Python's own statements. Unlike a block, they may rebind a name, and they keep every alias."""
    require(p[x].ndim)
    # A name that may end up as either of two arrays needs them to be laid out alike.
    is_plain = p[x].base is None and p[x].flags.c_contiguous
    serial, carry = next(p.serials), p.let(x if is_plain and p.chance(0.5) else f"{x}.copy()")
    index, clock = f"i{serial}", f"clock{serial}"

    def body(variables=None):
        ending = p.pick(f"{carry} = {{}}.copy()", f"{carry}[...] = {{}}", "pass")
        return p.body(variables or {}, p.pick(carry, f"{carry} / 2"), carry, ending)

    def test():
        return f"{p.pick(carry, p.recent())}.sum() > 0.123"

    leave = p.pick("", "", f"    if {test()}:\n        {p.pick('break', 'continue')}\n")
    match p.pick("for", "for", "if", "while"):
        case "for":
            steps = p.pick("2", "20", "19, 1, -2", integer(p, 0, 4))
            p.do(f"for {index} in range({steps}):\n{leave}{body({index: '0'})}")
        case "if":
            p.do(f"if {test()}:\n{body()}" + (f"\nelse:\n{body()}" if p.chance(0.5) else ""))
        case "while":
            tick = f"    {clock} += 1 + np.sin({carry}.sum()) / 2\n"
            p.do(f"{clock} = 0.0\nwhile {clock} < 2.123:\n{tick}{leave}{body()}")
    require(all(p.always(f"abs({name}) < 30") for name in p.names))


def repeated(p, x):
    """A loop over a list is unrolled. The helper also reads and writes the arrays around it."""
    serial, shape = next(p.serials), p[x].shape
    carry, weight = f"carry{serial}", f"weight{serial}"
    weights = [fitting(p, shape) for _ in range(p.pick(1, 3))]
    weights = [f"np.broadcast_to({each}, {shape})" for each in weights]
    helper = p.block({carry: x, weight: weights[0]}, f"np.array({carry} * np.cos({weight}))", x)
    state, total = p.let(f"{x} / 4"), p.let(f"{x} / 8")
    argument, kept = p.pick(state, state, x), p.pick(state, f"{state}.ravel()[:1].sum()", "0")
    p.do(
        f"for {weight} in [{', '.join(weights)}] * {p.pick(9, 12) // len(weights)}:\n"
        f"    {state} = ({state} + {helper}({argument}, {weight})) / 2\n"
        f"    {total} = {total} / 2 + {kept}"
    )
    require(all(p.always(f"abs({name}) < 30") for name in p.names))
    p.let(f"np.array({state} + {total})")


def masked(p, x):
    """Selections whose size depends on the data, or on a scalar."""
    require(p[x].ndim)
    mask, stop = f"{shaped(p, p[x].shape)} > 0.123", integer(p, 0, len(p[x]))
    place = f"{x}[{p.pick(mask, f'{shaped(p, p[x].shape[:1])} > 0.123', f':{stop}', f'{stop}:')}]"
    if p.chance(0.4):
        p.do(f"{place} = np.sin({place}) * {p.pick('2', f'np.cos({place}.sum())')}")
    else:
        p.let(p.pick(f"np.sin({place}).sum(0)", f"np.max({place}, initial=-9)", f"({place} * {place}).sum()"))


MOVES = (
    *SHAPE_MOVES,
    *(unary, binary, reduce, update, control, python_flow) * 3,
    *(along_axis, product, product, mapped, masked, masked),
)
