"""QR and SVD for matrix product states, whose bonds are often wider than their rank.

The vectors that fill such a bond are arbitrary, so Tenfold's own derivatives are NaN there. These keep the
factors orthonormal and their product right, which is all that a network depends on.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from tensorcircuit.backends.numpy_backend import NumpyBackend
from tensornetwork.backends.numpy import decompositions

import tenfold
from tenfold.extend import is_tracing


def _is_noise(sizes: Any) -> Any:
    return sizes <= 64 * np.finfo(sizes.dtype).eps * sizes.max()


def _adjoint(a: Any) -> Any:
    return a.conj().T


@tenfold.custom_jvp
def _qr(a: Any) -> Any:
    return tuple(np.linalg.qr(a))


@_qr.defjvp
def _qr_tangents(primals: Any, tangents: Any) -> Any:
    (q, r), (da,) = _qr(*primals), tangents
    n, sizes = len(r), abs(r).max(0)
    is_dependent = _is_noise(np.append(abs(r.diagonal()), sizes))[:n]
    regular = r[:, :n] + np.diag(is_dependent * np.where(sizes.any(), sizes.max(), 1))
    moved = tenfold.linalg.solve_triangular(regular, da[:, :n].T, trans="T").T
    inside = _adjoint(q) @ moved
    lower = np.tril(inside) - np.diag(inside.diagonal() / 2)
    rotation = lower - _adjoint(lower)
    return (q, r), (moved + q @ (rotation - inside), _adjoint(q) @ da - rotation @ r)


@tenfold.custom_jvp
def _svd(a: Any) -> Any:
    return tuple(np.linalg.svd(a, full_matrices=False))


def _over(x: Any, divisor: Any, is_dropped: Any) -> Any:
    return x * np.where(is_dropped, 0, 1 / np.where(is_dropped, 1, divisor))


@_svd.defjvp
def _svd_tangents(primals: Any, tangents: Any) -> Any:
    (u, s, vh), (da,) = _svd(*primals), tangents
    v, is_zero = _adjoint(vh), _is_noise(s)
    are_zero, coupling = is_zero & is_zero[:, None], _adjoint(u) @ da @ v
    together = _over(
        coupling + _adjoint(coupling), 2 * (s - s[:, None]), are_zero | np.eye(len(s), dtype=bool)
    )
    apart = _over(coupling - _adjoint(coupling), 2 * (s + s[:, None]), are_zero)
    du, dv = u @ (together + apart), v @ (together - apart)
    if len(u) > len(v):
        du = du + _over(da @ v - u @ coupling, s, is_zero)
    if len(u) < len(v):
        dv = dv + _over(_adjoint(da) @ u - v @ _adjoint(coupling), s, is_zero)
    return (u, s, vh), (du, coupling.diagonal().real, _adjoint(dv))


_NUMPY = SimpleNamespace(
    **vars(np) | {"linalg": SimpleNamespace(qr=_qr, svd=lambda a, full_matrices: _svd(a))}
)
"""TensorNetwork's code for splitting a tensor takes its NumPy as an argument."""


def _numpy() -> Any:
    return _NUMPY if is_tracing() else np


class Factorisations(NumpyBackend):
    def qr(self, tensor: Any, pivot_axis: int = -1, non_negative_diagonal: bool = False) -> Any:
        return decompositions.qr(_numpy(), self.convert_to_tensor(tensor), pivot_axis, non_negative_diagonal)

    def rq(self, tensor: Any, pivot_axis: int = -1, non_negative_diagonal: bool = False) -> Any:
        return decompositions.rq(_numpy(), self.convert_to_tensor(tensor), pivot_axis, non_negative_diagonal)

    def svd(self, tensor: Any, pivot_axis: int = -1, *limits: Any, **keywords: Any) -> Any:
        return decompositions.svd(_numpy(), self.convert_to_tensor(tensor), pivot_axis, *limits, **keywords)

    def sqrtmh(self, a: Any, psd: bool = False) -> Any:
        """Negative eigenvalues always count as zero. The derivative is finite where eigenvalues tie."""
        return tenfold.linalg.sqrtmh(a, psd=True)
