"""The innermost loop: one tile of sums, held in registers."""

from functools import reduce
from itertools import zip_longest

from llvmlite import ir

from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.lanes.vectors import prefetch_line
from tenfold.codegen.llvm.matmul.types import element_of, vector_of
from tenfold.codegen.llvm.matmul.windows import left_columns, left_element
from tenfold.passes.cpu.matmul.plan import CACHE_LINE, Blocking, Packing, Prefetch
from tenfold.runtime.scaffold import (
    I8,
    I64,
    PTR,
    VOID,
    advance,
    call,
    counted,
    define,
    i64,
    mangled,
    minimum,
    splat,
)


def define_tile(outer: Sizes, plan: Blocking) -> ir.Function:
    """`tile(left, panel, panel_stride, depth, sums, sums_stride, ahead, number)`, which products share.

    Any sizes follow.
    It adds to the sums if the plan has several partial sums, and else sets them. The tile's `number` selects
    the part of the memory at `ahead` that it prefetches.
    """
    traits = [mangled(vector_of(plan)), plan.tile_rows, plan.tile_vectors]
    traits += ["windows"] if plan.product.left_offsets else plan.left_strides
    traits += ["adding"] * plan.adds_partial_sums + ["unpacked"] * (plan.packing is Packing.EDGE)
    traits += [plan.sum_depth, *vars(plan.prefetch).values()] if plan.prefetch else []
    traits += [] if plan.product.guard is None else ["guard", plan.product.guard]
    traits += ["rows", plan.product.rows] if plan.may_lack_rows else []
    module, name = outer.code.module, ".".join(map(str, ["matmul.tile", *traits]))
    if name in module.globals:
        return module.globals[name]

    builder = define(
        module, name, VOID, [PTR, PTR, I64, I64, PTR, I64, PTR, I64, *[PTR] * len(outer.arguments)]
    )
    sizes = Sizes(builder, outer.names, builder.function.args[-1])
    depth, sums, sums_stride, ahead, number = builder.function.args[3:8]
    element = element_of(plan.product)
    totals = [ir.Constant(vector_of(plan), None)] * (plan.tile_rows * plan.tile_vectors)

    if prefetch := plan.prefetch:
        interval = max(1, plan.sum_depth // prefetch.tile_bursts)
        first_burst = builder.mul(number, i64(prefetch.tile_bursts))
        with counted(builder, 0, depth, interval, carried=[first_burst, *totals]) as intervals:
            burst, *totals = intervals.carried
            _emit_burst(sizes, prefetch, ahead, burst, element)
            stop = minimum(builder, builder.add(intervals.index, i64(interval)), depth)
            totals = _accumulate(sizes, plan, intervals.index, stop, totals)
            intervals.carried = [builder.add(burst, i64(1)), *totals]
        _, *totals = intervals.carried
    else:
        totals = _accumulate(sizes, plan, i64(0), depth, totals)

    if plan.product.guard is not None:
        with builder.if_then(_holds_nan(builder, totals), likely=False):
            _sum_guarded(sizes, plan)
            builder.ret_void()

    for first in range(0, len(totals), plan.tile_vectors):
        for n, total in enumerate(totals[first : first + plan.tile_vectors]):
            _store(builder, plan, total, advance(builder, sums, n, vector_of(plan)))
        sums = advance(builder, sums, sums_stride, element)
    builder.ret_void()
    return builder.function


def _store(builder: ir.IRBuilder, plan: Blocking, total: ir.Value, place: ir.Value) -> None:
    add = builder.add if isinstance(element_of(plan.product), ir.IntType) else builder.fadd
    builder.store(
        add(builder.load(place, typ=vector_of(plan)), total) if plan.adds_partial_sums else total, place
    )


def _holds_nan(builder: ir.IRBuilder, totals: list[ir.Value]) -> ir.Value:
    """One unordered comparison tests two vectors."""
    pairs = zip_longest(totals[::2], totals[1::2], fillvalue=totals[0])
    lanes = reduce(builder.or_, (builder.fcmp_unordered("uno", a, b) for a, b in pairs))
    bits = ir.IntType(lanes.type.count)
    return builder.icmp_unsigned("!=", builder.bitcast(lanes, bits), bits(0))


def _sum_guarded(sizes: Sizes, plan: Blocking) -> None:
    """The tile again, without the terms whose guard is zero. That is seldom needed, so the code is short."""
    builder = sizes.code
    left, panel, panel_stride, depth, sums, sums_stride, *_ = builder.function.args
    panel_stride = panel_stride if plan.packing is Packing.EDGE else i64(plan.tile_columns)
    element, zero = element_of(plan.product), ir.Constant(vector_of(plan), None)
    with (
        counted(builder, 0, plan.tile_rows) as rows,
        counted(builder, 0, plan.tile_columns, plan.lanes) as columns,
    ):

        def in_row(matrix: ir.Value, row: ir.Value, stride: ir.Value) -> ir.Value:
            return advance(builder, matrix, builder.add(builder.mul(row, stride), columns.index), element)

        with counted(builder, 0, depth, carried=[zero]) as steps:
            place = left_element(sizes, plan, left, rows.index, steps.index)
            a = splat(builder, builder.load(place, align=1, typ=element), plan.lanes)
            b = builder.load(in_row(panel, steps.index, panel_stride), align=1, typ=vector_of(plan))
            counts = builder.fcmp_unordered("!=", b if plan.product.guard else a, zero)
            (total,) = steps.carried
            steps.carried = [builder.select(counts, _multiply_add(builder, a, b, total), total)]
        _store(builder, plan, steps.carried[0], in_row(sums, rows.index, sums_stride))


def _accumulate(
    sizes: Sizes, plan: Blocking, start: ir.Value, stop: ir.Value, totals: list[ir.Value]
) -> list[ir.Value]:
    """Add an outer product for each step. The left matrix is read where it lies, whatever its strides."""
    builder = sizes.code
    left, panel, panel_stride, *_ = builder.function.args
    panel_stride = panel_stride if plan.packing is Packing.EDGE else i64(plan.tile_columns)
    element, left_column = element_of(plan.product), left_columns(sizes, plan, left)
    with counted(builder, start, stop, carried=totals) as steps:
        panel_row = advance(builder, panel, builder.mul(steps.index, panel_stride), element)
        rights = [
            builder.load(advance(builder, panel_row, n, vector_of(plan)), align=1, typ=vector_of(plan))
            for n in range(plan.tile_vectors)
        ]
        for row, place in enumerate(left_column(steps.index)):
            factor = splat(builder, builder.load(place, align=1, typ=element), plan.lanes)
            for n, right in enumerate(rights, start=row * plan.tile_vectors):
                steps.carried[n] = _multiply_add(builder, factor, right, steps.carried[n])
    return steps.carried


def _multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, total: ir.Value) -> ir.Value:
    if isinstance(total.type.element, ir.IntType):
        return builder.add(total, builder.mul(a, b))
    return call(builder, f"llvm.fmuladd.{mangled(total.type)}", total.type, [a, b, total])


def _emit_burst(sizes: Sizes, prefetch: Prefetch, block: ir.Value, burst: ir.Value, element: ir.Type) -> None:
    """A prefetch is only a hint, so it does no harm where it runs past the matrix."""
    builder = sizes.code
    run, part = builder.udiv(burst, i64(prefetch.run_bursts)), builder.urem(burst, i64(prefetch.run_bursts))
    start = advance(builder, block, builder.mul(run, sizes(prefetch.run_stride)), element)
    start = advance(builder, start, builder.mul(part, i64(prefetch.burst_lines * CACHE_LINE)), I8)
    for line in range(prefetch.burst_lines):
        prefetch_line(builder, advance(builder, start, line * CACHE_LINE, I8))
