"""`tenfold.linalg` against dense NumPy and SciPy, and the stand-ins for `scipy.linalg` against the originals."""

import numpy as np
import scipy.linalg
from scipy.linalg import expm, schur  # noqa: F401

from support.library_table.linear_algebra import rows

DOUBLES = ("float64", "complex128")


def sqrtmh(a, psd=False):
    values, vectors = np.linalg.eigh(a)
    return vectors * np.sqrt(values.clip(0) if psd else values)[..., None, :] @ vectors.conj().mT


def solve_triangular(a, b, lower=False, trans="N", unit_diagonal=False):
    a = np.tril(a) if lower else np.triu(a)
    a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a) if unit_diagonal else a
    return np.linalg.solve({"N": a, "T": a.mT, "C": a.mT.conj()}[trans], b)


def solve_tridiagonal(dl, d, du, b):
    n = d.shape[-1]
    a = d[..., None] * np.eye(n, dtype=d.dtype)
    a[..., range(1, n), range(n - 1)] = dl[..., dl.shape[-1] - n + 1 :]
    a[..., range(n - 1), range(1, n)] = du[..., : n - 1]
    return np.linalg.solve(a, b) if b.ndim > d.ndim else np.linalg.solve(a, b[..., None])[..., 0]


def _split(factorise, tensor, pivot_axis):
    left, right = tensor.shape[:pivot_axis], tensor.shape[pivot_axis:]
    first, *middle, last = factorise(tensor.reshape(int(np.prod(left)), -1))
    return first.reshape(*left, first.shape[1]), *middle, last.reshape(len(last), *right)


def qr(tensor, pivot_axis=-1, non_negative_diagonal=False):
    def factorise(a):
        q, r = np.linalg.qr(a)
        signs = np.sign(np.diag(r)) ** int(non_negative_diagonal)
        return q * signs, r * signs[:, None]

    return _split(factorise, tensor, pivot_axis)


def rq(tensor, pivot_axis=-1, non_negative_diagonal=False):
    return _split(
        lambda a: [x.T.conj() for x in qr(a.T.conj(), 1, non_negative_diagonal)[::-1]], tensor, pivot_axis
    )


def truncated_svd(tensor, pivot_axis=-1, max_singular_values=None, max_truncation_error=None, relative=False):
    u, s, vh = _split(lambda a: np.linalg.svd(a, False), tensor, pivot_axis)
    kept = len(s)
    while (
        max_truncation_error
        and kept
        and np.linalg.norm(s[kept - 1 :]) <= max_truncation_error * s[0] ** relative
    ):
        kept -= 1
    kept = min(kept, len(s) if max_singular_values is None else max_singular_values)
    return u[..., :kept].copy(), s[:kept].copy(), vh[:kept].copy(), s[kept:].copy()


def _dense(operator, like, args):
    units = np.eye(like.size, dtype=like.dtype).reshape(-1, *like.shape)
    return np.array([operator(unit, *args).ravel() for unit in units]).T


def gmres(operator, b, args=(), **effort):
    return np.linalg.solve(_dense(operator, b, args), b.ravel()).reshape(b.shape), np.int64(0)


def _chosen(values, vectors, key, start, numeig):
    order = np.argsort(key)[:numeig]
    return values[order], [vectors[:, n].reshape(start.shape) for n in order]


def eigsh(operator, args, start, numeig=1, which="SA", **effort):
    values, vectors = np.linalg.eigh(_dense(operator, start, args))
    return _chosen(values, vectors, {"SA": values, "LM": -abs(values)}[which], start, numeig)


eigsh_lanczos = eigsh


def eigs(operator, args, start, numeig=1, **effort):
    values, vectors = scipy.linalg.eig(_dense(operator, start, args))
    return _chosen(values, vectors + 0j, -values.real, start, numeig)


def without_phases(pairs):
    return pairs[0], [abs(vector) ** 2 for vector in pairs[1]]


