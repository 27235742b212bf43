"""Small matrices, written out entry by entry, so that the code runs on vectors along the batch.

The code only has to be right for matrices that are clearly regular and of moderate scale. If the batch has
any other, the library is called after all. So it is always LAPACK that decides what is singular, and what
becomes of infinities and NaN.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import permutations
from typing import TypeAlias

from tenfold.dialects import ten
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.matrices import block, conjugate, real, transposed
from tenfold.dialects.ten.regions import build_block
from tenfold.dialects.ten.routines import ROUTINES
from tenfold.dialects.ten.routines.solvers import TRANSPOSED
from tenfold.passes.expand_routines.factorised import widened

Rows: TypeAlias = list[list[Value]]
"""Each entry keeps the matrix's two axes, with size 1."""
Outcome: TypeAlias = tuple[list[Value], Value]
"""The results, and which matrices they can be trusted for."""

_MOST_ROWS = 4
_MOST_SEPARATE = 9
_NEARLY_SINGULAR = 2.0**-40
_WIDEST_SCALE = 2.0**200
"""A product of `_MOST_ROWS` such entries neither overflows nor underflows."""


def suits(routine: str, operands: list[Value]) -> bool:
    has_directions = routine == "cofactors" and len(operands) > 2
    is_small = operands[0].shape[-1] <= _MOST_ROWS
    return routine.removesuffix(TRANSPOSED) in _FORMULAS and is_small and not has_directions


def expand(routine: str, operands: list[Value]) -> list[Value]:
    builder = operands[0].builder
    assert isinstance(builder, IRBuilder)
    *types, flags = ROUTINES[routine].infer(*(x.type for x in operands))
    found, is_trusted = _FORMULAS[routine.removesuffix(TRANSPOSED)](routine, *map(widened, operands))
    results = [x.reshape(wanted.shape).cast(wanted.dtype) for x, wanted in zip(found, types, strict=True)]
    arguments, count = [*operands, *results], len(operands)
    branches = (
        lambda inner, given: inner.library(routine, *given[:count]),
        lambda inner, given: [*given[count:], inner.full(flags.shape, True, bool)],
    )
    blocks = [build_block([x.type for x in arguments], branch, builder.location) for branch in branches]
    return ten.CondOp.emit(builder, [is_trusted.reduce("bitwise_and").cast(INDEX), *arguments], blocks)


def _entries(a: Value) -> Rows:
    return [
        [block(a, range(i, i + 1), range(j, j + 1)) for j in range(a.shape[-1])] for i in range(a.shape[-2])
    ]


def _sides(b: Value) -> Rows:
    """Many right-hand sides stay together, and get a loop."""
    rows, columns = b.shape[-2:]
    return (
        _entries(b)
        if rows * columns <= _MOST_SEPARATE
        else [[block(b, range(i, i + 1))] for i in range(rows)]
    )


def _matrix(rows: Rows) -> Value:
    """With the rows side by side, since one concatenation is cheaper than two."""
    pieces = [x for row in rows for x in row]
    return pieces[0].builder.concatenate(pieces, pieces[0].ndim - 1)


def _product(factors: Iterable[Value]) -> Value:
    return reduce(Value.__mul__, factors)


def _all(conditions: Iterable[Value]) -> Value:
    return reduce(Value.__and__, conditions)


def _size(x: Value) -> Value:
    """Within a factor of two of the magnitude, without a square root."""
    return abs(x.apply("real")) + abs(x.apply("imag")) if x.dtype.kind == "c" else abs(x)


def _is_moderate(size: Value) -> Value:
    return (size > 1 / _WIDEST_SCALE) & (size < _WIDEST_SCALE)


