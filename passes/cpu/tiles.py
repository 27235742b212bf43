"""Finds strided accesses that can go through a transposed copy on the stack, where they are contiguous."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.ir import Block, SSAValue
from xdsl.utils.exceptions import PassFailedException

from tenfold.dialects import kernel
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import hint, is_symbolic, lowest
from tenfold.dialects.dtypes import DType
from tenfold.dialects.kernel import LoopOp, buffer_of, extent_of
from tenfold.dialects.kernel.memory import offset_of, var_of
from tenfold.passes.cpu.accesses import LINE_BYTES, Access, accesses_in
from tenfold.runtime.target import Target

_LARGEST_BLOCK = 16
_LONGEST_ROW = 512
_TALLEST_STRIP_BYTES = 256
_SHORTEST_STRIP_SIDE = 8


class Transposition(NamedTuple):
    """`destination[column, row] = source[row, column]`. The pitches count elements from row to row."""

    itemsize: int
    rows: int
    columns: int
    source_pitch: int
    destination_pitch: int

    def cost(self, target: Target) -> float:
        if self.is_one_shuffle:
            registers = math.ceil(self.rows * self.columns * self.itemsize / target.vector_bytes)
            return registers * (1 + min(self.rows, self.columns) / 2)
        side = self.side(target)
        blocks = math.ceil(self.rows / side) * math.ceil(hint(self.columns) / side)
        return blocks * (side * (2 + math.log2(side) * 3 / 4) + 4)

    @property
    def is_one_shuffle(self) -> bool:
        if is_symbolic(self.columns):
            return False
        is_dense = (self.source_pitch, self.destination_pitch) == (self.columns, self.rows)
        short, long = sorted((self.rows, self.columns))
        return (
            is_dense and short <= (8 if self.itemsize >= 4 else 4) and long <= 128 and long.bit_count() == 1
        )

    def side(self, target: Target) -> int:
        # A symbolic length may be little more than half its hint.
        columns = max(hint(self.columns) // 2, 1) if is_symbolic(self.columns) else self.columns
        most = min(self.rows, columns, target.vector_bytes // self.itemsize, _LARGEST_BLOCK)
        return 1 << most.bit_length() - 1


@dataclass(eq=False)
class StagingTile:
    """A copy of the memory around `origin`, in which consecutive steps of a vector loop lie side by side."""

    accesses: list[Access]
    origin: Index
    """Where the vector loop's first step begins."""
    stride: int
    """How far each step moves on in the original."""
    length: int
    """How many consecutive elements of the original are copied for each step."""

    @property
    def room(self) -> int:
        """The greatest length that the tile holds. A longer symbolic one goes without the tile."""
        return min(4 * hint(self.length), _LONGEST_ROW) if is_symbolic(self.length) else self.length

    @property
    def buffer(self) -> SSAValue:
        return self.accesses[0].buffer

    @property
    def dtype(self) -> DType:
        return buffer_of(self.buffer).dtype

    @property
    def is_read(self) -> bool:
        return any(isinstance(op, kernel.LoadOp) for op in self.accesses)

    @property
    def is_written(self) -> bool:
        return any(isinstance(op, kernel.StoreOp) for op in self.accesses)


@dataclass(eq=False)
class Strip(StagingTile):
    """For a transposed operand: all that the loop `across` reads during `length` steps of the loop `down`."""

    down: LoopOp
    across: LoopOp

    @property
    def pitch(self) -> int:
        """An odd number of cache lines, so that the rows do not compete for one set of the cache."""
        return _pitch(self.across.extent, self.dtype.itemsize)


def _pitch(extent: int, itemsize: int) -> int:
    return (math.ceil(extent * itemsize / LINE_BYTES) | 1) * LINE_BYTES // itemsize


def _coefficient(op: Access, variable: SSAValue) -> int:
    return sum(
        op.index.coefficient(Var(n, extent_of(x))) for n, x in enumerate(op.variables) if x is variable
    )


