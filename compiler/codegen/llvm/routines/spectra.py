"""Eigenvalues and singular values of small matrices.

Those of a batch of real matrices come from Jacobi's rotations, with one matrix in each lane (Golub and Van
Loan, "Matrix Computations", 8.5 and 8.6.3). All else, and above all the vectors, whose signs only LAPACK
knows, comes from NumPy's own loops.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tenfold.codegen.elements.toolkit import copysign
from tenfold.codegen.llvm.routines.batches import Batches, Operand, Part, ProblemGroup
from tenfold.codegen.llvm.routines.elimination import Matrix
from tenfold.codegen.llvm.routines.sorting import sort_by_network
from tenfold.codegen.llvm.routines.ufuncs import call_loop
from tenfold.codegen.llvm.routines.writer import Int, RoutineWriter
from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.ten import Value
from tenfold.dialects.types import dense_strides
from tenfold.runtime import foreign
from tenfold.runtime.scaffold import forever

GUFUNCS = {
    **{"eigh": "eigh_lo", "eigh_upper": "eigh_up", "eigvalsh": "eigvalsh_lo"},
    **{"svd": "svd_s", "svd_full": "svd_f", "svdvals": "svd"},
}
_MOST_ENTRIES = 255
"""For more, OpenBLAS may start its threads."""
_MOST_ROTATED, _MOST_SWEEPS = 12, 30
_LEAST_SCALE, _ROUNDING = 2.0**-200, 2.0**-53


def emit(batches: Batches, routine: str, *arrays: Operand) -> bool:
    a, rank = arrays[0], len(arrays[0].shape) - 2
    core = a.shape[rank:]
    if is_symbolic(*core) or not all(0 < math.prod(x.shape[rank:]) <= _MOST_ENTRIES for x in arrays):
        return False
    work, lanes = 30 * math.prod(core) * min(core), batches.lanes_for(a.shape[:rank], 8)
    if routine in _ROTATIONS and a.dtype.kind == "f" and min(core) <= (_MOST_ROTATED if lanes > 1 else 3):
        a = a.transposed if core[0] < core[1] else a
        batches.run(_ROTATIONS[routine], [a, *arrays[1:]], rank, lanes=lanes, work=work)
        return True
    letters = "".join(np.promote_types(x.dtype, float).char for x in arrays[:-1])
    if (symbol := foreign.linalg_loop(GUFUNCS[routine], letters)) is None:
        return False
    batches.run(partial(_by_lapack, symbol), arrays, rank, lanes=1, work=work + 2000)
    return True


def _by_lapack(symbol: str, group: ProblemGroup, matrix: Part, *results: Part) -> None:
    w, a, (*factors, ok) = group.writer, Matrix.read(group, matrix), results
    a.scale(group)
    counts = [math.prod(x.array.shape) for x in factors]
    found = [
        Matrix(w, w.local(n, np.promote_types(x.array.dtype, float)), n, 1)
        for n, x in zip(counts, factors, strict=True)
    ]
    steps = [
        stride * x.local.dtype.itemsize
        for x, part in zip([a, *found], [matrix, *factors], strict=True)
        for stride in dense_strides(part.array.shape)
    ]
    # The signature's sizes, in the order in which it first names them.
    sizes = [a.rows] if "eig" in symbol else [a.rows, a.columns, min(a.rows, a.columns)]
    words = [[w.integer(x).value for x in xs] for xs in ([1, *sizes], [0] * (1 + len(found)) + steps)]
    call_loop(w.code, symbol, [x.local.parts[0] for x in (a, *found)], *words)
    found[0].scale(group)  # NumPy reports a failure as NaN.
    for each, part in zip(found, factors, strict=True):
        each.write(part)
    ok.succeed()


def _rotation(first: Value, second: Value, between: Value, rotates: Value) -> tuple[Value, Value, Value]:
    """The tangent, cosine and sine of the smaller angle that makes a symmetric 2x2 matrix diagonal."""
    gap, twice = second - first, between * 2
    tangent = rotates.select(twice / (gap + copysign((gap * gap + twice * twice).apply("sqrt"), gap)), 0)
    cosine = 1 / (tangent * tangent + 1).apply("sqrt")
    return tangent, cosine, tangent * cosine


def _sweep(group: ProblemGroup, n: int, rotate: Callable[[Int, Int], Value]) -> None:
    """Rotates all pairs, until `rotate` reports no change in any lane."""
    w, sweeps = group.writer, group.writer.local(1, np.dtype(np.int64))
    sweeps[0] = w.position(0)

    def row(p: Int, changed: Value) -> list[Value]:
        return w.fold(p + 1, n, lambda q, so_far: [so_far | rotate(p, q)], changed)

    with forever(w.code) as leave_if:
        leave_if(w.code.not_(w.any(w.fold(0, n - 1, row, w.builder.constant(False))[0])))
        sweeps[0] += 1
        group.require(sweeps[0] < _MOST_SWEEPS)


def _write_sorted(w: RoutineWriter, part: Part, value: Callable[[Int], Value], *, descending: bool) -> None:
    (n,), values = part.array.shape, w.local(part.array.shape[0], part.array.dtype)
    for k in w.range(n):
        values[k] = value(k)
    sort_by_network(w, values, n, descending=descending)
    part.write(values)


def _scale(group: ProblemGroup, a: Matrix) -> Value:
    """The fourth power of no entry may overflow or underflow."""
    w = group.writer

    def row(i: Int, fits: Value) -> list[Value]:
        return w.fold(
            0, a.columns, lambda j, x: [x & ((abs(a[i, j]) > _LEAST_SCALE) | a[i, j].equal(0))], fits
        )

    group.require(w.fold(0, a.rows, row, w.builder.constant(True))[0])
    return a.scale(group)


def _eigenvalues(group: ProblemGroup, matrix: Part, values: Part, ok: Part) -> None:
    w, a = group.writer, Matrix.read(group, matrix)
    for i in w.range(a.rows):
        for j in w.range(i):
            a[j, i] = a[i, j]
    _scale(group, a)

    def rotate(p: Int, q: Int) -> Value:
        first, second, between = a[p, p], a[q, q], a[p, q]
        # Relative to the diagonal, so that a graded matrix keeps its small eigenvalues.
        rotates = between * between > abs(first * second) * _ROUNDING**2
        with w.if_any(rotates):
            tangent, cosine, sine = _rotation(first, second, between, rotates)
            for k in w.range(a.rows):
                x, y = a[k, p], a[k, q]
                a[k, p] = a[p, k] = cosine * x - sine * y
                a[k, q] = a[q, k] = sine * x + cosine * y
            a[p, p], a[q, q] = first - tangent * between, second + tangent * between
            a[p, q] = a[q, p] = rotates.select(between.like(0), between)
        return rotates

    _sweep(group, a.rows, rotate)
    _write_sorted(w, values, lambda k: a[k, k], descending=False)
    ok.succeed()


def _singular_values(group: ProblemGroup, matrix: Part, values: Part, ok: Part) -> None:
    """Hestenes' form, which rotates the columns until they are orthogonal."""
    w, a = group.writer, Matrix.read(group, matrix)
    negligible, zero = _scale(group, a) * _ROUNDING / a.rows / a.columns, w.builder.constant(0.0)

    def products(p: Int, q: Int) -> list[Value]:
        def add(k: Int, first: Value, second: Value, between: Value) -> list[Value]:
            return [first + a[k, p] * a[k, p], second + a[k, q] * a[k, q], between + a[k, p] * a[k, q]]

        return w.fold(0, a.rows, add, zero, zero, zero)

    def rotate(p: Int, q: Int) -> Value:
        first, second, between = products(p, q)
        rotates = between * between > first * second * (4 * a.rows * _ROUNDING**2)
        # What is left of a dependent column is noise, which never becomes orthogonal.
        rotates &= first.apply("minimum", second) > negligible * negligible * _ROUNDING
        with w.if_any(rotates):
            _, cosine, sine = _rotation(first, second, between, rotates)
            for k in w.range(a.rows):
                a[k, p], a[k, q] = cosine * a[k, p] - sine * a[k, q], sine * a[k, p] + cosine * a[k, q]
        return rotates

    _sweep(group, a.columns, rotate)

    def length(k: Int) -> Value:
        """A column that was too short to rotate may not be noise after all."""
        square = products(k, k)[0]
        group.require((square > negligible * negligible * _ROUNDING) | square.equal(0))
        return square.apply("sqrt")

    _write_sorted(w, values, length, descending=True)
    ok.succeed()


_ROTATIONS = {"eigvalsh": _eigenvalues, "svdvals": _singular_values}
