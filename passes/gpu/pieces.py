"""Strip-mining of reductions and scans, into pieces that different programs can run."""

from xdsl.ir import Block, Operation, Region, SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.gpu import InclusiveScanOp, PieceOp
from tenfold.dialects.kernel import BufferType, IndexType, LoopOp
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.kernel.memory import bound
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import array_type, type_of
from tenfold.passes.gpu import building
from tenfold.passes.gpu.building import insert_before


def _local(before: Operation, like: SSAValue, size: int) -> SSAValue:
    return insert_before(before, kernel.LocalOp.make((), [BufferType((type_of(like).dtype, size))])).result


def _at(variable: SSAValue) -> tuple[Index, list[SSAValue]]:
    return building.flattened([variable]), [variable]


def _in_pieces(anchor: LoopOp, body: Block, chunk: int, reduce: list[str]) -> tuple[LoopOp, PieceOp]:
    """In front of `anchor`, a loop over pieces, each of which runs its share of the detached `body`."""
    outer = insert_before(anchor, building.parallel(Block(arg_types=[IndexType(-(-anchor.extent // chunk))])))
    terms = body.last_op.operands if reduce and body.last_op else ()
    types = [
        array_type((), INDEX) if how in ARG_COMBINES else x.type for how, x in zip(reduce, terms, strict=True)
    ]
    piece = PieceOp.make((), types, [Region(body)], reduce=tuple(reduce), size=chunk)
    piece.location = anchor.location
    outer.body.add_op(piece)
    return outer, piece


def _copy_of_body(loop: LoopOp) -> Block:
    return loop.regions[0].clone().detach_block(0)


def _kept(outer: LoopOp, values: list[SSAValue]) -> list[SSAValue]:
    """Buffers in which each iteration leaves these values."""
    buffers = [_local(outer, value, outer.extent) for value in values]
    outer.body.add_ops(
        building.store(b, x, *_at(outer.variable)) for b, x in zip(buffers, values, strict=True)
    )
    return buffers


def split_reduction(loop: LoopOp, chunk: int) -> LoopOp:
    """Replace the loop by one that leaves partial results, which is returned, and one that merges them."""
    body, searches = _copy_of_body(loop), [n for n, how in enumerate(loop.reduce) if how in ARG_COMBINES]
    assert body.last_op is not None
    terms, positions = list(body.last_op.operands), {}
    outer: LoopOp
    building.erase(body.last_op)
    if chunk == 1:
        outer = insert_before(loop, building.parallel(body))
        partials = _kept(outer, terms)
    else:
        # A search leaves the best value of each piece, and where it is.
        body.add_op(kernel.YieldOp.make(terms + [terms[n] for n in searches]))
        reduce = [ARG_COMBINES.get(how, how) for how in loop.reduce] + [loop.reduce[n] for n in searches]
        outer, piece = _in_pieces(loop, body, chunk, reduce)
        partials = _kept(outer, list(piece.results))
        partials, positions = partials[: len(terms)], dict(zip(searches, partials[len(terms) :], strict=True))

    merging = Block(arg_types=[outer.variable.type])
    loads = [building.load(buffer, *_at(merging.args[0])) for buffer in partials]
    merging.add_ops([*loads, kernel.YieldOp.make([each.result for each in loads])])
    reduce = ["add" if how == ADD_PRODUCTS else how for how in loop.reduce]
    merged = insert_before(loop, building.parallel(merging, loop.result_types, reduce))
    for number, (old, new) in enumerate(zip(loop.results, merged.results, strict=True)):
        if number in positions:
            best = insert_before(loop, kernel.ClampOp.make([new], [outer.variable.type])).result
            old.replace_all_uses_with(
                insert_before(loop, building.load(positions[number], *_at(best))).result
            )
        else:
            old.replace_all_uses_with(new)
    building.erase(loop)
    return outer


def split_scan(loop: LoopOp, chunk: int) -> list[LoopOp]:
    """Replace the loop by one that totals each piece, and one that scans it after all pieces before it."""

    def running_in(body: Block) -> InclusiveScanOp:
        return next(op for op in body.ops if isinstance(op, InclusiveScanOp))

    body = _copy_of_body(loop)
    running = running_in(body)
    (term, seed), combine = running.operands, running.combine
    for op in [op for op in body.ops if isinstance(op, kernel.StoreOp)] + [running]:
        building.erase(op)
    body.add_op(kernel.YieldOp.make([term]))
    first, piece = _in_pieces(loop, body, chunk, [combine])
    (totals,) = _kept(first, list(piece.results))

    second, piece = _in_pieces(loop, _copy_of_body(loop), chunk, [])
    builder = ten.IRBuilder(second.body, piece)
    own, earlier = _position(builder, second.variable), Block(arg_types=[second.variable.type])
    inner = ten.IRBuilder(earlier)
    inner.insert(total := building.load(totals, *_at(earlier.args[0])))
    counts = _position(inner, earlier.args[0]) < inner.wrap(own.handle)
    nothing = inner.constant(identity(combine, type_of(term).dtype))
    inner.insert(kernel.YieldOp.make([counts.select(inner.wrap(total.result), nothing).handle]))
    builder.insert(before := building.parallel(earlier, [term.type], [combine]))
    start = builder.wrap(seed)
    start = (own > 0).select(start.apply(combine, builder.wrap(before.results[0])), start)
    running_in(piece.body).operands[1] = start.handle
    building.erase(loop)
    return [first, second]


def _position(builder: ten.IRBuilder, variable: SSAValue) -> ten.Value:
    index, variables = bound(*_at(variable))
    builder.insert(position := kernel.PositionOp.make(variables, [array_type((), INDEX)], index=index))
    return builder.wrap(position.result)
