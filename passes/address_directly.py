"""View folding: addresses a few elements of an array directly, rather than through a view of it.

    %flat = ten.reshape %u : f64[64]
    %new = ten.update %flat, %v, %i          ->   %back = ten.scatter %u, %v, %row, %column : f64[8, 8]
    %back = ten.reshape %new : f64[8, 8]

Tracing turns a write through a view into this round trip. MLIR's `fold-memref-alias-ops` is the like.
"""

from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import endless_axis
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.builder import builder_before
from tenfold.dialects.ten.views import room_to_move
from tenfold.dialects.types import dense_strides, type_of
from tenfold.passes.lineage import ancestry, descendants, written_arguments
from tenfold.passes.rewriting import functions

View = ten.ReshapeOp | ten.TransposeOp | ten.SliceOp
Access = ten.SliceOp | ten.GatherOp | ten.UpdateOp | ten.ScatterOp

_SMALLEST_SAVING = 8
"""An index for each element pays only if the view has this many times more elements."""


class AddressDirectly(ModulePass):
    """A write through a view becomes a scatter, so that the view is not copied there and back.

    That saves time in a loop. For an argument, it also keeps the other elements from being stored.
    """

    name = "address-directly"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            write_directly(function.body)
            for first, last in written_arguments(function):
                parents = ancestry(last, _earlier)
                versions = descendants(first, parents)
                for value in [each for each in parents if each in versions]:
                    if (write := _write_that_gives(value)) and write.views:
                        _scatter(write, value)


class _Write(NamedTuple):
    array: SSAValue
    op: ten.UpdateOp | ten.ScatterOp
    views: list[View]
    """From the one that the op writes to the one of `array`."""


def write_directly(block: Block) -> None:
    for op in reversed(_in_loops(block)):
        write = _write_that_gives(op.results[0]) if len(op.results) == 1 else None
        if write and write.views and _is_small(write.op):
            _scatter(write, op.results[0])


def _scatter(write: _Write, value: SSAValue) -> None:
    assert isinstance(value.owner, Operation)
    builder = builder_before(value.owner)
    array, new = builder.wrap(write.array), builder.wrap(write.op.operands[1])
    indices = _indices(builder, write.op, write.views)
    value.replace_all_uses_with(
        array.scatter(new, *indices, combine=getattr(write.op, "combine", None)).handle
    )


def _earlier(value: SSAValue) -> list[SSAValue]:
    if isinstance(value.owner, ten.SelectOp):
        return list(value.owner.operands[1:])
    return [write.array] if (write := _write_that_gives(value)) else []


def read_directly(block: Block) -> None:
    """For reverse mode, where each step would otherwise make a cotangent as large as the view."""
    for op in reversed(_in_loops(block)):
        if isinstance(op, ten.SliceOp | ten.GatherOp) and _is_small(op):
            array = op.operands[0]
            views: list[View] = []
            while isinstance(view := array.owner, View) and _has_an_end(view):
                array, views = view.operands[0], [*views, view]
            if views and isinstance(array.owner, Block | ten.UpdateOp | ten.ScatterOp | ten.RegionOp):
                builder = builder_before(op)
                op.result.replace_all_uses_with(
                    builder.wrap(array).gather(*_indices(builder, op, views)).handle
                )


def _in_loops(block: Block) -> list[Operation]:
    loops = (op for op in block.walk() if isinstance(op, ten.ScanOp | ten.WhileOp))
    return list(dict.fromkeys(op for loop in loops for op in loop.blocks[0].walk()))


def _part(op: Access) -> SSAValue:
    return op.operands[1] if isinstance(op, ten.UpdateOp | ten.ScatterOp) else op.result


def _is_small(op: Access) -> bool:
    return 0 < _SMALLEST_SAVING * type_of(_part(op)).size_hint <= type_of(op.operands[0]).size_hint


def _write_that_gives(value: SSAValue) -> _Write | None:
    """Looks through each op that puts a written view back."""
    op = value.owner
    if isinstance(op, ten.ReshapeOp | ten.TransposeOp | ten.UpdateOp):
        inner = _write_that_gives(op.operands[isinstance(op, ten.UpdateOp)])
        if (
            inner
            and isinstance(view := inner.array.owner, View)
            and _has_an_end(view)
            and _puts_back(op, view)
        ):
            return _Write(view.operands[0], inner.op, [*inner.views, view])
    return _Write(op.operands[0], op, []) if isinstance(op, ten.UpdateOp | ten.ScatterOp) else None


def _has_an_end(view: View) -> bool:
    """Indices into an endless axis would not tell how much of it needs memory."""
    return endless_axis(type_of(view.operands[0]).shape) is None


def _puts_back(op: ten.ReshapeOp | ten.TransposeOp | ten.UpdateOp, view: View) -> bool:
    match op, view:
        case ten.ReshapeOp(shape=shape), ten.ReshapeOp():
            return shape == type_of(view.operands[0]).shape
        case ten.TransposeOp(axes=back), ten.TransposeOp(axes=there):
            return all(there[axis] == number for number, axis in enumerate(back))
        case ten.UpdateOp(), ten.SliceOp():
            same_window = op.parameters.items() <= view.parameters.items()
            return same_window and [op.operands[0], *op.operands[2:]] == list(view.operands)
    return False


def _indices(builder: IRBuilder, op: Access, views: list[View]) -> list[Value]:
    """For each axis of the array under the views, where the elements lie that the op reads or writes."""
    shape, extents = type_of(_part(op)).shape, type_of(op.operands[0]).shape
    indices = [
        builder.iota(size).reshape([size, *[1] * (len(shape) - axis - 1)]) for axis, size in enumerate(shape)
    ]
    if isinstance(op, ten.SliceOp | ten.UpdateOp):
        indices = _through_window(builder, op, indices)
    else:
        given = [builder.wrap(x) for x in op.operands[1 + isinstance(op, ten.ScatterOp) :]]
        whole = len(extents) - len(given)
        leading = [
            _clamped(x, extent - 1).reshape([*x.shape, *[1] * whole])
            for x, extent in zip(given, extents, strict=False)
        ]
        indices = leading + indices[len(shape) - whole :]
    for view in views:
        if isinstance(view, ten.SliceOp):
            indices = _through_window(builder, view, indices)
        elif isinstance(view, ten.TransposeOp):
            indices = [indices[view.axes.index(axis)] for axis in range(len(indices))]
        else:
            indices = _through_reshape(builder, view, indices)
    return indices


def _clamped(x: Value, most: int) -> Value:
    return x.apply("maximum", 0).apply("minimum", most)


def _through_window(builder: IRBuilder, op: ten.SliceOp | ten.UpdateOp, indices: list[Value]) -> list[Value]:
    extents, shape = type_of(op.operands[0]).shape, type_of(_part(op)).shape
    indices = [x * step + start for x, start, step in zip(indices, op.starts, op.steps, strict=True)]
    for axis, shift in zip(op.moving, op.operands[len(op.operands) - len(op.moving) :], strict=True):
        room = room_to_move(extents[axis], op.starts[axis], op.steps[axis], shape[axis])
        indices[axis] += _clamped(builder.wrap(shift), room)
    return indices


def _through_reshape(builder: IRBuilder, op: ten.ReshapeOp, indices: list[Value]) -> list[Value]:
    terms = (x * stride for x, stride in zip(indices, dense_strides(op.shape), strict=True))
    offset, extents = sum(terms, builder.constant(0, INDEX)), type_of(op.operands[0]).shape
    return [offset // stride % extent for extent, stride in zip(extents, dense_strides(extents), strict=True)]
