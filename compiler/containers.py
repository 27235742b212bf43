"""Sparse and ragged arrays. A trace follows these classes just as it does the user's.

Only their functions check them, since a batch for `vmap`, and its `in_axes`, have these classes too.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tenfold.coordinates import product


@dataclass(frozen=True, eq=False)
class COO:
    """A sparse matrix of `shape`, which has `values[n]` at the row and column `indices[n]`.

    Entries may come in any order, and repeated ones add up. `@` with a dense array is `matmul`.
    """

    indices: Any = field(metadata={"pattern": True})
    values: Any
    shape: tuple[int, int] = field(metadata={"static": True})

    __array_ufunc__ = None

    @property
    def T(self) -> "COO":
        """The transpose."""
        return COO(np.flip(self.indices, -1), self.values, self.shape[::-1])

    def __matmul__(self, dense: Any) -> Any:
        return product(self, dense, is_on_left=True)

    def __rmatmul__(self, dense: Any) -> Any:
        return product(self, dense, is_on_left=False)


@dataclass(frozen=True, eq=False)
class Ragged:
    """`rows` rows of any lengths: `values[n]`, a number or an array, belongs to the row `row_ids[n]`.

    The `row_ids` need not be sorted.
    """

    rows: int = field(metadata={"static": True})
    values: Any
    row_ids: Any = field(metadata={"pattern": True})
