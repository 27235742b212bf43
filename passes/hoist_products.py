"""Turns a loop's matrix-vector products into rows of one matrix product, ahead of the loop.

    ten.scan (%i) {                                  %all = ten.contract %y, %x : f64[n, m]
      %rows = ten.slice %x, %i : f64[k, d]           ten.scan (%i) {
      %v = ten.slice %y, %i : f64[1, d]       ->       %p = ten.slice %all, %i, %i : f64[1, k]
      %p = ten.contract %rows, %v : f64[k]           }
    }

The steps may depend on each other, and each may take other rows, as over a triangle. The whole product does
more arithmetic, but in registers, where the loop read the matrix once for each step.
"""

from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import hint, is_exactly, is_from_data, provably, same_shape
from tenfold.dialects.ten.builder import builder_before
from tenfold.dialects.ten.regions import primitives
from tenfold.dialects.types import type_of
from tenfold.passes.move_invariants import pass_in

_SHORTEST_SIDE = 16
_MOST_WASTE = 4
"""How many times the loop's own arithmetic the whole product may be."""
_MOST_ELEMENTS = 1 << 22
"""Of the product, unless the loop has an operand as large."""


class _Rows(NamedTuple):
    """Consecutive whole rows of a matrix that no step changes."""

    matrix: SSAValue
    window: ten.SliceOp | None

    @property
    def start(self) -> int:
        return self.window.starts[0] if self.window else 0

    @property
    def shifts(self) -> list[SSAValue]:
        return list(self.window.operands[1:]) if self.window else []


class HoistProducts(ModulePass):
    name = "hoist-products"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in [each for each in op.walk() if isinstance(each, ten.ScanOp)]:
            for product in primitives(loop.blocks[0]):
                if isinstance(product, ten.ContractOp) and not product.batch and product.guard is None:
                    _try(loop, product)


def _try(loop: ten.ScanOp, product: ten.ContractOp) -> None:
    side = int(type_of(product.operands[1]).ndim == 2)
    matrix, vector = product.operands[side], product.operands[1 - side]
    is_by_rows = [pair[side] for pair in product.over] == [1] and type_of(product.result).ndim == 1
    if not is_by_rows or type_of(vector).ndim != 1 or not isinstance(vector.owner, ten.ReshapeOp):
        return
    many, one = _rows(loop, matrix), _rows(loop, vector.owner.operands[0])
    if not (many and one and one.shifts and is_exactly(type_of(vector.owner.operands[0]).shape[0], 1)):
        return
    (height, depth), width = type_of(one.matrix).shape, type_of(many.matrix).shape[0]
    if not same_shape((depth,), type_of(vector).shape) or not _pays(
        loop, height, width, depth, type_of(matrix).shape[0]
    ):
        return

    outside, inside = builder_before(loop), builder_before(product)
    outside.location = inside.location = product.location
    (whole,) = pass_in(loop, outside.wrap(one.matrix).contract(outside.wrap(many.matrix), ((1, 1),)).handle)
    shifts = dict(enumerate(map(inside.wrap, one.shifts + many.shifts)))
    shape = type_of(product.result).shape
    row = inside.wrap(whole).slice((one.start, many.start), (1, *shape), shifts=shifts)
    product.result.replace_all_uses_with(row.reshape(shape).handle)
    inside.block.erase_op(product)


def _rows(loop: ten.ScanOp, value: SSAValue) -> _Rows | None:
    window = value.owner if isinstance(value.owner, ten.SliceOp) else None
    source = window.operands[0] if window else value
    if not isinstance(source, BlockArgument) or source.index < loop.carries + loop.sequences:
        return None
    shape = type_of(source).shape
    if len(shape) != 2 or is_from_data(*shape) or not same_shape(shape[1:], type_of(value).shape[1:]):
        return None
    if window and (window.moving not in ((), (0,)) or not same_shape(window.steps, (1, 1))):
        return None
    return _Rows(loop.operands[source.index], window)


def _pays(loop: ten.ScanOp, height: int, width: int, depth: int, rows_of_a_step: int) -> bool:
    rooms = _MOST_ELEMENTS, *(type_of(x).size for x in loop.operands)
    if not any(provably(height * width, "<=", room) for room in rooms):
        return False
    return min(map(hint, (height, width, depth))) >= _SHORTEST_SIDE and hint(
        height * width
    ) <= _MOST_WASTE * hint(loop.length) * (hint(rows_of_a_step) + 1)
