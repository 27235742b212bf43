"""The precision in which the neural-network functions compute, and that of their results."""

from typing import Any

import numpy as np

from tenfold.dialects.dtypes import DType, kind
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.frontend.promotion import as_operand, is_weak, result_type
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.typing import ArrayLike


def real(x: ArrayLike) -> Tracer:
    if (x := asarray(x)).dtype.kind == "c":
        raise TypeError(f"the input must be real, not {x.dtype}")
    return x


def float_dtype(*operands: Any) -> DType:
    """The dtype of a result: that of the operands, or float64 for integers."""
    dtype = result_type(*(x if is_weak(x) else real(x) for x in map(as_operand, operands)))
    return dtype if kind(dtype) == "f" else np.dtype(np.float64)


def widened(x: ArrayLike, dtype: DType) -> Tracer:
    """`x` for computing a result of `dtype`: 16-bit floats go through float32, and round once."""
    return asarray(real(x), accumulator_dtype(dtype))


def floats(x: ArrayLike) -> tuple[Tracer, DType]:
    """`x` widened, and the dtype of its result."""
    dtype = float_dtype(x := real(x))
    return widened(x, dtype), dtype


def rounded(result: Any, dtype: DType) -> Tracer:
    """As from a ufunc, a result without axes is a scalar."""
    array = asarray(result, dtype)
    return array if array.ndim else array[()]