FUNCTIONS = rows("""
linalg.expm(a / 4), linalg.expm(small / -4), linalg.expm(one / 4), linalg.expm(nothing / 4)
linalg.expm(tall)
linalg.sqrtmh(a), linalg.sqrtmh(small, psd=True), linalg.sqrtmh(a * 0 + np.eye(5) * a[0, 0])
linalg.solve_triangular(a, v[:5]), linalg.solve_triangular(stack, t.mT, True, trans="C"), linalg.solve_triangular(small, w[:3], True)
linalg.solve_triangular(a, m.T / 9, trans="T", unit_diagonal=True), linalg.solve_triangular(small, small, trans="T")
linalg.solve_triangular(a * 0, v[:5])
linalg.solve_tridiagonal(v, w + 20, v[::-1], w), linalg.solve_tridiagonal(v[:4], m + 20, w[:4], t.mT[:, :, :2][[0, 1, 2, 0]])
linalg.solve_tridiagonal(v[:0], w[:1] + 20, v[:0], w[:1]), linalg.solve_tridiagonal(v[:3] + 20, v[:4] * 0, w[:3] + 20, m)
linalg.solve_tridiagonal(v, w * 0, v * 0, w)
linalg.solve_tridiagonal(v[:3], w, v, w)
linalg.qr(wide), linalg.qr(t, 1, True), linalg.rq(t, 2), linalg.rq(wide, -2, True)
linalg.truncated_svd(t, 1, 2), linalg.truncated_svd(tall), linalg.truncated_svd(a, 1, 0), linalg.truncated_svd(a, 1, 9)
linalg.truncated_svd(a, 1, None, 3.0)[1].sum(), linalg.truncated_svd(a, 1, 4, 1.1, True)[3].sum()
""", ulps=256)  # fmt: skip

SCHUR = rows("""
linalg.schur(a), tuple(linalg.schur(small, "complex")), scipy.linalg.schur(a, "c")
""", derivatives=0, dtypes=DOUBLES)  # fmt: skip

# SciPy's signs jump between neighbouring matrices, so these have no finite differences.
SCIPY_SIGNS = rows("""
scipy.linalg.eigh(a), scipy.linalg.eigh(a, lower=False)
""", ulps=512, derivatives=0)  # fmt: skip

KRYLOV = rows("""
linalg.gmres(lambda v, a: a @ v, m.T, [a], tol=1e-13, num_krylov_vectors=4)
without_phases(linalg.eigsh_lanczos(lambda v, h: h @ v, [a + a.T.conj()], p[:5], tol=1e-13))
without_phases(linalg.eigsh(lambda v, h: h @ v, [a + a.T.conj()], p[:5], numeig=2, which="LM", num_krylov_vecs=4, tol=1e-13))
without_phases(linalg.eigs(lambda v, a: a @ v, [np.triu(a) + a / 9], p[:5], num_krylov_vecs=4, tol=1e-13))
""", ulps=2**14, dtypes=DOUBLES, takes_functions=True)  # fmt: skip

SCIPY = rows("""
scipy.linalg.solve(a, v[:5]), scipy.linalg.solve(a, m.T, assume_a="pos"), scipy.linalg.solve(a.real, m.real.T, transposed=True)
[scipy.linalg.solve(a, m.T, True, assume_a=kind) for kind in ("sym", "her", "diagonal", "tridiagonal", "upper triangular")]
scipy.linalg.solve(a * np.nan, v[:5])
scipy.linalg.solve(m, v[:4])
scipy.linalg.inv(a), scipy.linalg.det(a / 3), scipy.linalg.det(small), scipy.linalg.expm(a / 16)
scipy.linalg.inv(a * 0)
scipy.linalg.cholesky(a), scipy.linalg.cholesky(a, True), scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), v[:5])
scipy.linalg.cho_solve((scipy.linalg.cholesky(a, lower=True), True), m.T), scipy.linalg.cho_factor(a, True)[0]
scipy.linalg.cho_factor(a), scipy.linalg.cho_solve(scipy.linalg.cho_factor(np.stack([a, a * 2]), True), m.T)
scipy.linalg.cholesky(-a)
scipy.linalg.solve_triangular(a, m.T, 2, True), scipy.linalg.solve_triangular(a, v[:5], check_finite=False)
scipy.linalg.qr(wide[0]), scipy.linalg.qr(tall, mode="economic"), scipy.linalg.qr(tall, mode="r")
scipy.linalg.rq(tall), scipy.linalg.rq(wide[0], mode="economic"), scipy.linalg.rq(wide[0], mode="r")
scipy.linalg.svd(tall, False), scipy.linalg.svdvals(tall), scipy.linalg.pinv(tall), scipy.linalg.pinv(a, atol=0.1, rtol=0)
without_phases(scipy.linalg.eigh(a)), without_phases(scipy.linalg.eigh(a, lower=False)), scipy.linalg.eigvalsh(a, subset_by_index=(1, 2))
scipy.linalg.eigh(a[::-1, ::-1], a), scipy.linalg.eigh(a[::-1, ::-1], a, lower=False, eigvals_only=True)
scipy.linalg.eigvals(a), abs(scipy.linalg.eig(a)[1]) ** 2
scipy.linalg.lstsq(tall, v[:5])[:2], scipy.linalg.lstsq(wide[0], m[:3])[0], scipy.linalg.lstsq(tall, m.T)[2]
scipy.linalg.norm(v), scipy.linalg.norm(m, 1), scipy.linalg.norm(m, axis=0)
""", ulps=512)  # fmt: skip
