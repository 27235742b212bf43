"""Primitives that assemble arrays, or address them by data.

Indices are clamped into range, so these ops are pure and safe. `IndexError` comes from a `ten.check`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.affine.sizes import plausibly, provably
from tenfold.dialects.base import Parameter, require
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten.elementwise import ELEMENTWISE
from tenfold.dialects.ten.primitive import Primitive, broadcast_shapes, require_axes
from tenfold.dialects.ten.views import WindowOp, require_window, window_slices
from tenfold.dialects.types import ArrayType, Shape, array_type


class UpdateOp(WindowOp):
    """The first operand with a window replaced by the second, which gives the window's shape."""

    name = "ten.update"

    @classmethod
    def infer(cls, x: ArrayType, new: ArrayType, *shifts: ArrayType, **window: Shape) -> ArrayType:
        require(x.dtype == new.dtype, "both arrays must have one dtype")
        require_window(x, shifts, new.shape, **window)
        return x

    @classmethod
    def evaluate(cls, x: NDArray[Any], new: NDArray[Any], *shifts: NDArray[Any], **window: Shape) -> Any:
        result = x.copy()
        result[window_slices(x.shape, shifts, new.shape, **window)] = new
        return result


class ConcatenateOp(Primitive):
    name = "ten.concatenate"
    axis = Parameter[int]()

    @classmethod
    def infer(cls, first: ArrayType, *rest: ArrayType, axis: int) -> ArrayType:
        require_axes((axis,), first.ndim)
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for piece in rest:
            fits = piece.ndim == first.ndim and (piece.shape[:axis], piece.shape[axis + 1 :]) == (
                before,
                after,
            )
            if not fits or piece.dtype != first.dtype:
                raise ValueError(f"cannot join {first} and {piece} along axis {axis}")
        return array_type((*before, sum(piece.shape[axis] for piece in (first, *rest)), *after), first.dtype)

    @classmethod
    def evaluate(cls, *pieces: NDArray[Any], axis: int) -> Any:
        return np.concatenate(pieces, axis)


def _addressed_shape(x: ArrayType, indices: Sequence[ArrayType]) -> Shape:
    require(0 < len(indices) <= x.ndim, f"an array of rank {x.ndim} cannot take {len(indices)} indices")
    require(all(index.dtype == INDEX for index in indices), "indices must be i64")
    shape = broadcast_shapes(*(index.shape for index in indices)) + x.shape[len(indices) :]
    # An axis that is addressed may be empty only together with the result.
    sizes = (size for size in x.shape[: len(indices)] if not any(provably(size, "==", n) for n in shape))
    require(
        all(plausibly(size, ">", 0) for size in sizes) or any(plausibly(n, "==", 0) for n in shape),
        "an empty array has no element to address",
    )
    return shape


def _clamped(x: NDArray[Any], indices: Sequence[NDArray[Any]]) -> tuple[Any, ...]:
    return tuple(np.clip(index, 0, extent - 1) for index, extent in zip(indices, x.shape, strict=False))


class GatherOp(Primitive):
    """`x[i, j, ...]`: the indices broadcast together and address the leading axes."""

    name = "ten.gather"

    @classmethod
    def infer(cls, x: ArrayType, *indices: ArrayType) -> ArrayType:
        return array_type(_addressed_shape(x, indices), x.dtype)

    @classmethod
    def evaluate(cls, x: NDArray[Any], *indices: NDArray[Any]) -> Any:
        if not x.size:
            return np.empty(broadcast_shapes(*(i.shape for i in indices)) + x.shape[len(indices) :], x.dtype)
        return x[_clamped(x, indices)]


class ScatterOp(Primitive):
    """The first operand after `x[i, j, ...] = new`, one index at a time in C order.

    With `combine`, the name of a binary elementwise primitive, it is `ufunc.at` instead.
    """

    name = "ten.scatter"
    combine = Parameter[str | None](None)

    @classmethod
    def infer(cls, x: ArrayType, new: ArrayType, *indices: ArrayType, combine: str | None) -> ArrayType:
        expected = array_type(_addressed_shape(x, indices), x.dtype)
        if new != expected:
            raise TypeError(f"the new values must be {expected}, not {new}")
        if combine is not None:
            require_closed(combine, x)
        return x

    @classmethod
    def evaluate(cls, x: NDArray[Any], new: NDArray[Any], *indices: NDArray[Any], combine: str | None) -> Any:
        result = x.copy()
        if not new.size:
            return result
        # Flat C-ordered operands pin down the order in which NumPy visits repeated indices.
        flat = tuple(index.flatten() for index in np.broadcast_arrays(*_clamped(x, indices)))
        rows = new.reshape(-1, *x.shape[len(indices) :]).copy()
        if combine is None:
            result[flat] = rows
        else:
            getattr(np, combine).at(result, flat, rows)
        return result


def require_closed(combine: str, x: ArrayType) -> None:
    """Require `combine` to name a ufunc primitive that maps two elements of `x` to a third."""
    require(combine in ELEMENTWISE and hasattr(np, combine), f"{combine!r} is not an elementwise primitive")
    require(ELEMENTWISE[combine].result_dtype(x.dtype, x.dtype) == x.dtype, f"{combine} changes the dtype")
