"""Matrix products: a program sums one tile of the result with `tl.dot`, and runs the epilogue on it."""

from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from tenfold.codegen.triton.instructions import Term, type_name
from tenfold.codegen.triton.loops import Emitter, scaled
from tenfold.codegen.triton.memory import Address, source_line
from tenfold.codegen.triton.tiles import Variable
from tenfold.codegen.triton.tiling import ENOUGH_PROGRAMS, power_of_two_above
from tenfold.dialects import kernel
from tenfold.dialects.dtypes import DType
from tenfold.dialects.kernel import buffer_of
from tenfold.dialects.ten.reductions import accumulator_dtype


class Blocks(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int


# Largest first. Each fits the 99 KiB of shared memory that every GPU since Ampere offers.
_FOR_16_BITS = (
    Blocks(128, 128, 64, 8, 3),
    Blocks(64, 128, 32, 4, 4),
    Blocks(64, 64, 32, 4, 4),
    Blocks(32, 32, 64, 2, 4),
)
_FOR_TF32 = Blocks(128, 128, 32, 8, 3), Blocks(64, 64, 32, 4, 3), Blocks(32, 32, 32, 2, 3)
_FOR_FLOAT32 = Blocks(128, 64, 16, 8, 3), Blocks(64, 64, 16, 4, 3), Blocks(32, 32, 16, 2, 3)
_FOR_FLOAT64 = Blocks(64, 64, 16, 8, 3), Blocks(32, 32, 16, 4, 3)
_SMALLEST_BLOCK = 16
_BAND = 8
"""Programs walk down this many tiles before they move right, so that neighbours share both operands."""
_LONGEST_PLAIN_SUM = 2048
_STRETCH = 512
"""A deeper product sums stretches of this depth first, as BLAS does, which bounds the error."""


def dtype_of(product: kernel.MatmulOp) -> DType:
    """That of the operands."""
    return buffer_of(product.operands[0]).dtype


def _tile_counts(product: kernel.MatmulOp, blocks: Blocks) -> tuple[int, int, int]:
    batch, rows, columns, _ = (var.extent for var in product.variables)
    return batch, -(-rows // blocks.rows), -(-columns // blocks.columns)


def count_programs(product: kernel.MatmulOp, blocks: Blocks) -> int:
    batch, down, across = _tile_counts(product, blocks)
    return batch * down * across


def choices(product: kernel.MatmulOp, fastmath: bool) -> list[Blocks]:
    """The best guess first: the largest tiles of which there are enough."""
    table = {2: _FOR_16_BITS, 4: _FOR_TF32 if fastmath else _FOR_FLOAT32, 8: _FOR_FLOAT64}[
        dtype_of(product).itemsize
    ]
    limits = [max(_SMALLEST_BLOCK, power_of_two_above(var.extent)) for var in product.variables[1:]]
    fitted = {}
    for each in table:
        rows, columns, depth = map(min, each[:3], limits)
        warps = max(1, min(each.warps, rows * columns // 256))
        fitted[rows, columns, depth] = Blocks(rows, columns, depth, warps, each.stages)
    *larger, smallest = fitted.values()
    best = next((each for each in larger if 2 * count_programs(product, each) >= ENOUGH_PROGRAMS), smallest)
    return [best, *(each for each in fitted.values() if each != best)]


class MatmulEmitter(Emitter):
    def __init__(
        self, function: kernel.KernelOp, product: kernel.MatmulOp, blocks: Blocks, fastmath: bool
    ) -> None:
        super().__init__(function, 2, fastmath)
        self.product, self.blocks, self.programs = product, blocks, count_programs(product, blocks)

    def emit(self, op: Operation) -> None:
        if op is not self.product:
            return super().emit(op)
        self.code.comment = source_line(op)
        batch, row, column = self._place()
        self.variables.update(zip(self.product.body.args, (batch, row, column), strict=False))
        tile = self.tile
        with (
            tile.widened(self.blocks.rows),
            tile.widened(self.blocks.columns),
            tile.inside(row),
            tile.inside(column),
        ):
            total = Term(self._sum(batch, row, column), tile.axes)
            wide = accumulator_dtype(dtype_of(self.product))
            self.values[self.product.body.args[4]] = self.builder.wrap([total], wide)
            self.emit_all(self.product)

    def _along(self, name: str, start: list[str | None], block: int, axis: int, number: int) -> Variable:
        extent = self.product.variables[number].extent
        return self.variable(name, start, block, axis, extent if extent % block else None)

    def _place(self) -> tuple[Variable, Variable, Variable]:
        batches, down, across = _tile_counts(self.product, self.blocks)
        band = next(height for height in range(_BAND, 0, -1) if down % height == 0)
        batch, which_band, column, in_band = self.grid_positions([batches, down // band, across, band])
        row = " + ".join(filter(None, [scaled(which_band, band), in_band])) or None
        return (
            self.variable("batch", [batch], 1, 0, None),
            self._along("row", [scaled(row, self.blocks.rows)], self.blocks.rows, 0, 1),
            self._along("column", [scaled(column, self.blocks.columns)], self.blocks.columns, 1, 2),
        )

    def _zeros(self, hint: str) -> str:
        total, dtype = self.code.variable(hint), accumulator_dtype(dtype_of(self.product))
        self.code.assign([total], [f"tl.zeros({self.tile.shape}, {type_name(dtype)})"])
        return total

    def _sum(self, *outer: Variable) -> str:
        depth, total = self.product.variables[3].extent, self._zeros("total")
        if depth <= _LONGEST_PLAIN_SUM or dtype_of(self.product).itemsize == 2 or self.context.fastmath:
            self._add_products(total, outer, None, depth)
            return total
        first, whole = self.code.variable("first"), depth - depth % _STRETCH
        with self.code.nested(f"for {first} in range(0, {whole}, {_STRETCH})"):
            self._add_products(stretch := self._zeros("stretch"), outer, first, _STRETCH)
            self.code.assign([total], [f"{total} + {stretch}"])
        if whole < depth:
            self._add_products(stretch := self._zeros("stretch"), outer, str(whole), depth - whole)
            self.code.assign([total], [f"{total} + {stretch}"])
        return total

    def _add_products(self, total: str, outer: tuple[Variable, ...], first: str | None, count: int) -> None:
        product, block, dtype = self.product, self.blocks.depth, dtype_of(self.product)
        start, limit = self.code.variable("k_start"), product.variables[3].extent if count % block else None
        with self.code.nested(f"for {start} in range(0, {count}, {block})"):
            factors = []
            for buffer, index, axis in zip(
                product.operands, (product.left, product.right), (1, 0), strict=True
            ):
                depth = self.variable("k", [first, start], block, axis, limit)
                (factor,) = self.memory.load(Address(buffer, index, [*outer, depth])).handle
                shape = (self.blocks.rows, block) if axis else (block, self.blocks.columns)
                # An operand that repeats along the depth has no mask of its own there.
                text = factor.text if len(factor.axes) == 2 else f"tl.broadcast_to({factor.text}, {shape})"
                is_unmasked = depth.mask and axis not in factor.axes
                factors.append(f"tl.where({depth.mask}, {text}, 0.0)" if is_unmasked else text)
            options = ""
            if dtype.itemsize > 2:
                precision = "tf32" if self.context.fastmath and dtype == np.float32 else "ieee"
                options = f', input_precision="{precision}", out_dtype={type_name(dtype)}'
            self.code.assign([total], [f"tl.dot({', '.join(factors)}, {total}{options})"])
