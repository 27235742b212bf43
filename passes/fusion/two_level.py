"""Splits a long reduction in two, where one pass would be strided or would starve the threads.

The cut depends on the shapes alone, so that the result does not depend on the thread count.
"""

import math
from dataclasses import replace

from tenfold.dialects.kernel import Index, LoadOp, Var
from tenfold.dialects.kernel.loops import ADD_PRODUCTS
from tenfold.dialects.types import array_type, dense_strides
from tenfold.passes.fusion.loop_order import normalized
from tenfold.passes.fusion.sketches import Axis, Buffer, Order, indices_of
from tenfold.passes.fusion.stages import Node, Stage

_BAND_BYTES = 1 << 16
"""A band of rows this size stays in cache while its columns are summed."""
_FEWEST_ROWS = 32
_LONG_ROW_BYTES, _LONG_ROWS = 4096, 8
"""Rows on pages of their own are separate streams, and a CPU prefetches only a few of those."""
_ENOUGH_OUTPUTS = 8


def split_reduction(stage: Stage) -> list[Stage]:
    depth = stage.store_depth
    if not 0 < depth < len(stage.axes) or not stage.can_split(depth) or not stage.loads:
        return [stage]
    outputs, column, row = stage.axes[:depth], stage.axes[depth - 1].var, stage.axes[depth].var
    largest = max(stage.loads, key=lambda load: math.prod(var.extent for var in load.offset.variables))
    row_bytes = abs(largest.offset.stride(row)) * largest.buffer.type.dtype.itemsize
    by_columns = 0 < abs(largest.offset.stride(column)) < abs(largest.offset.stride(row))
    starved = math.prod(axis.var.extent for axis in outputs) < _ENOUGH_OUTPUTS
    # A loop that compares its position may have a run-time range, which bands would hide.
    counts_rows = any(
        buffer is None and row in i.variables for buffer, i in zip(stage.buffers, stage.indices, strict=True)
    )
    if not row_bytes or not (by_columns or starved) or counts_rows:
        return [stage]
    is_streaming = by_columns and column.extent * largest.buffer.type.dtype.itemsize >= _LONG_ROW_BYTES
    rows = _LONG_ROWS if is_streaming else max(_FEWEST_ROWS, _BAND_BYTES // row_bytes)
    if row.extent < 4 * max(rows, _FEWEST_ROWS):
        return [stage]
    rows = next((n for n in range(rows, rows // 2, -1) if row.extent % n == 0), rows)
    bands, leftover = divmod(row.extent, rows)

    band, every_band = Var(-1, bands), Var(-1, bands + bool(leftover))

    def loops(band: Var) -> list[Axis]:
        return [*outputs[:-1], Axis(band, Order.PARALLEL), outputs[-1]]

    shape = tuple(axis.var.extent for axis in loops(every_band))
    dtype = stage.store.buffer.type.dtype
    partials = Buffer(array_type(shape, dtype), strides=dense_strides(shape))

    def first_level(band: Var, first_band: int, rows_each: int) -> Stage:
        within = Var(-2, rows_each)
        offset = partials.offset(indices_of(loops(band))) + first_band * column.extent
        partial = replace(stage, indices=(offset, *stage.indices[1:]), buffers=(partials, *stage.buffers[1:]))
        axes = [*loops(band), Axis(within, Order.REDUCED), *stage.axes[depth + 1 :]]
        return partial.over(axes, {row: (Index.of(band) + first_band) * rows + Index.of(within)})

    total = Stage(
        (*outputs, Axis(every_band, Order.REDUCED)),
        (Node(LoadOp, dtype, stage.location, slot=1),),
        0,
        (stage.store.offset, partials.offset(indices_of(loops(every_band)))),
        (stage.store.buffer, partials),
        stage.location,
        "add" if stage.combine == ADD_PRODUCTS else stage.combine,
    )
    last = [first_level(Var(-1, 1), bands, leftover)] if leftover else []
    return [first_level(band, 0, rows), *last, *split_reduction(normalized(total))]
