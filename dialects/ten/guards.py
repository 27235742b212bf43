"""The meaning of a `guard`: the operand of a sum of products whose zeros give zero even against inf and NaN.

The gradient of `x @ w` by `w` is `x.T @ g`. Where a row of `x` is NaN and the loss leaves it out, that row of
the cotangent `g` is zero, and plain multiplication would spread the NaN over the whole gradient.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.base import require
from tenfold.dialects.dtypes import kind
from tenfold.dialects.types import ArrayType


def require_guard(guard: int | None, operand: ArrayType) -> None:
    is_valid = guard is None or (guard in (0, 1) and kind(operand.dtype) in "fc")
    require(is_valid, "a guard is the position of a float or complex operand")


def guarded(bilinear: Callable[..., Any], left: NDArray[Any], right: NDArray[Any], guard: int) -> Any:
    """The finite elements are multiplied as usual. Counts tell which sums the others reach, and as what."""
    own, other = (right, left) if guard else (left, right)
    if (is_finite := np.isfinite(other)).all():
        return bilinear(left, right)

    def product(a: NDArray[Any], b: NDArray[Any]) -> Any:
        return bilinear(b, a) if guard else bilinear(a, b)

    def meet(a: NDArray[Any], b: NDArray[Any]) -> Any:
        return product(a.astype(np.float32), b.astype(np.float32)) > 0

    # A 1 with the element's sign keeps the product with an infinite guard infinite.
    stand_in = np.sign(other) if kind(other.dtype) == "f" else 0
    total = np.array(product(own, np.where(is_finite, other, np.nan_to_num(stand_in)).astype(other.dtype)))
    is_undefined = ~is_finite
    if kind(other.dtype) == "f":
        is_undefined, above, below = np.isnan(other), other == np.inf, other == -np.inf
        total[meet(own > 0, above) | meet(own < 0, below)] += np.inf
        total[meet(own > 0, below) | meet(own < 0, above)] -= np.inf
    total[meet(own != 0, is_undefined)] = np.nan
    return total
