"""Gaussian elimination, Cholesky's factorisation and substitution, with one matrix in each lane.

They work in double precision, as NumPy does. A matrix that is not clearly regular and of moderate scale is
left to LAPACK, which thus decides what is singular, and what becomes of infinities and NaN.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tenfold.codegen.elements.complex_arithmetic import join, parts
from tenfold.codegen.elements.toolkit import multiply_add
from tenfold.codegen.llvm.routines.batches import MOST_LOCAL_BYTES, Batches, Operand, Part, ProblemGroup
from tenfold.codegen.llvm.routines.writer import Int, Integer, RoutineWriter, Vectors
from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.matrices import conjugate, real
from tenfold.dialects.ten.routines.solvers import TRANSPOSED

_MOST_ROWS = 32
_MOST_WORK_ALONE = 1 << 15
"""Without other matrices to fill the lanes, LAPACK's vectors make up for the way through Python from here."""
_NEARLY_SINGULAR = 2.0**-40
_WIDEST_SCALE = 2.0**200


def emit(batches: Batches, routine: str, *arrays: Operand) -> bool:
    a, rank = arrays[0], len(arrays[0].shape) - 2
    cores = [x.shape[rank:] for x in arrays]
    if is_symbolic(*(size for core in cores for size in core)) or not all(map(math.prod, cores)):
        return False
    n, lanes, wide = a.shape[-1], batches.lanes_for(a.shape[:rank], 8), _widened(a.dtype)
    work = (2 * wide.itemsize // 8) * n * (n * n // 3 + math.prod(cores[1]) + 4 * n)
    too_large = 3 * sum(map(math.prod, cores)) * wide.itemsize * lanes > MOST_LOCAL_BYTES
    if n > _MOST_ROWS or too_large or (lanes == 1 and work > _MOST_WORK_ALONE):
        return False
    algorithm = ALGORITHMS[routine.removesuffix(TRANSPOSED)]
    if routine.endswith(TRANSPOSED):
        a, algorithm = a.transposed, ALGORITHMS[_TRANSPOSES[routine.removesuffix(TRANSPOSED)]]
    batches.run(algorithm, [a, *arrays[1:]], rank, lanes=lanes, work=work)
    return True


def _widened(dtype: DType) -> DType:
    return np.promote_types(dtype, np.float64)


def _converted(w: RoutineWriter, source: Vectors, count: int, dtype: DType) -> Vectors:
    if source.dtype == dtype:
        return source
    local = w.local(count, dtype)
    for n in w.range(count):
        local[n] = source[n]
    return local


class Matrix:
    """A local copy in double precision. A vector is a column."""

    def __init__(self, w: RoutineWriter, local: Vectors, rows: int, columns: int) -> None:
        self._w, self.rows, self.columns = w, rows, columns
        self.local = _converted(w, local, rows * columns, _widened(local.dtype))

    @classmethod
    def read(cls, group: ProblemGroup, part: Part) -> "Matrix":
        return cls(group.writer, part.read(), *part.array.shape)

    def __getitem__(self, at: tuple[Integer, Integer]) -> Value:
        return self.local[at[0] * self.columns + at[1]]

    def __setitem__(self, at: tuple[Integer, Integer], value: Value) -> None:
        self.local[at[0] * self.columns + at[1]] = value

    def write(self, part: Part) -> None:
        part.write(_converted(self._w, self.local, self.rows * self.columns, part.array.dtype))

    def scale(self, group: ProblemGroup) -> Value:
        """The sum of the entries' sizes, which must be moderate."""
        zero = self._w.builder.constant(0.0)
        (total,) = self._w.fold(0, self.rows * self.columns, lambda n, x: [x + _size(self.local[n])], zero)
        group.require(total < _WIDEST_SCALE)
        return total


def write_number(group: ProblemGroup, part: Part, value: Value) -> None:
    local = group.writer.local(1, part.array.dtype)
    local[0] = value
    part.write(local)


def _size(x: Value) -> Value:
    """Within a factor of two of the magnitude, without a square root."""
    return sum(map(abs, parts(x)[1:]), abs(parts(x)[0])) if x.dtype.kind == "c" else abs(x)


def _less_product(total: Value, a: Value, b: Value) -> Value:
    if total.dtype.kind != "c":
        return multiply_add(-a, b, total)
    (x, y), (p, q), (r, s) = parts(total), parts(a), parts(b)
    return join(multiply_add(q, s, multiply_add(-p, r, x)), multiply_add(-q, r, multiply_add(-p, s, y)))


def _divider(pivot: Value) -> Callable[[Value], Value]:
    """Real quotients are exact where they can be. A moderate complex number needs no scaling to invert."""
    if pivot.dtype.kind != "c":
        return lambda x: x / pivot
    x, y = parts(pivot)
    square = x * x + y * y
    return join(x / square, -y / square).__mul__


def _eliminate(group: ProblemGroup, a: Matrix, b: Matrix | None) -> Value:
    """With partial pivoting. Leaves the upper triangle, and gives the sign of the permutation."""
    w, n = group.writer, a.rows
    least = (a.scale(group) * _NEARLY_SINGULAR).apply("maximum", 1 / _WIDEST_SCALE)

    def step(k: Int, sign: Value) -> list[Value]:
        def larger(i: Int, best: Value, row: Value) -> list[Value]:
            is_larger = (size := _size(a[i, k])) > best
            return [is_larger.select(size, best), is_larger.select(w.position(i), row)]

        best, row = w.fold(k + 1, n, larger, _size(a[k, k]), w.position(k))
        group.require(best > least)
        blocks: list[tuple[Matrix, Integer]] = [(a, k), *([(b, 0)] if b else [])]
        for i in w.range(k + 1, n):
            with w.if_any(swaps := row.equal(w.position(i))):
                for m, first in blocks:
                    for j in w.range(first, m.columns):
                        m[k, j], m[i, j] = swaps.select(m[i, j], m[k, j]), swaps.select(m[k, j], m[i, j])
        divide, blocks[0] = _divider(a[k, k]), (a, k + 1)
        for i in w.range(k + 1, n):
            factor = divide(a[i, k])
            for m, first in blocks:
                for j in w.range(first, m.columns):
                    m[i, j] = _less_product(m[i, j], factor, m[k, j])
        return [row.equal(w.position(k)).select(sign, -sign)]

    return w.fold(0, n, step, w.builder.constant(1.0))[0]


def _substitute(group: ProblemGroup, a: Matrix, b: Matrix, *, lower: bool) -> None:
    w, n = group.writer, a.rows
    for step in w.range(n):
        k = step if lower else n - 1 - step
        size, divide = _size(a[k, k]), _divider(a[k, k])
        group.require((size > 1 / _WIDEST_SCALE) & (size < _WIDEST_SCALE))
        for j in w.range(b.columns):
            b[k, j] = known = divide(b[k, j])
            for i in w.range(k + 1, n) if lower else w.range(k):
                b[i, j] = _less_product(b[i, j], a[i, k], known)
    b.scale(group)


def _solve(
    group: ProblemGroup, matrix: Part, sides: Part, solution: Part, ok: Part, lower: bool | None = None
) -> None:
    a, b = Matrix.read(group, matrix), Matrix.read(group, sides)
    if lower is None:
        _eliminate(group, a, b)
    _substitute(group, a, b, lower=bool(lower))
    b.write(solution)
    ok.succeed()


def _determinant(group: ProblemGroup, matrix: Part, *results: Part) -> None:
    w, a = group.writer, Matrix.read(group, matrix)

    def times(k: Int, product: Value) -> list[Value]:
        size = _size(product := product * a[k, k])
        group.require((size > 1 / _WIDEST_SCALE) & (size < _WIDEST_SCALE))
        return [product]

    (value,) = w.fold(0, a.rows, times, _eliminate(group, a, None).cast(a.local.dtype))
    found = [value] if len(results) == 2 else [value.apply("sign"), abs(value).apply("log")]
    for part, each in zip(results, found, strict=False):
        write_number(group, part, each)
    results[-1].succeed()


def _cholesky(group: ProblemGroup, matrix: Part, factor: Part, ok: Part) -> None:
    w, a = group.writer, Matrix.read(group, matrix)

    def rest(i: Int, j: Int) -> Value:
        return w.fold(0, j, lambda k, x: [_less_product(x, a[i, k], conjugate(a[j, k]))], a[i, j])[0]

    for j in w.range(a.rows):
        square, least = (
            real(rest(j, j)),
            (real(a[j, j]) * _NEARLY_SINGULAR).apply("maximum", 1 / _WIDEST_SCALE),
        )
        group.require((square > least) & (square < _WIDEST_SCALE))
        a[j, j] = root = square.apply("sqrt")
        for i in w.range(j + 1, a.rows):
            x = rest(i, j)
            a[i, j], a[j, i] = (
                join(*(p / root for p in parts(x))) if x.dtype.kind == "c" else x / root,
                x.like(0),
            )
    a.write(factor)
    ok.succeed()


ALGORITHMS: dict[str, Callable[..., None]] = {
    "solve": _solve,
    "solve_lower": partial(_solve, lower=True),
    "solve_upper": partial(_solve, lower=False),
    **dict.fromkeys(("det", "det_by_pivots", "slogdet"), _determinant),
    "cholesky": _cholesky,
}
_TRANSPOSES = {"solve": "solve", "solve_lower": "solve_upper", "solve_upper": "solve_lower"}
