"""Fourier transforms along the last axis, scaled as NumPy scales them by default."""

from dataclasses import dataclass

import numpy as np

from tenfold.dialects.base import require
from tenfold.dialects.dtypes import real_dtype
from tenfold.dialects.ten.routines.routine import Array, Routine, complex_dtype, require_single_or_double
from tenfold.dialects.types import ArrayType, array_type


@dataclass(frozen=True)
class Fourier:
    function: str
    is_odd: bool = False
    """For `irfft`, whose operand's length leaves the parity of the result's open."""

    def infer(self, *operands: ArrayType) -> tuple[ArrayType, ...]:
        (x,) = operands
        require_single_or_double(x.dtype)
        require(x.ndim and self._points(x.shape[-1]) > 0, "needs at least one point")
        require((x.dtype.kind == "f") == (self.function == "rfft"), "only rfft takes real numbers")
        points = self._points(x.shape[-1])
        shape = (*x.shape[:-1], points // 2 + 1 if self.function == "rfft" else points)
        return (array_type(shape, (real_dtype if self.function == "irfft" else complex_dtype)(x.dtype)),)

    def run(self, *operands: Array) -> tuple[Array, ...]:
        (x,) = operands
        return (getattr(np.fft, self.function)(x, self._points(x.shape[-1])),)

    def _points(self, length: int) -> int:
        return 2 * (length - 1) + self.is_odd if self.function == "irfft" else length


def inverse_real(points: int) -> str:
    return "irfft_odd" if points % 2 else "irfft_even"


ROUTINES: dict[str, Routine] = {
    **{name: Fourier(name) for name in ("fft", "ifft", "rfft")},
    **{inverse_real(parity): Fourier("irfft", bool(parity)) for parity in (0, 1)},
}
