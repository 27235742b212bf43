"""GEMM tiling: gives each matrix product a microkernel for the registers, and packed blocks for the caches.

    kernel.matmul ... %sum = %a[...] * %b[...] {
    ->  kernel.matmul ... lanes=8 microkernel=[6, 2, 256] block=[43, 16, 256] prefetch="left" {

The loops that these parameters stand for are those of Goto and van de Geijn, "Anatomy of high-performance
matrix multiplication", 2008. In their terms `microkernel` holds MR, NR and KC, and `block` holds MC and NC.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import is_symbolic, pieces, possibly
from tenfold.passes.cpu.matmul.plan import Blocking, Packing, Product, Side
from tenfold.passes.manager import TargetPass
from tenfold.runtime.target import Target

_LONGEST_SUM = 384
"""Terms summed in a row. It decides the rounding, so it must not depend on the thread count."""
_STREAMED_SUM = 16
"""Rows of the right matrix that are read side by side: a CPU prefetches only so many."""
_MOST_STREAMING_ROWS = 12
_MOST_UNALIGNED_ROWS = 256
"""A right matrix that is one panel gains only alignment from packing."""
_FAR_BYTES = 2048
_MOST_CACHE_BYTES, _MOST_NESTED_CACHE_BYTES = 1024 << 10, 416 << 10
"""Blocks fill most of the cache, and lie on the stack. So do the locals around a nested product."""
_GOOD_BLOCK_BYTES = 512
"""A block this wide reads the left matrix no faster than a shared cache delivers it."""
_MOST_PREFETCHING_STRIPS = 64
_LONG_ROW_BYTES = 512
_FMAS_IN_FLIGHT = 10
_MOST_TILE_ROWS, _MOST_TILE_VECTORS = 8, 4
"""More rows would run out of registers for their addresses and broadcasts."""
_LEAST_TASK_FMAS = 8192
"""Vector multiply-adds that make a task worth handing to another thread: about two microseconds."""
_EXTRA_ROWS = 24
_EXTRA_BYTES = {Packing.EDGE: 1024, Packing.RIGHT: 16, Packing.BOTH: 128}
"""What fetching a block's operands costs: as if it had so many more rows, and were so much wider."""


@dataclass(frozen=True)
class TileMatmuls(TargetPass):
    name = "tile-matmuls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for matmul in op.walk():
            if isinstance(matmul, kernel.MatmulOp) and not matmul.microkernel:
                plan_product(Product.of(matmul), self.target, is_nested=_is_in_chain(matmul)).annotate(matmul)


def _is_in_chain(op: kernel.MatmulOp) -> bool:
    assert op.parent is not None
    return isinstance(op.parent_op(), kernel.LoopOp) or any(
        isinstance(x, kernel.LocalOp) for x in op.parent.ops
    )


