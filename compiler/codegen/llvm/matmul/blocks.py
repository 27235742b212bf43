"""The loops around the tile: over tasks, blocks, passes through the depth, strips and panels."""

import math
from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir

from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.matmul.packing import define_pack, pack_band
from tenfold.codegen.llvm.matmul.tile import define_tile
from tenfold.codegen.llvm.matmul.types import element_of
from tenfold.codegen.llvm.matmul.windows import WindowTable
from tenfold.dialects.affine.sizes import greatest, is_symbolic, least, pieces, provably
from tenfold.passes.cpu.matmul.plan import Blocking, Packing, Side
from tenfold.runtime.scaffold import (
    I1,
    I8,
    I64,
    PTR,
    VOID,
    advance,
    call,
    counted,
    define,
    i64,
    minimum,
    stack_array,
)


class Corner(NamedTuple):
    """What holds at the first row, column and step of one product of the batch."""

    left: ir.Value
    right: ir.Value
    need: ir.Value | None = None
    """The number whose `slopes` the product has."""


CornerOf = Callable[[ir.IRBuilder, ir.Value, ir.Value], Corner]
"""Takes the environment and an index into the batch."""


def define_product(
    outer: Sizes, plan: Blocking, corner: CornerOf, epilogue: ir.Function
) -> tuple[ir.Function, int]:
    """`task(environment, number)`, and how many tasks there are. Each sum goes through `epilogue` once.

    That is `void (ptr environment, i64 batch, row, rows, column, columns, ptr sums, i64 stride)`.
    The sums lie row by row, `stride` elements apart, each row aligned to a vector and readable to the end of
    its last one. `column` is a multiple of a vector's lanes, and so is `columns` except at the right edge.
    The operands are still being read while it runs, so it must not write to them.
    """
    blocks, share = math.prod(plan.grid), plan.task_blocks
    task = define(outer.code.module, "matmul.task", VOID, [PTR, I64])
    sizes = Sizes(task, outer.names, task.function.args[0])
    first = task.mul(task.function.args[1], sizes(share))
    with counted(task, first, minimum(task, task.add(first, sizes(share)), sizes(blocks))) as loop:
        _Block(sizes, plan, loop.index, corner, epilogue).emit()
    task.ret_void()
    return task.function, 1 if provably(blocks, "<=", share) else pieces(blocks, share)


_Range = tuple[ir.Value, int]
"""The first row or column, and how many."""


class _Pass(NamedTuple):
    """As much of the depth as is packed at once."""

    start: ir.Value
    depth: ir.Value
    is_last: ir.Value
    ahead: ir.Value
    """The part of the right matrix that this thread will most likely pack next."""


