"""How an array leaves the block that binds its size: as that size, and the start of an endless array."""

import math
from collections.abc import Sequence
from functools import partial

from xdsl.ir import SSAValue

from tenfold.dialects.affine.sizes import ENDLESS, Size, SizeAtom, Symbol, is_exactly, symbols_of, unasked
from tenfold.dialects.data_sizes import map_sizes, replaced, successor
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten.builder import IRBuilder, Value
from tenfold.dialects.ten.indexing import UpdateOp
from tenfold.dialects.ten.sources import ConstantOp
from tenfold.dialects.ten.views import BroadcastOp
from tenfold.dialects.types import ArrayType, Shape, array_type


def pack(x: Value, axes: int | None = None) -> Value:
    """The first `axes`, by default all, become the endless one."""
    axes = x.ndim if axes is None else axes
    rows = x.reshape((math.prod(x.shape[:axes]), *x.shape[axes:]))
    with unasked(ENDLESS):
        return x.like(0).broadcast((ENDLESS, *x.shape[axes:])).update(rows, [0] * rows.ndim)


def is_zeros(value: SSAValue) -> bool:
    while isinstance(value.owner, BroadcastOp):
        value = value.owner.operands[0]
    return isinstance(value.owner, ConstantOp) and not any(value.owner.value.bits)


def packed_rows(endless: Value) -> Value | None:
    """What `pack` made this value of, if it did."""
    op = endless.handle.owner
    if not isinstance(op, UpdateOp) or op.moving or not all(is_exactly(x, 0) for x in op.starts):
        return None
    assert isinstance(endless.builder, IRBuilder)
    return endless.builder.wrap(op.operands[1]) if op.steps == (1,) and is_zeros(op.operands[0]) else None


def unpack(endless: Value, shape: Shape) -> Value:
    row = endless.shape[1:]
    rows = math.prod(shape[: len(shape) - len(row)])
    return endless.slice([0] * endless.ndim, (rows, *row)).reshape(shape)


def _varies(array: ArrayType, sizes: Sequence[Symbol]) -> bool:
    return not set(sizes).isdisjoint(symbols_of(array.shape))


def packed(values: Sequence[Value], sizes: Sequence[Symbol]) -> list[Value]:
    """Values that mention none of the `sizes`, and from which `unpacked` gives these again."""
    arrays = [pack(x) if _varies(x.type, sizes) else x for x in values]
    return [*arrays, *(values[0].builder.constant(Size.of(size)) for size in sizes)]


def packed_types(types: Sequence[ArrayType], sizes: Sequence[Symbol]) -> list[ArrayType]:
    arrays = [array_type((ENDLESS,), x.dtype) if _varies(x, sizes) else x for x in types]
    return [*arrays, *[array_type((), INDEX)] * len(sizes)]


def unpacked(
    values: Sequence[Value], types: Sequence[ArrayType], sizes: Sequence[Symbol]
) -> tuple[list[Value], dict[SizeAtom, int]]:
    """It binds successors of the sizes, and also gives those."""
    atoms: dict[SizeAtom, int] = {}
    for size, value in zip(sizes, values[len(types) :], strict=True):
        value.builder.bind_size(value, successor(size, atoms))
    shapes = (
        map_sizes(x.shape, partial(replaced, atoms=atoms)) if _varies(x, sizes) else None for x in types
    )
    return [x if shape is None else unpack(x, shape) for x, shape in zip(values, shapes, strict=False)], atoms
