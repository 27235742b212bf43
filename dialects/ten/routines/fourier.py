"""Fourier transforms along the last axis or the one before, scaled as NumPy scales them by default."""

from dataclasses import dataclass
from importlib import import_module

import numpy as np

from tenfold.dialects.base import require
from tenfold.dialects.dtypes import real_dtype
from tenfold.dialects.ten.routines.routine import (
    Array,
    Effort,
    Routine,
    complex_dtype,
    effort_along,
    require_single_or_double,
)
from tenfold.dialects.types import ArrayType, Shape, array_type

_WORTH_SCIPY = 1024
"""Both have pocketfft. SciPy's keeps its plans and is quicker in single precision, but dearer to call."""


@dataclass(frozen=True)
class Fourier:
    function: str
    is_odd: bool = False
    """For `irfft`, whose operand's length leaves the parity of the result's open."""
    axis: int = -1

    def infer(self, *operands: ArrayType) -> tuple[ArrayType, ...]:
        (x,) = operands
        require_single_or_double(x.dtype)
        require(x.ndim >= -self.axis and self._points(x.shape) > 0, "needs at least one point")
        require(x.dtype.kind != "c" or self.function != "rfft", "needs real numbers")
        require(x.dtype.kind == "c" or self.function != "irfft", "needs complex numbers")
        shape, points = list(x.shape), self._points(x.shape)
        shape[self.axis] = points // 2 + 1 if self.function == "rfft" else points
        return (array_type(shape, (real_dtype if self.function == "irfft" else complex_dtype)(x.dtype)),)

    def effort(self, *shapes: Shape) -> Effort:
        return effort_along(shapes[0], self.axis, 1)

    def run(self, *operands: Array) -> tuple[Array, ...]:
        (x,) = operands
        library = np.fft if x.size < _WORTH_SCIPY else import_module("scipy.fft")
        return (getattr(library, self.function)(x, self._points(x.shape), self.axis),)

    def _points(self, shape: Shape) -> int:
        return 2 * (shape[-1] - 1) + self.is_odd if self.function == "irfft" else shape[self.axis]


def inverse_real(points: int) -> str:
    return "irfft_odd" if points % 2 else "irfft_even"


ROUTINES: dict[str, Routine] = {
    **{name: Fourier(name) for name in ("fft", "ifft", "rfft")},
    **{f"{name}_columns": Fourier(name, axis=-2) for name in ("fft", "ifft")},
    **{inverse_real(parity): Fourier("irfft", bool(parity)) for parity in (0, 1)},
}