class _Block:
    """Emits the work on one block of the result."""

    def __init__(
        self, sizes: Sizes, plan: Blocking, number: ir.Value, corner: CornerOf, epilogue: ir.Function
    ) -> None:
        self.sizes, builder = sizes, sizes.code
        self.builder, self.plan, self.product, self.epilogue = builder, plan, plan.product, epilogue
        self.environment = builder.function.args[0]
        self.tile = define_tile(sizes, plan)

        # Neighbouring blocks, which one thread tends to get, share their rows of the left matrix.
        _, down, across = plan.grid
        self.batch = builder.udiv(number, sizes(down * across))
        self.row = builder.mul(
            builder.urem(builder.udiv(number, sizes(across)), sizes(down)), i64(plan.block_rows)
        )
        self.column = builder.mul(builder.urem(number, sizes(across)), i64(plan.block_columns))
        self.rows = self._clipped(self.row, plan.block_rows, self.product.rows)
        self.columns = self._clipped(self.column, plan.block_columns, self.product.columns)
        self.left, self.right, self.need = corner(builder, self.environment, self.batch)
        self.windows = WindowTable(sizes, plan, self.left) if self.product.left_offsets else None

        self.panels, self.sums = (
            stack_array(builder, plan.packed_bytes),
            stack_array(builder, plan.sums_bytes),
        )

    def _clipped(self, start: ir.Value, size: int, extent: int) -> ir.Value:
        if not is_symbolic(extent) and (extent % size == 0 or extent < size):
            return i64(min(size, extent))
        return minimum(self.builder, self.builder.sub(self.sizes(extent), start), size)

    def _at(self, pointer: ir.Value, *terms: tuple[ir.Value, int]) -> ir.Value:
        for index, stride in terms:
            pointer = advance(
                self.builder, pointer, self.builder.mul(index, self.sizes(stride)), element_of(self.product)
            )
        return pointer

    def _left_at(self, row: ir.Value, step: ir.Value) -> ir.Value:
        return self._at(self.left, *zip((row, step), self.product.left_strides, strict=True))

    def _right_at(self, step: ir.Value, column: ir.Value) -> ir.Value:
        return self._at(self.right, *zip((step, column), self.product.right_strides, strict=True))

    def emit(self) -> None:
        builder, plan = self.builder, self.plan
        # With no depth at all, one pass gives the sums of nothing.
        with counted(builder, 0, self.sizes(greatest(self.product.depth, 1)), plan.block_depth) as passes:
            current = self._pass_from(passes.index)
            self._pack_right(current)
            if self.windows:
                self.windows.set_steps(current.start, current.depth)
            with counted(builder, 0, self.rows, plan.tile_rows, carried=[i64(0)]) as strips:
                (number,) = strips.carried
                self._emit_strip(current, number)
                strips.carried = [builder.add(number, i64(1))]

    def _pass_from(self, start: ir.Value) -> _Pass:
        builder = self.builder
        depth = self._clipped(start, self.plan.block_depth, self.product.depth)
        stop = builder.add(start, depth)
        is_last = builder.icmp_signed("==", stop, self.sizes(self.product.depth))
        next_block = self._right_at(i64(0), builder.add(self.column, self.columns))
        ahead = builder.select(is_last, next_block, self._right_at(stop, self.column))
        return _Pass(start, depth, is_last, ahead)

    def _pack_right(self, current: _Pass) -> None:
        builder, plan = self.builder, self.plan
        column, columns = self.column, self.columns
        if plan.packing is Packing.EDGE:
            if not self.product.columns % plan.tile_columns:
                return
            columns = builder.urem(self.columns, i64(plan.tile_columns))
            column = builder.add(column, builder.sub(self.columns, columns))
        right = self._right_at(current.start, column)
        # The last strip may start above the block.
        depth = self._if_needed(current.depth, (self._top(i64(0)), plan.block_rows))
        builder.call(
            define_pack(self.sizes, plan), [right, depth, columns, self.panels, *self.sizes.arguments]
        )

    def _top(self, strip: ir.Value) -> ir.Value:
        """A strip that would stick out below moves up and repeats some rows, so one tile serves all."""
        builder, rows = self.builder, self.plan.tile_rows
        return minimum(
            builder,
            builder.add(self.row, builder.mul(strip, i64(rows))),
            self.sizes(greatest(self.product.rows - rows, 0)),
        )

    def _left_of(self, current: _Pass, strip: ir.Value) -> ir.Value:
        builder, plan = self.builder, self.plan
        if self.windows:
            return self.windows.for_rows(self._top(strip))
        if plan.packing is not Packing.BOTH:
            return self._left_at(self._top(strip), current.start)
        band, place = stack_array(builder, plan.band_bytes), builder.urem(strip, i64(plan.band_strips))
        with builder.if_then(builder.icmp_signed("==", place, i64(0))):
            tops = [self._top(builder.add(strip, i64(n))) for n in range(plan.band_strips)]
            depth = self._if_needed(current.depth, (tops[0], plan.band_strips * plan.tile_rows))
            pack_band(self.sizes, plan, [self._left_at(top, current.start) for top in tops], depth, band)
        return self._at(band, (place, plan.tile_rows * plan.block_depth))

    def _panel(self, current: _Pass, step: ir.Value, offset: ir.Value) -> tuple[ir.Value, ir.Value]:
        """Where the tile at `offset` within the block finds a step of the pass, and how far on the next."""
        builder, plan, width = self.builder, self.plan, i64(self.plan.tile_columns)
        packed = self._at(self.panels, (step, plan.tile_columns))
        if plan.packing is not Packing.EDGE:
            return self._at(packed, (offset, plan.block_depth)), width
        in_place = self._right_at(builder.add(current.start, step), builder.add(self.column, offset))
        is_whole = builder.icmp_signed("<=", builder.add(offset, width), self.columns)
        stride = self.sizes(self.product.right_strides[0])
        return builder.select(is_whole, in_place, packed), builder.select(is_whole, stride, width)

    def _if_needed(self, depth: ir.Value, rows: _Range, columns: _Range | None = None) -> ir.Value:
        """No depth at all where none of the sums is needed. The columns are the block's by default."""
        builder, highest = self.builder, self.need
        if not self.product.slopes:
            return depth
        sides = rows, columns or (self.column, self.plan.block_columns)
        for (first, size), slope in zip(sides, self.product.slopes, strict=True):
            edge = builder.add(first, i64(size - 1 if slope > 0 else 0))
            highest = builder.add(highest, builder.mul(edge, self.sizes(slope)))
        return builder.select(builder.icmp_signed(">=", highest, i64(0)), depth, i64(0))

    def _emit_strip(self, current: _Pass, strip: ir.Value) -> None:
        builder, plan, stride = self.builder, self.plan, i64(self.plan.sums_stride)
        top, left = self._top(strip), self._left_of(current, strip)
        sums = self._at(self.sums, (strip, plan.tile_rows * plan.sums_stride * plan.is_deep))
        if plan.adds_partial_sums:
            with builder.if_then(builder.icmp_signed("==", current.start, i64(0))):
                call(builder, "llvm.memset.p0.i64", VOID, [sums, I8(0), i64(plan.strip_bytes), I1(0)])

        with (
            counted(builder, 0, current.depth, plan.sum_depth) as steps,
            counted(builder, 0, self.columns, plan.tile_columns) as tiles,
        ):
            ahead, before = current.ahead, strip
            if plan.awaited is Side.LEFT:
                ahead = self._at(left, (i64(plan.tile_rows), plan.left_strides[0]))
                before = builder.udiv(steps.index, i64(plan.sum_depth))
            panel = builder.udiv(tiles.index, i64(plan.tile_columns))
            number = builder.add(builder.mul(before, i64(plan.block_panels)), panel)
            depth = minimum(builder, builder.sub(current.depth, steps.index), plan.sum_depth)
            arguments = [
                self._at(left, (steps.index, plan.left_strides[1])),
                *self._panel(current, steps.index, tiles.index),
                self._if_needed(
                    depth, (top, plan.tile_rows), (builder.add(self.column, tiles.index), plan.tile_columns)
                ),
                *(self._at(sums, (tiles.index, 1)), stride, ahead, number, *self.sizes.arguments),
            ]
            builder.call(self.tile, arguments)

        with builder.if_then(current.is_last):
            row = builder.add(self.row, builder.mul(strip, i64(plan.tile_rows)))
            repeated = builder.sub(row, top)
            rows = self.sizes(least(self.product.rows, plan.tile_rows))
            place = [self.batch, row, builder.sub(rows, repeated), self.column, self.columns]
            fresh = self._at(sums, (repeated, plan.sums_stride))
            builder.call(self.epilogue, [self.environment, *place, fresh, stride])
