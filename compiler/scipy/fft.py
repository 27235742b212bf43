"""Lets `scipy.fft` reach `tenfold.numpy.fft`. The registry loads this after the user has imported SciPy."""

from typing import Any

import numpy as np
import scipy.fft

from tenfold.frontend.registry import implements, unsupported
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy import fft
from tenfold.numpy.conventions import axis_tuple
from tenfold.numpy.typing import ArrayLike, Axes, Axis, Int, ShapeLike


def _operand(x: Any, plan: Any) -> Tracer:
    """`overwrite_x` and `workers` are permissions, which need not be used."""
    if plan is not None:
        raise unsupported("scipy.fft with the argument 'plan'")
    x = asarray(x)
    return asarray(x, np.float32) if x.dtype == np.float16 else x


def _in_c_order(result: Tracer) -> Tracer:
    """Unlike NumPy's, SciPy's results do not take their operand's layout."""
    return result.astype(result.dtype, "C", copy=False)


def _one_axis(name: str) -> None:
    @implements(getattr(scipy.fft, name))
    def transform(
        x: ArrayLike,
        n: Int | None = None,
        axis: Axis = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: Int | None = None,
        *,
        plan: Any = None,
    ) -> Tracer:
        return _in_c_order(getattr(fft, name)(_operand(x, plan), n, axis, norm))


def _several_axes(name: str, usual: Any) -> None:
    @implements(getattr(scipy.fft, name))
    def transform(
        x: ArrayLike,
        s: ShapeLike | None = None,
        axes: Axes = usual,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: Int | None = None,
        *,
        plan: Any = None,
    ) -> Tracer:
        x, sizes = _operand(x, plan), None if s is None else np.atleast_1d(concrete(s)).tolist()
        axes = None if axes is None else axis_tuple(axes, x.ndim)
        return _in_c_order(getattr(fft, name)(x, sizes, axes, norm))


for _name in ("fft", "ifft", "rfft", "irfft"):
    _several_axes(f"{_name}2", (-2, -1))
    _several_axes(f"{_name}n", None)
for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    _one_axis(_name)
for _name in ("fftshift", "ifftshift", "fftfreq", "rfftfreq"):
    implements(getattr(scipy.fft, _name))(getattr(fft, _name))
