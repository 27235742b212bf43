"""Matrix products: a program sums one tile of the result with `tl.dot`, and runs the epilogue on it."""

import math
from collections.abc import Sequence

from xdsl.ir import Operation

from tenfold.codegen.triton.instructions import Term, type_name
from tenfold.codegen.triton.loops import Emitter, scaled
from tenfold.codegen.triton.memory import Address, source_line
from tenfold.codegen.triton.tiles import Variable
from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.gpu import TiledKernelOp, TiledMatmulOp
from tenfold.dialects.gpu.ops import tile_counts
from tenfold.dialects.ten.reductions import accumulator_dtype


class MatmulEmitter(Emitter):
    def __init__(
        self,
        function: TiledKernelOp,
        sizes: Sequence[str],
        product: TiledMatmulOp,
        configuration: int,
        fastmath: bool,
    ) -> None:
        super().__init__(function, sizes, 2, fastmath)
        self.product, self.blocks = product, product.tile[configuration]
        self.group, self.programs = product.group[configuration], math.prod(tile_counts(product, self.blocks))

    def emit(self, op: Operation) -> None:
        if op is not self.product:
            return super().emit(op)
        self.code.comment = source_line(op)
        tile, (_, row, column) = self.tile, (place := self._place())
        self.variables.update(zip(self.product.body.args, place, strict=False))
        with (
            tile.widened(self.blocks[0]),
            tile.widened(self.blocks[1]),
            tile.inside(row),
            tile.inside(column),
        ):
            total, wide = Term(self._sum(place), tile.axes), accumulator_dtype(self.product.dtype)
            self.values[self.product.body.args[4]] = self.builder.wrap([total], wide)
            self.emit_all(self.product.body)

    def _place(self) -> list[Variable]:
        """The batch, the rows and the columns that are this program's."""
        batches, down, across = tile_counts(self.product, self.blocks)
        counts = batches, down // self.group, across, self.group
        batch, which_group, column, in_group = self.grid_positions(counts)
        row = " + ".join(filter(None, [scaled(which_group, self.group), in_group])) or None

        def side(name: str, position: str | None, axis: int) -> Variable:
            block, extent = self.blocks[axis], self.product.variables[1 + axis].extent
            return self.variable(
                name, [scaled(position, block)], block, axis, extent if extent % block else None
            )

        return [
            self.variable("batch", [batch], 1, 0, None),
            side("row", row, 0),
            side("column", column, 1),
        ]

    def _zeros(self, hint: str) -> str:
        total, dtype = self.code.variable(hint), accumulator_dtype(self.product.dtype)
        self.code.assign([total], [f"tl.zeros({self.tile.shape}, {type_name(dtype)})"])
        return total

    def _sum(self, place: list[Variable]) -> str:
        depth, sum_depth, total = (
            self.product.variables[3].extent,
            self.product.sum_depth,
            self._zeros("total"),
        )
        limit = depth if depth % (sum_depth or self.blocks[2]) else None
        if sum_depth is None:
            self._add_products(total, place, [], self.size(depth), limit)
            return total
        first = self.code.variable("part_start")
        with self.code.nested(f"for {first} in range(0, {self.size(depth)}, {sum_depth})"):
            # A symbolic depth may be far less than one part.
            count = (
                f"tl.minimum({self.size(depth)} - {first}, {sum_depth})" if is_symbolic(depth) else sum_depth
            )
            self._add_products(part := self._zeros("partial_sum"), place, [first], str(count), limit)
            self.code.assign([total], [f"{total} + {part}"])
        return total

    def _add_products(
        self, total: str, place: list[Variable], starts: list[str], count: str, limit: int | None
    ) -> None:
        product, block, dtype = self.product, self.blocks[2], self.product.dtype
        step, factors, options = self.code.variable("k_start"), [], ""
        outer = [self.variables[x] for x in product.outer]
        if dtype.itemsize > 2:
            precision = "tf32" if product.tf32 else "ieee"
            options = f', input_precision="{precision}", out_dtype={type_name(dtype)}'
        with self.code.nested(f"for {step} in range(0, {count}, {block})"):
            for buffer, index, axis in zip(
                product.operands[:2], (product.left, product.right), (1, 0), strict=True
            ):
                depth = self.variable("k", [*starts, step], block, axis, limit)
                (factor,) = self.memory.load(Address(buffer, index, [*place, depth, *outer])).handle
                shape = (self.blocks[0], block) if axis else (block, self.blocks[1])
                text = factor.text if len(factor.axes) == 2 else f"tl.broadcast_to({factor.text}, {shape})"
                # The load of an operand that repeats along the depth was not masked there.
                is_unmasked = depth.mask and axis not in factor.axes
                factors.append(f"tl.where({depth.mask}, {text}, 0.0)" if is_unmasked else text)
            self.code.assign([total], [f"tl.dot({', '.join(factors)}, {total}{options})"])