def row_tiles(loop: LoopOp) -> Iterator[StagingTile]:
    """Where each step of the loop works on a short row of its own, such as a point or a pixel."""
    var = var_of(loop.variable)
    inner_loops = [op for op in loop.body.walk() if isinstance(op, LoopOp)]
    inner = {var_of(each.variable) for each in inner_loops}
    rows: dict[SSAValue, dict[Index | None, list[Access]]] = defaultdict(lambda: defaultdict(list))
    accesses = accesses_in(loop)
    strided = {op.buffer for op in accesses if abs(hint(_coefficient(op, loop.variable))) > 1}
    offsets = {op: offset_of(op) for op in accesses if op.buffer in strided}
    within: dict[Access, Index] = {}
    for op, offset in offsets.items():
        inside, start = offset.partition(inner.__contains__)
        within[op] = inside + start.constant
        is_row = (
            abs(hint(offset.coefficient(var))) > 1
            and all(d.numerator.variables.isdisjoint({var, *inner}) for d in offset.divisions())
            and not any(loop.is_ancestor(x.owner) for x in op.variables if not isinstance(x.owner, Block))
        )
        rows[op.buffer][start - start.constant if is_row else None].append(op)

    for buffer, by_start in rows.items():
        is_written = any(isinstance(op, kernel.StoreOp) for each in by_start.values() for op in each)
        if loop.is_ancestor(buffer.owner) or (is_written and len(by_start) > 1):
            continue
        for start, accesses in ((key, each) for key, each in by_start.items() if key is not None):
            stride = start.coefficient(var)
            if is_symbolic(stride, *(end for op in accesses for end in within[op].interval)):
                spans = {within[op].interval for op in accesses}
                (low, high), *others = spans
                if (
                    not (is_written or others)
                    and is_symbolic(loop.extent)
                    and hint(high - low) < _LONGEST_ROW
                ):
                    yield StagingTile(accesses, start - Index.of(var) * stride + low, stride, high - low + 1)
                continue
            for group in [accesses] if is_written else _clusters(accesses, within, abs(stride)):
                low, high = min(within[op].low for op in group), max(within[op].high for op in group)
                if high - low >= _LONGEST_ROW:
                    continue
                tile = StagingTile(group, start - Index.of(var) * stride + low, stride, high - low + 1)
                stored = [within[op] for op in group if isinstance(op, kernel.StoreOp)]
                is_guarded = any(isinstance(op, kernel.StoreOp) and op.guarded for op in group)
                if not is_written or (
                    not is_guarded
                    and not any(is_symbolic(x.extent) for each in stored for x in each.variables)
                    and _cover(stored, tile.length)
                ):
                    yield tile


def _clusters(loads: list[Access], within: dict[Access, Index], stride: int) -> list[list[Access]]:
    """Loads that lie far apart, as a stencil's rows do, get separate tiles."""
    clusters: list[list[Access]] = []
    end = -math.inf
    for load in sorted(loads, key=lambda op: within[op].low):
        if within[load].low > end + stride:
            clusters.append([])
        clusters[-1].append(load)
        end = max(end, within[load].high)
    return clusters


def _cover(offsets: list[Index], length: int) -> bool:
    """Whether the offsets take every one of `length` values."""
    taken: set[int] = set()
    for offset in offsets:
        values = {offset.constant}
        for var in offset.variables:
            values = {
                value + step * offset.coefficient(var) for value in values for step in range(var.extent)
            }
        taken |= values
    return len(taken) == length


def strips(across: LoopOp, target: Target) -> Iterator[Strip]:
    """Those that are worth trying, as tall as the cache allows."""
    if is_symbolic(across.extent) or across.extent < _SHORTEST_STRIP_SIDE:
        return
    for load in across.body.ops:
        if isinstance(load, kernel.LoadOp) and (strip := _strip_for(load, across, 1)):
            itemsize = strip.dtype.itemsize
            fitting = target.l2_bytes // 4 // (strip.pitch * itemsize)
            height = min(fitting, _TALLEST_STRIP_BYTES // itemsize, lowest(strip.down.extent))
            if height >= _SHORTEST_STRIP_SIDE:
                yield replace(strip, length=1 << height.bit_length() - 1)


def _strip_for(load: Access, across: LoopOp, height: int) -> Strip | None:
    """Where the loop takes long strides, and a loop around it reads the elements in between."""
    if is_symbolic(stride := _coefficient(load, across.variable)) or abs(stride) < _SHORTEST_STRIP_SIDE:
        return None
    offset = offset_of(load)
    counters = (x for x in load.variables if isinstance(x.owner, Block))
    down = next((x.owner.parent_op() for x in counters if offset.coefficient(var_of(x)) == 1), None)
    if not isinstance(down, LoopOp) or not offset.is_linear or kernel.has_control_flow(down):
        return None
    own = (down.variable, across.variable)
    if any(down.is_ancestor(x.owner) for x in load.operands if x not in own):
        return None
    if any(isinstance(op, kernel.StoreOp) and op.buffer is load.buffer for op in accesses_in(down)):
        return None
    origin = offset - Index.of(var_of(across.variable)) * stride - Index.of(var_of(down.variable))
    return Strip([load], origin, stride, height, down, across)


def scheduled_tiles(function: kernel.KernelOp) -> dict[LoopOp, list[StagingTile]]:
    """For each loop, the tiles that its steps fill, as the parameters `row_tiles` and `strips` name them."""
    found: dict[LoopOp, list[StagingTile]] = {}
    for loop in function.walk():
        if isinstance(loop, kernel.ParallelOp) and (loop.row_tiles or loop.strips):
            accesses = accesses_in(loop)
            rows = {tuple(map(accesses.index, tile.accesses)): tile for tile in row_tiles(loop)}
            tiles = [_strip_for(accesses[n], loop, height) for n, height in loop.strips if n < len(accesses)]
            chosen = [tile for tile in (*tiles, *map(rows.get, loop.row_tiles)) if tile is not None]
            if len(chosen) < len(loop.strips + loop.row_tiles):
                raise PassFailedException(f"@{function.symbol} names accesses that cannot form a tile")
            for tile in chosen:
                found.setdefault(tile.down if isinstance(tile, Strip) else loop, []).append(tile)
    return found
