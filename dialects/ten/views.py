"""Primitives that only rearrange their first operand. Fusion turns them into index expressions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tenfold.dialects.affine.sizes import is_exactly, is_symbolic, plausibly
from tenfold.dialects.base import Parameter, require
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten.primitive import Primitive, require_axes, stretches_to
from tenfold.dialects.types import ArrayType, Shape, array_type


class ViewOp(Primitive):
    pass


class BroadcastOp(ViewOp):
    """Axis `i` of the operand becomes axis `axes[i]` of the result; axes of size 1 stretch."""

    name = "ten.broadcast"
    shape = Parameter[Shape]()
    axes = Parameter[Shape](())

    @classmethod
    def infer(cls, x: ArrayType, *, shape: Shape, axes: Shape) -> ArrayType:
        require_axes(axes, len(shape))
        require(len(axes) == x.ndim, "needs one result axis for each axis of the operand")
        if not all(stretches_to(size, shape[axis]) for size, axis in zip(x.shape, axes, strict=True)):
            raise ValueError(f"cannot broadcast {x.shape} to {shape}")
        return array_type(shape, x.dtype)

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, shape: Shape, axes: Shape) -> Any:
        added = tuple(axis for axis in range(len(shape)) if axis not in axes)
        return np.broadcast_to(np.expand_dims(x, added), shape)


class ReshapeOp(ViewOp):
    """The same elements, in C order, in another shape."""

    name = "ten.reshape"
    shape = Parameter[Shape]()

    @classmethod
    def infer(cls, x: ArrayType, *, shape: Shape) -> ArrayType:
        if math.prod(shape) != x.size:
            raise ValueError(f"cannot reshape array of size {x.size} into shape {shape}")
        return array_type(shape, x.dtype)

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, shape: Shape) -> Any:
        return x.reshape(shape)


class TransposeOp(ViewOp):
    """Axis `i` of the result is axis `axes[i]` of the operand."""

    name = "ten.transpose"
    axes = Parameter[Shape]()

    @classmethod
    def infer(cls, x: ArrayType, *, axes: Shape) -> ArrayType:
        require(sorted(axes) == list(range(x.ndim)), f"{list(axes)} is no order of {x.ndim} axes")
        return array_type([x.shape[axis] for axis in axes], x.dtype)

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, axes: Shape) -> Any:
        return x.transpose(axes)


def window_span(size: int, dilation: int) -> int:
    """From the first of `size` elements that lie `dilation` apart, up to and including the last."""
    return (size - 1) * dilation + 1 if size else 0


def window_count(extent: int, size: int, stride: int, dilation: int) -> int:
    count = (extent - window_span(size, dilation)) // stride + 1
    return count if plausibly(count, ">=", 0) else 0


class WindowsOp(ViewOp):
    """All the windows that fit along `axes`. Those axes then count windows, and new last ones run inside."""

    name = "ten.windows"
    axes = Parameter[Shape]()
    sizes = Parameter[Shape]()
    strides = Parameter[Shape]()
    dilations = Parameter[Shape]()

    @classmethod
    def infer(cls, x: ArrayType, *, axes: Shape, sizes: Shape, strides: Shape, dilations: Shape) -> ArrayType:
        require_axes(axes, x.ndim)
        fits = len(axes) == len(sizes) == len(strides) == len(dilations)
        positive = all(plausibly(n, ">", 0) for n in sizes + strides + dilations)
        require(fits and positive, "needs a positive size, stride and dilation for each axis")
        shape = list(x.shape)
        for axis, *window in zip(axes, sizes, strides, dilations, strict=True):
            shape[axis] = window_count(shape[axis], *window)
        return array_type((*shape, *sizes), x.dtype)

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, axes: Shape, strides: Shape, dilations: Shape, sizes: Shape) -> Any:
        window = {"axes": axes, "sizes": sizes, "strides": strides, "dilations": dilations}
        shape, steps = cls.infer(array_type(x.shape, x.dtype), **window).shape, list(x.strides)
        for axis, stride, dilation in zip(axes, strides, dilations, strict=True):
            steps.append(steps[axis] * dilation)
            steps[axis] *= stride
        # The strides go through an array interface, which cannot name bfloat16.
        return as_strided(x.view(f"V{x.itemsize}"), shape, steps).view(x.dtype)


class WindowOp(Primitive):
    """Addresses the elements `starts + steps * i` of its first operand, along every axis.

    Each axis in `moving` has a trailing i64 scalar operand that is added to its start. That shift is
    clamped, from 0 up to the most that keeps the window inside, so the op is safe whatever its value.
    """

    starts = Parameter[Shape]()
    steps = Parameter[Shape]()
    moving = Parameter[Shape](())


def room_to_move(extent: int, start: int, step: int, size: int) -> int:
    """The largest shift of a window along one axis."""
    if is_symbolic(extent, start, size):
        return extent - 1 - (start + step * (size - 1) if step > 0 else start)
    return max(0, extent - 1 - max(start, start + step * (size - 1))) if size else 0


def require_window(
    x: ArrayType, shifts: Sequence[ArrayType], shape: Shape, starts: Shape, steps: Shape, moving: Shape
) -> None:
    require(len(shape) == len(starts) == len(steps) == x.ndim, "needs a start, step and size for each axis")
    require_axes(moving, x.ndim)
    require(list(shifts) == [array_type((), INDEX)] * len(moving), "needs an i64 for each moving axis")
    for extent, start, step, size in zip(x.shape, starts, steps, shape, strict=True):
        # These also hold for the whole of an axis that turns out to be empty.
        first, last = (start, start + step * (size - 1))[:: 1 if step > 0 else -1]
        inside = is_exactly(size, 0) or (plausibly(first, ">=", 0) and plausibly(last, "<", extent))
        require(step and inside, "the window leaves the array")


def window_slices(
    whole: Shape, shifts: Sequence[Any], shape: Shape, starts: Shape, steps: Shape, moving: Shape
) -> tuple[Any, ...]:
    shift_of = dict(zip(moving, shifts, strict=True))
    slices = []
    for axis, (extent, start, step, size) in enumerate(zip(whole, starts, steps, shape, strict=True)):
        start += min(max(int(shift_of.get(axis, 0)), 0), room_to_move(extent, start, step, size))
        stop = start + step * size
        slices.append(slice(start, stop if stop >= 0 else None, step) if size else slice(0))
    return (*slices, ...)


class SliceOp(WindowOp, ViewOp):
    name = "ten.slice"
    shape = Parameter[Shape]()

    @classmethod
    def infer(cls, x: ArrayType, *shifts: ArrayType, shape: Shape, **window: Shape) -> ArrayType:
        require_window(x, shifts, shape, **window)
        return array_type(shape, x.dtype)

    @classmethod
    def evaluate(cls, x: NDArray[Any], *shifts: NDArray[Any], shape: Shape, **window: Shape) -> Any:
        return x[window_slices(x.shape, shifts, shape, **window)]
