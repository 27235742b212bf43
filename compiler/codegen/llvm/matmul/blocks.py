"""The loops around the tile: over tasks, blocks, passes through the depth, strips and panels."""

import math
from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir

from tenfold.codegen.llvm.matmul.packing import define_pack
from tenfold.codegen.llvm.matmul.plan import Plan, Product, pieces, plan_product
from tenfold.codegen.llvm.matmul.tile import define_tile
from tenfold.codegen.llvm.matmul.windows import WindowTable
from tenfold.runtime.cores import thread_count
from tenfold.runtime.program import PARALLEL_SYMBOL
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
from tenfold.runtime.target import Target

Operands = Callable[[ir.IRBuilder, ir.Value, ir.Value], tuple[ir.Value, ir.Value]]
"""Given the environment and an index into the batch, emits the address of each matrix's first element."""


def emit_product(
    builder: ir.IRBuilder,
    target: Target,
    product: Product,
    environment: ir.Value,
    operands: Operands,
    epilogue: ir.Function,
) -> None:
    """Emit a product whose sums all go through `epilogue`, each once, on any thread.

    It is `void (ptr environment, i64 batch, row, rows, column, columns, ptr sums, i64 stride)`.
    The sums lie row by row, `stride` elements apart, each row aligned to a vector and readable to the end of
    its last one. `column` is a multiple of a vector's lanes, and so is `columns` except at the right edge.
    The operands are still being read while it runs, so it must not write to them.
    """
    plan = plan_product(product, target, thread_count())
    blocks = math.prod(plan.grid)
    tasks = pieces(blocks, plan.task_blocks)

    task = define(builder.module, "matmul.task", VOID, [PTR, I64])
    first = task.mul(task.function.args[1], i64(plan.task_blocks))
    with counted(task, first, minimum(task, task.add(first, i64(plan.task_blocks)), blocks)) as loop:
        _Block(task, plan, loop.index, operands, epilogue).emit()
    task.ret_void()

    if tasks == 1:
        builder.call(task.function, [environment, i64(0)])
    else:
        call(builder, PARALLEL_SYMBOL, VOID, [task.function, environment, i64(tasks)])


class _Pass(NamedTuple):
    """One stretch of the depth."""

    start: ir.Value
    depth: ir.Value
    is_last: ir.Value
    ahead: ir.Value
    """The part of the right matrix that this thread will most likely pack next."""


class _Block:
    """Emits the work on one block of the result."""

    def __init__(
        self, builder: ir.IRBuilder, plan: Plan, number: ir.Value, operands: Operands, epilogue: ir.Function
    ) -> None:
        self.builder, self.plan, self.product, self.epilogue = builder, plan, plan.product, epilogue
        self.environment = builder.function.args[0]
        self.pack, self.tile = define_pack(builder.module, plan), define_tile(builder.module, plan)

        # Neighbouring blocks, which one thread tends to get, share their rows of the left matrix.
        _, down, across = plan.grid
        self.batch = builder.udiv(number, i64(down * across))
        self.row = builder.mul(
            builder.urem(builder.udiv(number, i64(across)), i64(down)), i64(plan.block_rows)
        )
        self.column = builder.mul(builder.urem(number, i64(across)), i64(plan.block_columns))
        self.rows = self._clipped(self.row, plan.block_rows, self.product.rows)
        self.columns = self._clipped(self.column, plan.block_columns, self.product.columns)
        self.left, self.right = operands(builder, self.environment, self.batch)
        self.windows = WindowTable(builder, plan, self.left) if self.product.left_offsets else None

        self.panels, self.sums = (
            stack_array(builder, plan.packed_bytes),
            stack_array(builder, plan.sums_bytes),
        )

    def _clipped(self, start: ir.Value, size: int, extent: int) -> ir.Value:
        if extent % size == 0 or extent < size:
            return i64(min(size, extent))
        return minimum(self.builder, self.builder.sub(i64(extent), start), size)

    def _at(self, pointer: ir.Value, *terms: tuple[ir.Value, int]) -> ir.Value:
        for index, stride in terms:
            pointer = advance(
                self.builder, pointer, self.builder.mul(index, i64(stride)), self.product.element
            )
        return pointer

    def _left_at(self, row: ir.Value, step: ir.Value) -> ir.Value:
        return self._at(self.left, *zip((row, step), self.product.left_strides, strict=True))

    def _right_at(self, step: ir.Value, column: ir.Value) -> ir.Value:
        return self._at(self.right, *zip((step, column), self.product.right_strides, strict=True))

    def emit(self) -> None:
        builder, plan = self.builder, self.plan
        with counted(builder, 0, self.product.depth, plan.block_depth) as passes:
            current = self._pass_from(passes.index)
            right = self._right_at(current.start, self.column)
            builder.call(self.pack, [right, current.depth, self.columns, self.panels])
            if self.windows:
                self.windows.set_steps(current.start, current.depth)
            with counted(builder, 0, self.rows, plan.tile_rows, carried=[i64(0)]) as strips:
                (first_tile,) = strips.carried
                self._emit_strip(current, strips.index, first_tile)
                strips.carried = [builder.add(first_tile, i64(plan.block_panels))]

    def _pass_from(self, start: ir.Value) -> _Pass:
        builder = self.builder
        depth = self._clipped(start, self.plan.block_depth, self.product.depth)
        stop = builder.add(start, depth)
        is_last = builder.icmp_signed("==", stop, i64(self.product.depth))
        next_block = self._right_at(i64(0), builder.add(self.column, self.columns))
        ahead = builder.select(is_last, next_block, self._right_at(stop, self.column))
        return _Pass(start, depth, is_last, ahead)

    def _emit_strip(self, current: _Pass, offset: ir.Value, first_tile: ir.Value) -> None:
        builder, plan, product = self.builder, self.plan, self.product
        row = builder.add(self.row, offset)
        # A strip that would stick out below moves up and repeats some rows, so one tile serves throughout.
        top = minimum(builder, row, product.rows - plan.tile_rows)
        left = self.windows.for_rows(top) if self.windows else self._left_at(top, current.start)

        sums = self.sums
        if plan.is_deep:
            sums = self._at(sums, (offset, plan.block_columns))
            with builder.if_then(builder.icmp_signed("==", current.start, i64(0))):
                call(builder, "llvm.memset.p0.i64", VOID, [sums, I8(0), i64(plan.strip_bytes), I1(0)])

        with counted(builder, 0, self.columns, plan.tile_columns, carried=[first_tile]) as tiles:
            (number,) = tiles.carried
            panel = self._at(self.panels, (tiles.index, plan.block_depth))
            tile_sums = self._at(sums, (tiles.index, 1))
            builder.call(self.tile, [left, panel, current.depth, tile_sums, current.ahead, number])
            tiles.carried = [builder.add(number, i64(1))]

        with builder.if_then(current.is_last):
            repeated = builder.sub(row, top)
            place = [self.batch, row, builder.sub(i64(plan.tile_rows), repeated), self.column, self.columns]
            fresh = self._at(sums, (repeated, plan.block_columns))
            builder.call(self.epilogue, [self.environment, *place, fresh, i64(plan.block_columns)])
