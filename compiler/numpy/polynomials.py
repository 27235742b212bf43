"""Arithmetic on the coefficients of polynomials, which start from the highest power."""

import operator
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import greatest, is_exactly
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.conventions import provides
from tenfold.numpy.creation import zeros
from tenfold.numpy.ranges import arange
from tenfold.numpy.typing import ArrayLike, Int

__all__ = ["polyadd", "polyder", "polyint", "polysub"]


def _aligned(*polynomials: Any) -> list[Any]:
    arrays = [np.atleast_1d(asarray(p)) for p in polynomials]
    longest = greatest(*(p.shape[0] for p in arrays))
    lacking = (longest - p.shape[0] for p in arrays)
    return [
        p if is_exactly(n, 0) else np.concatenate([zeros(n, p.dtype), p])
        for p, n in zip(arrays, lacking, strict=True)
    ]


@provides(np.polyadd)
def polyadd(a1: ArrayLike, a2: ArrayLike) -> Tracer:
    return operator.add(*_aligned(a1, a2))


@provides(np.polysub)
def polysub(a1: ArrayLike, a2: ArrayLike) -> Tracer:
    return operator.sub(*_aligned(a1, a2))


def _order(m: Any) -> int:
    if (order := int(m)) < 0:
        raise ValueError(f"the order must not be negative, but it is {order}")
    return order


@provides(np.polyder)
def polyder(p: ArrayLike, m: Int = 1) -> Tracer:
    p = asarray(p)
    for _ in range(_order(m)):
        p = p[:-1] * arange(len(p) - 1, 0, -1)
    return p


@provides(np.polyint)
def polyint(p: Any, m: Int = 1, k: ArrayLike | None = None) -> Tracer:
    p, order, constants = asarray(p), _order(m), np.atleast_1d(asarray(0.0 if k is None else k))
    if len(constants) == 1 and order > 1:
        constants = constants[0] + zeros(order)
    if len(constants) < order:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for step in range(order):
        p = np.concatenate([p / arange(len(p), 0, -1), constants[step : step + 1]])
    return p
