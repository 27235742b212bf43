"""Losses that are smooth where eigenvalues or singular values tie, with their gradients in closed form."""

import numpy as np
import scipy.linalg

import tenfold


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def normal(rng, shape, dtype):
    parts = rng.normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def rotation(rng, n, dtype):
    return np.linalg.qr(normal(rng, (n, n), np.promote_types(dtype, float)))[0]


def inner(w, x):
    return np.sum(w.conj() * x).real


def applied(f, a, eigh=np.linalg.eigh):
    values, v = eigh((a + adjoint(a)) / 2)
    return (v * f(values)[..., None, :]) @ adjoint(v)


def divided_differences(f, x):
    """Between close points, the mean of the slope, which a complex step gives without cancellation."""
    a, b = np.broadcast_arrays(x[:, None], x)
    nodes, weights = np.polynomial.legendre.leggauss(8)
    points = ((a + b) / 2)[..., None] + ((a - b) / 2)[..., None] * nodes
    is_close = abs(a - b) <= np.maximum(1e-2 * abs(a), 1e-9)
    return np.where(
        is_close, f(points + 1e-40j).imag @ weights * 5e39, (f(a) - f(b)) / np.where(is_close, 1, a - b)
    )


def pulled_back(f, a, w):
    """The gradient of `inner(w, applied(f, a))`, by the formula of Daleckii and Krein."""
    a, w = (x.astype(np.promote_types(x.dtype, float)) for x in (a, w))
    values, v = np.linalg.eigh((a + adjoint(a)) / 2)
    return v @ (divided_differences(f, values) * (adjoint(v) @ (w + adjoint(w)) @ v / 2)) @ adjoint(v)


def _of_eigenvalues(f, eigh=np.linalg.eigh):
    return lambda a, w: inner(w, applied(f, a, eigh)), lambda a, w: pulled_back(f, a, w)


def _of_singular_values(f, **options):
    """`U f(s) V^T` is a corner of an odd function of `[[0, a], [a^T, 0]]`."""

    def loss(a, w):
        u, s, vh = np.linalg.svd(a, **options)
        return inner(w, (u[..., : s.shape[-1]] * f(s)[..., None, :]) @ vh[..., : s.shape[-1], :])

    def odd(x):
        sign, is_zero = np.sign(x.real), abs(x.real) < 1e-6
        size = f(np.where(is_zero, 1e-6, sign * x))
        return size * np.where(is_zero, x * 1e6, sign)

    def gradient(a, w):
        rows, columns = a.shape
        big, weights = (np.pad(x, ((0, columns), (rows, 0))) for x in (a, w))
        return 2 * pulled_back(odd, big + adjoint(big), weights)[:rows, rows:]

    return loss, gradient


def _projection(a, w):
    v = np.linalg.eigh((a + adjoint(a)) / 2)[1][..., :3]
    return inner(w, v @ adjoint(v))


def _by_eig(a, w):
    values, v = np.linalg.eig(a)
    return inner(w, (v * np.exp(values)[..., None, :]) @ np.linalg.inv(v))


def _whitening(x):
    return 1 / np.sqrt(x + 1e-5)


def _log_of_root(a, w):
    return inner(w, applied(np.log, applied(np.sqrt, a)))


def _in_a_loop(a, w):
    return inner(w, tenfold.fori_loop(0, 2, lambda _, b: applied(np.sqrt, b), a))


OF_HERMITIAN = {
    "log": _of_eigenvalues(np.log),
    "sqrt": _of_eigenvalues(np.sqrt),
    "exp": _of_eigenvalues(np.exp),
    "whitening": _of_eigenvalues(_whitening),
    "scipy": _of_eigenvalues(np.log, scipy.linalg.eigh),
    "projector": (_projection, lambda a, w: pulled_back(lambda x: x * 0 + (x.real < 3), a, w)),
    "chain": (_log_of_root, lambda a, w: pulled_back(np.log, a, w) / 2),
    "loop": (_in_a_loop, lambda a, w: pulled_back(lambda x: x**0.25, a, w)),
    "eig": (_by_eig, lambda a, w: scipy.linalg.expm_frechet(adjoint(a) + np.zeros(1), w)[1]),
}
OF_ANY_MATRIX = {
    "polar": _of_singular_values(lambda s: s * 0 + 1, full_matrices=False),
    "thresholding": _of_singular_values(lambda s: np.where(s.real > 0.5, s - 0.5, 0)),
    "inverse": _of_singular_values(lambda s: 1 / s),
    "identity": _of_singular_values(lambda s: s),
}


def tied_matrix(rng, gap, dtype, rows=None, level=2.0):
    """Three values lie `gap` apart, and one further on. It is Hermitian unless `rows` is given."""
    right = rotation(rng, 4, dtype)
    left = right if rows is None else rotation(rng, rows, dtype)[:, :4]
    return ((left * [level, level + gap, level + 2.5 * gap, 5]) @ adjoint(right)).astype(dtype)
