"""Views as index algebra."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from tenfold.dialects import ten
from tenfold.dialects.affine import Index, form_of
from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.loop.nests import (
    Indices,
)
from tenfold.dialects.ten.sizing import stretch_step
from tenfold.dialects.ten.views import WindowOp, room_to_move
from tenfold.dialects.types import Shape, dense_strides, type_of

Clamp = Callable[[SSAValue, int], Index]
"""Gives a scalar as an index below an extent."""


def aligned(indices: Indices, shape: Shape) -> Indices:
    """Where an operand of `shape` is read when NumPy's broadcasting ranges it."""
    trailing = indices[len(indices) - len(shape) :]
    return tuple(
        index if is_symbolic(size) or size > 1 else Index()
        for index, size in zip(trailing, shape, strict=True)
    )


def window_indices(op: WindowOp, shape: Shape, indices: Indices, clamp: Clamp) -> Indices:
    whole = type_of(op.operands[0]).shape
    placed = [index * step + start for index, step, start in zip(indices, op.steps, op.starts, strict=True)]
    for axis, shift in zip(op.moving, op.operands[len(op.operands) - len(op.moving) :], strict=True):
        placed[axis] += clamp(
            shift, 1 + room_to_move(whole[axis], op.starts[axis], op.steps[axis], shape[axis])
        )
    return tuple(placed)


def viewed_indices(op: ten.ViewOp, indices: Indices, clamp: Clamp) -> Indices:
    """Where the view's element at `indices` lies in its operand."""
    shape = type_of(op.operands[0]).shape
    match op:
        case ten.BroadcastOp():
            return aligned(tuple(indices[axis] for axis in op.axes), shape)
        case ten.RefineOp():
            return aligned(indices, shape)
        case ten.StretchOp():
            steps = (stretch_step(size) if axis in op.axes else 1 for axis, size in enumerate(shape))
            return tuple(map(Index.__mul__, indices, steps))
        case ten.TransposeOp():
            return tuple(indices[op.axes.index(axis)] for axis in range(len(shape)))
        case ten.ReshapeOp():
            return Index.dot(indices, dense_strides(op.shape)).digits(shape)
        case ten.WindowsOp():
            at, within = list(indices[: len(shape)]), indices[len(shape) :]
            for axis, tap, stride, dilation in zip(op.axes, within, op.strides, op.dilations, strict=True):
                at[axis] = at[axis] * stride + tap * dilation
            return tuple(at)
    assert isinstance(op, ten.SliceOp)
    return window_indices(op, op.shape, indices, clamp)


def as_index(value: SSAValue, indices: Indices, patience: int = 12) -> Index | None:
    """An i64 element as an expression, if it is arithmetic on `iota`: then a gather is a plain load."""
    op = value.owner
    if type_of(value).dtype != INDEX:
        return None
    if isinstance(op, ten.IotaOp):
        return indices[0]
    if isinstance(op, ten.SizeOp):
        return Index.of(op.value)
    if isinstance(op, ten.ConstantOp) and op.value.array.size == 1:
        return Index.of(op.value.array.item())
    if patience and isinstance(op, ten.ViewOp) and len(op.operands) == 1:
        return as_index(op.operands[0], viewed_indices(op, indices, lambda *_: Index()), patience - 1)
    if not patience or not isinstance(op, ten.ElementwiseOp):
        return None
    operands = []
    for operand in op.operands:
        if (known := as_index(operand, aligned(indices, type_of(operand).shape), patience - 1)) is None:
            return None
        operands.append(known)
    result = _applied(op.function, operands)
    # An expression has no overflow, so it must stay well inside what an i64 holds.
    return result if result is not None and result.bounds.magnitude < 2**62 else None


def _applied(function: str, operands: list[Index]) -> Index | None:
    match function, operands:
        case "floor_divide" | "remainder", [a, b] if not b.terms and b.bounds.low > 0:
            return a // b.constant if function == "floor_divide" else a % b.constant
    return form_of(function, *operands)
