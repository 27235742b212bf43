"""`numpy.linalg`. The matrices are well conditioned, and their eigenvalues and singular values lie apart."""

import numpy as np

from support.library_calls import Rows

DTYPES = ("float64", "float32", "complex128", "complex64", "int64")


def matrices(*shape):
    """Their triangles stand for positive definite matrices too."""

    def make(rng, dtype):
        real, imag = rng.uniform(-1, 1, (2, *shape))
        a = (real + 1j * imag if dtype.kind == "c" else real) * 2 / max(*shape[-2:], 2)
        a += np.eye(*shape[-2:]) * np.linspace(2, 4, shape[-1])
        return (a if dtype.kind in "fc" else a * 8).astype(dtype)

    return make


OPERANDS = {
    "a": matrices(5, 5),
    "small": matrices(17, 3, 3),
    "stack": matrices(2, 1, 5, 5),
    "large": matrices(64, 64),
    "tall": matrices(5, 3),
    "wide": matrices(2, 3, 7),
    "one": matrices(1, 1),
    "nothing": matrices(0, 0),
    "no_stack": matrices(0, 2, 2),
}


def rows(text, **options):
    return Rows(text, **{"ulps": 64, "dtypes": DTYPES, "operands": OPERANDS} | options)


SOLVING = rows("""
np.linalg.solve(a, v[:5]), np.linalg.solve(stack, t.mT), np.linalg.solve(a, t.mT), np.linalg.solve(small, w[:3])
np.linalg.solve(large, large[:, ::9] + 1), np.linalg.solve(a[::-1], m.T), np.linalg.solve(small[:, ::-1], small)
np.linalg.solve(nothing, e), np.linalg.solve(a, a[:, :0]), np.linalg.solve(one, one), np.linalg.inv(no_stack)
np.linalg.solve(a, v)
np.linalg.solve(m, v[:4])
np.linalg.solve(stack[:, 0], t.mT)
np.linalg.solve(a, z)
np.linalg.solve(a * 0, v[:5])
np.linalg.inv(a), np.linalg.inv(small), np.linalg.inv(large), np.linalg.inv(nothing), np.linalg.inv(a[:2, :2])
np.linalg.inv(small * 0)
np.linalg.inv(large * 0)
np.linalg.inv(v)
np.linalg.inv(np.tri(4, dtype=bool))
np.linalg.inv(a.real.astype(np.float16))
np.linalg.det(a / 3), np.linalg.det(small[:, ::-1]), np.linalg.det(large / large[28, 28]), np.linalg.det(nothing)
np.linalg.det(a[:4, 3::-1]), np.linalg.det(one), np.linalg.det(no_stack), np.linalg.det(a * 0)
np.linalg.slogdet(stack), np.linalg.slogdet(small[:, ::-1]), np.linalg.slogdet(large[::-1]), np.linalg.slogdet(nothing)
np.linalg.matrix_power(a, -2)
np.linalg.tensorsolve(large[:6, :6].reshape(2, 3, 3, 2), m[:2, :3]), np.linalg.tensorinv(a[1:, 1:].reshape(4, 2, 2), 1)
np.linalg.tensorsolve(large[:6, :6].reshape(2, 3, 6), v[:6], (0, 1))
np.linalg.tensorsolve(t, m)
np.linalg.tensorinv(a, 0)
""")

LEAST_SQUARES = rows("""
np.linalg.pinv(tall), np.linalg.pinv(wide), np.linalg.pinv(a, hermitian=True), np.linalg.pinv(e)
np.linalg.pinv(tall @ tall.T / 9, 1e-4), np.linalg.pinv(wide, rtol=p[:2] / 1000), np.linalg.pinv(a * 0)
np.linalg.pinv(a, 0.1, rtol=0.1)
np.linalg.lstsq(tall, v[:5])[0], np.linalg.lstsq(wide[0], m[:3]), np.linalg.lstsq(a, m.T, -1)
np.linalg.lstsq(tall @ tall.T / 9, v[:5], 1e-4)[::2], np.linalg.lstsq(tall, m.T)[1].sum(), np.linalg.lstsq(e, e)
np.linalg.lstsq(tall, v)
np.linalg.lstsq(wide, v[:3])
np.polyfit(p, v, 1), np.polyfit(p, large[:7, :2], 2, w=p), np.polyfit(p, v, 1, cov=True), np.polyfit(p, v, 1, cov="unscaled")
np.polyfit(p, v, 1, full=True)[2:4]
np.polyfit(p, m, 1)
np.polyfit(p, v, -1)
""", ulps=512)  # fmt: skip

