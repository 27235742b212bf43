"""Reduction splitting: reduces chunks of a long axis into partial results, and then reduces those.

    loop.nest (i0 < 4, reduction i1 < 65536)        loop.nest (i0 < 16, i1 < 4, reduction i2 < 4096)
      %y[i0] += %x[4 * i1 + i0]                       %partial[4 * i0 + i1] += %x[16384 * i0 + 4 * i2 + i1]
                                                    loop.nest (i0 < 4, reduction i1 < 16)
                                                      %y[i0] += %partial[4 * i1 + i0]

Halide calls it `rfactor` (Suriana, Adams and Kamil, CGO 2017), and on a matmul it is split-K. The chunks are
a parallel loop, which gives threads work where outputs are few, and keeps a sum down the columns in cache.
They depend on the shapes alone, so that the result does not depend on the thread count.
"""

import math
from dataclasses import dataclass, replace

from xdsl.ir import Block

from tenfold.dialects import loop
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.kernel import LoadOp
from tenfold.dialects.kernel.loops import ADD_PRODUCTS
from tenfold.dialects.loop.nests import (
    Axis,
    IteratorType,
    Nest,
    Node,
    indices_of,
)
from tenfold.passes.lower.order_loops import normalized
from tenfold.passes.lower.steps import BlockPass, is_unfused, nests_and_steps

_CHUNK_BYTES = 1 << 16
"""A chunk of rows this size stays in cache while its columns are summed."""
_FEWEST_ROWS = 32
_LONG_ROW_BYTES, _LONG_ROWS = 4096, 8
"""Rows on pages of their own are separate streams, and a CPU prefetches only a few of those."""
_ENOUGH_OUTPUTS = 8

_LEAST_DEPTH = 512
_FEWEST_CHUNKS, _MOST_CHUNKS = 8, 128
_MOST_PARTIAL_SUMS = 1 << 19


@dataclass(frozen=True)
class SplitReductions(BlockPass):
    name = "split-reductions"
    matmuls: bool = False
    """Whether to split deep matmuls with small results too."""

    def rewrite(self, block: Block) -> list[Nest | loop.StepOp] | None:
        if not is_unfused(block):
            return None
        steps: list[Nest | loop.StepOp] = []
        for step in nests_and_steps(block):
            if isinstance(step, Nest) and not step.depth:
                steps += _split_reduction(step)
            else:
                steps += _split_k(step) if isinstance(step, Nest) and self.matmuls else [step]
        return steps


def _split(nest: Nest, size: int) -> list[Nest]:
    """The rewrite: a nest for the whole chunks of `size` terms, one for any others, and one for the total."""
    if nest.depth:
        # The chunks take the place of the batch, which has one step.
        outputs, place, reduced = nest.axes[1:], 0, nest.depth_variable
    else:
        outputs = nest.axes[: nest.store_depth]
        place, reduced = len(outputs) - 1, nest.axes[len(outputs)].var
    chunks, leftover = divmod(reduced.extent, size)

    def loops(chunk: Var) -> tuple[Axis, ...]:
        return (*outputs[:place], Axis(chunk, IteratorType.PARALLEL), *outputs[place:])

    every_chunk, dtype = Var(-1, chunks + bool(leftover)), nest.target.type.dtype
    partials = loop.AllocOp.dense([axis.var.extent for axis in loops(every_chunk)], dtype)
    buffers = (partials, *nest.buffers[1:])

    def partial(first: int, count: int, terms: int) -> Nest:
        chunk, term = (
            (Var(0, count), Var(reduced.id, terms)) if nest.depth else (Var(-1, count), Var(-2, terms))
        )
        store = partials.offset(indices_of(loops(chunk))) + first * partials.layout[place]
        position = {reduced: (Index.of(chunk) + first) * size + Index.of(term)}
        if nest.depth:
            indices = (store, *(index.substitute(position) for index in nest.indices[1:]))
            return replace(nest, axes=loops(chunk), indices=indices, buffers=buffers, depth=terms)
        axes = (*loops(chunk), Axis(term, IteratorType.REDUCTION), *nest.axes[len(outputs) + 1 :])
        return replace(nest, indices=(store, *nest.indices[1:]), buffers=buffers).over(axes, position)

    total = Nest(
        (*outputs, Axis(every_chunk, IteratorType.REDUCTION)),
        (Node(LoadOp, dtype, nest.location, slot=1),),
        0,
        (nest.store.offset, partials.offset(indices_of(loops(every_chunk)))),
        (nest.target, partials),
        nest.location,
        "add" if nest.combine in (None, ADD_PRODUCTS) else nest.combine,
    )
    last = [partial(chunks, 1, leftover)] if leftover else []
    return [partial(0, chunks, size), *last, normalized(total)]


def _split_reduction(nest: Nest) -> list[Nest]:
    """Where one pass would be strided, or would starve the threads."""
    depth = nest.store_depth
    if not 0 < depth < len(nest.axes) or not nest.can_split(depth) or not nest.loads:
        return [nest]
    outputs, column, row = nest.axes[:depth], nest.axes[depth - 1].var, nest.axes[depth].var
    largest = max(nest.loads, key=lambda load: math.prod(var.extent for var in load.offset.variables))
    row_bytes = abs(largest.offset.stride(row)) * largest.buffer.type.dtype.itemsize
    by_columns = 0 < abs(largest.offset.stride(column)) < abs(largest.offset.stride(row))
    starved = math.prod(axis.var.extent for axis in outputs) < _ENOUGH_OUTPUTS
    # A loop that compares its position may have a run-time range, which chunks would hide.
    counts_rows = any(
        buffer is None and row in i.variables for buffer, i in zip(nest.buffers, nest.indices, strict=True)
    )
    if not row_bytes or not (by_columns or starved) or counts_rows:
        return [nest]
    is_streaming = by_columns and column.extent * largest.buffer.type.dtype.itemsize >= _LONG_ROW_BYTES
    rows = _LONG_ROWS if is_streaming else max(_FEWEST_ROWS, _CHUNK_BYTES // row_bytes)
    if row.extent < 4 * max(rows, _FEWEST_ROWS):
        return [nest]
    *partials, total = _split(
        nest, next((n for n in range(rows, rows // 2, -1) if row.extent % n == 0), rows)
    )
    return partials + _split_reduction(total)


def _split_k(matmul: Nest) -> list[Nest]:
    """Where the depth is great and the result small."""
    most = min(matmul.depth // _LEAST_DEPTH, _MOST_PARTIAL_SUMS // matmul.size, _MOST_CHUNKS)
    if most < _FEWEST_CHUNKS or matmul.axes[0].var.extent > 1:
        return [matmul]
    # Equal chunks spare a second matmul. Windows can only be cut where their pattern repeats.
    counts = [n for n in range(most, most // 4, -1) if matmul.depth % n == 0]
    for chunks in [*counts, most]:
        nests = _split(matmul, matmul.depth // chunks)
        if all(load.offset.is_separable for nest in nests[:-1] for load in nest.loads[:2]):
            return nests
    return [matmul]
