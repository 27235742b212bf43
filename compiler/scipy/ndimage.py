"""`scipy.ndimage`'s linear filters.

It sums in double precision, and rounds each pass to the input's dtype.
"""

from typing import Any

import numpy as np
import scipy.ndimage
from numpy.lib.stride_tricks import sliding_window_view

from tenfold.scipy.lowering import floats, leave_to_the_host, lowers
from tenfold.scipy.windows import correlated, padded

_PADDINGS = {
    **{"reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect", "nearest": "edge"},
    **{"wrap": "wrap", "grid-wrap": "wrap", "constant": "constant", "grid-constant": "constant"},
}
_EPSILON = 2.0**-52


def _extended(x: Any, weights: Any, mode: Any, fill: Any, origins: Any) -> Any:
    leave_to_the_host(
        unless=mode in _PADDINGS and weights.ndim == x.ndim > 0 and x.size > 0 and weights.size > 0
    )
    widths = [
        (n // 2 + origin, n - 1 - n // 2 - origin) for n, origin in zip(weights.shape, origins, strict=True)
    ]
    leave_to_the_host(unless=min(min(pair) for pair in widths) >= 0)
    return padded(x.astype(np.float64), widths, _PADDINGS[mode], fill)


def _for_each_axis(x: Any, setting: Any) -> Any:
    return [setting] * x.ndim if isinstance(setting, str) or np.ndim(setting) == 0 else list(setting)


def _along(x: Any, weights: Any, axis: int, mode: Any, fill: Any, origin: int = 0) -> Any:
    is_own = [n == np.lib.array_utils.normalize_axis_index(axis, x.ndim) for n in range(x.ndim)]
    weights = weights.reshape([-1 if own else 1 for own in is_own])
    extended = _extended(x, weights, mode, fill, [origin if own else 0 for own in is_own])
    return correlated(extended, weights).astype(x.dtype)


@lowers(scipy.ndimage.correlate)
def correlate(
    input: Any, weights: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Any:
    leave_to_the_host(unless=output is None)
    x, weights = floats(input), floats(weights, "fiub").astype(np.float64)
    windows = sliding_window_view(_extended(x, weights, mode, cval, _for_each_axis(x, origin)), weights.shape)
    # A zero weight leaves its element out, even if that is NaN.
    terms = np.where(abs(weights) > _EPSILON, windows, np.where(np.isfinite(windows), windows, 0.0)) * weights
    return terms.sum(tuple(range(x.ndim, 2 * x.ndim))).astype(x.dtype)


@lowers(scipy.ndimage.convolve)
def convolve(
    input: Any, weights: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Any:
    x, weights = floats(input), floats(weights, "fiub")
    leave_to_the_host(unless=x.ndim == weights.ndim)
    origins = [-own - 1 + n % 2 for own, n in zip(_for_each_axis(x, origin), weights.shape, strict=True)]
    return correlate(x, np.flip(weights), output, mode, cval, origins)


@lowers(scipy.ndimage.correlate1d)
def correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    leave_to_the_host(unless=output is None and np.ndim(weights) == 1)
    return _along(floats(input), floats(weights, "fiub").astype(np.float64), axis, mode, cval, origin)


@lowers(scipy.ndimage.convolve1d)
def convolve1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    weights = floats(weights, "fiub")
    return correlate1d(input, weights[::-1], axis, output, mode, cval, -origin - 1 + len(weights) % 2)


@lowers(scipy.ndimage.uniform_filter1d)
def uniform_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    # SciPy's running sum is faster for a long window.
    leave_to_the_host(unless=1 <= size <= 32)
    return correlate1d(input, np.full(size, 1 / size), axis, output, mode, cval, origin)


@lowers(scipy.ndimage.uniform_filter)
def uniform_filter(
    input: Any, size: Any = 3, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    leave_to_the_host(unless=output is None)
    x = floats(input).copy()
    for axis, (length, own) in enumerate(zip(_for_each_axis(x, size), _for_each_axis(x, mode), strict=True)):
        x = uniform_filter1d(x, int(length), axis, None, own, cval) if length > 1 else x
    return x


@lowers(scipy.ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
) -> Any:
    leave_to_the_host(unless=order in (0, 1, 2))
    radius, variance = int(truncate * float(sigma) + 0.5), sigma * sigma
    offsets = np.arange(2 * radius + 1) - radius
    bell = np.exp(-0.5 / variance * offsets**2)
    factor = (
        1.0 if order == 0 else offsets / variance if order == 1 else (offsets**2 / variance - 1) / variance
    )
    return correlate1d(input, bell / bell.sum() * factor, axis, output, mode, cval)


@lowers(scipy.ndimage.gaussian_filter)
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
) -> Any:
    leave_to_the_host(unless=output is None)
    x = floats(input).copy()
    settings = zip(_for_each_axis(x, sigma), _for_each_axis(x, order), _for_each_axis(x, mode), strict=True)
    for axis, (width, derivative, own) in enumerate(list(settings)):
        if width > 1e-15:
            x = gaussian_filter1d(x, width, axis, derivative, None, own, cval, truncate)
    return x


def _edges(x: Any, axis: int, smoothing: Any, output: Any, mode: Any, fill: Any) -> Any:
    modes, axis = _for_each_axis(x, mode), np.lib.array_utils.normalize_axis_index(axis, x.ndim)
    x = correlate1d(x, [-1, 0, 1], axis, output, modes[axis], fill)
    for other in range(x.ndim):
        x = x if other == axis else correlate1d(x, smoothing, other, None, modes[other], fill)
    return x


@lowers(scipy.ndimage.sobel)
def sobel(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    return _edges(floats(input), axis, [1, 2, 1], output, mode, cval)


@lowers(scipy.ndimage.prewitt)
def prewitt(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    return _edges(floats(input), axis, [1, 1, 1], output, mode, cval)


@lowers(scipy.ndimage.laplace)
def laplace(input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    x = floats(input)
    leave_to_the_host(unless=x.ndim > 0)
    return sum(
        [correlate1d(x, [1, -2, 1], n, output, own, cval) for n, own in enumerate(_for_each_axis(x, mode))]
    )
