"""Routines that are linear in their last operand, with their transposes, and sorting."""

from functools import partial

from tenfold.dialects.affine.sizes import provably
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.matrices import adjoint, conjugate
from tenfold.dialects.ten.routines import fourier
from tenfold.dialects.ten.routines.solvers import SOLVERS, twin
from tenfold.dialects.ten.routines.sorting import MOST_PIVOTS
from tenfold.passes.autodiff.routines.table import Found, RoutineCall, Tangent, differentiates, run, total
from tenfold.passes.autodiff.transposition import ROUTINE_TRANSPOSES


@differentiates("sort")
def _sort(call: RoutineCall, t: Value) -> Found:
    return [_permuted(t, run("argsort", *call.operands))]


@differentiates("partition")
def _partition(call: RoutineCall, t: Value, _: Tangent) -> Found:
    """Each element is found again by its rank. `argpartition` would arrange them in another way."""
    ranks = run("argsort", run("argsort", call.results[0]))
    return [_permuted(t, _permuted(run("argsort", call.operands[0]), ranks))]


@differentiates("select")
def _select(call: RoutineCall, t: Value, _: Tangent) -> Found:
    rows, positions = call.operands
    if rows.dtype.kind == "c" or not provably(positions.shape[-1], "<=", MOST_PIVOTS):
        return [_permuted(t, _permuted(run("argsort", rows), positions))]
    return [_permuted(t, _origins(rows, positions, call.results[0]))]


def _origins(rows: Value, positions: Value, found: Value) -> Value:
    """Where each order statistic comes from. Equal elements keep their order, and NaN goes last."""
    last, shape = positions.ndim, (*positions.shape, rows.shape[-1])
    x, wanted = rows.broadcast(shape, [*range(last - 1), last]), found.broadcast(shape, range(last))
    is_lower = (x < wanted) | (wanted.apply("isnan") & ~x.apply("isnan"))
    is_equal = x.equal(wanted) | (wanted.apply("isnan") & x.apply("isnan"))
    turn = positions.apply("minimum", rows.shape[-1] - 1) - is_lower.cast(INDEX).reduce("add", [last])
    is_early = is_equal.cast(INDEX).cumulative("add", last) <= turn.apply("maximum", 0).broadcast(
        shape, range(last)
    )
    return is_early.cast(INDEX).reduce("add", [last])


def _permuted(x: Value, order: Value) -> Value:
    rows = (x.builder.iota(size).broadcast(order.shape, [axis]) for axis, size in enumerate(x.shape[:-1]))
    return x.gather(*rows, order)


@differentiates(*fourier.ROUTINES)
def _fourier(call: RoutineCall, t: Value) -> Found:
    return [run(call.routine, t)]


@differentiates("cofactors", "expm")
def _along_directions(call: RoutineCall, *tangents: Tangent) -> Found:
    """The order of the directions does not matter, so the tangent always goes last."""
    terms = (
        run(call.routine, *(x for n, x in enumerate(call.operands) if n != position or not n), t)
        for position, t in enumerate(tangents)
        if t is not None
    )
    return [total(*terms)]


def _weighted(spectrum: Value, points: int, single: float, paired: float) -> Value:
    """In half a spectrum, most frequencies also stand for their negatives."""
    frequency = spectrum.builder.iota(spectrum.shape[-1])
    is_single = frequency.equal(0) | (frequency * 2).equal(points)
    return spectrum * is_single.select(spectrum.like(single), paired)


def _transposed_rfft(g: Value, x: Value) -> Value:
    points = x.shape[-1]
    return run(fourier.inverse_real(points), _weighted(g, points, points, points / 2))


def _transposed_irfft(g: Value, x: Value) -> Value:
    points = g.shape[-1]
    return _weighted(run("rfft", g), points, 1 / points, 2 / points)


def _transposed_solver(solver: str, g: Value, a: Value, b: Value) -> Value:
    return conjugate(run(twin(solver), a, conjugate(g)))


ROUTINE_TRANSPOSES.update(
    fft=lambda g, x: run("ifft", g) * g.shape[-1],
    ifft=lambda g, x: run("fft", g) * (1 / g.shape[-1]),
    fft_columns=lambda g, x: run("ifft_columns", g) * g.shape[-2],
    ifft_columns=lambda g, x: run("fft_columns", g) * (1 / g.shape[-2]),
    rfft=_transposed_rfft,
    irfft_even=_transposed_irfft,
    irfft_odd=_transposed_irfft,
    cofactors=lambda g, *operands: conjugate(run("cofactors", *operands[:-1], conjugate(g))),
    expm=lambda g, *operands: adjoint(run("expm", *operands[:-1], adjoint(g))),
    lyapunov=lambda g, a, b: run("lyapunov", a, g),
)
ROUTINE_TRANSPOSES.update({solver: partial(_transposed_solver, solver) for solver in SOLVERS})