def plan_product(product: Product, target: Target, *, is_nested: bool = False) -> Blocking:
    """The target's threads only guide the cutting: every plan gives the same bits on any number of them."""
    actual, product = product, product.hinted
    # In a chain the threads share the slabs, so each product stays on the thread of its own.
    threads = 1 if is_nested else target.threads
    size = product.dtype.itemsize
    lanes = target.vector_bytes // size
    rows, vectors = _tile_shape(product.rows, pieces(product.columns, lanes), target)
    strips, panels = pieces(product.rows, rows), pieces(product.columns, vectors * lanes)
    panel_bytes = vectors * target.vector_bytes
    cache = min(target.l2_bytes, _MOST_NESTED_CACHE_BYTES if is_nested else _MOST_CACHE_BYTES)

    packing = _packing(product, vectors * lanes, target)
    if packing is Packing.BOTH and possibly(actual.rows, "<", rows):
        packing = Packing.RIGHT
    awaited = None if packing is Packing.EDGE else _awaited(product, strips, target)
    packed_bytes = cache // (4 if awaited is Side.RIGHT else 2)
    depth = sum_depth = 16 * _evened(pieces(product.depth, 16), _LONGEST_SUM // 16)
    if packing is Packing.EDGE and panels > 1 and product.depth * product.columns * size > target.l1_bytes:
        depth = sum_depth = _STREAMED_SUM
    elif packing is Packing.RIGHT and awaited is not Side.RIGHT and not product.left_offsets:
        most_depth = packed_bytes // min(panels * panel_bytes, _GOOD_BLOCK_BYTES)
        depth = 16 * pieces(product.depth, 16)
        if depth > most_depth:
            depth = sum_depth * _evened(pieces(product.depth, sum_depth), most_depth // sum_depth)

    # A strip's sums should stay in the first cache until the epilogue has had them.
    most_panels = min(packed_bytes // depth, target.l1_bytes // 2 // rows) // panel_bytes
    widest = Blocking(
        product,
        packing,
        awaited,
        lanes,
        rows,
        vectors,
        sum_depth,
        depth,
        strips,
        _evened(panels, most_panels),
    )
    threads = max(1, min(threads, math.prod(widest.grid) * widest.block_fmas // _LEAST_TASK_FMAS))
    best = min(_cuts(widest, threads, cache // 4), key=lambda plan: _duration(plan, threads))
    if is_symbolic(actual.depth):
        # However shallow it is now, the sums of a block must be able to wait on the stack.
        best = replace(best, block_strips=min(best.block_strips, max(1, cache // 4 // best.strip_bytes)))
    return replace(
        best,
        task_blocks=math.prod(replace(best, product=actual).grid)
        if is_nested
        else pieces(_LEAST_TASK_FMAS, best.block_fmas),
    )


def _cuts(widest: Blocking, threads: int, sums_bytes: int) -> Iterator[Blocking]:
    """Plans with blocks no larger than those of `widest`, and as many as might suit the threads."""
    product, strips = widest.product, widest.block_strips
    panels = pieces(product.columns, widest.tile_columns)
    for width in sorted({_evened(panels, n) for n in range(1, widest.block_panels + 1)}, reverse=True):
        plan = replace(widest, block_panels=width)
        blocks = math.prod(plan.grid)
        fewest = pieces(strips, max(1, sums_bytes // plan.strip_bytes)) if plan.is_deep else 1
        even = threads // math.gcd(threads, blocks)
        for cuts in sorted(
            {1, even * pieces(fewest, even), *(pieces(n * threads, blocks) for n in (1, 2, 4))}
        ):
            yield replace(plan, block_strips=pieces(strips, max(cuts, fewest)))


def _duration(plan: Blocking, threads: int) -> float:
    """In multiply-adds of the slowest thread, for each step of the depth."""
    # The last block to finish leaves threads idle, above all where a triangle makes the blocks differ.
    idle = 0 if threads == 1 else 0.5 if plan.product.slopes else 0.1
    product, (_, down, across) = plan.product, plan.grid
    rows = pieces(product.rows, plan.tile_rows) * plan.tile_rows / down + _EXTRA_ROWS
    columns = product.columns / across + _EXTRA_BYTES[plan.packing] / product.dtype.itemsize
    rounds = pieces(math.prod(plan.grid), threads) + idle
    # No thread finishes before the largest block.
    return max(rounds * rows * columns, plan.block_rows * plan.block_columns)


def _evened(extent: int, most: int) -> int:
    """The size of the fewest, most equal pieces of at most `most`."""
    return pieces(extent, pieces(extent, max(most, 1)))


def _packing(product: Product, tile_columns: int, target: Target) -> Packing:
    size = product.dtype.itemsize
    is_small = product.depth * product.columns * size <= target.l1_bytes // 8
    is_panel = (
        product.right_strides[0] == product.columns == tile_columns and product.rows <= _MOST_UNALIGNED_ROWS
    )
    if product.right_strides[1] == 1 and (product.rows <= _MOST_STREAMING_ROWS or is_small or is_panel):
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
    # The hardware keeps up with short rows by itself.
    has_long_rows = product.left_strides[1] == 1 and product.depth * product.dtype.itemsize >= _LONG_ROW_BYTES
    return Side.LEFT if has_long_rows and not product.left_offsets else None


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
