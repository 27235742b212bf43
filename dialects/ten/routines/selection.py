"""The positions that a mask selects."""

from dataclasses import dataclass

import numpy as np

from tenfold.dialects.base import require
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten.routines.routine import Array, Effort, Routine
from tenfold.dialects.types import ArrayType, Shape, array_type


@dataclass(frozen=True)
class Nonzero:
    """Takes a vector of booleans, and an `i1[0, k]` whose `k` is promised to be the number of true ones."""

    def infer(self, *operands: ArrayType) -> tuple[ArrayType, ...]:
        mask, count = operands
        require(mask.dtype == BOOL and mask.ndim == 1 and count.ndim == 2, "takes a mask and its count")
        return (array_type(count.shape[1:], INDEX),)

    def effort(self, *shapes: Shape) -> Effort:
        return Effort(shapes[0][0], ())

    def run(self, *operands: Array) -> tuple[Array, ...]:
        return (np.flatnonzero(operands[0]),)


ROUTINES: dict[str, Routine] = {"nonzero": Nonzero()}
