"""Split-K: a deep matrix product with few tiles sums pieces of its depth in different programs.

    kernel.matmul ..., %k < 2048, %sum = ... {       gpu.matmul ..., %k < 2048, %sum = ... piece=512 {
      <epilogue>                                ->     kernel.store %sum, %partials[(%k floordiv 512) ...]
    }                                                }

A second launch adds the partial sums, in a fixed order, and runs the epilogue.
"""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue

from tenfold.dialects import kernel
from tenfold.dialects.gpu import TiledMatmulOp, nests
from tenfold.dialects.gpu.ops import SMALLEST_MATMUL_BLOCK, count_programs
from tenfold.dialects.kernel import IndexType, extent_of
from tenfold.dialects.types import type_of
from tenfold.passes.gpu import building, matmul_tiles
from tenfold.passes.gpu.blocks import WAVES, OccupancyPass, power_of_two_above
from tenfold.passes.gpu.building import insert_before
from tenfold.passes.gpu.fission import separate
from tenfold.passes.gpu.launches import name_phases, unmapped_kernels

_FEWEST_PIECES = 4


@dataclass(frozen=True)
class SplitK(OccupancyPass):
    name = "gpu-split-k"

    shallowest_piece: int = 512

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in unmapped_kernels(op):
            product = nests.product_in(each.function)
            if type(product) is kernel.MatmulOp and (chunk := self._chunk(product)):
                name_phases(op, each.replace_by(_split(each.function, product, chunk)))

    def _chunk(self, product: kernel.MatmulOp) -> int | None:
        best = matmul_tiles.candidates(product, self.programs, tf32=False)[0]
        programs, depth = count_programs(product, best.tile), product.variables[3].extent
        shallowest = max(self.shallowest_piece, SMALLEST_MATMUL_BLOCK)
        pieces = min(WAVES * self.programs // programs, depth // shallowest)
        if _FEWEST_PIECES * programs > self.programs or pieces < _FEWEST_PIECES:
            return None
        return power_of_two_above(depth // pieces)


def _split(function: kernel.KernelOp, product: kernel.MatmulOp, chunk: int) -> list[kernel.KernelOp]:
    for local in nests.locals_in(function):
        building.move_to_scratch(local)
    *place, depth, total = product.body.args
    pieces, outputs = -(-extent_of(depth) // chunk), math.prod(map(extent_of, place))
    partials = building.add_scratch(product, type_of(total).dtype, pieces * outputs)

    body = Block(arg_types=product.body.arg_types)
    offset = building.flattened(body.args[3:4]) // chunk * outputs + building.flattened(body.args[:3])
    body.add_op(building.store(partials, body.args[4], offset, body.args[:4]))
    first = TiledMatmulOp.make(product.operands, (), [Region(body)], piece=chunk, **product.parameters)
    insert_before(product, first)

    copies: dict[SSAValue, SSAValue] = {}
    body = function.body
    for variable in place:
        if extent_of(variable) > 1:
            loop = building.parallel(Block(arg_types=[variable.type]))
            body.add_op(loop)
            body, copies[variable] = loop.body, loop.variable
    merging = Block(arg_types=[IndexType(pieces)])
    variables = [*merging.args, *copies.values()]
    partial = building.load(partials, building.flattened(variables), variables)
    merging.add_ops([partial, kernel.YieldOp.make([partial.result])])
    body.add_op(merged := building.parallel(merging, [total.type], ["add"]))
    copies[total] = merged.results[0]
    body.add_ops(op.clone(copies) for op in product.body.ops)
    building.erase(product)
    return separate(function, function.body, {first})
