"""Products along the last axis, strictly from left to right."""

from dataclasses import dataclass

import numpy as np

from tenfold.dialects.base import require
from tenfold.dialects.ten.routines.routine import Array, Effort, Routine, effort_along
from tenfold.dialects.types import ArrayType, Shape, array_type


@dataclass(frozen=True)
class OrderedProduct:
    is_running: bool

    def infer(self, *operands: ArrayType) -> tuple[ArrayType, ...]:
        (x,) = operands
        require(x.ndim, "needs an axis to multiply along")
        return (x if self.is_running else array_type(x.shape[:-1], x.dtype),)

    def effort(self, *shapes: Shape) -> Effort:
        return effort_along(shapes[0], -1, 1)

    def run(self, *operands: Array) -> tuple[Array, ...]:
        (x,) = operands
        with np.errstate(all="ignore"):
            return (np.multiply.accumulate(x, -1) if self.is_running else np.asarray(x.prod(-1)),)


ROUTINES: dict[str, Routine] = {"prod": OrderedProduct(False), "cumprod": OrderedProduct(True)}
