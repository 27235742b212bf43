"""`scipy.signal`'s two-dimensional convolutions, and its recursive filter."""

from typing import Any

import numpy as np
import scipy.signal

from tenfold.scipy.lowering import floats, leave_to_the_host, lowers
from tenfold.scipy.windows import correlated, padded

_BOUNDARIES = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap", "symm": "symmetric"}


def _in_two_dimensions(x: Any, weights: Any, mode: str, boundary: str, fill: Any, lead: int) -> Any:
    """Of an even kernel's two middle elements, `lead` says which lies on the result."""
    leave_to_the_host(unless=x.ndim == 2 and weights.ndim == 2 and mode in ("full", "same", "valid"))
    leave_to_the_host(unless=boundary in _BOUNDARIES and x.size > 0 and weights.size > 0)
    leave_to_the_host(unless=weights.shape[0] <= x.shape[0] and weights.shape[1] <= x.shape[1])
    dtype = np.result_type(x, weights)
    if mode != "valid":
        full = [(n - 1, n - 1) for n in weights.shape]
        same = [((n - lead) // 2, (n - 1 + lead) // 2) for n in weights.shape]
        x = padded(x.astype(dtype), full if mode == "full" else same, _BOUNDARIES[boundary], fill)
    return correlated(x.astype(dtype), weights.astype(dtype))


@lowers(scipy.signal.convolve2d)
def convolve2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Any:
    return _in_two_dimensions(
        floats(in1, "fci"), floats(in2, "fci")[::-1, ::-1], mode, boundary, fillvalue, 0
    )


@lowers(scipy.signal.correlate2d)
def correlate2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Any:
    return _in_two_dimensions(floats(in1, "fci"), floats(in2, "fci").conj(), mode, boundary, fillvalue, 1)


@lowers(scipy.signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """In the transposed direct form II."""
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.asarray(x)
    dtype = np.result_type(b, a, x, *([] if zi is None else [np.asarray(zi)]))
    leave_to_the_host(unless=dtype.kind in "fc" and b.ndim == a.ndim == 1 and x.ndim > 0 and len(a) > 1)
    leave_to_the_host(unless=zi is None or np.ndim(zi) == x.ndim)
    order, samples = max(len(a), len(b)) - 1, np.moveaxis(x.astype(dtype), axis, 0)
    if a[0] == 0:
        raise ValueError("the first coefficient of the denominator must not be 0")
    column = (slice(None), *[None] * (x.ndim - 1))
    b, a = (
        (np.pad(each.astype(dtype), (0, order + 1 - len(each))) / a.astype(dtype)[0])[column]
        for each in (b, a)
    )
    state, y = np.zeros((order, *samples.shape[1:]), dtype), np.zeros(samples.shape, dtype)
    if zi is not None:
        state[...] = np.moveaxis(np.asarray(zi), axis, 0)
    for n in range(len(samples)):
        y[n] = output = state[0] + b[0] * samples[n]
        state = np.concatenate([state[1:], np.zeros_like(state[:1])]) + samples[n] * b[1:] - output * a[1:]
    y = np.moveaxis(y, 0, axis).copy()
    return y if zi is None else (y, np.moveaxis(state, 0, axis).copy())