DECOMPOSITIONS = rows("""
np.linalg.cholesky(a), np.linalg.cholesky(small), np.linalg.cholesky(stack, upper=True), np.linalg.cholesky(nothing)
np.linalg.cholesky(-a)
np.linalg.cholesky(-small)
np.linalg.qr(tall), np.linalg.qr(wide), np.linalg.qr(a, "complete"), np.linalg.qr(tall, "r"), np.linalg.qr(e)
np.linalg.qr(tall, "complete").R, np.linalg.qr(wide, "complete")
np.linalg.qr(a, "thin")
np.linalg.eigh(a), np.linalg.eigh(small, "U"), np.linalg.eigvalsh(stack), np.linalg.eigvalsh(a, "u"), np.linalg.eigh(nothing)
np.linalg.eigh(a, "X")
np.linalg.eigh(tall)
np.linalg.svd(a), np.linalg.svd(tall, False), np.linalg.svd(wide, False), np.linalg.svd(a[:4], False), np.linalg.svd(e, False)
np.linalg.svd(tall)[1:], np.linalg.svd(wide, compute_uv=False), np.linalg.svdvals(stack), np.linalg.svd(large[:9, :3], False)
np.linalg.svd(-a, hermitian=True), np.linalg.svd(a, True, False, True)
np.linalg.svd(v)
[part + 0j for part in np.linalg.eig(small)], np.linalg.eigvals(a) + 0j, [part + 0j for part in np.linalg.eig(a - a.T * 0.9)]
np.linalg.eig(gaps[:, 1:])
""")

WITHOUT_DERIVATIVE = rows("""
np.linalg.qr(tall, "complete"), np.linalg.qr(wide, "raw"), np.linalg.svd(tall), np.linalg.svd(wide), np.linalg.svd(e)
np.linalg.slogdet(a * 0), np.linalg.slogdet(small * 0), np.linalg.slogdet(large * 0), np.linalg.cond(a * 0, 1), np.linalg.cond(a * 0)
np.linalg.det(gaps[:, :4]), np.linalg.inv(gaps[:3, :3]), np.linalg.cholesky(gaps[1:3, 3:] + 9)
""", derivatives=0)  # fmt: skip

BY_SINGULAR_VALUES = rows("""
[np.linalg.norm(wide, order, (2, 1), True) for order in (2, -2, "nuc")], np.linalg.matrix_norm(a, ord=2)
[np.linalg.cond(stack, order) for order in (None, -2, 1, "fro", -np.inf)], np.linalg.cond(tall)
np.linalg.cond(e)
np.linalg.matrix_rank(wide), np.linalg.matrix_rank(a, 3.01, True), np.linalg.matrix_rank(stack, rtol=0.8), np.linalg.matrix_rank(e)
np.linalg.matrix_rank(v) + np.int8(0)
np.linalg.matrix_rank(a, 1, rtol=1)
""")

ARRAY_API = Rows("""
np.linalg.diagonal(t, offset=1), np.linalg.trace(t, offset=-1), np.linalg.outer(v, w), np.linalg.cross(m[:3], n[:3], axis=0)
np.linalg.outer(m, v)
np.linalg.cross(v[:2], w[:2])
np.linalg.matmul(m, n.T), np.linalg.vecdot(m, n), np.linalg.tensordot(m, n), np.linalg.matrix_transpose(t)
""")
