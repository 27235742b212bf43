"""Determinants, exponentials and square roots.

After the matrix, `cofactors` and `expm` take any number of directions, and give the derivative along them
all. So their derivatives of every order are calls of the same routine, and hold at singular matrices and at
repeated eigenvalues.
"""

import numpy as np

from tenfold.dialects.ten.routines.routine import Array, MatrixRoutine, Routine


def _largest(a: Array) -> Array:
    """The size of each matrix's entries, as a power of two, by which they divide exactly."""
    size = abs(a).max((-2, -1), keepdims=True, initial=0)
    return np.ldexp(np.ones_like(size), np.frexp(size)[1] - 1)


def _cofactors(a: Array, *directions: Array) -> Array:
    """The gradient of the determinant."""
    if len(directions) > 1:
        return _slope_of_cofactors(a, *directions)
    if not directions and (determinant := np.linalg.det(a)).all():
        quick = determinant[..., None, None] * np.linalg.inv(a).mT
        if np.isfinite(quick).all():
            return quick
    u, s, vh = np.linalg.svd(a)
    same = np.eye(a.shape[-1], dtype=bool)
    if directions:
        along = u.conj().mT @ directions[0] @ vh.conj().mT
        minors = np.where(same, 0, _product_of_others(np.where(same, 1, s[..., None, :])))
        core = same * (minors @ along.diagonal(0, -2, -1)[..., None]) - minors * along.mT
    else:
        core = same * _product_of_others(s)[..., None]
    return np.linalg.det(u @ vh)[..., None, None] * (u.conj() @ core @ vh.conj())


def _product_of_others(x: Array) -> Array:
    before, after = (
        np.cumulative_prod(y, axis=-1, include_initial=True)[..., :-1] for y in (x, x[..., ::-1])
    )
    return before * after[..., ::-1]


def _slope_of_cofactors(a: Array, direction: Array, *others: Array) -> Array:
    """Along a line they are polynomials of degree below `n`, which `n` points on a circle determine."""
    n = a.shape[-1]
    radius, total = _largest(a) / _largest(direction) / max(n, 1), np.zeros(a.shape, complex)
    for turn in np.exp(2j * np.pi * np.arange(n) / n) if n > 1 else ():
        total += _cofactors(a + turn * radius * direction, *others) / (turn * radius * n)
    return (total if a.dtype.kind == "c" else total.real).astype(a.dtype)


def _expm(a: Array, *directions: Array) -> Array:
    from scipy.linalg import expm

    if not directions or not a.size:
        return expm(a).astype(a.dtype, copy=False)
    # The exponential of [[a, d], [0, a]] has the derivative along d in its corner.
    n, zero, size = a.shape[-1], np.zeros_like(a), _largest(directions[0])
    doubled = (np.block([[d, zero], [zero, d]]) for d in directions[1:])
    return size * _expm(np.block([[a, directions[0] / size], [zero, a]]), *doubled)[..., :n, n:]


def _sqrtmh(a: Array, floor: Array) -> Array:
    values, vectors = np.linalg.eigh(a)
    return vectors * np.sqrt(np.maximum(values, floor[..., None]))[..., None, :] @ vectors.conj().mT


def _det_by_pivots(a: Array) -> Array:
    """SciPy multiplies the pivots, which may overflow on the way. NumPy adds their logarithms."""
    from scipy.linalg import det

    return np.asarray(det(a, check_finite=False), a.dtype)


ROUTINES: dict[str, Routine] = {
    "det": MatrixRoutine("nn", ":", np.linalg.det),
    "det_by_pivots": MatrixRoutine("nn", ":", _det_by_pivots, blas="scipy.linalg"),
    "slogdet": MatrixRoutine("nn", ": :real", np.linalg.slogdet),
    "cofactors": MatrixRoutine("nn ...", "nn", _cofactors),
    "expm": MatrixRoutine("nn ...", "nn", _expm, blas="scipy.linalg"),
    "sqrtmh": MatrixRoutine("nn :real", "nn", _sqrtmh),
}
