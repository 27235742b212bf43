"""Primitives for sizes from data: one binds such a size, and two view an array under other sizes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import OpTraits
from xdsl.traits import NoMemoryEffect

from tenfold.dialects.affine.sizes import Symbol, greatest, least, possibly
from tenfold.dialects.base import Parameter, require
from tenfold.dialects.data_sizes import Binder, BrokenPromiseError
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten.primitive import Primitive, require_axes
from tenfold.dialects.ten.views import ViewOp
from tenfold.dialects.types import ArrayType, Shape, array_type

# The ops here promise what earlier checks and branches have made sure of, so none is speculatable.
_IN_PLACE = OpTraits(lambda: (NoMemoryEffect(),))


class BindSizeOp(Binder, Primitive):
    """Takes an i64. It is live for as long as a later op mentions its size."""

    name = "ten.bind_size"
    traits = _IN_PLACE

    @classmethod
    def infer(cls, value: ArrayType, *, size: Symbol) -> tuple[()]:
        require(value == array_type((), INDEX), "takes an i64 scalar")
        return ()


class RefineOp(ViewOp):
    """Its operand, under sizes that are promised to equal the operand's own."""

    name = "ten.refine"
    traits = _IN_PLACE
    shape = Parameter[Shape]()

    @classmethod
    def infer(cls, x: ArrayType, *, shape: Shape) -> ArrayType:
        fits = x.ndim == len(shape) and all(possibly(a, "==", b) for a, b in zip(x.shape, shape, strict=True))
        require(fits, "the shapes cannot be equal")
        return array_type(shape, x.dtype)

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, shape: Shape) -> Any:
        if x.shape != shape:
            raise BrokenPromiseError(f"an array of shape {x.shape} is refined to {shape}")
        return x


class StretchOp(ViewOp):
    """Broadcasting that the run decides: each of the `axes` is promised to have its new length, or 1."""

    name = "ten.stretch"
    traits = _IN_PLACE
    shape = Parameter[Shape]()
    axes = Parameter[Shape]()

    @classmethod
    def infer(cls, x: ArrayType, *, shape: Shape, axes: Shape) -> ArrayType:
        require_axes(axes, x.ndim)
        others = (axis for axis in range(x.ndim) if axis not in axes)
        require(x.ndim == len(shape) and all(x.shape[n] == shape[n] for n in others), "other axes must stay")
        return array_type(shape, x.dtype)

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, shape: Shape, axes: Shape) -> Any:
        if any(own not in (1, size) for own, size in zip(x.shape, shape, strict=True)):
            raise BrokenPromiseError(f"an array of shape {x.shape} is stretched to {shape}")
        return np.broadcast_to(x, shape)


def stretch_step(length: int) -> int:
    """How far apart the elements lie that a stretched axis of this length gives: 0 or 1."""
    return least(greatest(0, length - 1), 1)


def extended(x: NDArray[Any], axis: int, length: int) -> NDArray[Any]:
    """With more of the zeros in which an endless axis goes on."""
    zeros = np.zeros((*x.shape[:axis], length - x.shape[axis], *x.shape[axis + 1 :]), x.dtype)
    return np.concatenate([x, zeros], axis)
