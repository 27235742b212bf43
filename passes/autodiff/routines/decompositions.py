"""Derivatives of the factorisations.

Vectors turn at a rate that divides by the gaps between their values. `autodiff/ties` does those divisions.
"""

import math
from typing import NamedTuple

import numpy as np

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.matrices import (
    adjoint,
    as_column,
    as_row,
    block,
    conjugate,
    depth,
    diagonal,
    hermitian,
    identity,
    product,
    real,
    transposed,
)
from tenfold.passes.autodiff.elementwise import inverse, scale
from tenfold.passes.autodiff.routines.table import Found, RoutineCall, differentiates, run, total
from tenfold.passes.autodiff.ties.quotients import Terms, quotient


def _divided_on_right(b: Value, upper: Value) -> Value:
    return transposed(run("solve_upper_transposed", upper, transposed(b)))


@differentiates("cholesky")
def _cholesky(call: RoutineCall, da: Value) -> Found:
    lower = call.results[0]
    whitened = run("solve_lower", lower, adjoint(run("solve_lower", lower, hermitian(da))))
    half = (depth(da) > 0).select(whitened, depth(da).equal(0).select(whitened * 0.5, 0))
    return [(depth(da) >= 0).select(product(lower, half), 0)]


@differentiates("qr")
def _qr(call: RoutineCall, da: Value) -> Found:
    q, r, _ = call.results
    square = range(r.shape[-2])
    moved = _divided_on_right(block(da, columns=square), block(r, columns=square))
    inside = product(adjoint(q), moved)
    # The diagonal of R stays real, so Q takes up the imaginary part of this one.
    lower = (depth(inside) > 0).select(inside, depth(inside).equal(0).select(inside * 0.5, 0))
    rotation = lower - adjoint(lower)
    dr = product(adjoint(q), da) - product(rotation, r)
    return [moved + product(q, rotation - inside), (depth(r) <= 0).select(dr, 0)]


@differentiates("qr_r")
def _qr_r(call: RoutineCall, da: Value) -> Found:
    return _qr(call.instead("qr"), da)[1:]


@differentiates("qr_complete")
def _qr_complete(call: RoutineCall, da: Value) -> Found:
    """The front end uses this routine for tall matrices only."""
    (q, r, succeeded), leading = call.results, range(da.shape[-1])
    dq, dr = _qr(call._replace(results=[block(q, columns=leading), block(r, leading), succeeded]), da)
    assert dq is not None
    assert dr is not None
    return [_completed(q, dq, _use_of(call, 0)), dr.padded([0] * dr.ndim, da.shape)]


class _Use(NamedTuple):
    """What the program does with a factor's vectors."""

    read: range
    bulk: Value | None
    """In reverse mode, the size of each one's cotangent, as a row."""

    def together_with(self, other: "_Use") -> "_Use":
        if not (self.read and other.read):
            return self if self.read else other
        bulks = [x for x in (self.bulk, other.bulk) if x is not None]
        read = range(min(self.read.start, other.read.start), max(self.read.stop, other.read.stop))
        return _Use(read, total(*bulks) if bulks else None)

    def of(self, vectors: range) -> "_Use":
        read = range(
            max(self.read.start - vectors.start, 0), min(self.read.stop, vectors.stop) - vectors.start
        )
        return _Use(read, None if self.bulk is None else block(self.bulk, columns=vectors))


def _use_of(call: RoutineCall, position: int, *, in_rows: bool = False) -> _Use:
    if position not in call.windows:
        return _Use(range(0), None)
    read, g = call.windows[position](-2 if in_rows else -1), call.cotangents.get(position)
    return _Use(read, None if g is None else as_row(abs(g).reduce("hypot", [g.ndim - (1 if in_rows else 2)])))


