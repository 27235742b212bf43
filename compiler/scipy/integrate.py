"""`scipy.integrate`'s trapezoidal rule."""

from typing import Any

import numpy as np
import scipy.integrate

from tenfold.scipy.lowering import leave_to_the_host, lowers


@lowers(scipy.integrate.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return np.trapezoid(y, x, dx, axis)


@lowers(scipy.integrate.cumulative_trapezoid)
def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Any:
    leave_to_the_host(
        unless=(initial is None or initial == 0) and (x is None or np.ndim(x) in (1, np.ndim(y)))
    )
    heights = np.moveaxis(np.asarray(y), axis, -1)
    if heights.shape[-1] == 0:
        raise ValueError("At least one point is required along `axis`.")
    if x is not None:
        dx = np.diff(np.asarray(x) if np.ndim(x) == 1 else np.moveaxis(np.asarray(x), axis, -1))
    areas = np.cumsum(dx * (heights[..., 1:] + heights[..., :-1]) / 2.0, -1)
    if initial is not None:
        areas = np.concatenate([np.zeros((*areas.shape[:-1], 1), areas.dtype), areas], -1)
    return np.moveaxis(areas, -1, axis).copy()
