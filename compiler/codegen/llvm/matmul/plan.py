"""How a product is cut up: into tiles that fit the registers, and blocks that fit the caches."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from llvmlite import ir

from tenfold.dialects.kernel import Index
from tenfold.runtime.target import Target

CACHE_LINE = 64

_LONGEST_STRETCH = 384
"""Terms summed in a row. It decides the rounding, so it must not depend on the thread count."""
_STREAMED_STRETCH = 16
"""Rows of the right matrix that are read side by side: a CPU prefetches only so many."""
_MOST_STREAMING_ROWS = 12
_MOST_CACHE_BYTES, _MOST_NESTED_CACHE_BYTES = 1024 << 10, 416 << 10
"""Blocks fill most of the cache, and lie on the stack. So do the locals around a nested product."""
_GOOD_BLOCK_BYTES = 512
"""A block this wide reads the left matrix no faster than a shared cache delivers it."""
_BAND_BYTES = 192
_MOST_PREFETCHING_STRIPS = 64
_MOST_BURST_LINES = 6
_FMAS_IN_FLIGHT = 10
_MOST_TILE_ROWS, _MOST_TILE_VECTORS = 12, 4
_MOST_WINDOW_ROWS = 8
"""Each row of windows takes a register for its pointer."""
_LEAST_TASK_FMAS = 8192
"""Vector multiply-adds that make a task worth handing to another thread: about two microseconds."""
_TASKS_PER_THREAD = 4
_FAR_BYTES = 2048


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
    slopes: tuple[int, int] | None = None
    """If only a triangle of sums is needed: how a number that is negative elsewhere grows on each axis."""

    @property
    def element(self) -> ir.Type:
        if self.dtype.kind == "f":
            return {4: ir.FloatType(), 8: ir.DoubleType()}[self.dtype.itemsize]
        return ir.IntType(8 * self.dtype.itemsize)


@dataclass(frozen=True)
class Prefetch:
    """Tiles fetch the next strip of the left matrix, or block of the right one, in short bursts.

    That is made of runs of adjacent elements, `run_stride` elements apart.
    """

    run_stride: int
    burst_lines: int
    run_bursts: int
    tile_bursts: int


class Side(Enum):
    LEFT = auto()
    RIGHT = auto()


class Packing(Enum):
    """Which matrices are copied into the order in which the tiles read them."""

    EDGE = auto()
    """Only the right one's last panel, if that is not whole: so few rows would not repay more."""
    RIGHT = auto()
    BOTH = auto()
    """The left one too, whose steps lie so far apart that they would evict each other."""


@dataclass(frozen=True)
class Plan:
    """A tile of the result lives in registers. A block of it is whole tiles, and is one thread's work.

    The right matrix is packed `block_depth` x `block_columns` at a time, as panels one tile wide. A strip
    is one row of a block's tiles. A tile sums one `stretch` of the depth, and adds that to the earlier ones.
    """

    product: Product
    packing: Packing
    lanes: int
    tile_rows: int
    tile_vectors: int
    stretch: int
    block_strips: int
    block_panels: int
    block_depth: int
    task_blocks: int
    awaited: Side | None
    """The matrix whose next part the tiles prefetch."""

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
    def adds_stretches(self) -> bool:
        return self.product.depth > self.stretch

    @property
    def is_deep(self) -> bool:
        """Whether the depth takes several passes, between which a block's sums wait in memory."""
        return self.product.depth > self.block_depth

    @property
    def left_strides(self) -> tuple[int, int]:
        """As a tile finds them."""
        return (1, self.tile_rows) if self.packing is Packing.BOTH else self.product.left_strides

    @property
    def band_strips(self) -> int:
        """How many strips of the left matrix are packed together, to use the cache lines that they share."""
        return pieces(_BAND_BYTES, self.tile_rows * self.product.dtype.itemsize)

    @property
    def band_bytes(self) -> int:
        size = self.band_strips * self.tile_rows * self.block_depth * self.product.dtype.itemsize
        return size if self.packing is Packing.BOTH else 0

    @property
    def packed_bytes(self) -> int:
        panels = 1 if self.packing is Packing.EDGE else self.block_panels
        return panels * self.panel_size * self.product.dtype.itemsize

    @property
    def sums_stride(self) -> int:
        """A vector more than the block's width keeps a tile's rows in different sets of the cache."""
        return self.block_columns + self.lanes * (self.block_panels > 2)

    @property
    def strip_bytes(self) -> int:
        return self.tile_rows * self.sums_stride * self.product.dtype.itemsize

    @property
    def sums_bytes(self) -> int:
        return self.strip_bytes * (self.block_strips if self.is_deep else 1)

    @property
    def prefetch(self) -> Prefetch | None:
        depth_stride, column_stride = self.product.right_strides
        tiles = self.block_strips * self.block_panels
        match self.awaited:
            case Side.LEFT:
                stride, runs, length = self.product.left_strides[0], self.tile_rows, self.block_depth
                tiles = pieces(self.block_depth, self.stretch) * self.block_panels
            case Side.RIGHT if column_stride == 1:
                stride, runs, length = depth_stride, self.block_depth, self.block_columns
            case Side.RIGHT:
                stride, runs, length = column_stride, self.block_columns, self.block_depth
            case _:
                return None
        # A run may start anywhere in a line.
        lines = pieces(length * self.product.dtype.itemsize, CACHE_LINE) + 1
        bursts = pieces(lines, _MOST_BURST_LINES)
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