def _over(numerator: Value, gap: Value, values: Value, use: _Use, *, has_diagonal: bool = False) -> Value:
    """Divide the entry of each pair of vectors, or of each vector if `gap` is a row, by its gap.

    A pair of vectors that the program does not read gives zero, even if it ties.
    """
    size, places = as_row(abs(values)), numerator.builder.iota(values.shape[-1])
    level, counts = size, (places >= use.read.start) & (places < use.read.stop)
    bulk = size.like(0).broadcast(size.shape) if use.bulk is None else use.bulk
    if gap.shape == (*values.shape, values.shape[-1]):
        level, bulk = size.apply("maximum", transposed(size)), bulk + transposed(bulk)
        counts = (counts | as_column(counts)) & (depth(gap).not_equal(0) | gap.builder.constant(has_diagonal))
    norm = size.reduce("maximum", [size.ndim - 1]).reshape((*values.shape[:-1], 1, 1))
    sizes = (counts.select(x, 0) for x in (level, norm, bulk))
    gap = counts.select(gap, 1).cast(numerator.dtype)
    return counts.select(quotient(Terms(counts.select(numerator, 0), gap, *sizes)), 0)


def _gaps(values: Value) -> Value:
    """Each column's value less each row's."""
    return as_row(values) - as_column(values)


def _skew(rate: Value) -> Value:
    """A rotation is skew already. Transposed, this makes its cotangent cancel before the division."""
    return (rate - adjoint(rate)) * 0.5


def _completed(factor: Value, change: Value, use: _Use) -> Value:
    """The tangent of a square unitary factor, from that of the leading columns, which alone are unique.

    The others stay orthogonal to them. Among themselves they tie, with a gap that never opens.
    """
    leading, others = range(change.shape[-1]), range(change.shape[-1], factor.shape[-1])
    if not (use := use.of(others)).read:
        return change.padded([0] * change.ndim, factor.shape)
    basis, stack = block(factor, columns=others), factor.shape[:-2]
    tilt = product(adjoint(change), basis)
    rest = -product(block(factor, columns=leading), tilt)
    if len(others) > 1 or factor.dtype.kind == "c":
        # Any rate will do, since all that matters is whether the loss feels it.
        rate = as_row(_column_sums(tilt)).broadcast((*stack, len(others), len(others)))
        ones = real(factor).like(1).broadcast((*stack, len(others)))
        rest += product(basis, _skew(_over(rate, _gaps(ones), ones, use, has_diagonal=True)))
    return change.builder.concatenate([change, rest], change.ndim - 1)


def _column_sums(a: Value) -> Value:
    return a.reduce("add", [a.ndim - 2])


def _phase_change(vectors: Value, change: Value, row: int) -> Value:
    """The turn of each complex vector that keeps its entry in `row` real, as LAPACK does.

    An entry near zero fixes no phase. Dividing by it would only magnify rounding errors.
    """
    anchor, drift = (block(x, range(row, row + 1)) for x in (vectors, change))
    is_firm = abs(real(anchor)) > float(np.finfo(anchor.dtype).eps) ** (1 / 3)
    return scale(drift.apply("imag"), is_firm.select(inverse(real(anchor)), 0)).cast(anchor.dtype) * -1j


@differentiates("eigh", "eigh_upper", "eigh_robust", "eigh_robust_upper")
def _eigh(call: RoutineCall, da: Value) -> Found:
    values, vectors, _ = call.results
    is_upper = call.routine.endswith("upper")
    moved = product(hermitian(adjoint(da) if is_upper else da), vectors)
    coupling = product(adjoint(vectors), moved)
    change = product(vectors, _skew(_over(coupling, _gaps(values), values, _use_of(call, 1))))
    if da.dtype.kind == "c" and da.size:
        change += vectors * _phase_change(vectors, change, da.shape[-1] - 1 if is_upper else 0)
    return [real(_column_sums(moved * conjugate(vectors))), change]


@differentiates("eigvalsh")
def _eigvalsh(call: RoutineCall, da: Value) -> Found:
    return _eigh(call.instead("eigh"), da)[:1]


