"""The innermost loop: one tile of sums, held in registers."""

from itertools import product as pairs

from llvmlite import ir

from tenfold.codegen.llvm.matmul.plan import Plan
from tenfold.runtime.scaffold import I64, PTR, VOID, advance, call, counted, define, i64, mangled, splat


def define_tile(module: ir.Module, plan: Plan) -> ir.Function:
    """`tile(left, panel, depth, sums)`. A deep plan adds to the sums, and another overwrites them."""
    builder = define(module, "matmul.tile", VOID, [PTR, PTR, I64, PTR])
    left, panel, depth, sums = builder.function.args
    element, (row_stride, depth_stride) = plan.product.element, plan.product.left_strides
    places = list(pairs(range(plan.tile_rows), range(plan.tile_vectors)))

    with counted(builder, 0, depth, carried=[ir.Constant(plan.vector, None)] * len(places)) as loop:
        left_column = advance(builder, left, builder.mul(loop.index, i64(depth_stride)), element)
        panel_row = advance(builder, panel, builder.mul(loop.index, i64(plan.tile_columns)), element)
        rights = [
            builder.load(advance(builder, panel_row, n, plan.vector), typ=plan.vector)
            for n in range(plan.tile_vectors)
        ]
        for row in range(plan.tile_rows):
            scalar = builder.load(
                advance(builder, left_column, row * row_stride, element), align=1, typ=element
            )
            factor = splat(builder, scalar, plan.lanes)
            for n, right in enumerate(rights, start=row * plan.tile_vectors):
                loop.carried[n] = _multiply_add(builder, factor, right, loop.carried[n])

    add = builder.add if isinstance(element, ir.IntType) else builder.fadd
    for (row, vector), total in zip(places, loop.carried, strict=True):
        place = advance(builder, sums, row * plan.block_columns + vector * plan.lanes, element)
        builder.store(add(builder.load(place, typ=plan.vector), total) if plan.is_deep else total, place)
    builder.ret_void()
    return builder.function


def _multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, total: ir.Value) -> ir.Value:
    if isinstance(total.type.element, ir.IntType):
        return builder.add(total, builder.mul(a, b))
    return call(builder, f"llvm.fmuladd.{mangled(total.type)}", total.type, [a, b, total])