def plan_product(product: Product, target: Target, threads: int, *, is_nested: bool = False) -> Plan:
    """`threads` only guides the cutting: every plan gives the same bits on any number of them."""
    size = product.dtype.itemsize
    lanes = target.vector_bytes // size
    rows, vectors = _tile_shape(product, pieces(product.columns, lanes), target)
    strips, panels = pieces(product.rows, rows), pieces(product.columns, vectors * lanes)
    panel_bytes = vectors * target.vector_bytes
    right_bytes = product.depth * product.columns * size
    cache = min(target.l2_bytes, _MOST_NESTED_CACHE_BYTES if is_nested else _MOST_CACHE_BYTES)

    packing = _packing(product, vectors * lanes, target)
    is_streamed = packing is Packing.EDGE and right_bytes > target.l1_bytes and panels > 1
    stretch = 16 * _evened(pieces(product.depth, 16), _LONGEST_STRETCH // 16)
    stretch = _STREAMED_STRETCH if is_streamed else stretch
    awaited = None if packing is Packing.EDGE else _awaited(product, strips, target)

    packed_bytes = cache // (4 if awaited is Side.RIGHT else 2)
    depth = stretch
    if packing is Packing.RIGHT and awaited is not Side.RIGHT and not product.left_offsets:
        most_depth = packed_bytes // min(panels * panel_bytes, _GOOD_BLOCK_BYTES)
        depth *= _evened(pieces(product.depth, stretch), pieces(most_depth, stretch))
    most_panels = packed_bytes // (min(depth, product.depth) * panel_bytes)
    # A strip's sums should stay in the first cache until the epilogue has had them.
    most_panels = min(most_panels, target.l1_bytes // 2 // (rows * panel_bytes))

    tile_fmas = rows * vectors * product.depth
    worthwhile_tasks = product.batch * strips * panels * tile_fmas // _LEAST_TASK_FMAS
    # A triangle's blocks differ in their work. Streams are best long.
    wanted_tasks = threads * (1 if is_streamed else _TASKS_PER_THREAD * (2 if product.slopes else 1))
    cuts = pieces(1 if threads == 1 else max(1, min(wanted_tasks, worthwhile_tasks)), product.batch)

    # Columns are cut first, because each cut across the rows packs the right matrix once more.
    block_panels = _evened(panels, min(most_panels, pieces(panels, cuts)))
    most_strips = pieces(strips, pieces(cuts, pieces(panels, block_panels)))
    if product.depth > depth:
        most_strips = min(most_strips, cache // 4 // (rows * block_panels * panel_bytes))
    block_strips = _evened(strips, most_strips)

    task_blocks = pieces(_LEAST_TASK_FMAS, block_strips * block_panels * tile_fmas)
    depth = min(depth, 16 * pieces(product.depth, 16))
    return Plan(
        product,
        packing,
        lanes,
        rows,
        vectors,
        stretch,
        block_strips,
        block_panels,
        depth,
        task_blocks,
        awaited,
    )


def _packing(product: Product, tile_columns: int, target: Target) -> Packing:
    size = product.dtype.itemsize
    is_small = product.depth * product.columns * size <= target.l1_bytes // 8
    if product.right_strides[1] == 1 and (product.rows <= _MOST_STREAMING_ROWS or is_small):
        return Packing.EDGE if product.columns >= tile_columns else Packing.RIGHT
    row_stride, depth_stride = product.left_strides
    is_far = row_stride == 1 and abs(depth_stride) * size >= _FAR_BYTES and not product.left_offsets
    return Packing.BOTH if is_far else Packing.RIGHT


def _awaited(product: Product, strips: int, target: Target) -> Side | None:
    """Packing waits for memory for a fair part of the time, if few strips follow. Otherwise the strips do."""
    if product.depth * product.dtype.itemsize * max(product.columns, product.rows) < target.l2_bytes:
        return None
    if strips <= _MOST_PREFETCHING_STRIPS and product.columns >= product.rows and 1 in product.right_strides:
        return Side.RIGHT
    return Side.LEFT if product.left_strides[1] == 1 and not product.left_offsets else None


def _tile_shape(product: Product, vectors: int, target: Target) -> tuple[int, int]:
    """The rows and vectors of the tile that covers the rows x `vectors` soonest."""
    rows, most_rows = product.rows, _MOST_WINDOW_ROWS if product.left_offsets else _MOST_TILE_ROWS

    def cost(shape: tuple[int, int]) -> float:
        height, width = shape
        # A step's multiply-adds, or the wait for the previous step's; loads mostly hide behind them.
        step = max(height * width, _FMAS_IN_FLIGHT) + 0.2 * height + 0.3 * width
        return pieces(rows, height) * pieces(vectors, width) * step

    # Besides the sums: a row of the panel, a broadcast element, and a product where there is no FMA.
    spare = 1 if target.has_fma else 2
    shapes = [
        (height, width)
        for height in range(1, min(rows, most_rows) + 1)
        for width in range(1, _MOST_TILE_VECTORS + 1)
        if (height + 1) * width + spare <= target.vector_registers
    ]
    return min(shapes, key=cost)
