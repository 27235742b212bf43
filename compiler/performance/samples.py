"""Made-up data, for running a function of which only the signature is known."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.dtypes import DType, kind
from tenfold.dialects.kernel.program import span
from tenfold.dialects.types import Shape
from tenfold.runtime.program import ArrayLayout

_LARGEST_INTEGER = 100


class Sampler:
    """Floats lie in 0.1 to 1, where most functions are defined. Integers can index any axis of `shapes`."""

    def __init__(self, shapes: Iterable[Shape]) -> None:
        self._rng = np.random.default_rng(0)
        self._stop = min([_LARGEST_INTEGER, *(size for shape in shapes for size in shape if size > 1)])

    def array(self, shape: Shape, dtype: DType) -> NDArray[Any]:
        if kind(dtype) not in "fc":
            return self._rng.integers(0, 2 if kind(dtype) == "b" else self._stop, shape, dtype)
        values: Any = self._rng.uniform(0.1, 1, shape)
        if kind(dtype) == "c":
            values = values + 1j * self._rng.uniform(0.1, 1, shape)
        return np.asarray(values).astype(dtype)


def laid_out(layout: ArrayLayout) -> NDArray[Any]:
    """An uninitialised array with these very strides."""
    (first, size), itemsize = span(layout.shape, layout.strides), layout.dtype.itemsize
    strides = [stride * itemsize for stride in layout.strides] if size else None
    return np.ndarray(
        layout.shape, layout.dtype, np.empty(size * itemsize, np.uint8), first * itemsize, strides
    )
