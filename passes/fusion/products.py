"""Where a contraction reads its operands."""

from tenfold.dialects import ten
from tenfold.dialects.types import type_of
from tenfold.passes.contractions import MANY_AXES, SHORTEST_SIDE, fills_tiles, geometry
from tenfold.passes.fusion.sketches import Indices

__all__ = ["MANY_AXES", "SHORTEST_SIDE", "fills_tiles", "geometry", "operand_indices"]


def operand_indices(op: ten.ContractOp, side: int, batch: Indices, free: Indices, depth: Indices) -> Indices:
    ndim = type_of(op.operands[side]).ndim
    axes = [pair[side] for pair in op.batch + op.over] + list(op.free_axes(ndim, side, op.batch + op.over))
    placed = dict(zip(axes, batch + depth + free, strict=True))
    return tuple(placed[axis] for axis in range(ndim))
