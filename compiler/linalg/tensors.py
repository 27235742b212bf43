"""Factorisations of a tensor as a matrix, whose rows are made of the axes before `pivot_axis`."""

import math
import operator
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from tenfold.dialects.types import Shape
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy import linalg
from tenfold.numpy.conventions import provides, require_all
from tenfold.numpy.typing import ArrayLike, Axis, Int


def _as_matrix(tensor: Any, pivot_axis: Axis) -> tuple[Tracer, Shape, Shape]:
    tensor, pivot = asarray(tensor), operator.index(pivot_axis)
    if abs(pivot) > tensor.ndim:
        raise AxisError(pivot, tensor.ndim, "pivot_axis")
    left, right = tensor.shape[:pivot], tensor.shape[pivot:]
    return tensor.reshape(math.prod(left), math.prod(right)), left, right


def _qr(matrix: Tracer, non_negative_diagonal: bool) -> tuple[Any, Any]:
    q, r = linalg.qr(matrix)
    if not non_negative_diagonal:
        return q, r
    # LAPACK's diagonal is real, even for a complex matrix.
    is_negative = r.diagonal().real < 0
    return np.where(is_negative, -q, q), np.where(is_negative[:, None], -r, r)


@provides()
def qr(
    tensor: ArrayLike, pivot_axis: Axis = -1, non_negative_diagonal: bool = False
) -> tuple[Tracer, Tracer]:
    """`(q, r)`, joined by a new axis, last in `q` and first in `r`. The columns of `q` are orthonormal."""
    matrix, left, right = _as_matrix(tensor, pivot_axis)
    q, r = _qr(matrix, non_negative_diagonal)
    return q.reshape((*left, len(r))), r.reshape((len(r), *right))


@provides()
def rq(
    tensor: ArrayLike, pivot_axis: Axis = -1, non_negative_diagonal: bool = False
) -> tuple[Tracer, Tracer]:
    """`(r, q)`, the mirror image of `qr`: `q` has orthonormal rows, and `r` is lower triangular."""
    matrix, left, right = _as_matrix(tensor, pivot_axis)
    q, r = (x.T.conj() for x in _qr(matrix.T.conj(), non_negative_diagonal))
    return r.reshape((*left, len(q))), q.reshape((len(q), *right))


@provides()
def truncated_svd(
    tensor: ArrayLike,
    pivot_axis: Axis = -1,
    max_singular_values: Int | None = None,
    max_truncation_error: ArrayLike | None = None,
    relative: bool = False,
) -> tuple[Tracer, Tracer, Tracer, Tracer]:
    """`(u, s, vh, discarded)`, where `s` has the largest singular values and `discarded` the others.

    As many go as can while their norm stays within `max_truncation_error`, which is a fraction of the largest
    one if `relative`. How many stay is then a run-time size. It never exceeds `max_singular_values`.
    """
    matrix, left, right = _as_matrix(tensor, pivot_axis)
    u, s, vh = linalg.svd(matrix, full_matrices=False)
    u, vh = u.reshape((*left, len(s))), vh.reshape((len(s), *right))
    kept = most = len(s) if max_singular_values is None else operator.index(max_singular_values)
    if most < 0:
        raise ValueError("max_singular_values must not be negative")
    if max_truncation_error is not None:
        require_all(
            asarray(max_truncation_error) >= 0, ValueError, "max_truncation_error must not be negative"
        )
        errors = np.hypot.accumulate(s[::-1])
        allowed = max_truncation_error * s[:1] if relative else max_truncation_error
        kept = np.minimum((errors > allowed).sum(), most)
    return u[..., :most][..., :kept].copy(), s[:kept].copy(), vh[:most][:kept].copy(), s[kept:].copy()
