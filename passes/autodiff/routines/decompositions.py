"""Derivatives of the factorisations.

Where two values tie, their vectors have no derivative. The gap's reciprocal is then infinite and enters
through `scale`, so that it reaches only what depends on those vectors.
"""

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
    product,
    real,
    transposed,
)
from tenfold.passes.autodiff.elementwise import inverse, scale
from tenfold.passes.autodiff.routines.table import Call, Found, differentiates, run


def _divided_on_right(b: Value, upper: Value) -> Value:
    return transposed(run("solve_upper_transposed", upper, transposed(b)))


@differentiates("cholesky")
def _cholesky(call: Call, da: Value) -> Found:
    lower = call.results[0]
    whitened = run("solve_lower", lower, adjoint(run("solve_lower", lower, hermitian(da))))
    half = (depth(da) > 0).select(whitened, depth(da).equal(0).select(whitened * 0.5, 0))
    return [(depth(da) >= 0).select(product(lower, half), 0)]


@differentiates("qr")
def _qr(call: Call, da: Value) -> Found:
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
def _qr_r(call: Call, da: Value) -> Found:
    return _qr(call.instead("qr"), da)[1:]


@differentiates("qr_complete")
def _qr_complete(call: Call, da: Value) -> Found:
    """The front end uses this routine for tall matrices only."""
    dr = _qr(call.instead("qr"), da)[1]
    assert isinstance(dr, Value)
    padded = dr.like(0).broadcast(da.shape).update(dr, [0] * dr.ndim)
    return [
        "the complete Q of a tall matrix is not unique and has no derivative; use the reduced one",
        padded,
    ]


def _over_gaps(coupling: Value, values: Value) -> Value:
    """Each entry off the diagonal, over its column's value less its row's."""
    reciprocals = depth(coupling).equal(0).select(0, inverse(as_row(values) - as_column(values)))
    return scale(coupling, reciprocals.cast(coupling.dtype))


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
def _eigh(call: Call, da: Value) -> Found:
    values, vectors, _ = call.results
    is_upper = call.routine.endswith("upper")
    moved = product(hermitian(adjoint(da) if is_upper else da), vectors)
    change = product(vectors, _over_gaps(product(adjoint(vectors), moved), values))
    if da.dtype.kind == "c" and da.size:
        change += vectors * _phase_change(vectors, change, da.shape[-1] - 1 if is_upper else 0)
    return [real(_column_sums(moved * conjugate(vectors))), change]


@differentiates("eigvalsh")
def _eigvalsh(call: Call, da: Value) -> Found:
    return _eigh(call.instead("eigh"), da)[:1]


@differentiates("eig")
def _eig(call: Call, da: Value) -> Found:
    values, vectors, _ = call.results
    if not da.size:
        return []
    coupling = run("solve", vectors, product(da.cast(vectors.dtype), vectors))
    change = product(vectors, _over_gaps(coupling, values))
    # LAPACK gives each vector length 1, and makes its largest entry real.
    stretch = real(_column_sums(change * conjugate(vectors)))
    rows = as_column(da.builder.iota(da.shape[-1]))
    real_entries = vectors.apply("imag").equal(0).select(abs(vectors), 0)
    is_anchor = rows.equal(as_row(real_entries.arg_reduce("maximum", da.ndim - 2)))
    drift, anchor = (_column_sums(is_anchor.select(x, 0)) for x in (change, vectors))
    correction = stretch.apply("complex", drift.apply("imag") / real(anchor))
    return [diagonal(coupling), change - vectors * as_row(correction)]


@differentiates("eigvals")
def _eigvals(call: Call, da: Value) -> Found:
    return _eig(call.instead("eig"), da)[:1]


@differentiates("svd")
def _svd(call: Call, da: Value) -> Found:
    u, s, vh, _ = call.results
    (rows, columns), v, is_complex = da.shape[-2:], adjoint(vh), da.dtype.kind == "c"
    moved = product(da, v)
    coupling = product(adjoint(u), moved)
    over_sums = inverse(as_row(s) + as_column(s))
    if not is_complex:
        over_sums = depth(coupling).equal(0).select(0, over_sums)
    together = _over_gaps(coupling + adjoint(coupling), s) * 0.5
    apart = scale(coupling - adjoint(coupling), over_sums.cast(da.dtype)) * 0.5
    du, dv, over_s = (
        product(u, together + apart),
        product(v, together - apart),
        as_row(inverse(s)).cast(da.dtype),
    )
    if rows > columns:
        du += scale(moved - product(u, coupling), over_s)
    if rows < columns:
        dv += scale(product(adjoint(da), u) - product(v, adjoint(coupling)), over_s)
    if is_complex and da.size:
        turn = _phase_change(u, du, 0) if rows < columns else _phase_change(v, dv, 0)
        du, dv = du + u * turn, dv + v * turn
    return [du, real(_column_sums(moved * conjugate(u))), adjoint(dv)]


@differentiates("svdvals")
def singular_values(call: Call, da: Value) -> Found:
    return _svd(call.instead("svd"), da)[1:2]


@differentiates("svd_full")
def _svd_full(call: Call, da: Value) -> Found:
    """The front end uses this routine only for matrices that are not square."""
    found = list(_svd(call.instead("svd"), da))
    reason = "the larger factor of a full SVD is not unique and has no derivative; pass full_matrices=False"
    found[0 if da.shape[-2] > da.shape[-1] else 2] = reason
    return found
