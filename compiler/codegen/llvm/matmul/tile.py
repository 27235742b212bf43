"""The innermost loop: one tile of sums, held in registers."""

from llvmlite import ir

from tenfold.codegen.llvm.matmul.plan import CACHE_LINE, Plan, Prefetch
from tenfold.codegen.llvm.matmul.windows import left_columns
from tenfold.runtime.scaffold import (
    I8,
    I64,
    PTR,
    VOID,
    advance,
    call,
    counted,
    define,
    i32,
    i64,
    mangled,
    minimum,
    splat,
)


def define_tile(module: ir.Module, plan: Plan) -> ir.Function:
    """`tile(left, panel, depth, sums, ahead, number)`. A deep plan adds to the sums; another sets them.

    The tile's `number` within its block selects the part of the block at `ahead` that it prefetches.
    """
    builder = define(module, "matmul.tile", VOID, [PTR, PTR, I64, PTR, PTR, I64])
    left, panel, depth, sums, ahead, number = builder.function.args
    element = plan.product.element
    totals = [ir.Constant(plan.vector, None)] * (plan.tile_rows * plan.tile_vectors)

    if prefetch := plan.prefetch:
        interval = max(1, plan.block_depth // prefetch.tile_bursts)
        first_burst = builder.mul(number, i64(prefetch.tile_bursts))
        with counted(builder, 0, depth, interval, carried=[first_burst, *totals]) as stretches:
            burst, *totals = stretches.carried
            _emit_burst(builder, prefetch, ahead, burst, element)
            stop = minimum(builder, builder.add(stretches.index, i64(interval)), depth)
            totals = _accumulate(builder, plan, left, panel, stretches.index, stop, totals)
            stretches.carried = [builder.add(burst, i64(1)), *totals]
        _, *totals = stretches.carried
    else:
        totals = _accumulate(builder, plan, left, panel, i64(0), depth, totals)

    add = builder.add if isinstance(element, ir.IntType) else builder.fadd
    for n, total in enumerate(totals):
        row, vector = divmod(n, plan.tile_vectors)
        place = advance(builder, sums, row * plan.block_columns + vector * plan.lanes, element)
        builder.store(add(builder.load(place, typ=plan.vector), total) if plan.is_deep else total, place)
    builder.ret_void()
    return builder.function


def _accumulate(
    builder: ir.IRBuilder,
    plan: Plan,
    left: ir.Value,
    panel: ir.Value,
    start: ir.Value,
    stop: ir.Value,
    totals: list[ir.Value],
) -> list[ir.Value]:
    """Add an outer product for each step. The left matrix is read where it lies, whatever its strides."""
    element, left_column = plan.product.element, left_columns(builder, plan, left)
    with counted(builder, start, stop, carried=totals) as steps:
        panel_row = advance(builder, panel, builder.mul(steps.index, i64(plan.tile_columns)), element)
        rights = [
            builder.load(advance(builder, panel_row, n, plan.vector), typ=plan.vector)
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


def _emit_burst(
    builder: ir.IRBuilder, prefetch: Prefetch, block: ir.Value, burst: ir.Value, element: ir.Type
) -> None:
    """A prefetch is only a hint, so it does no harm where it runs past the matrix."""
    run, part = builder.udiv(burst, i64(prefetch.run_bursts)), builder.urem(burst, i64(prefetch.run_bursts))
    start = advance(builder, block, builder.mul(run, i64(prefetch.run_stride)), element)
    start = advance(builder, start, builder.mul(part, i64(prefetch.burst_lines * CACHE_LINE)), I8)
    for_reading, into_l2, as_data = i32(0), i32(2), i32(1)
    for line in range(prefetch.burst_lines):
        place = advance(builder, start, line * CACHE_LINE, I8)
        call(builder, "llvm.prefetch.p0", VOID, [place, for_reading, into_l2, as_data])
