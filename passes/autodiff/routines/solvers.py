"""Derivatives of solutions, determinants and square roots, from the equations that define them."""

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.matrices import (
    adjoint,
    block,
    depth,
    hermitian,
    identity,
    product,
    real,
    transposed,
)
from tenfold.dialects.ten.routines.solvers import SOLVERS, TRANSPOSED
from tenfold.passes.autodiff.routines.decompositions import singular_values
from tenfold.passes.autodiff.routines.table import Found, RoutineCall, Tangent, differentiates, run, total


@differentiates(*SOLVERS)
def _solve(call: RoutineCall, da: Tangent, db: Tangent) -> Found:
    change = None if da is None else -_times(call.routine, da, call.results[0])
    return [run(call.routine, call.operands[0], total(db, change))]


def _times(solver: str, a: Value, x: Value) -> Value:
    """The product with the matrix that `a` stands for in this solver."""
    is_transposed = solver.endswith(TRANSPOSED)
    match solver.removesuffix(TRANSPOSED):
        case "solve_lower":
            a = (depth(a) >= 0).select(a, 0)
        case "solve_upper":
            a = (depth(a) <= 0).select(a, 0)
        case "solve_tridiagonal":
            bands = (transposed(block(a, range(n, n + 1))) for n in range(3))
            if is_transposed:
                return total(*(_moved_down(band * x, n - 1) for n, band in enumerate(bands)))
            return total(*(band * _moved_down(x, 1 - n) for n, band in enumerate(bands)))
    return product(transposed(a) if is_transposed else a, x)


def _moved_down(x: Value, rows: int) -> Value:
    if not rows or not x.size:
        return x
    kept = block(x, range(max(-rows, 0), x.shape[-2] - max(rows, 0)))
    zeros = x.like(0).broadcast((*x.shape[:-2], 1, x.shape[-1]))
    return x.builder.concatenate([zeros, kept][::rows], x.ndim - 2)


def _inner(a: Value, b: Value) -> Value:
    return (a * b).reduce("add", (a.ndim - 2, a.ndim - 1))


@differentiates("det", "det_by_pivots")
def _det(call: RoutineCall, da: Value) -> Found:
    return [_inner(da, run("cofactors", *call.operands))]


@differentiates("slogdet")
def _slogdet(call: RoutineCall, da: Value) -> Found:
    (a,), sign = call.operands, call.results[0]
    relative = _inner(
        da, run("solve_transposed", a, identity(a.builder, a.shape[-1], a.dtype).broadcast(a.shape))
    )
    turn = relative.apply("imag").cast(a.dtype) * (sign * 1j) if a.dtype.kind == "c" else None
    return [turn, real(relative)]


@differentiates("sqrtmh")
def _sqrtmh(call: RoutineCall, da: Tangent, floor: Tangent) -> Found:
    return [] if da is None else [run("lyapunov", call.results[0], hermitian(da))]


@differentiates("lyapunov")
def _lyapunov(call: RoutineCall, da: Tangent, db: Tangent) -> Found:
    x = call.results[0]
    change = None if da is None else -(product(da, x) + product(x, da))
    return [run("lyapunov", call.operands[0], total(db, change))]


def _least_squares_change(a: Value, inverse: Value, da: Value, x: Value, residual: Value) -> Value:
    """How the shortest best solution `x` follows a matrix whose rank stays the same (Golub and Pereyra)."""
    sideways = product(adjoint(da), product(adjoint(inverse), x))
    pull = product(adjoint(inverse), product(adjoint(da), residual)) - product(da, x) - product(a, sideways)
    return product(inverse, pull) + sideways


@differentiates("pinv")
def _pinv(call: RoutineCall, da: Tangent, cutoff: Tangent) -> Found:
    if da is None:
        return []
    a, inverse = call.operands[0], call.results[0]
    is_tall = a.shape[-2] > a.shape[-1]
    if is_tall:
        # The residual below is square in the number of rows.
        a, inverse, da = map(transposed, (a, inverse, da))
    residual = identity(a.builder, a.shape[-2], a.dtype) - product(a, inverse)
    change = _least_squares_change(a, inverse, da, inverse, residual)
    return [transposed(change) if is_tall else change]


@differentiates("lstsq")
def _lstsq(call: RoutineCall, da: Tangent, db: Tangent, dcutoff: Tangent) -> Found:
    (a, b, cutoff), x = call.operands, call.results[0]
    inverse = run("pinv", a, cutoff)
    by_sides = None if db is None else product(inverse, db)
    if da is None:
        return [by_sides]
    by_matrix = _least_squares_change(a, inverse, da, x, b - product(a, x))
    return [total(by_sides, by_matrix), None, *singular_values(RoutineCall("svdvals", [a], []), da)]
