"""Random NumPy programs that have exactly one right answer, so that results are compared bit for bit.

The contract allows three kinds of difference, and each is closed off where it would arise:

- Sums and products may be reordered. Their terms are made small integers, which add up exactly.
- Transcendental functions may be 4 ulp off. Their results are rounded down to a grid, and the line is kept
  only if no element lies near a step of the grid.
- NumPy itself varies with the processor in which of two zeros is the maximum, in the sign of NaN, and in
  casting a float that an integer cannot hold. Such zeros are made positive, and the rest is left out.
"""

import math

import ml_dtypes
import numpy as np

import tenfold
from support.agreement import assert_agrees
from support.program_writer import ProgramWriter, require
from support.shape_moves import (
    SHAPE_MOVES,
    advanced_key,
    fitting,
    indices,
    overlapping_argument,
    shaped,
    target,
)
from tenfold.dialects.dtypes import BFLOAT16, DTYPES, kind

LIMITS = (12, 60, 60, 600, 600, 6000, 150_000)
"""How many elements the arrays of a program have, roughly. The last is enough for threads."""

_COMMON = [np.dtype(name) for name in ("f8", "f8", "f8", "f4", "f4", "i8", "i4")]
_SPECIAL = (np.nan, np.inf, -np.inf, -0.0, 0.0, 1e-40, 1e-310, 3e38, 0.5, 2.5)


def check_program(program, *, device=None):
    """Compare a `RandomProgram` with NumPy on two calls. A failure carries the program's source."""
    function = program.function()
    compiled = tenfold.compile(function, device=device)
    with program.blamed():
        for call in program.calls:
            assert_agrees(function, *call.values(), compiled=compiled)


