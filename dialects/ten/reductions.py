"""Primitives that combine elements along axes. The result has the operand's dtype, or is an index."""

import math
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.base import Parameter, require
from tenfold.dialects.dtypes import INDEX, DType, kind
from tenfold.dialects.ten.guards import guarded, require_guard
from tenfold.dialects.ten.indexing import require_closed
from tenfold.dialects.ten.primitive import Primitive, require_axes
from tenfold.dialects.types import ArrayType, Shape, array_type

AxisPairs: TypeAlias = tuple[tuple[int, int], ...]

REORDERABLE = (
    *("add", "multiply", "maximum", "minimum", "fmax", "fmin"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "logaddexp", "logaddexp2", "hypot", "gcd"),
)
"""The elementwise primitives that a reduction may apply in any order."""

_FEW_TERMS, _MANY_RESULTS = 32, 4096


def identity(combine: str, dtype: DType) -> NDArray[Any]:
    """The value that a reduction starts from, and so the result of an empty one."""
    if combine in ("fmax", "fmin") and kind(dtype) in "fc":
        return np.array(np.nan, dtype)
    if combine in ("maximum", "fmax", "logaddexp", "logaddexp2"):
        return np.array(_extremes(dtype)[0], dtype)
    if combine in ("minimum", "fmin"):
        return np.array(_extremes(dtype)[1], dtype)
    return np.array({"multiply": 1, "bitwise_and": -1}.get(combine, 0)).astype(dtype)


def _extremes(dtype: DType) -> tuple[Any, Any]:
    match kind(dtype):
        case "b":
            return False, True
        case "f":
            return -math.inf, math.inf
        case "c":
            return complex(-math.inf, -math.inf), complex(math.inf, math.inf)
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def accumulator_dtype(dtype: DType) -> DType:
    """Reductions and contractions of 16-bit floats run in float32 and round once."""
    return np.dtype(np.float32) if kind(dtype) == "f" and dtype.itemsize == 2 else dtype


def _without(shape: Shape, axes: Shape) -> Shape:
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _term_by_term(x: NDArray[Any], combine: str, axes: Shape) -> NDArray[Any]:
    """NumPy's own reduction is slow over short axes, such as a pool's windows, and would copy them."""
    wide, terms = accumulator_dtype(x.dtype), np.moveaxis(x, axes, range(len(axes)))
    total = np.full(_without(x.shape, axes), identity(combine, wide))
    for index in np.ndindex(terms.shape[: len(axes)]):
        getattr(np, combine)(total, terms[index].astype(wide, copy=False), out=total)
    return total.astype(x.dtype, copy=False)


class ReduceOp(Primitive):
    name = "ten.reduce"
    combine = Parameter[str]()
    axes = Parameter[Shape]()

    @classmethod
    def infer(cls, x: ArrayType, *, combine: str, axes: Shape) -> ArrayType:
        require(combine in REORDERABLE, f"cannot reduce with {combine!r}")
        require_closed(combine, x)
        require_axes(axes, x.ndim)
        return array_type(_without(x.shape, axes), x.dtype)

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, combine: str, axes: Shape) -> Any:
        wide = accumulator_dtype(x.dtype)
        terms = math.prod(x.shape[axis] for axis in axes)
        if not x.flags.forc and 0 < terms <= _FEW_TERMS and x.size >= terms * _MANY_RESULTS:
            return _term_by_term(x, combine, axes)
        total = getattr(np, combine).reduce(x.astype(wide), axes, wide, initial=identity(combine, wide)[()])
        return np.asarray(total).astype(x.dtype)


class ArgReduceOp(Primitive):
    """The first position of the maximum or minimum along an axis, or of the first NaN."""

    name = "ten.arg_reduce"
    combine = Parameter[str]()
    axis = Parameter[int]()

    @classmethod
    def infer(cls, x: ArrayType, *, combine: str, axis: int) -> ArrayType:
        require(combine in ("maximum", "minimum"), "finds a maximum or a minimum")
        require_axes((axis,), x.ndim)
        require(x.shape[axis], "the axis is empty")
        return array_type(_without(x.shape, (axis,)), INDEX)

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, combine: str, axis: int) -> Any:
        find = np.argmax if combine == "maximum" else np.argmin
        return np.asarray(find(x.astype(accumulator_dtype(x.dtype)), axis), INDEX)


