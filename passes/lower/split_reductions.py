"""Reduction splitting: reduces chunks of a long axis into partial results, and then reduces those.

    loop.nest (i0 < 4, reduction i1 < 65536)        loop.nest (i0 < 16, i1 < 4, reduction i2 < 4096)
      %y[i0] += %x[4 * i1 + i0]                       %partial[4 * i0 + i1] += %x[16384 * i0 + 4 * i2 + i1]
                                                    loop.nest (i0 < 4, reduction i1 < 16)
                                                      %y[i0] += %partial[4 * i1 + i0]

`rfactor.py` is the rewrite. A target's *policy* only says which loops it splits, and into chunks of what
size. That of the CPU is here, and `gpu-split-reductions` has the other. The pass runs twice:

- Before `fuse-loops`, on column sums and deep matmuls. Their chunks are rows of the operand, so whatever
  computes those rows can then share the loop, and they stay in cache.
- After it, on loops that reduce with too few parallel iterations around them to keep the machine busy.

Chunks depend on shapes alone, never on the thread count, and so no result does.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.ir import Block, Operation

from tenfold.dialects import loop, ten
from tenfold.dialects.affine import Var
from tenfold.dialects.affine.sizes import highest, hint, is_symbolic, pieces
from tenfold.dialects.kernel.loops import MOST_LANES, power_of_two_above
from tenfold.dialects.loop.nests import IteratorType, Nest, symbols_in
from tenfold.dialects.ten.costs import cost
from tenfold.passes.lower.order_loops import normalized
from tenfold.passes.lower.steps import (
    BlockPass,
    LoopTree,
    Tree,
    is_unfused,
    kernel_op,
    nests_and_steps,
    nests_in,
    steps_in,
    trees_of,
)
from tenfold.passes.manager import TargetPass

_CHUNK_BYTES = 1 << 16
"""A chunk of rows this size stays in cache while its columns are summed."""
_FEWEST_ROWS = 32
_LONG_ROW_BYTES, _LONG_ROWS = 4096, 8
"""Rows on pages of their own are separate streams, and a CPU prefetches only a few of those."""
_ENOUGH_OUTPUTS = 8

_LEAST_DEPTH = 512
_FEWEST_DEPTHS, _MOST_DEPTHS = 8, 128
_MOST_PARTIAL_SUMS = 1 << 19

_FEWEST_CHUNKS, _MOST_CHUNKS = 3, 64
_LONGEST_DENSE_STRIDE, _GATHER_COST = 4, 3
_NARROWEST_BAND_BYTES = 256


class RfactorPass(BlockPass):
    """Applies `rfactor` where the policy says. That is imported late, since most first calls need none."""

    most_loops_around: ClassVar[float] = math.inf
    """A reduction inside more loops is never offered to `loop_chunk`."""

    @abstractmethod
    def depth_chunks(self, matmul: Nest) -> Iterable[int]:
        """The sizes to try for the chunks of a matmul's depth, the best first."""

    @abstractmethod
    def loop_chunk(self, tree: LoopTree, block: Sequence[Tree], around: Sequence[Var]) -> int | None:
        """The size for a fused loop that reduces. It stands in `block`, in the parallel loops `around`."""

    def rewrite(self, block: Block) -> Sequence[Operation | Nest] | None:
        if not is_unfused(block):
            old = steps_in(block)
            new = [self._split_kernel(op) if type(op) is loop.KernelOp else op for op in old]
            return new if new != old else None
        steps: list[Nest | loop.StepOp] = []
        for step in nests_and_steps(block):
            if isinstance(step, Nest):
                steps += self._split_depth(step) if step.depth else _split_rows(step)
            else:
                steps.append(step)
        return steps

    def _split_depth(self, matmul: Nest) -> list[Nest]:
        for size in self.depth_chunks(matmul):
            # Windows can only be cut where their pattern repeats.
            *partials, _ = nests = _peeled(matmul, size)
            if all(_is_matrix(nest, side) for nest in partials for side in range(2)):
                return nests
        return [matmul]

    def _split_kernel(self, kernel: loop.KernelOp) -> loop.KernelOp:
        nests = [op.body for op in kernel.walk() if type(op) is loop.NestOp]
        reduces = any(nest.combine and nest.store_depth <= self.most_loops_around for nest in nests)
        if not reduces or kernel.is_contracted or any(nest.depth or nest.chunk for nest in nests):
            return kernel
        split = self._split_loops(trees := trees_of(kernel.body.ops), ())
        return kernel if list(nests_in(split)) == list(nests_in(trees)) else kernel_op(split)

    def _split_loops(self, block: Sequence[Tree], around: Sequence[Var]) -> list[Tree]:
        result: list[Tree] = []
        for tree in block:
            if not isinstance(tree, LoopTree) or len(around) > self.most_loops_around:
                result.append(tree)
            elif all(_is_parallel(nest, len(around)) for nest in nests_in([tree])):
                result.append(LoopTree(tree.axis, self._split_loops(tree.children, (*around, tree.axis.var))))
            elif _may_split(tree) and (size := self.loop_chunk(tree, block, around)):
                from tenfold.passes.lower.rfactor import rfactor_shared

                # The merge may be long too. So may the loops inside chunks of one iteration.
                chunks, *rest = rfactor_shared(tree, size)
                result += self._split_loops([chunks], around) if size == 1 else [chunks]
                result += rest if is_symbolic(tree.axis.var.extent) else self._split_loops(rest, around)
            else:
                result.append(tree)
        return result


def _peeled(nest: Nest, size: int) -> list[Nest]:
    from tenfold.passes.lower.rfactor import rfactor

    factored = rfactor(nest, size, peel=True)
    return [*factored.partials, normalized(factored.merge)]