def _condition_at_ties(values: Value, vectors: Value) -> Value:
    """The condition number of each value that has a close neighbour. It is huge for a defective matrix."""
    dual = run(
        "solve", vectors, identity(values.builder, values.shape[-1], vectors.dtype).broadcast(vectors.shape)
    )
    size, last = abs(values), values.ndim - 1
    reach = size.reduce("maximum", [last]).reshape((*size.shape[:-1], 1, 1)) * 1e-3
    is_close = (abs(_gaps(values)) <= reach) & depth(vectors).not_equal(0)
    return is_close.reduce("bitwise_or", [last]).select(abs(dual).reduce("hypot", [last + 1]), 1)


def _unless_lost(t: Value, growth: Value) -> Value:
    """NaN where rounding errors, grown by this factor, leave under three digits."""
    return scale(t, (growth <= 1e-3 / float(np.finfo(growth.dtype).eps)).select(t.like(1), math.nan))


@differentiates("eig")
def _eig(call: RoutineCall, da: Value) -> Found:
    values, vectors, _ = call.results
    if not da.size:
        return []
    coupling = run("solve", vectors, product(da.cast(vectors.dtype), vectors))
    rate = _over(coupling, _gaps(values), values, _use_of(call, 1))
    condition = _condition_at_ties(values, vectors)
    change = product(vectors, _unless_lost(rate, as_row(condition * condition)))
    # LAPACK gives each vector length 1, and makes its largest entry real.
    stretch = real(_column_sums(change * conjugate(vectors)))
    rows = as_column(da.builder.iota(da.shape[-1]))
    real_entries = vectors.apply("imag").equal(0).select(abs(vectors), 0)
    is_anchor = rows.equal(as_row(real_entries.arg_reduce("maximum", da.ndim - 2)))
    drift, anchor = (_column_sums(is_anchor.select(x, 0)) for x in (change, vectors))
    correction = stretch.apply("complex", drift.apply("imag") / real(anchor))
    return [_unless_lost(diagonal(coupling), condition), change - vectors * as_row(correction)]


@differentiates("eigvals")
def _eigvals(call: RoutineCall, da: Value) -> Found:
    return _eig(call.instead("eig"), da)[:1]


@differentiates("svd", "svd_full")
def _svd(call: RoutineCall, da: Value) -> Found:
    (left, s, right, _), (rows, columns), is_complex = call.results, da.shape[-2:], da.dtype.kind == "c"
    leading, uses = range(s.shape[-1]), (_use_of(call, 0), _use_of(call, 2, in_rows=True))
    u, v = block(left, columns=leading), adjoint(block(right, leading))
    # The further columns of a full factor follow all of the leading ones.
    needs = [x._replace(read=leading) if x.read.stop > len(leading) else x for x in uses]
    use = needs[0].of(leading).together_with(needs[1].of(leading))
    moved = product(da, v)
    coupling = product(adjoint(u), moved)
    sums = as_row(s) + as_column(s)
    together = _skew(_over(coupling + adjoint(coupling), _gaps(s), s, use)) * 0.5
    apart = _skew(_over(coupling - adjoint(coupling), sums, s, use, has_diagonal=is_complex)) * 0.5
    du, dv = product(u, together + apart), product(v, together - apart)
    if rows > columns:
        du += _outside(u, _over(moved, as_row(s), s, use, has_diagonal=True))
    if rows < columns:
        dv += _outside(v, _over(product(adjoint(da), u), as_row(s), s, use, has_diagonal=True))
    if is_complex and da.size:
        turn = _phase_change(u, du, 0) if rows < columns else _phase_change(v, dv, 0)
        du, dv = du + u * turn, dv + v * turn
    du, dv = _completed(left, du, uses[0]), _completed(adjoint(right), dv, uses[1])
    return [du, real(_column_sums(moved * conjugate(u))), adjoint(dv)]


def _outside(basis: Value, x: Value) -> Value:
    return x - product(basis, product(adjoint(basis), x))


@differentiates("svdvals")
def singular_values(call: RoutineCall, da: Value) -> Found:
    left, _, right, _ = call.instead("svd").results
    return [real(_column_sums(product(da, adjoint(right)) * conjugate(left)))]
