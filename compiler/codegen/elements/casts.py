"""`astype` between any two dtypes, from conversions between the real ones that hardware has."""

import numpy as np

from tenfold.codegen.elements.builder import is_narrow_float, recipe
from tenfold.codegen.elements.toolkit import bits_of, instruction, known
from tenfold.dialects.dtypes import BOOL, DType, kind, real_dtype
from tenfold.dialects.ten import Value

_FLOAT32 = np.dtype(np.float32)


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
    if x.dtype == np.float64 and dtype == np.float16:
        x = _rounded_to_odd(x)
    elif (is_narrow_float(x.dtype) or is_narrow_float(dtype)) and _FLOAT32 not in (x.dtype, dtype):
        return x.cast(_FLOAT32).cast(dtype)
    return instruction("cast", x, dtype=dtype)


def _rounded_to_odd(x: Value) -> Value:
    """A float32 whose last bit stands for all that were dropped, so that rounding again does no harm."""
    bits, dropped = bits_of(x), (1 << 29) - 1
    return ((bits | ((bits & dropped) + dropped)) & ~dropped).bitcast(x.dtype).cast(_FLOAT32)


@recipe("cast", "c")
def _cast_complex(z: Value, *, dtype: DType) -> Value:
    real, imag = z.apply("real"), z.apply("imag")
    if dtype.kind == "c":
        return real.cast(real_dtype(dtype)).apply("complex", imag.cast(real_dtype(dtype)))
    return real.cast(BOOL) | imag.cast(BOOL) if dtype == BOOL else real.cast(dtype)
