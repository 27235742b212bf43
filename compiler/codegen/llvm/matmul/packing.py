"""Copying parts of the matrices into panels and strips, which a tile then reads from front to back."""

from llvmlite import ir

from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.matmul.types import element_of, vector_of
from tenfold.dialects.affine.sizes import highest, is_symbolic, provably
from tenfold.passes.cpu.matmul.plan import Blocking, Packing
from tenfold.runtime.scaffold import (
    I1,
    I32,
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


def define_pack(outer: Sizes, plan: Blocking) -> ir.Function:
    """`pack(right, depth, columns, panels)`, and then any sizes. The last panel is filled up with zeros."""
    builder = define(
        outer.code.module, "matmul.pack", VOID, [PTR, I64, I64, PTR, *[PTR] * len(outer.arguments)]
    )
    packer = _Packer(Sizes(builder, outer.names, builder.function.args[-1]), plan)
    if plan.product.right_strides[1] == 1:
        packer.copy_rows()
    else:
        packer.gather_columns()
    builder.ret_void()
    return builder.function


def pack_band(sizes: Sizes, plan: Blocking, strips: list[ir.Value], depth: ir.Value, band: ir.Value) -> None:
    """Copy strips of a left matrix whose rows are adjacent, so that each strip's steps are too."""
    builder = sizes.code
    element, (_, depth_stride) = element_of(plan.product), plan.product.left_strides
    with counted(builder, 0, depth) as steps:
        offset = builder.mul(steps.index, sizes(depth_stride))
        target = advance(builder, band, builder.mul(steps.index, i64(plan.tile_rows)), element)
        for number, strip in enumerate(strips):
            source = advance(builder, strip, offset, element)
            values = builder.load(source, align=1, typ=ir.VectorType(element, plan.tile_rows))
            builder.store(
                values, advance(builder, target, number * plan.tile_rows * plan.block_depth, element), align=1
            )


class _Packer:
    def __init__(self, sizes: Sizes, plan: Blocking) -> None:
        self.sizes, self.builder, self.plan, self.element = sizes, sizes.code, plan, element_of(plan.product)
        self.right, self.depth, self.columns, self.panels = sizes.code.function.args[:4]
        self.zeros = ir.Constant(vector_of(plan), None)

    def _step(self, pointer: ir.Value, index: ir.Value, stride: int) -> ir.Value:
        return advance(self.builder, pointer, self.builder.mul(index, self.sizes(stride)), self.element)

    def _load(self, pointer: ir.Value, offset: int, count: int | None = None) -> ir.Value:
        """A vector of which only the first `count` lanes are read."""
        builder, vector = self.builder, vector_of(self.plan)
        pointer = advance(builder, pointer, offset, self.element)
        if count is None or provably(count, ">=", vector.count):
            return builder.load(pointer, align=1, typ=vector)
        if is_symbolic(count):
            lanes = ir.Constant(ir.VectorType(I32, vector.count), list(range(vector.count)))
            mask = builder.icmp_signed(
                "<", lanes, splat(builder, builder.trunc(self.sizes(count), I32), vector.count)
            )
        else:
            mask = ir.Constant(ir.VectorType(I1, vector.count), [int(n < count) for n in range(vector.count)])
        return call(
            builder, f"llvm.masked.load.{mangled(vector)}.p0", vector, [pointer, i32(1), mask, self.zeros]
        )

    def copy_rows(self) -> None:
        """For adjacent columns. It reads in the order of memory, which is what hardware prefetches."""
        builder, plan = self.builder, self.plan
        whole_panels = builder.udiv(self.columns, i64(plan.tile_columns))
        edge = plan.product.columns % plan.tile_columns

        def copy(step: ir.Value, panel: ir.Value, width: int) -> None:
            row = self._step(self.right, step, plan.product.right_strides[0])
            source = self._step(row, panel, plan.tile_columns)
            target = self._step(self._step(self.panels, step, plan.tile_columns), panel, plan.panel_size)
            for column in range(0, plan.tile_columns, plan.lanes):
                values = self._load(source, column, width - column)
                builder.store(values, advance(builder, target, column, self.element))

        if highest(plan.product.columns) >= plan.tile_columns and plan.packing is not Packing.EDGE:
            with counted(builder, 0, self.depth) as steps, counted(builder, 0, whole_panels) as panels:
                copy(steps.index, panels.index, plan.tile_columns)
        if edge:
            at_edge = builder.icmp_signed("!=", builder.urem(self.columns, i64(plan.tile_columns)), i64(0))
            with builder.if_then(at_edge), counted(builder, 0, self.depth) as steps:
                copy(steps.index, whole_panels, edge)

    def gather_columns(self) -> None:
        """For any strides, a vector's worth of columns at a time."""
        builder, plan, product = self.builder, self.plan, self.plan.product
        depth_stride, column_stride = product.right_strides
        transposes = depth_stride == 1 and min(highest(product.depth), highest(product.columns)) >= plan.lanes
        width = i64(plan.tile_columns)
        padded = builder.mul(
            builder.udiv(builder.add(self.columns, i64(plan.tile_columns - 1)), width), width
        )
        with counted(builder, 0, padded, plan.lanes) as columns:
            source = self._step(self.right, columns.index, column_stride)
            panel = self._step(self.panels, builder.udiv(columns.index, width), plan.panel_size)
            target = self._step(panel, builder.urem(columns.index, width), 1)
            present = minimum(builder, builder.sub(self.columns, columns.index), plan.lanes)

            done = i64(0)
            if transposes:
                is_whole = builder.icmp_signed("==", present, i64(plan.lanes))
                done = builder.select(is_whole, builder.and_(self.depth, i64(-plan.lanes)), done)
                strides = self.sizes(column_stride), i64(plan.tile_columns)
                builder.call(
                    _define_transpose(builder.module, vector_of(plan)), [source, target, done, *strides]
                )
            if not transposes or product.depth % plan.lanes or product.columns % plan.tile_columns:
                self._copy_elements(source, target, done, present)

    def _copy_elements(self, source: ir.Value, target: ir.Value, start: ir.Value, columns: ir.Value) -> None:
        builder = self.builder
        depth_stride, column_stride = self.plan.product.right_strides
        with counted(builder, start, self.depth) as steps:
            source_row = self._step(source, steps.index, depth_stride)
            target_row = self._step(target, steps.index, self.plan.tile_columns)
            builder.store(self.zeros, target_row)
            with counted(builder, 0, columns) as lanes:
                value = builder.load(
                    self._step(source_row, lanes.index, column_stride), align=1, typ=self.element
                )
                builder.store(value, self._step(target_row, lanes.index, 1))


def _define_transpose(module: ir.Module, vector: ir.VectorType) -> ir.Function:
    """`transpose(source, target, length, source_stride, target_stride)`, of one run for each lane.

    It is slow to compile, so products share it.
    """
    name = f"matmul.transpose.{mangled(vector)}"
    if name in module.globals:
        return module.globals[name]
    builder = define(module, name, VOID, [PTR, PTR, I64, I64, I64])
    source, target, length, source_stride, target_stride = builder.function.args
    with counted(builder, 0, length, vector.count, carried=[target]) as steps:
        run, (row,), runs = advance(builder, source, steps.index, vector.element), steps.carried, []
        for _ in range(vector.count):
            runs.append(builder.load(run, align=1, typ=vector))
            run = advance(builder, run, source_stride, vector.element)
        for values in _transposed(builder, runs):
            builder.store(values, row)
            row = advance(builder, row, target_stride, vector.element)
        steps.carried = [row]
    builder.ret_void()
    return builder.function


def _transposed(builder: ir.IRBuilder, vectors: list[ir.Value]) -> list[ir.Value]:
    """Transpose a square. A perfect shuffle rotates the bits of each element's position by one."""
    lanes, half = len(vectors), len(vectors) // 2
    masks = [
        ir.Constant(ir.VectorType(I32, lanes), [start + n // 2 + lanes * (n % 2) for n in range(lanes)])
        for start in (0, half)
    ]
    for _ in range(lanes.bit_length() - 1):
        vectors = [
            builder.shuffle_vector(vectors[n], vectors[n + half], mask) for n in range(half) for mask in masks
        ]
    return vectors
