"""Finds strided accesses that can go through a transposed copy on the stack, where they are contiguous."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import Block, SSAValue

from tenfold.codegen.llvm.memory import LINE_BYTES
from tenfold.dialects import kernel
from tenfold.dialects.dtypes import DType
from tenfold.dialects.kernel import Index, LoopOp, Var, buffer_of, extent_of
from tenfold.runtime.target import Target

Access: TypeAlias = kernel.LoadOp | kernel.StoreOp

_LONGEST_ROW = 512
_TALLEST_STRIP_BYTES = 256
_SHORTEST_STRIP_SIDE = 8


def var_of(value: SSAValue) -> Var:
    """A variable under a name that all the ops of a kernel agree on."""
    return Var(id(value), extent_of(value))


def offset_of(op: kernel.IndexedOp) -> Index:
    return op.index.substitute(
        {Var(n, extent_of(x)): Index.of(var_of(x)) for n, x in enumerate(op.variables)}
    )


@dataclass(eq=False)
class Tile:
    """A copy of the memory around `origin`, in which consecutive steps of a vector loop lie side by side."""

    accesses: list[Access]
    origin: Index
    """Where the vector loop's first step begins."""
    stride: int
    """How far each step moves on in the original."""
    length: int
    """How many consecutive elements of the original are copied for each step."""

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
class Strip(Tile):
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


def _accesses(loop: LoopOp) -> list[Access]:
    return [op for op in loop.body.walk() if isinstance(op, kernel.LoadOp | kernel.StoreOp)]


def row_tiles(loop: LoopOp) -> Iterator[Tile]:
    """Where each step of the loop works on a short row of its own, such as a point or a pixel."""
    var = var_of(loop.variable)
    inner_loops = [op for op in loop.body.walk() if isinstance(op, LoopOp)]
    inner = {var_of(each.variable) for each in inner_loops}
    rows: dict[SSAValue, dict[Index | None, list[Access]]] = defaultdict(lambda: defaultdict(list))
    accesses = _accesses(loop)
    strided = {op.buffer for op in accesses if abs(_coefficient(op, loop.variable)) > 1}
    offsets = {op: offset_of(op) for op in accesses if op.buffer in strided}
    within: dict[Access, Index] = {}
    for op, offset in offsets.items():
        inside, start = offset.partition(inner.__contains__)
        within[op] = inside + start.constant
        is_row = (
            abs(offset.coefficient(var)) > 1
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
            for group in [accesses] if is_written else _clusters(accesses, within, abs(stride)):
                low, high = min(within[op].low for op in group), max(within[op].high for op in group)
                if high - low >= _LONGEST_ROW:
                    continue
                tile = Tile(group, start - Index.of(var) * stride + low, stride, high - low + 1)
                stored = [within[op] for op in group if isinstance(op, kernel.StoreOp)]
                is_guarded = any(isinstance(op, kernel.StoreOp) and op.guarded for op in group)
                skips = is_guarded or any(each.operands for each in inner_loops)
                if not is_written or (not skips and _cover(stored, tile.length)):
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
    """Where the loop takes long strides, and a loop around it reads the elements in between."""
    var = var_of(across.variable)
    for load in across.body.ops:
        if not isinstance(load, kernel.LoadOp) or across.operands or across.extent < _SHORTEST_STRIP_SIDE:
            continue
        if abs(stride := _coefficient(load, across.variable)) < _SHORTEST_STRIP_SIDE:
            continue
        offset, itemsize = offset_of(load), buffer_of(load.buffer).dtype.itemsize
        counters = (x for x in load.variables if isinstance(x.owner, Block))
        down = next((x.owner.parent_op() for x in counters if offset.coefficient(var_of(x)) == 1), None)
        if not isinstance(down, LoopOp) or not offset.is_linear:
            continue
        own = (down.variable, across.variable)
        if down.operands or any(down.is_ancestor(x.owner) for x in load.operands if x not in own):
            continue
        if any(isinstance(op, kernel.StoreOp) and op.buffer is load.buffer for op in _accesses(down)):
            continue
        fitting = target.l2_bytes // 4 // (_pitch(across.extent, itemsize) * itemsize)
        height = min(fitting, _TALLEST_STRIP_BYTES // itemsize, down.extent)
        if height >= _SHORTEST_STRIP_SIDE:
            origin = offset - Index.of(var) * stride - Index.of(var_of(down.variable))
            yield Strip([load], origin, stride, 1 << height.bit_length() - 1, down, across)
