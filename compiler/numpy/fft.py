"""`numpy.fft`."""

import math
import operator
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.dtypes import real_dtype
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.matrices import conjugate
from tenfold.dialects.ten.routines.fourier import inverse_real
from tenfold.frontend.layout import replaced
from tenfold.frontend.promotion import python_type_of
from tenfold.frontend.scalars import concrete
from tenfold.frontend.sizes import as_size, shown
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy.conventions import (
    axis_index,
    builder,
    deliver,
    join,
    provides,
    require_choice,
    require_plain_array,
    span,
)
from tenfold.numpy.typing import ArrayLike, Axes, Axis, DTypeLike, Int, ShapeLike, Writable
from tenfold.numpy.versions import is_at_least

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft",
    "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
"""By `norm`: the power of the number of points that the forward transform is divided by."""


def _resized(x: Value, axis: int, length: int) -> Value:
    """Cut short, or filled with zeros."""
    kept = min(length, x.shape[axis])
    return join([span(x, axis, 0, kept), x.like(0).broadcast(replaced(x.shape, axis, length - kept))], axis)


def _transformed(kind: str, x: Value, points: int, axis: int) -> Value:
    x, last = _resized(x, axis, points // 2 + 1 if kind == "irfft" else points), x.ndim - 1
    if "r" not in kind and axis != last:
        columns = x.reshape((*x.shape[: axis + 1], math.prod(x.shape[axis + 1 :])))
        return builder().library(f"{kind}_columns", columns)[0].reshape(x.shape)
    (y,) = builder().library(inverse_real(points) if kind == "irfft" else kind, x.move_axis(axis, last))
    return y.move_axis(last, axis)


def _scaled(x: Value, factor: float | Value) -> Value:
    factor = factor.cast(real_dtype(x.dtype)) if isinstance(factor, Value) else factor
    if x.dtype.kind != "c":
        return x * factor
    return (x.apply("real") * factor).apply("complex", x.apply("imag") * factor)


def _along(kind: str, x: Value, n: Int | None, axis: Axis, power: float) -> Value:
    length = x.shape[operator.index(axis)]
    points = as_size(n) if n is not None else 2 * (length - 1) if kind == "irfft" else length
    if points < 1:
        raise ValueError(f"Invalid number of FFT data points ({points}) specified.")
    if kind == "rfft" and x.dtype.kind == "c":
        raise TypeError("rfft needs real input")
    axis, dtype = axis_index(axis, x.ndim), np.result_type(x.dtype, 1j)
    y = _transformed(
        kind, x.cast(real_dtype(dtype) if x.dtype.kind != "c" and kind != "irfft" else dtype), points, axis
    )
    if power:
        exponent = power if kind.startswith("i") else -power
        factor = (
            y.builder.constant(points, float).apply("power", exponent)
            if is_symbolic(points)
            else math.pow(points, exponent)
        )
        y = _scaled(y, factor)
    return y.cast(x.dtype) if kind == "irfft" and x.dtype == np.float16 else y


def _power(norm: str | None) -> float:
    require_choice("norm", norm, _POWERS)
    return _POWERS[norm]


_IGNORES_OUT = not is_at_least(np, 2, 5)
"""Whether `hfft`, `ifft2` and `irfft2` leave their `out` alone and give a new array."""


def _result(y: Value, a: Tracer, out: Writable | None) -> Tracer:
    return finish(y, [a], "K") if out is None else deliver(y, out, casting="same_kind")


def _one_axis(kind: str) -> Any:
    def transform(
        a: ArrayLike,
        n: Int | None = None,
        axis: Axis = -1,
        norm: str | None = None,
        out: Writable | None = None,
    ) -> Tracer:
        a = asarray(a)
        return _result(_along(kind, a.read(), n, axis, _power(norm)), a, out)

    transform.__name__ = transform.__qualname__ = kind
    return provides(getattr(np.fft, kind))(transform)


def _steps(kind: str, shape: tuple[int, ...], sizes: Any, axes: Any) -> list[tuple[str, Any, int]]:
    """The transforms along single axes that make up one along several, in NumPy's order."""
    axes = range(-len(shape if sizes is None else sizes), 0) if axes is None else list(axes)
    if sizes is not None and len(sizes) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    given = [None] * len(axes) if sizes is None else sizes
    steps = [
        (kind.replace("r", ""), shape[axis] if n == -1 else n, axis)
        for n, axis in zip(given, axes, strict=True)
    ]
    if "r" in kind:
        steps[-1] = (kind, *steps[-1][1:])
    return steps if kind == "irfft" else steps[::-1]


def _several_axes(kind: str, suffix: str, usual: Any) -> Any:
    def transform(
        a: ArrayLike,
        s: ShapeLike | None = None,
        axes: Axes = usual,
        norm: str | None = None,
        out: Writable | None = None,
    ) -> Tracer:
        a = asarray(a)
        y, steps = a.read(), _steps(kind, a.shape, concrete(s), concrete(axes))
        for step, n, axis in steps:
            y = _along(step, y, n, axis, _power(norm))
        is_ignored = kind + suffix in ("ifft2", "irfft2") and _IGNORES_OUT
        return _result(y, a, None if is_ignored else out) if steps else a

    transform.__name__ = transform.__qualname__ = kind + suffix
    return provides(getattr(np.fft, kind + suffix))(transform)


_KINDS = ("fft", "ifft", "rfft", "irfft")
fft, ifft, rfft, irfft = map(_one_axis, _KINDS)
fft2, ifft2, rfft2, irfft2 = (_several_axes(kind, "2", (-2, -1)) for kind in _KINDS)
fftn, ifftn, rfftn, irfftn = (_several_axes(kind, "n", None) for kind in _KINDS)


@provides(np.fft.hfft)
def hfft(
    a: ArrayLike, n: Int | None = None, axis: Axis = -1, norm: str | None = None, out: Writable | None = None
) -> Tracer:
    a = asarray(a)
    return _result(
        _along("irfft", conjugate(a.read()), n, axis, 1 - _power(norm)), a, None if _IGNORES_OUT else out
    )


@provides(np.fft.ihfft)
def ihfft(
    a: ArrayLike, n: Int | None = None, axis: Axis = -1, norm: str | None = None, out: Writable | None = None
) -> Tracer:
    a = asarray(a)
    return _result(conjugate(_along("rfft", a.read(), n, axis, 1 - _power(norm))), a, out)


def _rolled_by_half(x: Any, axes: Axes | None, direction: int) -> Any:
    x, axes = asarray(x), concrete(axes)
    axes = tuple(range(x.ndim)) if axes is None else tuple(np.atleast_1d(axes).tolist())
    return np.roll(x, [shown(direction * (x.shape[axis] // 2)) for axis in axes], axes)


@provides(np.fft.fftshift)
def fftshift(x: ArrayLike, axes: Axes | None = None) -> Tracer:
    return _rolled_by_half(x, axes, 1)


@provides(np.fft.ifftshift)
def ifftshift(x: ArrayLike, axes: Axes | None = None) -> Tracer:
    return _rolled_by_half(x, axes, -1)


def _count(n: Int, device: str | None) -> int:
    require_plain_array(device)
    if not issubclass(python_type_of(n), int | np.integer) or (count := as_size(n)) < 0:
        raise ValueError("n should be an integer, and not negative")
    return count


@provides(np.fft.fftfreq)
def fftfreq(n: Int, d: float = 1.0, device: str | None = None, *, dtype: DTypeLike | None = None) -> Tracer:
    count = _count(n, device)
    cycles = builder().iota(count)
    return asarray(
        finish((cycles < (count + 1) // 2).select(cycles, cycles - count)) * (1.0 / (n * d)), dtype
    )


@provides(np.fft.rfftfreq)
def rfftfreq(n: Int, d: float = 1.0, device: str | None = None, *, dtype: DTypeLike | None = None) -> Tracer:
    return asarray(finish(builder().iota(_count(n, device) // 2 + 1)) * (1.0 / (n * d)), dtype)
