"""How a product is cut up: into tiles that fit the registers, and blocks that fit the caches."""

from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any

import numpy as np

from tenfold.dialects import kernel
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import hint, is_symbolic, pieces, possibly
from tenfold.dialects.kernel import buffer_of
from tenfold.passes.cpu.matmul.triangles import needed_sums

CACHE_LINE = 64

_BAND_BYTES = 192
_MOST_BURST_LINES = 6


@dataclass(frozen=True)
class Product:
    """`batch` products of a `rows` x `depth` matrix and a `depth` x `columns` one.

    Only a symbolic extent may be zero.
    """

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
    guard: int | None = None
    """The matrix, 0 for the left one, whose zeros give zero even against inf and NaN."""

    @classmethod
    def of(cls, op: kernel.MatmulOp) -> "Product":
        batch, row, column, depth = op.variables
        needed = needed_sums(op, [*op.body.args[:4], *op.outer])
        return cls(
            buffer_of(op.operands[0]).dtype,
            batch.extent,
            row.extent,
            column.extent,
            depth.extent,
            (op.left.coefficient(row), op.left.coefficient(depth)),
            (op.right.coefficient(depth), op.right.coefficient(column)),
            _uneven_offsets(op.left, row, depth),
            (needed.coefficient(row), needed.coefficient(column)) if needed else None,
            op.guard,
        )

    @property
    def hinted(self) -> "Product":
        """The one that the plan is made for."""
        names = "batch", "rows", "columns", "depth"
        sizes: dict[str, Any] = {name: max(hint(getattr(self, name)), 1) for name in names}
        left, right = ((_stride_hint(a), _stride_hint(b)) for a, b in (self.left_strides, self.right_strides))
        return replace(self, **sizes, left_strides=left, right_strides=right)


@dataclass(frozen=True)
class Prefetch:
    """Tiles fetch the next strip of the left matrix, or block of the right one, in short bursts.

    That is made of runs of adjacent elements, `run_stride` elements apart.
    """

    run_stride: int
    burst_lines: int
    run_bursts: int
    tile_bursts: int


class Side(StrEnum):
    LEFT = auto()
    RIGHT = auto()


class Packing(StrEnum):
    """Which matrices are copied into the order in which the tiles read them."""

    EDGE = auto()
    """Only the right one's last panel, if that is not whole: so few rows would not repay more."""
    RIGHT = auto()
    BOTH = auto()
    """The left one too, whose steps lie so far apart that they would evict each other."""


@dataclass(frozen=True)
class Blocking:
    """A tile of the result lives in registers. A block of it is whole tiles, and is one thread's work.

    The right matrix is packed `block_depth` x `block_columns` at a time, as panels one tile wide. A strip
    is one row of a block's tiles. A tile sums `sum_depth` steps at a time, and adds up those partial sums.
    """

    product: Product
    packing: Packing
    awaited: Side | None
    """The matrix whose next part the tiles prefetch."""
    lanes: int
    tile_rows: int
    tile_vectors: int
    sum_depth: int
    block_depth: int
    block_strips: int
    block_panels: int
    task_blocks: int = 1

    @classmethod
    def of(cls, op: kernel.MatmulOp) -> "Blocking":
        """The plan that the op's parameters state."""
        (rows, vectors, sum_depth), (strips, panels, depth) = op.microkernel, op.block
        how = Packing(op.pack), Side(op.prefetch) if op.prefetch else None
        return cls(Product.of(op), *how, op.lanes, rows, vectors, sum_depth, depth, strips, panels, op.chunk)

    def annotate(self, op: kernel.MatmulOp) -> None:
        op.lanes, op.microkernel = self.lanes, (self.tile_rows, self.tile_vectors, self.sum_depth)
        op.block, op.chunk = (self.block_strips, self.block_panels, self.block_depth), self.task_blocks
        op.pack, op.prefetch = self.packing.value, self.awaited.value if self.awaited else None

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
    def block_fmas(self) -> int:
        return self.block_rows * self.block_panels * self.tile_vectors * self.product.depth

    @property
    def panel_size(self) -> int:
        return self.block_depth * self.tile_columns

    @property
    def adds_partial_sums(self) -> bool:
        return is_symbolic(self.product.depth) or self.product.depth > self.sum_depth

    @property
    def is_deep(self) -> bool:
        """Whether the depth takes several passes, between which a block's sums wait in memory."""
        return possibly(self.product.depth, ">", self.block_depth)

    @property
    def may_lack_rows(self) -> bool:
        """Whether there may be fewer than one tile has. It then repeats the last."""
        return possibly(self.product.rows, "<", self.tile_rows)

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
                tiles = pieces(self.block_depth, self.sum_depth) * self.block_panels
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


def _stride_hint(stride: int) -> int:
    """A plan may rely on a stride of 1."""
    return 2 if is_symbolic(stride) and hint(stride) == 1 else hint(stride)


def _uneven_offsets(offset: Index, row: Var, depth: Var) -> tuple[Index, Index] | None:
    """The offset's terms in each of the two variables, counted from the corner, unless they are linear."""
    terms = [offset.partition(var.__eq__)[0] for var in (row, depth)]
    of_row, of_step = (each - each.evaluate(lambda _: 0) for each in terms)
    return None if (of_row + of_step).is_linear else (of_row, of_step)
