"""Cuts a kernel into launches, where one launch would have few programs with much to do.

Programs cannot wait for each other, so all that follows a loop of the grid belongs to the next launch.
The cuts depend on the shapes alone, which keeps results the same on every run.
"""

import math
from collections.abc import Iterator

from xdsl.ir import Block, Operation, Region, SSAValue

from tenfold.codegen.triton import matmul, nests
from tenfold.codegen.triton.nests import MatmulPiecesOp, PieceOp, RunningOp, insert_before
from tenfold.codegen.triton.tiling import ENOUGH_PROGRAMS, Tiling, power_of_two_above
from tenfold.dialects import kernel, ten
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.kernel import BufferType, Index, IndexType, LoopOp, extent_of
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import array_type, type_of

# Work counts the innermost iterations of one program.
_WORTH_CUTTING = 1 << 15
_WORTH_A_LAUNCH = 1 << 13
_SMALLEST_PIECE = 1 << 12
_SHALLOWEST_PIECE = 512
_WANTED_PROGRAMS = 4 * ENOUGH_PROGRAMS


def phases(function: kernel.KernelOp) -> Iterator[kernel.KernelOp]:
    """Consumes the kernel. Each phase has its parameters, and then scratch that it may share with others."""
    if product := nests.product_in(function):
        yield from _phases_of_product(function, product)
        return
    tiling = Tiling(function)
    block, lanes = _inside_grid(function), math.prod(tiling.blocks[loop] for loop in tiling.grid)

    def is_large(op: Operation) -> bool:
        return type(op) is kernel.ParallelOp and nests.work(op) > max(1, _WORTH_A_LAUNCH // lanes)

    large = list(filter(is_large, nests.loops_in(block)))
    if (
        not large
        or tiling.programs >= ENOUGH_PROGRAMS
        or lanes * sum(map(nests.work, large)) <= _WORTH_CUTTING
    ):
        yield function
        return

    alone: set[Operation] = set()
    for loop in large:
        pieces = max(2, min(_WANTED_PROGRAMS // tiling.programs, lanes * nests.work(loop) // _SMALLEST_PIECE))
        chunk = max(power_of_two_above(-(-loop.extent // pieces)), 1 if nests.loops_in(loop.body) else 2)
        if loop.reduce:
            alone.add(_split_reduction(loop, chunk))
        else:
            alone.update(_split_scan(loop, chunk) if nests.carries_values(loop) else [loop])
    for op in list(block.ops):
        if isinstance(op, kernel.LocalOp):
            nests.move_to_scratch(op)
    for part in _separated(function, block, alone):
        yield from phases(part)


def _phases_of_product(function: kernel.KernelOp, product: kernel.MatmulOp) -> Iterator[kernel.KernelOp]:
    """A deep product with few tiles sums pieces of its depth apart. The epilogue then follows their sum."""
    for local in nests.locals_in(function):
        nests.move_to_scratch(local)
    *place, depth, total = product.body.args
    programs = matmul.count_programs(product, matmul.choices(product, fastmath=False)[0])
    pieces = min(_WANTED_PROGRAMS // programs, extent_of(depth) // _SHALLOWEST_PIECE)
    if 4 * programs > ENOUGH_PROGRAMS or pieces < 4:
        yield function
        return
    chunk = power_of_two_above(extent_of(depth) // pieces)
    pieces, outputs = -(-extent_of(depth) // chunk), math.prod(map(extent_of, place))
    partials = nests.add_scratch(product, type_of(total).dtype, pieces * outputs)

    body = Block(arg_types=product.body.arg_types)
    offset = nests.flattened(body.args[3:4]) // chunk * outputs + nests.flattened(body.args[:3])
    body.add_op(nests.store(partials, body.args[4], offset, body.args[:4]))
    first = MatmulPiecesOp.make(product.operands, (), [Region(body)], chunk=chunk, **product.parameters)
    insert_before(product, first)

    copies: dict[SSAValue, SSAValue] = {}
    body = function.body
    for variable in place:
        if extent_of(variable) > 1:
            loop = nests.parallel(Block(arg_types=[variable.type]))
            body.add_op(loop)
            body, copies[variable] = loop.body, loop.variable
    merging = Block(arg_types=[IndexType(pieces)])
    variables = [*merging.args, *copies.values()]
    partial = nests.load(partials, nests.flattened(variables), variables)
    merging.add_ops([partial, kernel.YieldOp.make([partial.result])])
    body.add_op(merged := nests.parallel(merging, [total.type], ["add"]))
    copies[total] = merged.results[0]
    body.add_ops(op.clone(copies) for op in product.body.ops)
    nests.erase(product)
    summing, finishing = _separated(function, function.body, {first})
    yield summing
    yield from phases(finishing)


def _inside_grid(function: kernel.KernelOp) -> Block:
    return [function, *nests.grid_loops(function)][-1].body


def _separated(function: kernel.KernelOp, block: Block, alone: set[Operation]) -> list[kernel.KernelOp]:
    """One kernel for each loop that is to run alone, and one for each run of ops between them."""
    groups: list[list[Operation]] = []
    for op in block.ops:
        if not nests.is_repeatable(op):
            if not groups or op in alone or groups[-1][-1] in alone:
                groups.append([])
            groups[-1].append(op)

    # Results reach the later launches through memory.
    outer = [loop.variable for loop in nests.loops_around(groups[0][0])]
    offset, slots = nests.flattened(outer), {}
    for result in (result for group in groups[:-1] for op in group for result in op.results):
        slots[result] = nests.add_scratch(groups[0][0], type_of(result).dtype, offset.high + 1)

    parts: list[kernel.KernelOp] = []
    wanted: set[SSAValue] = set()
    for group in reversed(groups):
        copies: dict[SSAValue, SSAValue] = {}
        blocks: dict[Block, Block] = {}
        parts.append(function.clone(copies, blocks))
        variables = [copies[variable] for variable in outer]
        offset = nests.flattened(variables)
        for op, copy in zip(block.ops, list(blocks[block].ops), strict=True):
            if op in group:
                for result in filter(wanted.__contains__, op.results):
                    blocks[block].add_op(
                        nests.store(copies[slots[result]], copies[result], offset, variables)
                    )
            elif not nests.is_repeatable(op):
                for result in filter(slots.__contains__, op.results):
                    reloaded = insert_before(copy, nests.load(copies[slots[result]], offset, variables))
                    copies[result].replace_all_uses_with(reloaded.result)
                nests.erase(copy)
        nests.erase_unused(parts[-1].body)
        wanted.update(result for result, slot in slots.items() if copies[slot].uses)
    return parts[::-1]


def _local(before: Operation, like: SSAValue, size: int) -> SSAValue:
    return insert_before(before, kernel.LocalOp.make((), [BufferType((type_of(like).dtype, size))])).result


def _at(variable: SSAValue) -> tuple[Index, list[SSAValue]]:
    return nests.flattened([variable]), [variable]


def _in_pieces(anchor: LoopOp, body: Block, chunk: int, reduce: list[str]) -> tuple[LoopOp, PieceOp]:
    """In front of `anchor`, a loop over pieces, each of which runs its share of the detached `body`."""
    outer = insert_before(anchor, nests.parallel(Block(arg_types=[IndexType(-(-anchor.extent // chunk))])))
    terms = body.last_op.operands if reduce and body.last_op else ()
    types = [
        array_type((), INDEX) if how in ARG_COMBINES else x.type for how, x in zip(reduce, terms, strict=True)
    ]
    piece = PieceOp.make([outer.variable], types, [Region(body)], reduce=tuple(reduce), chunk=chunk)
    piece.location = anchor.location
    outer.body.add_op(piece)
    return outer, piece


def _copy_of_body(loop: LoopOp) -> Block:
    return loop.regions[0].clone().detach_block(0)


def _kept(outer: LoopOp, values: list[SSAValue]) -> list[SSAValue]:
    """Buffers in which each iteration leaves these values."""
    buffers = [_local(outer, value, outer.extent) for value in values]
    outer.body.add_ops(nests.store(b, x, *_at(outer.variable)) for b, x in zip(buffers, values, strict=True))
    return buffers


def _split_reduction(loop: LoopOp, chunk: int) -> LoopOp:
    """Replace the loop by one that leaves partial results, which is returned, and one that merges them."""
    body, searches = _copy_of_body(loop), [n for n, how in enumerate(loop.reduce) if how in ARG_COMBINES]
    assert body.last_op is not None
    terms, positions = list(body.last_op.operands), {}
    outer: LoopOp
    nests.erase(body.last_op)
    if chunk == 1:
        outer = insert_before(loop, nests.parallel(body))
        partials = _kept(outer, terms)
    else:
        # A search leaves the best value of each piece, and where it is.
        body.add_op(kernel.YieldOp.make(terms + [terms[n] for n in searches]))
        reduce = [ARG_COMBINES.get(how, how) for how in loop.reduce] + [loop.reduce[n] for n in searches]
        outer, piece = _in_pieces(loop, body, chunk, reduce)
        partials = _kept(outer, list(piece.results))
        partials, positions = partials[: len(terms)], dict(zip(searches, partials[len(terms) :], strict=True))

    merging = Block(arg_types=[outer.variable.type])
    loads = [nests.load(buffer, *_at(merging.args[0])) for buffer in partials]
    merging.add_ops([*loads, kernel.YieldOp.make([each.result for each in loads])])
    reduce = ["add" if how == ADD_PRODUCTS else how for how in loop.reduce]
    merged = insert_before(loop, nests.parallel(merging, loop.result_types, reduce))
    for number, (old, new) in enumerate(zip(loop.results, merged.results, strict=True)):
        if number in positions:
            best = insert_before(loop, kernel.ClampOp.make([new], [outer.variable.type])).result
            old.replace_all_uses_with(insert_before(loop, nests.load(positions[number], *_at(best))).result)
        else:
            old.replace_all_uses_with(new)
    nests.erase(loop)
    return outer


def _split_scan(loop: LoopOp, chunk: int) -> list[LoopOp]:
    """Replace the loop by one that totals each piece, and one that scans it after all pieces before it."""

    def running_in(body: Block) -> RunningOp:
        return next(op for op in body.ops if isinstance(op, RunningOp))

    body = _copy_of_body(loop)
    running = running_in(body)
    (term, seed), combine = running.operands, running.combine
    for op in [op for op in body.ops if isinstance(op, kernel.StoreOp)] + [running]:
        nests.erase(op)
    body.add_op(kernel.YieldOp.make([term]))
    first, piece = _in_pieces(loop, body, chunk, [combine])
    (totals,) = _kept(first, list(piece.results))

    second, piece = _in_pieces(loop, _copy_of_body(loop), chunk, [])
    builder = ten.IRBuilder(second.body, piece)
    own, earlier = _position(builder, second.variable), Block(arg_types=[second.variable.type])
    inner = ten.IRBuilder(earlier)
    inner.insert(total := nests.load(totals, *_at(earlier.args[0])))
    counts = _position(inner, earlier.args[0]) < inner.wrap(own.handle)
    nothing = inner.constant(identity(combine, type_of(term).dtype))
    inner.insert(kernel.YieldOp.make([counts.select(inner.wrap(total.result), nothing).handle]))
    builder.insert(before := nests.parallel(earlier, [term.type], [combine]))
    start = builder.wrap(seed)
    start = (own > 0).select(start.apply(combine, builder.wrap(before.results[0])), start)
    running_in(piece.body).operands[1] = start.handle
    nests.erase(loop)
    return [first, second]


def _position(builder: ten.IRBuilder, variable: SSAValue) -> ten.Value:
    index, variables = nests.bound(*_at(variable))
    builder.insert(position := kernel.PositionOp.make(variables, [array_type((), INDEX)], index=index))
    return builder.wrap(position.result)
