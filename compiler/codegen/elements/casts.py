"""`astype` between any two dtypes, from conversions between the real ones that hardware has."""

import numpy as np

from tenfold.codegen.elements.builder import is_narrow_float, recipe
from tenfold.codegen.elements.toolkit import bits_of, instruction, known, unsigned
from tenfold.dialects.dtypes import BOOL, DType, is_bfloat16, kind, real_dtype
from tenfold.dialects.ten import Value


@recipe("cast", "biuf")
def _cast_real(x: Value, *, dtype: DType) -> Value:
    if x.dtype == dtype:
        return x
    if dtype.kind == "c":
        return x.cast(real_dtype(dtype)).apply("complex", 0)
    if kind(dtype) == "f" and (number := known(x)) is not None:
        # Staying a literal lets recipes specialise on it.
        with np.errstate(all="ignore"):
            return x.builder.constant(np.asarray(number).astype(dtype))
    if dtype == BOOL:
        return x.not_equal(0)
    if is_narrow_float(dtype):
        x = _as_odd_float32(x)
    elif is_bfloat16(x.dtype) and dtype.kind in "iu":
        # ml_dtypes gives zero for what does not fit.
        x, limits = x.cast(np.float32), np.iinfo(dtype)
        x = ((x >= limits.min) & (x < limits.max + 1)).select(x, 0)
    return instruction("cast", x, dtype=dtype)


def _as_odd_float32(x: Value) -> Value:
    """A float32 whose last bit is set if any were dropped, so that rounding it again does no harm."""
    if x.dtype.itemsize <= 2 or x.dtype == np.float32:
        return x.cast(np.float32)
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8:
        dropped = (1 << 11) - 1
        x = (unsigned(abs(x)) < 2**53).select(x, (x | (x & dropped) + dropped) >> 11 << 11)
    x = x.cast(np.float64)
    nearest = x.cast(np.float32)
    back, bits = nearest.cast(np.float64), bits_of(nearest)
    toward_zero = (abs(back) > abs(x)).select(bits - 1, bits)
    return back.equal(x).select(bits, toward_zero | 1).bitcast(np.float32)


@recipe("cast", "c")
def _cast_complex(z: Value, *, dtype: DType) -> Value:
    real, imag = z.apply("real"), z.apply("imag")
    if dtype.kind == "c":
        return real.cast(real_dtype(dtype)).apply("complex", imag.cast(real_dtype(dtype)))
    return real.cast(BOOL) | imag.cast(BOOL) if dtype == BOOL else real.cast(dtype)
