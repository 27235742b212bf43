"""Solutions and determinants from an LU factorisation that is an op of its own.

It can then leave a loop, and serve a solve, its derivative and the determinant all at once.
"""

import numpy as np

from tenfold.dialects.dtypes import real_dtype
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.matrices import diagonal

_ROUTINES = "solve", "solve_transposed", "det", "det_by_pivots", "slogdet"
_LEAST_ROWS = 64
"""Below this, a second call into the library costs as much as a second factorisation."""


def widened(x: Value) -> Value:
    """NumPy's linear algebra works in double precision, and rounds its results."""
    return x.cast(np.promote_types(x.dtype, np.float64))


def suits(routine: str, a: Value) -> bool:
    return routine in _ROUTINES and a.shape[-1] >= _LEAST_ROWS


def expand(routine: str, a: Value, b: Value | None = None) -> list[Value]:
    builder, last = a.builder, [a.ndim - 2]
    factors, swaps, succeeded = builder.library("lu", widened(a))
    pivots = diagonal(factors)
    is_regular = pivots.not_equal(0).reduce("bitwise_and", last)
    if b is not None:
        return [builder.library(f"lu_{routine}", factors, swaps, widened(b))[0].cast(a.dtype), is_regular]
    stays = swaps.equal(builder.iota(a.shape[-1]))
    if routine == "det_by_pivots":
        product = stays.select(pivots, -pivots).reduce("multiply", last)
        return [is_regular.select(product, 0).cast(a.dtype), succeeded]
    signs = pivots.apply("sign") if a.dtype.kind == "c" else (pivots < 0).select(pivots.like(-1), 1)
    signs = stays.select(signs, -signs)
    sign = is_regular.select(signs.reduce("multiply", last), 0)
    logarithm = is_regular.select(abs(pivots).apply("log").reduce("add", last), -np.inf)
    if routine == "det":
        return [(sign * logarithm.apply("exp").cast(sign.dtype)).cast(a.dtype), succeeded]
    return [sign.cast(a.dtype), logarithm.cast(real_dtype(a.dtype)), succeeded]