class CumulativeOp(Primitive):
    """`ufunc.accumulate`: combines from left to right, with any binary primitive."""

    name = "ten.cumulative"
    combine = Parameter[str]()
    axis = Parameter[int]()

    @classmethod
    def infer(cls, x: ArrayType, *, combine: str, axis: int) -> ArrayType:
        require_closed(combine, x)
        require_axes((axis,), x.ndim)
        return x

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, combine: str, axis: int) -> Any:
        return getattr(np, combine).accumulate(x, axis, x.dtype)


class ContractOp(Primitive):
    """Sums products over the axis pairs `over`, separately for each index of the pairs `batch`.

    The result has the batch axes, then the left operand's other axes, then the right's.
    `guard` is the position of an operand whose zeros give zero even against inf and NaN, as a cotangent's do.
    """

    name = "ten.contract"
    over = Parameter[AxisPairs]()
    batch = Parameter[AxisPairs](())
    guard = Parameter[int | None](None)

    @staticmethod
    def free_axes(ndim: int, side: int, paired: AxisPairs) -> Shape:
        taken = {pair[side] for pair in paired}
        return tuple(axis for axis in range(ndim) if axis not in taken)

    @classmethod
    def infer(
        cls, left: ArrayType, right: ArrayType, *, over: AxisPairs, batch: AxisPairs, guard: int | None = None
    ) -> ArrayType:
        require(left.dtype == right.dtype, "both operands must have one dtype")
        require_guard(guard, left)
        shape: list[int] = []
        for side, operand in enumerate((left, right)):
            require_axes(tuple(pair[side] for pair in batch + over), operand.ndim, increasing=False)
            shape += [operand.shape[axis] for axis in cls.free_axes(operand.ndim, side, batch + over)]
        if any(left.shape[i] != right.shape[j] for i, j in batch + over):
            raise ValueError(f"paired axes of {left} and {right} differ in size")
        return array_type([left.shape[i] for i, _ in batch] + shape, left.dtype)

    @classmethod
    def evaluate(
        cls,
        left: NDArray[Any],
        right: NDArray[Any],
        *,
        over: AxisPairs,
        batch: AxisPairs,
        guard: int | None = None,
    ) -> Any:
        if guard is not None:
            return guarded(partial(cls.evaluate, over=over, batch=batch), left, right, guard)

        def as_matrices(x: NDArray[Any], side: int) -> NDArray[Any]:
            free = cls.free_axes(x.ndim, side, batch + over)
            groups = [[pair[side] for pair in batch], list(free), [pair[side] for pair in over]]
            x = x.astype(accumulator_dtype(x.dtype), copy=False)
            sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
            return x.transpose([axis for group in groups for axis in group]).reshape(sizes)

        types = (array_type(x.shape, x.dtype) for x in (left, right))
        shape = cls.infer(*types, over=over, batch=batch).shape
        return (as_matrices(left, 0) @ as_matrices(right, 1).mT).reshape(shape).astype(left.dtype, copy=False)


class WideningContractOp(ContractOp):
    """A contraction that gives its sums as they were accumulated. It appears only just before fusion."""

    name = "ten.widening_contract"

    @classmethod
    def infer(cls, left: ArrayType, right: ArrayType, **parameters: Any) -> ArrayType:
        shape = super().infer(left, right, **parameters).shape
        return array_type(shape, accumulator_dtype(left.dtype))

    @classmethod
    def evaluate(cls, left: NDArray[Any], right: NDArray[Any], **parameters: Any) -> Any:
        wide = accumulator_dtype(left.dtype)
        return super().evaluate(left.astype(wide), right.astype(wide), **parameters)
