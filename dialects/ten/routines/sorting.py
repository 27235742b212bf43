"""Sorting along the last axis."""

from dataclasses import dataclass

import numpy as np

from tenfold.dialects.base import require
from tenfold.dialects.dtypes import INDEX, is_bfloat16
from tenfold.dialects.ten.routines.routine import Array, Effort, Routine, effort_along
from tenfold.dialects.types import ArrayType, Shape, array_type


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
            return (np.argsort(keys, kind="stable"),)
        return (np.sort(keys).astype(x.dtype, copy=False),)


ROUTINES: dict[str, Routine] = {"sort": Sort(False), "argsort": Sort(True)}
