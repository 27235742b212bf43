"""The arithmetic and the memory traffic of a kernel, counted from its IR."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.dtypes import DType, kind
from tenfold.dialects.kernel import IndexType, buffer_of
from tenfold.dialects.ten.costs import cost
from tenfold.dialects.types import type_of


class Counts(NamedTuple):
    """Of one launch."""

    operations: int
    """In additions: a multiply-add is two, and a division or an `exp` counts as `costs.cost` rates it."""
    bytes_read: int
    bytes_written: int
    """The least that the kernel can move: each element once. Locals stay in cache, and are free."""
    footprint: int
    """The bytes that it touches at all."""
    dtype: DType
    """float64 if most of the arithmetic is on 8-byte numbers, or else float32."""

    @property
    def bytes(self) -> int:
        return self.bytes_read + self.bytes_written

    @property
    def intensity(self) -> float:
        return self.operations / max(self.bytes, 1)


def count(function: kernel.KernelOp) -> Counts:
    work: Counter[DType] = Counter()
    reads: Counter[SSAValue] = Counter()
    writes: Counter[SSAValue] = Counter()
    for op, times in _executions(function.body, 1):
        match op:
            case kernel.LoadOp():
                reads[op.operands[0]] += times
            case kernel.StoreOp():
                writes[op.operands[0]] += times
            case kernel.LoopOp():
                for term in op.terms:
                    work[type_of(term).dtype] += _times_inside(op, times)
            case kernel.MatmulOp():
                batch, rows, columns, depth = (variable.extent for variable in op.variables)
                work[buffer_of(op.operands[0]).dtype] += 2 * times * batch * rows * columns * depth
                reads[op.operands[0]] += times * batch * rows * depth
                reads[op.operands[1]] += times * batch * depth * columns
            case ten.ElementwiseOp():
                dtype = type_of(op.operands[-1]).dtype
                work[dtype] += times * cost(op.function, dtype)

    def traffic(accesses: Counter[SSAValue]) -> int:
        buffers = ((buffer_of(x), accesses[x]) for x in function.body.args)
        return sum(min(buffer.size, times) * buffer.dtype.itemsize for buffer, times in buffers)

    wide = sum(n for dtype, n in work.items() if dtype.itemsize == (16 if kind(dtype) == "c" else 8))
    dtype = np.dtype(np.float64 if 2 * wide > work.total() else np.float32)
    return Counts(work.total(), traffic(reads), traffic(writes), traffic(reads | writes), dtype)


def _executions(block: Block, times: int) -> Iterator[tuple[Operation, int]]:
    """Each op, and how often it runs."""
    for op in block.ops:
        yield op, times
        for region in op.regions:
            yield from _executions(region.block, _times_inside(op, times))


def _times_inside(op: Operation, times: int) -> int:
    if isinstance(op, kernel.ChunkOp):
        return times // max(op.counter.extent, 1) * op.extent
    # A product's body runs on finished sums, so its last variable does not count.
    variables = op.regions[0].block.args[: 3 if isinstance(op, kernel.MatmulOp) else None]
    return times * math.prod(x.type.data for x in variables if isinstance(x.type, IndexType))
