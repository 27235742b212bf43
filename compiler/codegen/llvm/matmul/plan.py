"""How a product is cut up: into tiles that fit the registers, and blocks that fit the caches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from tenfold.dialects.kernel import Index
from tenfold.runtime.target import Target

CACHE_LINE = 64

_MOST_DEPTH = 384
"""Terms summed in a row. It alone decides the rounding, so it must not depend on the thread count."""
_PACKED_VECTORS = 4096
"""The packed block's size, in vectors, because CPUs with wider vectors have the larger L2 caches."""
_SUMS_BYTES = 512 << 10
_CACHED_BYTES = 1536 << 10
"""A right matrix smaller than this is likely to be in a cache, where prefetching only costs."""
_MOST_PREFETCHING_STRIPS = 64
_MOST_BURST_LINES = 5
_FMAS_IN_FLIGHT = 10
_MOST_TILE_ROWS, _MOST_TILE_VECTORS = 12, 4
_LEAST_TASK_FMAS = 8192
"""Vector multiply-adds that make a task worth handing to another thread: about two microseconds."""
_TASKS_PER_THREAD = 4


@dataclass(frozen=True)
class Product:
    """`batch` products of a `rows` x `depth` matrix and a `depth` x `columns` one. No extent is zero."""

    dtype: np.dtype[Any]
    batch: int
    rows: int
    columns: int
    depth: int
    left_strides: tuple[int, int]
    """Along the rows and the depth, in elements."""
    right_strides: tuple[int, int]
    """Along the depth and the columns, in elements."""
    left_offsets: tuple[Index, Index] | None = None
    """Where the left matrix has no strides: the offset of a row and that of a step, each of one variable."""

    @property
    def element(self) -> ir.Type:
        if self.dtype.kind == "f":
            return {4: ir.FloatType(), 8: ir.DoubleType()}[self.dtype.itemsize]
        return ir.IntType(8 * self.dtype.itemsize)


@dataclass(frozen=True)
class Prefetch:
    """The tiles of one pass fetch the next block of the right matrix between them, in short bursts.

    The block is made of runs of adjacent elements, `run_stride` elements apart.
    """

    run_stride: int
    burst_lines: int
    run_bursts: int
    tile_bursts: int


@dataclass(frozen=True)
class Plan:
    """A tile of the result lives in registers. A block of it is whole tiles, and is one thread's work.

    The right matrix is packed `block_depth` x `block_columns` at a time, as panels one tile wide. A strip
    is one row of a block's tiles.
    """

    product: Product
    lanes: int
    tile_rows: int
    tile_vectors: int
    block_strips: int
    block_panels: int
    block_depth: int
    task_blocks: int

    @property
    def vector(self) -> ir.VectorType:
        return ir.VectorType(self.product.element, self.lanes)

    @property
    def tile_columns(self) -> int:
        return self.tile_vectors * self.lanes

    @property
    def block_rows(self) -> int:
        return self.block_strips * self.tile_rows

    @property
    def block_columns(self) -> int:
        return self.block_panels * self.tile_columns

    @property
    def panel_size(self) -> int:
        return self.block_depth * self.tile_columns

    @property
    def is_deep(self) -> bool:
        """Whether the depth takes several passes, between which a block's sums wait in memory."""
        return self.product.depth > self.block_depth

    @property
    def packed_bytes(self) -> int:
        return self.block_depth * self.block_columns * self.product.dtype.itemsize

    @property
    def strip_bytes(self) -> int:
        return self.tile_rows * self.block_columns * self.product.dtype.itemsize

    @property
    def sums_bytes(self) -> int:
        return self.strip_bytes * (self.block_strips if self.is_deep else 1)

    @property
    def prefetch(self) -> Prefetch | None:
        """Set where packing would otherwise wait for memory for a fair part of the time."""
        product, size = self.product, self.product.dtype.itemsize
        if (
            self.block_strips > _MOST_PREFETCHING_STRIPS
            or product.depth * product.columns * size < _CACHED_BYTES
        ):
            return None
        match product.right_strides:
            case stride, 1:
                runs, length = self.block_depth, self.block_columns
            case 1, stride:
                runs, length = self.block_columns, self.block_depth
            case _:
                return None
        lines = pieces(length * size, CACHE_LINE) + 1  # A run may start anywhere in a line.
        bursts = pieces(lines, _MOST_BURST_LINES)
        tiles = self.block_strips * self.block_panels
        return Prefetch(stride, pieces(lines, bursts), bursts, pieces(runs * bursts, tiles))

    @property
    def grid(self) -> tuple[int, int, int]:
        """The number of blocks along the batch, the rows and the columns."""
        product = self.product
        return (
            product.batch,
            pieces(product.rows, self.block_rows),
            pieces(product.columns, self.block_columns),
        )


def pieces(extent: int, size: int) -> int:
    return -(-extent // size)


def _evened(extent: int, most: int) -> int:
    """The size of the fewest, most equal pieces of at most `most`."""
    return pieces(extent, pieces(extent, max(most, 1)))


def plan_product(product: Product, target: Target, threads: int) -> Plan:
    """`threads` only guides the cutting: every plan gives the same bits on any number of them."""
    size = product.dtype.itemsize
    lanes = target.vector_bytes // size
    rows, vectors = _tile_shape(product.rows, pieces(product.columns, lanes), target)
    strips, panels = pieces(product.rows, rows), pieces(product.columns, vectors * lanes)
    depth = 16 * _evened(pieces(product.depth, 16), _MOST_DEPTH // 16)

    tile_fmas = rows * vectors * product.depth
    worthwhile_tasks = product.batch * strips * panels * tile_fmas // _LEAST_TASK_FMAS
    tasks = 1 if threads == 1 else max(1, min(threads * _TASKS_PER_THREAD, worthwhile_tasks))
    cuts = pieces(tasks, product.batch)

    # Columns are cut first, because each cut across the rows packs the right matrix once more.
    block_panels = _evened(panels, min(_PACKED_VECTORS // (depth * vectors), pieces(panels, cuts)))
    most_strips = pieces(strips, pieces(cuts, pieces(panels, block_panels)))
    if product.depth > depth:
        most_strips = min(most_strips, _SUMS_BYTES // (rows * block_panels * vectors * target.vector_bytes))
    block_strips = _evened(strips, most_strips)

    task_blocks = pieces(_LEAST_TASK_FMAS, block_strips * block_panels * tile_fmas)
    return Plan(product, lanes, rows, vectors, block_strips, block_panels, depth, task_blocks)


def _tile_shape(rows: int, vectors: int, target: Target) -> tuple[int, int]:
    """The rows and vectors of the tile that covers `rows` x `vectors` soonest."""

    def cost(shape: tuple[int, int]) -> float:
        height, width = shape
        # A step's multiply-adds, or the wait for the previous step's; loads mostly hide behind them.
        step = max(height * width, _FMAS_IN_FLIGHT) + 0.2 * height + 0.3 * width
        return pieces(rows, height) * pieces(vectors, width) * step

    # Besides the sums: a row of the panel, a broadcast element, and a product where there is no FMA.
    spare = 1 if target.has_fma else 2
    shapes = [
        (height, width)
        for height in range(1, min(rows, _MOST_TILE_ROWS) + 1)
        for width in range(1, _MOST_TILE_VECTORS + 1)
        if (height + 1) * width + spare <= target.vector_registers
    ]
    return min(shapes, key=cost)
