"""Against closed forms, which fix the convention, and hold where finite differences say little."""

import numpy as np
import pytest
import scipy.linalg

import tenfold

_real, _imaginary = np.random.default_rng(0).normal(size=(2, 2, 4, 4))
A, W = _real + 1j * _imaginary
POSITIVE = A @ A.conj().T + np.eye(4)
U, _, VH = np.linalg.svd(A)
INVERSE = np.linalg.inv(A).conj().T
GROUND = np.linalg.eigh(POSITIVE).eigenvectors[:, 0]

STEEPEST_ASCENTS = {
    "slogdet": (lambda a: np.linalg.slogdet(a).logabsdet, A, INVERSE),
    "det": (lambda a: np.linalg.det(a).real, A, np.linalg.det(A).conj() * INVERSE),
    "inv": (lambda a: np.vdot(W, np.linalg.inv(a)).real, A, -INVERSE @ W @ INVERSE),
    "svd": (lambda a: np.linalg.svd(a).S.sum(), A, U @ VH),
    "qr": (lambda a: np.log(abs(np.linalg.qr(a).R.diagonal())).sum(), A, INVERSE),
    "cholesky": (
        lambda a: 2 * np.log(np.linalg.cholesky((a + a.conj().T) / 2).diagonal().real).sum(),
        POSITIVE,
        np.linalg.inv(POSITIVE),
    ),
    "eigh": (
        lambda a: np.linalg.eigh((a + a.conj().T) / 2).eigenvalues[0],
        POSITIVE,
        np.outer(GROUND, GROUND.conj()),
    ),
    "expm": (lambda a: np.vdot(W, scipy.linalg.expm(a)).real, A, scipy.linalg.expm_frechet(A.conj().T, W)[1]),
    "fft": (lambda a: np.vdot(W, np.fft.fft2(a)).real, A, 16 * np.fft.ifft2(W)),
    "tied eigenvalues": (lambda a: np.linalg.eigvalsh(a).sum(), np.eye(4) + 0j, np.eye(4)),
    "tied roots": (lambda a: tenfold.linalg.sqrtmh(a).trace().real, 4 * np.eye(4) + 0j, np.eye(4) / 4),
    "singular det": (lambda a: np.linalg.det(a).real, np.diag([1j, 2, 3, 0]), np.diag([0, 0, 0, -6j])),
}


@pytest.mark.parametrize("name", STEEPEST_ASCENTS)
def test_the_gradient_is_the_steepest_ascent(name):
    loss, at, expected = STEEPEST_ASCENTS[name]
    np.testing.assert_allclose(tenfold.grad(loss)(at), expected, atol=1e-11)


def test_a_holomorphic_gradient_is_the_complex_derivative():
    slope = tenfold.grad(np.linalg.det, holomorphic=True)(A)
    np.testing.assert_allclose(slope, np.linalg.det(A) * np.linalg.inv(A).T)