class RandomProgram(ProgramWriter):
    def __init__(self, seed, limits=LIMITS, dtypes=None):
        super().__init__(seed, limits[seed % len(limits)])
        dtypes = [np.dtype(dtype) for dtype in dtypes or DTYPES.values()]
        self.all_dtypes = dtypes + [dtype for dtype in _COMMON if dtype in dtypes] * 2
        self.dtypes = self.random.choices(self.all_dtypes, k=self.pick(1, 1, 2, 3))
        self.data(self.shape())
        self.write(MOVES, self.random.randint(2, 14))

    def keeps(self, error):
        return self.chance(0.02) and not isinstance(error, AttributeError)

    def data(self, shape):
        dtype, is_rough = self.random.choice(self.dtypes), self.chance(0.3)

        def reals(shape):
            if not is_rough:
                return self.numbers.integers(0 if kind(dtype) in "bu" else -3, 4, shape)
            if kind(dtype) in "biu":
                return self.numbers.integers(-(2**63), 2**63, shape) >> self.numbers.integers(0, 64, shape)
            is_special = self.numbers.random(shape) < self.pick(0, 0, 0.001, 0.1)
            return np.where(
                is_special, self.numbers.choice(_SPECIAL, shape), self.numbers.normal(0, 3, shape)
            )

        def fill(shape):
            with np.errstate(all="ignore"):
                values = np.array(reals(shape)).astype(dtype)
                if kind(dtype) == "c":
                    values.imag = reals(shape)
            return values

        self.names.append(self.argument(shape, fill))
        return self.names[-1]

    def scalar(self):
        choices = self.pick(
            (0, 1, 2, 3, -1, 7), (0, 1, 2, 3, 200), (0.5, -2.0, 0.1, 1.0, -0.0), (True, False)
        )
        first, second = self.random.choices(choices, k=2)
        if self.chance(0.5):
            return f"({first})" if str(first).startswith("-") else str(first)
        if self.chance(0.6):
            return self.parameter(first, second)
        dtype = self.random.choice(self.all_dtypes)
        return self.parameter(*(np.array(abs(each)).astype(dtype)[()] for each in (first, second)))

    def dtype_name(self):
        dtype = self.random.choice(self.all_dtypes)
        return "bfloat16" if dtype == BFLOAT16 else f"np.{dtype.name}"

    def kind(self, expression):
        return kind(self[expression].dtype)

    def storable(self, value, into):
        """`value`, provided that casting it to the dtype of `into` is defined."""
        if self.kind(into) in "iu" and self.kind(value) in "fc":
            low = 0 if self.kind(into) == "u" else -127
            require(self.always(f"(np.real({value}) >= {low}) & (np.real({value}) <= 127)"))
        return value

    def small(self, x, most=8):
        """`x` if it holds only small integers (or, if real, NaN), else something like it that does."""
        z = f"np.asarray({x}, complex)"
        missing = "False" if self.kind(x) == "c" else f"np.isnan({z})"
        if self.always(f"(np.round({z}) == {z}) & (abs({z}) <= {most}) | {missing}"):
            return x
        if self.kind(x) == "c":
            return self.small(self.let(f"np.real({x})"), most)
        return self.let(f"np.rint(np.fmod({x}, {most / 2}))" if self.kind(x) == "f" else f"{x} % {most // 2}")

    def positive_zeros(self, expression):
        return self.let(f"{expression} + 0" if self.kind(expression) in "fc" else expression)

    def summed(self, template, *operands):
        """Write an expression that adds up its operands' elements, or products of them, in any order."""
        dtype = self[template.format(*operands)].dtype
        if kind(dtype) in "biu" and all(self.kind(x) in "biu" for x in operands):
            return self.let(template.format(*operands))
        operands = [self.small(x) for x in operands]
        dtype = self[template.format(*operands)].dtype
        sizes = [f"np.fmax(abs(np.asarray({x}, complex)), 1)" for x in operands]
        exact_up_to = 2 ** ml_dtypes.finfo(dtype).nmant if kind(dtype) in "fc" else 0
        require(self.always(f"{template.format(*sizes)} < {exact_up_to}"))
        return self.positive_zeros(template.format(*operands))

    def rounded(self, expression):
        """Write an expression whose last bits may differ, and round them away."""
        if self.kind(expression) not in "fc":
            return self.let(expression)
        facts = ml_dtypes.finfo(self[expression].dtype)
        scale = 2 ** (facts.nmant // 5)
        for value in self.values(expression):
            require(self.kind(expression) == "f" or np.isfinite(value).all())
            value = np.asarray(value, complex)
            margin = 16 * float(facts.eps) * scale * (abs(value) + 1)
            steps = value.real * scale + 0.37
            require(not (abs(steps - np.rint(steps)) < margin).any())
        real = f"np.real({expression})" if self.kind(expression) == "c" else f"({expression})"
        return self.let(f"np.floor({real} * {scale} + 0.37) / {scale}")


def _operands(p, x, operator):
    y = fitting(p, p[x].shape) if p.chance(0.9) else f"{shaped(p, (p.size(9),))}[:, {'None, ' * p[x].ndim}]"
    if "c" in (p.kind(x), p.kind(y)):
        # NumPy multiplies complex numbers with FMA on some processors, and divides them inexactly.
        require(operator not in ("/", "divide"))
        if operator in ("*", "multiply"):
            x, y = p.small(x), p.small(y)
    return x, y


def arithmetic(p, x):
    operator = p.pick(*"+++--***//", "//", "%", "&", "|", "^", "<<", ">>", "<", ">=", "==", "!=")
    p.let(f" {operator} ".join(p.random.sample(_operands(p, x, operator), 2)))


def binary(p, x):
    name = p.pick("maximum", "minimum", "maximum", "fmax", "fmod", "logical_and", "logical_xor", "heaviside")
    p.positive_zeros(f"np.{name}({', '.join(p.random.sample(_operands(p, x, name), 2))})")


def unary(p, x):
    name = p.pick("negative", "floor", "ceil", "rint", "trunc", "isnan", "isfinite", "invert", "conj")
    inexact_if_complex = (f"abs({x})", f"np.sqrt({x})", f"np.sign({x})", f"{x} ** 2", f"np.nan_to_num({x})")
    p.let(p.pick(f"np.{name}({x})", f"-{x}", *(() if p.kind(x) == "c" else inexact_if_complex)))


def transcendental(p, x):
    x = x if p.chance(0.5) else p.small(x)
    if p.chance(0.25):
        p.rounded(f"np.{p.pick('power', 'hypot', 'logaddexp', 'divide')}({x}, {fitting(p, p[x].shape)})")
    else:
        p.rounded(f"np.{p.pick('exp', 'log', 'sin', 'cos', 'tanh', 'log1p', 'arctan', 'cbrt', 'abs')}({x})")


def select(p, x):
    shape = p[x].shape
    if p.chance(0.3):
        p.positive_zeros(f"np.clip({x}, {fitting(p, shape)}, {p.scalar()})")
    else:
        p.let(f"np.where({fitting(p, shape)} > 0, {x}, {fitting(p, shape)})")


def cast(p, x):
    dtype = p.dtype_name()
    p.let(f"{p.storable(x, f'{dtype}(0)')}.astype({dtype}{p.pick('', '', ', copy=False')})")


def create(p, x):
    axis = p.axis(x)
    extent, after = p[x].shape[axis], p[x].ndim - 1 - axis % p[x].ndim
    require(extent <= 1000)
    made = p.pick(f"np.arange({extent})", f"np.linspace(0, 1, {extent})", f"np.eye({extent})[-1]")
    p.let(f"{x} + {made}[:, {'None, ' * after}]")


def reduce(p, x):
    options = f"axis={p.axes(x)}{p.pick('', '', ', keepdims=True')}"
    match p.pick("sum", "sum", "sum", "mean", "extreme", "extreme", "search", "logic", "spread", "prod"):
        case "sum":
            p.summed(f"np.{p.pick('sum', 'sum', 'nansum')}({{}}, {options})", x)
        case "prod":
            p.summed(f"np.prod({{}}, {options})", x)
        case "mean":
            require(p[x].dtype != BFLOAT16 and p.kind(x) != "c")
            p.positive_zeros(f"{p.small(x)}.mean({options})")
        case "extreme":
            require(p.kind(x) != "c" or p.always(f"~np.isnan({x})"))
            p.positive_zeros(f"np.{p.pick('max', 'max', 'min', 'ptp')}({x}, {options})")
        case "search":
            p.let(f"{x}.{p.pick('argmax', 'argmin')}({p.pick('', p.axis(x), p.axis(x))})")
        case "logic":
            p.let(f"np.{p.pick('any', 'all', 'count_nonzero')}({x} > 0, {options})")
        case "spread":
            require(p[x].dtype != BFLOAT16 and p[x].size <= 1000)
            p.rounded(f"np.{p.pick('var', 'std', 'median')}({p.small(x)}, {options})")


def normalise(p, x):
    """A reduction that is used at once by each of its terms, as in softmax."""
    options = f"axis={p.axes(x)}, keepdims=True"
    require(p.kind(x) != "c")
    total = p.summed(f"{{}}.sum({options})", x) if p.chance(0.5) else p.positive_zeros(f"{x}.max({options})")
    p.let(f"{x} {p.pick('-', '-', '/', '>')} {total}")


def along_axis(p, x):
    axis = p.axis(x)
    match p.pick("cumsum", "cumsum", "maximum", "diff", "sort", "argsort"):
        case "cumsum":
            p.summed(f"np.cumsum({{}}, {p.pick(axis, axis, None)})", x)
        case "maximum":
            p.positive_zeros(f"np.maximum.accumulate({x}, {axis})")
        case "diff":
            p.let(f"np.diff({x}, {p.pick(1, 2)}, {axis})")
        case "sort":
            p.positive_zeros(f"np.sort({x}, {axis})")
        case "argsort":
            p.let(f"np.argsort({x}, {axis}, kind='stable')")


def product(p, x):
    shape, size = p[x].shape, p.size(65)
    require(shape and p[x].size * size <= 40 * p.limit)
    axis, letters = p.axis(x), "abcdefghijkl"[: len(shape)]
    theirs = p.random.sample(letters, p.random.randint(1, min(2, len(shape)))) + ["z"] * p.pick(0, 1)
    output = "".join(n for n in dict.fromkeys(p.random.sample([*letters, *theirs], len(shape))))
    template, other = p.pick(
        ("{} @ {}", (shape[-1], size)),
        ("{} @ {}", (shape[-1],)),
        ("{} @ {}.mT", (*shape[:-2], size, shape[-1])),
        ("{1} @ {0}", (size, shape[-2:][0])),
        ("np.dot({}, {})", (shape[-1], size)),
        (f"np.tensordot({{}}, {{}}, ({axis}, 0))", (shape[axis], size)),
        (
            f"np.einsum('{letters},{''.join(theirs)}->{output}', {{}}, {{}})",
            tuple(size if n == "z" else shape[letters.index(n)] for n in theirs),
        ),
        ("np.outer({}, {})", (min(size, 3),)),
        (f"np.convolve({{}}.ravel(), {{}}, {p.pick('full', 'same', 'valid')!r})", (size,)),
    )
    require(math.prod(other) <= 4 * p.limit)
    p.summed(template, x, shaped(p, other))


def update(p, x):
    operator = p.pick(*"++--**/", "//", "&", "^")
    if p.chance(0.25):
        require(p.kind(x) != "c")
        place = f"{x}[{advanced_key(p, p[x].shape)}]"
        p.do(f"{place} {operator}= {fitting(p, p[place].shape)}")
    else:
        place = target(p, x)
        left, right = _operands(p, place, operator)
        require(left == place)
        p.do(f"{place} {operator}= {right}")
    p.names.append(x)


def write_out(p, x):
    out, name = target(p, x), p.pick("add", "subtract", "multiply", "greater")
    left, right = _operands(p, shaped(p, p[out].shape), name)
    call = f"np.{name}({left}, {right}"
    # Where NumPy casts into `out`, it also rounds the elements that the mask leaves out.
    if p.chance(0.4) and p[f"{call})"].dtype == p[out].dtype:
        call += f", where=np.greater({fitting(p, p[out].shape)}, 0)"
    p.let(f"{call}, out={out})")
    p.names.append(x)


def write_masked(p, x):
    mask, value = f"{shaped(p, p[x].shape)} > {p.pick(0, 1)}", p.storable(p.scalar(), x)
    p.do(
        p.pick(
            f"{x}[{mask}] = {value}",
            f"{x}[{mask}] += {value}",
            f"np.copyto({x}, {fitting(p, p[x].shape)}, where={mask})",
            f"{target(p, x)}.fill({value})",
        )
    )
    p.names.append(x)


def add_at(p, x):
    require(p[x].ndim and p.small(x) == x and p[x].dtype != BFLOAT16 and p[x].flags.writeable)
    count = p.size(65)
    values = p.storable(p.small(shaped(p, (count, *p[x].shape[1:]))), x)
    p.do(f"np.add.at({x}, {indices(p, (count,), len(p[x]))}, {values}.astype({x}.dtype))")
    p.names.append(x)


MOVES = (
    *SHAPE_MOVES,
    *(overlapping_argument, overlapping_argument, arithmetic, arithmetic, arithmetic, arithmetic, binary),
    *(unary, transcendental, select, cast, create, reduce, reduce, reduce, normalise, along_axis),
    *(product, product, update, update, write_out, write_masked, add_at),
)
