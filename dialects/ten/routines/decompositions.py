"""Factorisations and eigenvalue problems. Those of Hermitian matrices read the lower triangle."""

from functools import partial

import numpy as np

from tenfold.dialects.ten.routines.routine import FROM_SCIPY, Array, MatrixRoutine, Routine, complex_dtype


def _cholesky_large(a: Array) -> Array:
    """As the upper factor of the transpose, it lies in LAPACK's order, and needs one copy and not three."""
    from scipy.linalg import get_lapack_funcs

    wide = a.T.astype(np.promote_types(a.dtype, float), order="F")
    factor, status = get_lapack_funcs("potrf", (wide,))(wide, lower=False, overwrite_a=True)
    if status:
        raise np.linalg.LinAlgError
    return factor.T.astype(a.dtype, copy=False)


def _eig(a: Array) -> tuple[Array, ...]:
    return tuple(x.astype(complex_dtype(a.dtype), copy=False) for x in np.linalg.eig(a))


def _eigvals(a: Array) -> Array:
    return np.linalg.eigvals(a).astype(complex_dtype(a.dtype), copy=False)


def _require_finite(a: Array) -> Array:
    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError
    return a


def _eigh_robust(a: Array, lower: bool) -> tuple[Array, Array]:
    """By relatively robust representations, as SciPy does it. The vectors' signs differ from NumPy's."""
    from scipy.linalg import eigh

    return eigh(_require_finite(np.tril(a) if lower else np.triu(a)), lower=lower, check_finite=False)


def _schur(a: Array) -> tuple[Array, Array]:
    from scipy.linalg import schur

    return schur(_require_finite(a), check_finite=False)


ROUTINES: dict[str, Routine] = {
    "cholesky": MatrixRoutine("nn", "nn", np.linalg.cholesky),
    "cholesky_large": MatrixRoutine("nn", "nn", _cholesky_large, **FROM_SCIPY),
    "qr": MatrixRoutine("mn", "mp pn", np.linalg.qr),
    "qr_complete": MatrixRoutine("mn", "mm mn", partial(np.linalg.qr, mode="complete")),
    "qr_r": MatrixRoutine("mn", "pn", partial(np.linalg.qr, mode="r")),
    "qr_raw": MatrixRoutine("mn", "nm p", partial(np.linalg.qr, mode="raw")),
    "svd": MatrixRoutine("mn", "mp p:real pn", partial(np.linalg.svd, full_matrices=False)),
    "svd_full": MatrixRoutine("mn", "mm p:real nn", np.linalg.svd),
    "svdvals": MatrixRoutine("mn", "p:real", np.linalg.svdvals),
    "eigh": MatrixRoutine("nn", "n:real nn", np.linalg.eigh),
    "eigh_upper": MatrixRoutine("nn", "n:real nn", partial(np.linalg.eigh, UPLO="U")),
    "eigh_robust": MatrixRoutine("nn", "n:real nn", partial(_eigh_robust, lower=True), **FROM_SCIPY),
    "eigh_robust_upper": MatrixRoutine("nn", "n:real nn", partial(_eigh_robust, lower=False), **FROM_SCIPY),
    "eigvalsh": MatrixRoutine("nn", "n:real", np.linalg.eigvalsh),
    "eig": MatrixRoutine("nn", "n:complex nn:complex", _eig),
    "eigvals": MatrixRoutine("nn", "n:complex", _eigvals),
    "schur": MatrixRoutine("nn", "nn nn", _schur, **FROM_SCIPY),
}
