"""Sorting along the last axis."""

from dataclasses import dataclass

import numpy as np

from tenfold.dialects.base import require
from tenfold.dialects.dtypes import INDEX, is_bfloat16
from tenfold.dialects.ten.routines.routine import Array, Effort, Routine, effort_along
from tenfold.dialects.types import ArrayType, Shape, array_type

_LONG_ROW = 256


def _stable_order(keys: Array) -> Array:
    """NumPy's unstable sort runs on vectors and is several times quicker, even with ties settled after it."""
    length = keys.shape[-1]
    if keys.dtype.kind not in "iuf" or keys.itemsize < 4 or not _LONG_ROW <= length < 2**31:
        return np.argsort(keys, kind="stable")
    order, ascending = np.argsort(keys), np.sort(keys)
    before, after = ascending[..., :-1], ascending[..., 1:]
    rises = (before != after) & (before == before)
    if not rises.all():
        order[..., 1:] |= np.cumsum(rises, -1) << 32
        order.sort()
        order &= 2**32 - 1
    return order


@dataclass(frozen=True)
class Sort:
    gives_indices: bool

    def infer(self, *operands: ArrayType) -> tuple[ArrayType, ...]:
        (x,) = operands
        require(x.ndim, "needs an axis to sort")
        return (array_type(x.shape, INDEX) if self.gives_indices else x,)

    def effort(self, *shapes: Shape) -> Effort:
        return effort_along(shapes[0], -1, 4 if self.gives_indices else 1)

    def run(self, *operands: Array) -> tuple[Array, ...]:
        (x,) = operands
        # bfloat16's own comparison does not send NaN to the end.
        keys = x.astype(np.float32) if is_bfloat16(x.dtype) else x
        if self.gives_indices:
            return (_stable_order(keys),)
        return (np.sort(keys).astype(x.dtype, copy=False),)


ROUTINES: dict[str, Routine] = {"sort": Sort(False), "argsort": Sort(True)}
