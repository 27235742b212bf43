"""Reading a left matrix whose rows and steps lie at uneven distances, as a convolution's windows do.

A small table holds a pointer for each row of the tile, and then an offset for each step of the pass. That
costs the tile one scalar load a step, and the matrix never has to exist.
"""

from collections.abc import Callable

from llvmlite import ir

from tenfold.codegen.llvm.lanes.addresses import Addresses
from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.matmul.types import element_of
from tenfold.dialects.affine import Index
from tenfold.passes.cpu.matmul.plan import Blocking
from tenfold.runtime.scaffold import I64, PTR, advance, counted, i64, minimum, stack_array


class WindowTable:
    def __init__(self, sizes: Sizes, plan: Blocking, matrix: ir.Value) -> None:
        self.sizes, builder = sizes, sizes.code
        assert plan.product.left_offsets is not None
        self.builder, self.plan, self.matrix = builder, plan, matrix
        self.of_row, self.of_step = plan.product.left_offsets
        self.pointer = stack_array(builder, 8 * (plan.tile_rows + plan.block_depth))

    def _evaluate(self, offset: Index, position: ir.Value) -> ir.Value:
        addresses = Addresses(self.sizes)
        values = {var: addresses.variable(position, var.extent) for var in offset.variables}
        return addresses.scalar(offset.substitute(values))

    def set_steps(self, first: ir.Value, count: ir.Value) -> None:
        builder = self.builder
        slots = advance(builder, self.pointer, self.plan.tile_rows, I64)
        with counted(builder, 0, count) as steps:
            offset = self._evaluate(self.of_step, builder.add(first, steps.index))
            builder.store(offset, advance(builder, slots, steps.index, I64))

    def for_rows(self, first: ir.Value) -> ir.Value:
        """The table, ready for the tiles that start at the row `first`."""
        builder = self.builder
        with counted(builder, 0, self.plan.tile_rows) as rows:
            offset = self._evaluate(
                self.of_row, builder.add(first, _repeating(self.sizes, self.plan, rows.index))
            )
            row = advance(builder, self.matrix, offset, element_of(self.plan.product))
            builder.store(row, advance(builder, self.pointer, rows.index, PTR))
        return self.pointer


def _repeating(sizes: Sizes, plan: Blocking, row: ir.Value) -> ir.Value:
    """The row of the matrix that a row of the tile reads."""
    return minimum(sizes.code, row, sizes(plan.product.rows - 1)) if plan.may_lack_rows else row


def left_columns(sizes: Sizes, plan: Blocking, left: ir.Value) -> Callable[[ir.Value], list[ir.Value]]:
    """From a step to the address of each row's element. `left` is a tile's first element, or a table."""
    builder, product, rows = sizes.code, plan.product, range(plan.tile_rows)
    row_stride, depth_stride = plan.left_strides
    distances = [
        builder.mul(_repeating(sizes, plan, i64(row)), sizes(row_stride))
        if plan.may_lack_rows
        else sizes(row * row_stride)
        for row in rows
    ]

    def strided(step: ir.Value) -> list[ir.Value]:
        column = advance(builder, left, builder.mul(step, sizes(depth_stride)), element_of(product))
        return [advance(builder, column, distance, element_of(product)) for distance in distances]

    if product.left_offsets is None:
        return strided
    starts = [builder.load(advance(builder, left, row, PTR), typ=PTR) for row in rows]
    offsets = advance(builder, left, plan.tile_rows, I64)

    def tabled(step: ir.Value) -> list[ir.Value]:
        offset = builder.load(advance(builder, offsets, step, I64), typ=I64)
        return [advance(builder, start, offset, element_of(product)) for start in starts]

    return tabled


def left_element(sizes: Sizes, plan: Blocking, left: ir.Value, row: ir.Value, step: ir.Value) -> ir.Value:
    """One of the addresses that `left_columns` gives, for a row that is known only at run time."""
    builder = sizes.code
    if plan.product.left_offsets is None:
        down, along = (
            builder.mul(n, sizes(stride))
            for n, stride in zip((_repeating(sizes, plan, row), step), plan.left_strides, strict=True)
        )
        return advance(builder, left, builder.add(down, along), element_of(plan.product))
    start = builder.load(advance(builder, left, row, PTR), typ=PTR)
    offset = builder.load(advance(builder, left, builder.add(step, i64(plan.tile_rows)), I64), typ=I64)
    return advance(builder, start, offset, element_of(plan.product))