def _is_matrix(matmul: Nest, side: int) -> bool:
    _, matrix = matmul.loads[side].offset.partition(matmul.axes[0].var.__eq__)
    return matrix.is_separable


def _is_parallel(nest: Nest, depth: int) -> bool:
    return nest.axes[depth].iterator is IteratorType.PARALLEL


def _may_split(tree: LoopTree) -> bool:
    """The merge stores where a reduction did, and could not find a place that the data picks."""
    depth = tree.axis.var.id
    return all(
        nest.axes[depth].iterator is IteratorType.REDUCTION and not symbols_in(nest.indices[:1])
        for nest in nests_in([tree])
        if not _is_parallel(nest, depth)
    )


def _takes_position(nest: Nest, var: Var) -> bool:
    """A loop that compares its position may have a run-time range, which only a bounded chunk keeps."""
    return any(b is None and var in i.variables for b, i in zip(nest.buffers, nest.indices, strict=True))


def _split_rows(nest: Nest) -> list[Nest]:
    """On any target: where one pass would be strided, or has very few outputs."""
    depth = nest.store_depth
    if not 0 < depth < len(nest.axes) or not nest.can_split(depth) or not nest.loads:
        return [nest]
    outputs, column, row = nest.axes[:depth], nest.axes[depth - 1].var, nest.axes[depth].var
    largest = max(nest.loads, key=lambda load: math.prod(hint(var.extent) for var in load.offset.variables))
    row_bytes = abs(largest.offset.stride(row)) * largest.buffer.type.dtype.itemsize
    by_columns = 0 < abs(largest.offset.stride(column)) < abs(largest.offset.stride(row))
    starved = math.prod(hint(axis.var.extent) for axis in outputs) < _ENOUGH_OUTPUTS
    if not row_bytes or not (by_columns or starved) or _takes_position(nest, row):
        return [nest]
    is_streaming = by_columns and hint(column.extent) * largest.buffer.type.dtype.itemsize >= _LONG_ROW_BYTES
    rows = _LONG_ROWS if is_streaming else max(_FEWEST_ROWS, _CHUNK_BYTES // row_bytes)
    if highest(row.extent) < 4 * max(rows, _FEWEST_ROWS):
        return [nest]
    if is_symbolic(row.extent):
        return _peeled(nest, rows)
    *partials, merge = _peeled(
        nest, next((n for n in range(rows, rows // 2, -1) if row.extent % n == 0), rows)
    )
    return partials + _split_rows(merge)


def band_itemsize(tree: LoopTree, var: Var) -> int | None:
    """The element size of a matrix that the tree reads with neighbours along `var`, if there is one."""
    sizes = (
        load.buffer.type.dtype.itemsize
        for nest in nests_in([tree])
        for load in nest.loads
        if abs(load.offset.stride(var)) == 1 and any(other.id > var.id for other in load.offset.variables)
    )
    return min(sizes, default=None)


@dataclass(frozen=True)
class SplitReductions(RfactorPass, TargetPass):
    """The CPU's policy. Its threads share only a kernel's outermost loops."""

    name = "split-reductions"
    most_loops_around = 0

    grain: int = 10_000
    """The least work that is worth a chunk, in simple instructions."""

    def depth_chunks(self, matmul: Nest) -> Iterator[int]:
        """Where the depth is great and the result small. Equal chunks spare a second matmul."""
        depth = hint(matmul.depth)
        most = min(depth // _LEAST_DEPTH, _MOST_PARTIAL_SUMS // matmul.size_hint, _MOST_DEPTHS)
        if most >= _FEWEST_DEPTHS and matmul.axes[0].var.extent == 1 and not is_symbolic(matmul.size):
            yield from (depth // n for n in range(most, most // 4, -1) if depth % n == 0)
            yield depth // most

    def loop_chunk(self, tree: LoopTree, block: Sequence[Tree], around: Sequence[Var]) -> int | None:
        var, nests = tree.axis.var, list(nests_in([tree]))
        work, extent = int(sum(map(self._work, nests))), hint(var.extent)
        if is_symbolic(var.extent):
            # The chunks have one size, and the call decides how many there are.
            size = pieces(extent * max(_FEWEST_CHUNKS * self.grain, work // _MOST_CHUNKS), max(work, 1))
        elif (chunks := min(work // max(self.grain, 1), _MOST_CHUNKS)) >= _FEWEST_CHUNKS:
            size = pieces(extent, chunks)
        else:
            return None
        size = max(size, 1 + any(_takes_position(nest, var) for nest in nests))
        if itemsize := band_itemsize(tree, var):
            # Vectors, or a transposed strip, will run along this loop.
            size = max(size, min(_NARROWEST_BAND_BYTES // itemsize, power_of_two_above(extent) // 2))
        # Whole vectors, of any width that `vectorize` may choose.
        size = -(-size // MOST_LANES) * MOST_LANES if size > MOST_LANES else power_of_two_above(size)
        return size if size < highest(var.extent) else None

    def _work(self, nest: Nest) -> float:
        """With vectors along its innermost loop. Rather too much: `create-tasks` can join chunks."""
        var = nest.axes[-1].var
        widest = max(node.dtype.itemsize for node in nest.nodes)
        lanes = max(1, min(hint(var.extent), self.target.vector_bytes // widest))
        arithmetic = sum(
            cost(node.op.function, node.dtype) if issubclass(node.op, ten.ElementwiseOp) else 1
            for node in nest.nodes
        )
        gathers = 0
        for _, offset in nest.accesses:
            stride = abs(offset.stride(var))
            gathers += stride > _LONGEST_DENSE_STRIDE or (not stride and bool(symbols_in([offset])))
        return nest.size_hint * ((arithmetic + 1) / lanes + gathers * _GATHER_COST)
