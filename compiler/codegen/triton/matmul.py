"""Matrix products: a program sums one tile of the result with `tl.dot`, and runs the epilogue on it."""

import math
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from tenfold.codegen.triton.instructions import Term, type_name
from tenfold.codegen.triton.loops import Emitter, scaled
from tenfold.codegen.triton.memory import Address, source_line
from tenfold.codegen.triton.nests import MatmulPiecesOp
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
_STRETCH = 256
"""A deeper product sums stretches of this depth first, as BLAS does, which bounds the error."""


def dtype_of(product: kernel.MatmulOp) -> DType:
    """That of the operands."""
    return buffer_of(product.operands[0]).dtype


def _depth_of_each(product: kernel.MatmulOp) -> int:
    return product.chunk if isinstance(product, MatmulPiecesOp) else product.variables[3].extent


def _tile_counts(product: kernel.MatmulOp, blocks: Blocks) -> tuple[int, int, int, int]:
    batch, rows, columns, depth = (var.extent for var in product.variables)
    return batch, -(-depth // _depth_of_each(product)), -(-rows // blocks.rows), -(-columns // blocks.columns)


def count_programs(product: kernel.MatmulOp, blocks: Blocks) -> int:
    return math.prod(_tile_counts(product, blocks))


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
        self.warps, self.stages = blocks.warps, blocks.stages

    def emit(self, op: Operation) -> None:
        if op is not self.product:
            return super().emit(op)
        self.code.comment = source_line(op)
        tile, (_, row, column, _) = self.tile, (place := self._place())
        self.variables.update(zip(self.product.body.args, place, strict=False))
        with (
            tile.widened(self.blocks.rows),
            tile.widened(self.blocks.columns),
            tile.inside(row),
            tile.inside(column),
        ):
            total, wide = Term(self._sum(place), tile.axes), accumulator_dtype(dtype_of(self.product))
            self.values[self.product.body.args[4]] = self.builder.wrap([total], wide)
            self.emit_all(self.product)

    def _place(self) -> list[Variable]:
        """The batch, the rows, the columns and the first depth that are this program's."""
        batches, pieces, down, across = _tile_counts(self.product, self.blocks)
        band = next(height for height in range(_BAND, 0, -1) if down % height == 0)
        counts = batches, pieces, down // band, across, band
        batch, piece, which_band, column, in_band = self.grid_positions(counts)
        row = " + ".join(filter(None, [scaled(which_band, band), in_band])) or None

        def side(name: str, position: str | None, axis: int) -> Variable:
            block, extent = self.blocks[axis], self.product.variables[1 + axis].extent
            return self.variable(
                name, [scaled(position, block)], block, axis, extent if extent % block else None
            )

        return [
            self.variable("batch", [batch], 1, 0, None),
            side("row", row, 0),
            side("column", column, 1),
            self.variable("piece_start", [scaled(piece, _depth_of_each(self.product))], 1, 0, None),
        ]

    def _zeros(self, hint: str) -> str:
        total, dtype = self.code.variable(hint), accumulator_dtype(dtype_of(self.product))
        self.code.assign([total], [f"tl.zeros({self.tile.shape}, {type_name(dtype)})"])
        return total

    def _sum(self, place: list[Variable]) -> str:
        count, total = _depth_of_each(self.product), self._zeros("total")
        is_piece = isinstance(self.product, MatmulPiecesOp)
        starts = [place[3].term.text] if is_piece else []
        is_plain = (
            count <= _LONGEST_PLAIN_SUM or dtype_of(self.product).itemsize == 2 or self.context.fastmath
        )
        grain = count if is_piece else self.blocks.depth if is_plain else _STRETCH
        depth = self.product.variables[3].extent
        limit = depth if depth % grain else None
        if is_plain:
            self._add_products(total, place, starts, count, limit)
            return total
        first = self.code.variable("stretch_start")
        with self.code.nested(f"for {first} in range(0, {count}, {_STRETCH})"):
            self._add_products(stretch := self._zeros("stretch"), place, [*starts, first], _STRETCH, limit)
            self.code.assign([total], [f"{total} + {stretch}"])
        return total

    def _add_products(
        self, total: str, place: list[Variable], starts: list[str], count: int, limit: int | None
    ) -> None:
        product, block, dtype = self.product, self.blocks.depth, dtype_of(self.product)
        step, factors, options = self.code.variable("k_start"), [], ""
        outer = [self.variables[x] for x in product.outer]
        if dtype.itemsize > 2:
            precision = "tf32" if self.context.fastmath and dtype == np.float32 else "ieee"
            options = f', input_precision="{precision}", out_dtype={type_name(dtype)}'
        with self.code.nested(f"for {step} in range(0, {count}, {block})"):
            for buffer, index, axis in zip(
                product.operands[:2], (product.left, product.right), (1, 0), strict=True
            ):
                depth = self.variable("k", [*starts, step], block, axis, limit)
                (factor,) = self.memory.load(Address(buffer, index, [*place[:3], depth, *outer])).handle
                shape = (self.blocks.rows, block) if axis else (block, self.blocks.columns)
                text = factor.text if len(factor.axes) == 2 else f"tl.broadcast_to({factor.text}, {shape})"
                # The load of an operand that repeats along the depth was not masked there.
                is_unmasked = depth.mask and axis not in factor.axes
                factors.append(f"tl.where({depth.mask}, {text}, 0.0)" if is_unmasked else text)
            self.code.assign([total], [f"tl.dot({', '.join(factors)}, {total}{options})"])
