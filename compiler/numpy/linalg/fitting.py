"""Fitting polynomials by least squares. The public name is `numpy.polyfit`."""

from typing import Any

import numpy as np

from tenfold.frontend.tracer import asarray
from tenfold.numpy.calculus import vander
from tenfold.numpy.conventions import provides
from tenfold.numpy.linalg.solving import inv, least_squares, reported_residuals
from tenfold.numpy.typing import ArrayLike, Int

__all__ = ["polyfit"]


@provides(np.polyfit)
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: Int,
    rcond: ArrayLike | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Any:
    """It gives no `RankWarning`. With `full`, the rank is among the results."""
    x, y, terms = asarray(x) + 0.0, asarray(y) + 0.0, int(deg) + 1
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or not x.size:
        raise TypeError("expected a non-empty 1D vector for x")
    if y.ndim not in (1, 2) or y.shape[0] != x.size:
        raise TypeError("expected a 1D or 2D array for y, of the same length as x")
    powers, by_row = vander(x, terms), (-1, *[1] * (y.ndim - 1))
    if w is not None:
        if (w := asarray(w)).shape != x.shape:
            raise TypeError("expected a 1-d array for weights, of the same length as y")
        powers *= w[:, None]
        y *= w.reshape(by_row)
    rcond = x.size * np.finfo(x.dtype).eps if rcond is None else rcond
    # Columns of equal length condition the problem better.
    lengths = np.sqrt((powers * powers).sum(0))
    powers /= lengths
    scaled, residuals, rank, s = least_squares(powers, y, rcond)
    coefficients = scaled / lengths.reshape(by_row)
    residuals = reported_residuals(residuals, rank, x.size, terms)
    if full:
        return coefficients, residuals, rank, s, rcond
    if not cov:
        return coefficients
    covariance = inv(powers.T @ powers) / (lengths[:, None] * lengths)
    covariance = covariance if y.ndim == 1 else covariance[..., None]
    if isinstance(cov, str) and cov == "unscaled":
        return coefficients, covariance
    if x.size <= terms:
        raise ValueError("the number of data points must exceed order to scale the covariance matrix")
    return coefficients, covariance * (residuals.reshape(y.shape[1:]) / (x.size - terms))
