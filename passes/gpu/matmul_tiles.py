"""The cost model for matrix products: their tiles, the order of those, and the parts of a long sum."""

from typing import NamedTuple

from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import hint, possibly
from tenfold.dialects.gpu.ops import (
    SMALLEST_MATMUL_BLOCK,
    MatmulTile,
    tile_counts,
)
from tenfold.dialects.kernel import buffer_of
from tenfold.dialects.kernel.loops import power_of_two_above


class MatmulShape(NamedTuple):
    """Of a symbolic size it has the hint."""

    batch: int
    rows: int
    columns: int
    depth: int
    itemsize: int

    @classmethod
    def of(cls, product: kernel.MatmulOp) -> "MatmulShape":
        batch, rows, columns, depth = (hint(var.extent) for var in product.variables)
        return cls(batch, rows, columns, depth, buffer_of(product.operands[0]).dtype.itemsize)

    def programs(self, tile: MatmulTile) -> int:
        return self.batch * -(-self.rows // tile[0]) * -(-self.columns // tile[1])


class Candidate(NamedTuple):
    tile: MatmulTile
    warps: int
    stages: int


# Largest first. Each fits the 99 KiB of shared memory that every GPU since Ampere offers.
_FOR_16_BITS = (
    Candidate((128, 128, 64), 8, 3),
    Candidate((64, 128, 32), 4, 4),
    Candidate((64, 64, 32), 4, 4),
    Candidate((32, 32, 64), 2, 4),
)
_FOR_TF32 = Candidate((128, 128, 32), 8, 3), Candidate((64, 64, 32), 4, 3), Candidate((32, 32, 32), 2, 3)
_FOR_FLOAT32 = Candidate((128, 64, 16), 8, 3), Candidate((64, 64, 16), 4, 3), Candidate((32, 32, 16), 2, 3)
_FOR_FLOAT64 = Candidate((64, 64, 16), 8, 3), Candidate((32, 32, 16), 4, 3)
_TALLEST_GROUP = 8
_LONGEST_PLAIN_SUM, _SUM_DEPTH = 2048, 256


def candidates(shape: MatmulShape, programs: int, *, tf32: bool) -> list[Candidate]:
    """The best guess first: the largest tiles of which there are at least half as many as `programs`."""
    tables = {2: _FOR_16_BITS, 4: _FOR_TF32 if tf32 else _FOR_FLOAT32, 8: _FOR_FLOAT64}
    sides = shape.rows, shape.columns, shape.depth
    limits = [max(SMALLEST_MATMUL_BLOCK, power_of_two_above(side)) for side in sides]
    fitted = {}
    for each in tables[shape.itemsize]:
        rows, columns, depth = map(min, each.tile, limits)
        warps = max(1, min(each.warps, rows * columns // 256))
        fitted[rows, columns, depth] = Candidate((rows, columns, depth), warps, each.stages)
    *larger, smallest = fitted.values()
    best = next((each for each in larger if 2 * shape.programs(each.tile) >= programs), smallest)
    return [best, *(each for each in fitted.values() if each != best)]


def group(product: kernel.MatmulOp, tile: MatmulTile) -> int:
    down = tile_counts(product, tile)[1]
    return next(height for height in range(_TALLEST_GROUP, 0, -1) if down % height == 0)


def sum_depth(product: kernel.MatmulOp) -> int | None:
    """The float32 sum of 16-bit operands has bits to spare, and needs none."""
    is_long = possibly(product.variables[3].extent, ">", _LONGEST_PLAIN_SUM)
    return _SUM_DEPTH if is_long and MatmulShape.of(product).itemsize > 2 else None
