"""Reduce-then-scan: cuts a scan into chunks that different programs can run."""

from xdsl.ir import Block, Region, SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import pieces
from tenfold.dialects.gpu import InclusiveScanOp
from tenfold.dialects.kernel import BufferType, IndexType, LoopOp
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import type_of
from tenfold.passes.gpu import building
from tenfold.passes.gpu.building import insert_before


def _at(variable: SSAValue) -> tuple[Index, list[SSAValue]]:
    return building.flattened([variable]), [variable]


def _in_chunks(anchor: LoopOp, body: Block, size: int, reduce: tuple[str, ...] = ()) -> kernel.ChunkOp:
    """In front of `anchor`, a loop over chunks, each of which runs its share of the detached `body`."""
    counter = insert_before(
        anchor, building.parallel(Block(arg_types=[IndexType(pieces(anchor.extent, size))]))
    )
    types = body.last_op.operand_types if reduce and body.last_op else ()
    chunk = kernel.ChunkOp.make((), types, [Region(body)], reduce=reduce, size=size)
    chunk.location = anchor.location
    counter.body.add_op(chunk)
    return chunk


def _copy_of_body(loop: LoopOp) -> Block:
    return loop.regions[0].clone().detach_block(0)


def split_scan(loop: LoopOp, size: int) -> list[LoopOp]:
    """Replace the loop by one that totals each chunk, and one that scans it after all chunks before it."""

    def running_in(body: Block) -> InclusiveScanOp:
        return next(op for op in body.ops if isinstance(op, InclusiveScanOp))

    body = _copy_of_body(loop)
    running = running_in(body)
    (term, seed), combine = running.operands, running.combine
    for op in [op for op in body.ops if isinstance(op, kernel.StoreOp)] + [running]:
        building.erase(op)
    body.add_op(kernel.YieldOp.make([term]))
    first = (total_of_chunk := _in_chunks(loop, body, size, (combine,))).counter
    declared = BufferType((type_of(term).dtype, first.extent))
    totals = insert_before(first, kernel.LocalOp.make((), [declared])).result
    first.body.add_op(building.store(totals, total_of_chunk.result, *_at(first.variable)))

    second = (chunk := _in_chunks(loop, _copy_of_body(loop), size)).counter
    builder = ten.IRBuilder(second.body, chunk)
    own, earlier = building.position(builder, second.variable), Block(arg_types=[second.variable.type])
    inner = ten.IRBuilder(earlier)
    inner.insert(total := building.load(totals, *_at(earlier.args[0])))
    counts = building.position(inner, earlier.args[0]) < inner.wrap(own.handle)
    nothing = inner.constant(identity(combine, type_of(term).dtype))
    inner.insert(kernel.YieldOp.make([counts.select(inner.wrap(total.result), nothing).handle]))
    builder.insert(before := building.parallel(earlier, [term.type], [combine]))
    start = builder.wrap(seed)
    start = (own > 0).select(start.apply(combine, builder.wrap(before.results[0])), start)
    running_in(chunk.body).operands[1] = start.handle
    building.erase(loop)
    return [first, second]
