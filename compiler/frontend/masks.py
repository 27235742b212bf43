"""The positions that a mask selects."""

import numpy as np
from xdsl.ir import SSAValue

from tenfold.dialects.affine.sizes import hint, is_empty, provably
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.external import mask_behind
from tenfold.dialects.types import dense_strides, type_of
from tenfold.frontend.affine import assume_between, number_of
from tenfold.frontend.trace import current_trace


def flat_positions(x: Value) -> Value:
    """Of the elements that are not zero, in C order. Equal masks give one value, and so one size."""
    trace, builder = current_trace(), current_trace().builder
    if is_empty(x.shape):
        return builder.full((0,), 0, INDEX)
    if (constant := trace.constant(x)) is not None:
        return builder.constant(np.flatnonzero(constant), INDEX)
    mask = x.cast(BOOL).reshape((x.size,))
    if (key := ("positions", number_of(mask))) not in trace.memo:
        count = mask.cast(INDEX).reduce("add")
        if trace.data_sizes is None:
            size = trace.needed_size(count)
        else:
            size = trace.data_sizes.size_for(
                assume_between(count, 0, mask.size), mask.size, hint(x.size) // 2
            )
        (trace.memo[key],) = builder.library("nonzero", mask, builder.full((0, size), False, BOOL))
    return trace.memo[key]


def positions(x: Value) -> list[Value]:
    """The same, with an index for each axis."""
    if x.ndim > 1 and (constant := current_trace().constant(x)) is not None:
        return [current_trace().builder.constant(found, INDEX) for found in np.nonzero(constant)]
    flat, axes = flat_positions(x), zip(x.shape, dense_strides(x.shape), strict=True)
    return [flat] if x.ndim == 1 else [flat // stride % size for size, stride in axes]


def lie_within(index: Value, extent: int) -> bool:
    """Whether these are the positions of a mask that is no longer than `extent`."""
    mask = mask_behind(index.handle) if isinstance(index.handle, SSAValue) else None
    return mask is not None and provably(type_of(mask).size, "<=", extent)
