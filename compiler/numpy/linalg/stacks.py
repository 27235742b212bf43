"""How arguments become stacks of matrices for a routine, and how its failure is reported."""

import numpy as np
from numpy.linalg import LinAlgError

from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import Value
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy.conventions import require_all
from tenfold.numpy.typing import ArrayLike


def common_dtype(*arrays: Tracer) -> DType:
    """As `numpy.linalg` promotes: all but floats count as doubles, and half precision is refused."""
    for x in arrays:
        if x.dtype == np.float16:
            raise TypeError(f"array type {x.dtype.name} is unsupported in linalg")
    return np.result_type(*(x.dtype if x.dtype.kind in "fc" else float for x in arrays))


def stack(a: ArrayLike, *others: Tracer) -> Value:
    """`a`, in the dtype that it has in common with the others."""
    a = asarray(a)
    if a.ndim < 2:
        raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")
    return a.read().cast(common_dtype(a, *others))


def square(a: ArrayLike, *others: Tracer) -> Value:
    a = asarray(a)
    if a.ndim >= 2 and a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return stack(a, *others)


def attempt(routine: str, *operands: Value, failure: str) -> list[Value]:
    """The routine's results, or else `LinAlgError(failure)`."""
    *results, succeeded = operands[0].builder.library(routine, *operands)
    require_all(succeeded, LinAlgError, failure)
    return results


def arrays(values: list[Value]) -> list[Tracer]:
    return [finish(value) for value in values]