def _eliminate(rows: Rows) -> tuple[Value, Value]:
    """Gaussian elimination with partial pivoting, in place. Gives the determinant and the trust in it."""
    n = len(rows)
    sizes = [reduce(Value.__add__, map(_size, row[:n])) for row in rows]
    sign = rows[0][0].like(1)
    for k in range(n):
        for i in range(k + 1, n):
            swaps, pairs = _size(rows[i][k]) > _size(rows[k][k]), list(zip(rows[k], rows[i], strict=True))[k:]
            rows[k][k:] = [swaps.select(low, high) for high, low in pairs]
            rows[i][k:] = [swaps.select(high, low) for high, low in pairs]
            sign = swaps.select(-sign, sign)
        for i in range(k + 1, n):
            factor = rows[i][k] / rows[k][k]
            rows[i][k + 1 :] = [x - factor * y for x, y in zip(rows[i], rows[k], strict=True)][k + 1 :]
    determinant = _product([sign, *(rows[k][k] for k in range(n))])
    is_regular = _size(determinant) > _product(sizes) * _NEARLY_SINGULAR
    return determinant, _all([is_regular, *map(_is_moderate, sizes)])


def _substitute(triangle: Rows, sides: Rows, order: range) -> Value:
    solved: dict[int, list[Value]] = {}
    for i in order:
        rest = sides[i]
        for j, known in solved.items():
            rest = [x - triangle[i][j] * y for x, y in zip(rest, known, strict=True)]
        solved[i] = [x / triangle[i][i] for x in rest]
    return _matrix([solved[i] for i in sorted(solved)])


def _solve(routine: str, a: Value, b: Value) -> Outcome:
    n, left = a.shape[-1], _entries(transposed(a) if routine.endswith(TRANSPOSED) else a)
    rows = [row + sides for row, sides in zip(left, _sides(b), strict=True)]
    _, is_trusted = _eliminate(rows)
    return [_substitute(rows, [row[n:] for row in rows], range(n)[::-1])], is_trusted


def _solve_triangular(routine: str, a: Value, b: Value, *, lower: bool) -> Outcome:
    n, is_transposed = a.shape[-1], routine.endswith(TRANSPOSED)
    rows = _entries(transposed(a) if is_transposed else a)
    x = _substitute(rows, _sides(b), range(n)[:: 1 if lower != is_transposed else -1])
    return [x], _all(_is_moderate(_size(rows[k][k])) for k in range(n))


def _determinant(routine: str, a: Value) -> Outcome:
    determinant, is_trusted = _eliminate(_entries(a))
    if routine != "slogdet":
        return [determinant], is_trusted
    return [determinant.apply("sign"), abs(determinant).apply("log")], is_trusted


def _cofactors(routine: str, a: Value, direction: Value | None = None) -> Outcome:
    rows, along, n = _entries(a), None if direction is None else _entries(direction), a.shape[-1]
    zero = a.like(0).broadcast(rows[0][0].shape)
    found = [[zero] * n for _ in range(n)]
    for order in permutations(range(n)):
        sign = math.prod(1 if order[i] < order[j] else -1 for j in range(n) for i in range(j))
        for i in range(n):
            others = [k for k in range(n) if k != i]
            for moved in [None] if along is None else others:
                factors = [(along if along and k == moved else rows)[k][order[k]] for k in others]
                found[i][order[i]] += _product([*factors, a.like(sign)])
    return [_matrix(found)], _all(_size(x) < _WIDEST_SCALE for row in rows for x in row)


def _cholesky(routine: str, a: Value) -> Outcome:
    given, n, checks = _entries(a), a.shape[-1], []
    lower = [[a.like(0).broadcast(given[0][0].shape)] * n for _ in range(n)]
    for i in range(n):
        for j in range(i + 1):
            rest = reduce(
                Value.__sub__, (lower[i][k] * conjugate(lower[j][k]) for k in range(j)), given[i][j]
            )
            lower[i][j] = rest / lower[j][j] if j < i else real(rest).apply("sqrt").cast(a.dtype)
        checks += [real(rest) > real(given[i][i]) * _NEARLY_SINGULAR, _is_moderate(real(rest))]
    return [_matrix(lower)], _all(checks)


_FORMULAS: dict[str, Callable[..., Outcome]] = {
    "solve": _solve,
    "solve_lower": partial(_solve_triangular, lower=True),
    "solve_upper": partial(_solve_triangular, lower=False),
    "det": _determinant,
    "det_by_pivots": _determinant,
    "slogdet": _determinant,
    "cofactors": _cofactors,
    "cholesky": _cholesky,
}
