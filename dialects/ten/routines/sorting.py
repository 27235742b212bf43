"""Sorting, selection and ranking along the last axis."""

import math
from dataclasses import dataclass

import numpy as np

from tenfold.dialects.base import require
from tenfold.dialects.dtypes import INDEX, is_bfloat16
from tenfold.dialects.ten.routines.routine import Array, Effort, Routine, effort_along
from tenfold.dialects.types import ArrayType, Shape, array_type

SHORT_ROW = 256
"""Up to this length, no trick beats a plain sort."""
MOST_PIVOTS = 8
"""For more, a sort is quicker than selection."""
LONGEST_NETWORK = 32
"""Up to this length, a sorting network is."""
_SPAN_PER_KEY = 8
"""Up to this, a table of all possible keys is quicker than a sort."""


def _stable_order(keys: Array) -> Array:
    """NumPy's unstable sort runs on vectors and is several times quicker, even with ties settled after it."""
    length = keys.shape[-1]
    if keys.dtype.kind not in "iuf" or keys.itemsize < 4 or not SHORT_ROW < length < 2**31:
        return np.argsort(keys, kind="stable")
    if keys.dtype.kind != "f" and keys.size and int(keys.max()) - int(least := keys.min()) < 2**31:
        # Each key and its position fit into one word, and NumPy sorts words faster than it orders them.
        words = (keys.astype(INDEX) - least.astype(INDEX)) << 32 | np.arange(length)
        words.sort()
        return words & 2**32 - 1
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


@dataclass(frozen=True)
class Partition:
    """Takes rows, and for each the positions that must hold what they would after a sort, in any order."""

    gives_indices: bool

    def infer(self, *operands: ArrayType) -> tuple[ArrayType, ...]:
        x, pivots = operands
        require(pivots.dtype == INDEX and pivots.ndim == x.ndim, "takes a vector of positions for each row")
        return Sort(self.gives_indices).infer(x)

    def effort(self, *shapes: Shape) -> Effort:
        return Effort(
            math.prod(shapes[0]) * (12 if self.gives_indices else 3), tuple(range(len(shapes[0]) - 1))
        )

    def run(self, *operands: Array) -> tuple[Array, ...]:
        x, length = operands[0], operands[0].shape[-1]
        pivots = np.unique(operands[1].clip(0, length - 1))
        if length <= SHORT_ROW or not 0 < len(pivots) <= MOST_PIVOTS or is_bfloat16(x.dtype):
            return Sort(self.gives_indices).run(x)
        return ((np.argpartition if self.gives_indices else np.partition)(x, pivots),)


@dataclass(frozen=True)
class Select(Partition):
    """Order statistics: it gives only what stands at those positions, which are clamped."""

    def infer(self, *operands: ArrayType) -> tuple[ArrayType, ...]:
        return (array_type(operands[1].shape, super().infer(*operands)[0].dtype),)

    def run(self, *operands: Array) -> tuple[Array, ...]:
        (rows,), positions = super().run(*operands), operands[1]
        if not rows.size:
            return (np.zeros(positions.shape, rows.dtype),)
        return (np.take_along_axis(rows, positions.clip(0, rows.shape[-1] - 1), -1),)


@dataclass(frozen=True)
class DenseRank:
    """For each integer, how many different ones in its row are smaller."""

    def infer(self, *operands: ArrayType) -> tuple[ArrayType, ...]:
        require(operands[0].dtype.kind in "iu", "needs integers")
        return Sort(True).infer(*operands)

    def effort(self, *shapes: Shape) -> Effort:
        return effort_along(shapes[0], -1, 1)

    def run(self, *operands: Array) -> tuple[Array, ...]:
        (x,) = operands
        if x.ndim > 1 or not x.size:
            rows = [self.run(row)[0] for row in x.reshape(-1, x.shape[-1])] if x.size else []
            return (np.array(rows, INDEX).reshape(x.shape),)
        least = x.min()
        if (span := int(x.max()) - int(least) + 1) <= _SPAN_PER_KEY * len(x):
            keys, is_present = x.astype(INDEX, copy=False) - least.astype(INDEX), np.zeros(span, bool)
            is_present[keys] = True
            return ((is_present.cumsum() - 1).take(keys),)
        ascending, ranks = x.take(order := np.argsort(x)), np.zeros(len(x), INDEX)
        ranks[order[1:]] = (ascending[1:] != ascending[:-1]).cumsum()
        return (ranks,)


ROUTINES: dict[str, Routine] = {
    **{"sort": Sort(False), "argsort": Sort(True)},
    **{"partition": Partition(False), "argpartition": Partition(True)},
    "select": Select(False),
    "dense_rank": DenseRank(),
}
