"""What a routine is, and how a function of matrices becomes one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.base import require
from tenfold.dialects.dtypes import BOOL, INDEX, DType, real_dtype
from tenfold.dialects.types import ArrayType, Shape, array_type

Array: TypeAlias = NDArray[Any]


class Effort(NamedTuple):
    """What the runtime must know to spread a call over the cores. See `runtime.program.LibraryCall`."""

    work: int
    independent_axes: Shape
    blas: str | None = None


class Routine(Protocol):
    """A library function. It works on the trailing axes of its operands; the others are a batch."""

    def infer(self, *operands: ArrayType) -> tuple[ArrayType, ...]: ...

    def effort(self, *shapes: Shape) -> Effort: ...

    def run(self, *operands: Array) -> tuple[Array, ...]:
        """Never raises for what the operands hold, since it may run on values that the program discards."""
        ...


def complex_dtype(dtype: DType) -> DType:
    return np.promote_types(dtype, np.complex64)


def require_single_or_double(dtype: DType) -> None:
    require(dtype.char in "fdFD", "needs real or complex floats of single or double precision")


FROM_SCIPY: dict[str, Any] = {"takes_stacks": False, "blas": "scipy.linalg"}

_WORK_PER_MATRIX = 1 << 10
_WORK_WITHOUT_GIL = 1 << 18
_DTYPES: dict[str, Callable[[DType], DType]] = {
    "": lambda dtype: dtype,
    "real": real_dtype,
    "complex": complex_dtype,
    "double": lambda dtype: np.dtype(np.float64),
    "index": lambda dtype: INDEX,
}


def effort_along(shape: Shape, axis: int, weight: int) -> Effort:
    """Of `weight * n * log(n)` operations along one axis."""
    others = tuple(each for each in range(len(shape)) if each != len(shape) + axis)
    return Effort(weight * math.prod(shape) * shape[axis].bit_length(), others)


@dataclass(frozen=True)
class MatrixRoutine:
    """Its last result says for each matrix whether `function` succeeded. If not, the others hold NaN.

    `takes` and `gives` have a word for each array: a letter for each axis, where `p` is the lesser of `m`
    and `n`, and after a colon the dtype, if it is not the first operand's. `...` repeats the last word.
    """

    takes: str
    gives: str
    function: Callable[..., Any]
    takes_stacks: bool = True
    blas: str | None = "numpy.linalg"

    def infer(self, *operands: ArrayType) -> tuple[ArrayType, ...]:
        words = self.takes.split()
        if words[-1] == "...":
            words[-1:] = words[-2:-1] * (len(operands) - len(words) + 1)
        require(len(operands) == len(words), f"needs {len(words)} operands")
        dtype, batch = operands[0].dtype, operands[0].shape[:-2]
        require_single_or_double(dtype)
        sizes: dict[str, int] = {}
        for word, x in zip(words, operands, strict=True):
            sizes = dict(zip(word.partition(":")[0], x.shape[len(batch) :], strict=False)) | sizes
        sizes["p"] = min(sizes.get("m", 0), sizes.get("n", 0))

        def described(word: str) -> ArrayType:
            axes, _, kind = word.partition(":")
            core: Shape = tuple(int(axis) if axis.isdigit() else sizes.get(axis, 0) for axis in axes)
            return array_type(batch + core, _DTYPES[kind](dtype))

        require(
            list(operands) == list(map(described, words)), f"the operands must have the form {self.takes}"
        )
        return *map(described, self.gives.split()), array_type(batch, BOOL)

    def effort(self, *shapes: Shape) -> Effort:
        *batch, rows, columns = shapes[0]
        only_substitutes = self.gives == "nk" and not self.takes_stacks
        each = rows * columns * (shapes[-1][-1] if only_substitutes else min(rows, columns))
        # A loop in Python over small matrices holds the GIL most of the time.
        is_shareable = each >= _WORK_WITHOUT_GIL or (self.takes_stacks and self.blas == "numpy.linalg")
        # NumPy's own routines start no threads for small matrices. Some of SciPy's always do.
        is_quiet = (
            self.blas == "numpy.linalg" and max(map(math.prod, (x[len(batch) :] for x in shapes))) < 256
        )
        work = math.prod(batch) * (each + _WORK_PER_MATRIX)
        return Effort(work, tuple(range(len(batch))) if is_shareable else (), None if is_quiet else self.blas)

    def run(self, *operands: Array) -> tuple[Array, ...]:
        batch = operands[0].shape[:-2]
        if self.takes_stacks or not batch:
            try:
                return *self._call(*operands), np.ones(batch, BOOL) if batch else np.array(True)
            except np.linalg.LinAlgError:
                pass
        *types, _ = self.infer(*(array_type(x.shape, x.dtype) for x in operands))
        results = [np.full(x.shape, 0 if x.dtype == INDEX else np.nan, x.dtype) for x in types]
        succeeded = np.ones(batch, BOOL)
        for index in np.ndindex(batch):
            try:
                for result, part in zip(results, self._call(*[x[index] for x in operands]), strict=True):
                    result[index] = part
            except np.linalg.LinAlgError:
                succeeded[index] = False
        return *results, succeeded

    def _call(self, *operands: Array) -> tuple[Array, ...]:
        results = self.function(*operands)
        return results if isinstance(results, tuple) else (results,)
