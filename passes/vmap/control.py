"""Batching rules for control flow. Where elements disagree on the way to go, they go every way, masked."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.dialects.types import type_of
from tenfold.passes.rewriting import made_by, operands_of
from tenfold.passes.vmap.batch import (
    Batch,
    Batched,
    Draft,
    batches,
    flags_of,
    mapped,
    tagged,
    values_of,
)
from tenfold.passes.vmap.writes import masked_write, overwrites


@batches(ten.CondOp)
def _cond(batch: Batch, op: ten.CondOp, operands: list[Batched]) -> list[Batched]:
    index, *arguments = operands
    if index.mapped:
        return _every_branch(batch, op, index.value, arguments)
    drafts = [Draft(batch, block, flags_of(arguments)) for block in op.blocks]
    flags = [any(flags_of(each)) for each in zip(*(draft.results for draft in drafts), strict=True)]
    blocks = [draft.conformed(flags) for draft in drafts]
    return tagged(ten.CondOp.emit(batch.builder, values_of(operands) + batch.mask, blocks), flags)


def _every_branch(batch: Batch, op: ten.CondOp, index: Value, arguments: list[Batched]) -> list[Batched]:
    index = index.apply("maximum", 0).apply("minimum", len(op.blocks) - 1)
    # An array that the branches only write parts of is handed from each to the next.
    handed: dict[int, int] = {}
    for result in op.results:
        if (found := overwrites(result)) and found[0] - 1 not in handed.values():
            handed[result.index], batch = found[0] - 1, replace(batch, guarded=batch.guarded.union(found[1]))
    results: list[Batched] = []
    for number, block in enumerate(op.blocks):
        taking = batch.narrowed(index.equal(number))
        own = taking.run(block, arguments)
        for position, argument in handed.items():
            arguments[argument] = own[position]
        results = [
            x if not number or n in handed else _merged(taking, x, results[n]) for n, x in enumerate(own)
        ]
    return results


def _merged(batch: Batch, new: Batched, old: Batched) -> Batched:
    """`new` for the active elements and `old` for the others."""
    if new.value.handle is old.value.handle:
        return old
    if new.mapped and (writes := _writes_between(old.value, new.value)):
        # Masking only what is written lets a large array still be updated in place.
        for write in writes:
            old = Batched(masked_write(batch, write, old.value), True)
        return old
    return Batched(batch.masked(new, old), True)


def _writes_between(old: Value, new: Value) -> list[Value]:
    """The overwrites that lead from `old` to `new`, if nothing else does."""
    writes: list[Value] = []
    while new.handle is not old.handle:
        scatter = made_by(new, ten.ScatterOp)
        if not (made_by(new, ten.UpdateOp) or (scatter and scatter.combine is None)):
            return []
        writes.append(new)
        new = operands_of(new)[0]
    return writes[::-1]


def _settled(flags: Sequence[bool], first: int, count: int, draft: Callable[[list[bool]], Draft]) -> Draft:
    """A loop's body, with just enough of its `count` carries mapped. They are its results from `first` on."""
    flags = list(flags)
    while True:
        body = draft(flags)
        grown = [old or new.mapped for old, new in zip(flags[:count], body.results[first:], strict=False)]
        if grown == flags[:count]:
            return body
        flags[:count] = grown


@batches(ten.ScanOp)
def _scan(batch: Batch, op: ten.ScanOp, operands: list[Batched]) -> list[Batched]:
    body = _settled(flags_of(operands), 0, op.carries, lambda flags: Draft(batch, op.blocks[0], flags))
    inputs = batch.conformed(operands, flags_of(body.arguments))
    for position in range(op.carries, op.carries + op.sequences):
        if operands[position].mapped:
            inputs[position] = inputs[position].move_axis(0, 1)
    flags = flags_of(body.arguments[: op.carries] + body.results[op.carries :])
    results = ten.ScanOp.emit(batch.builder, inputs + batch.mask, [body.conformed(flags)], **op.parameters)
    for position in range(op.carries, len(results)):
        if flags[position]:
            results[position] = results[position].move_axis(1, 0)
    return tagged(results, flags)


@batches(ten.WhileOp)
def _while(batch: Batch, op: ten.WhileOp, operands: list[Batched]) -> list[Batched]:
    start, *arguments = operands
    if start.mapped:
        return _until_all_finish(batch, op, start, arguments)
    body = _settled(flags_of(arguments), 1, op.carries, lambda flags: Draft(batch, op.blocks[0], flags))
    if body.results[0].mapped:
        return _until_all_finish(batch, op, start, arguments)
    flags = flags_of(body.arguments)
    # A loop that no element reaches need not be one that ends.
    begin = start.value if batch.active is None else start.value & batch.any_active()
    inputs = [begin, *batch.conformed(arguments, flags), *batch.mask]
    blocks = [body.conformed([False, *flags[: op.carries]])]
    return tagged(ten.WhileOp.emit(batch.builder, inputs, blocks, carries=op.carries), flags[: op.carries])


def _until_all_finish(
    batch: Batch, op: ten.WhileOp, start: Batched, arguments: list[Batched]
) -> list[Batched]:
    """The loop also carries who is still running.

    A carry on which the running elements agree, such as a counter, stays unmapped, so `x[i]` stays a slice.
    If its final value is wanted, a mapped record of it is carried too.
    """
    count, running = op.carries, batch.narrowed(batch.rows(start))

    def recorded(flags: list[bool]) -> list[int]:
        return [n for n, result in enumerate(op.results) if result.uses and not flags[n]]

    def draft(flags: list[bool]) -> Draft:
        records = [batch.type(type_of(op.results[n]), True) for n in recorded(flags)]
        return Draft(running, op.blocks[0], flags, records, extra_at=count)

    body = _settled(flags_of(arguments), 1, count, draft)
    flags, inside, (go_on, *news) = flags_of(body.arguments), body.batch, body.results
    still_running = inside.narrowed(go_on.value)
    carries = [
        _merged(inside, new, old) if old.mapped else new
        for new, old in zip(news, body.arguments, strict=False)
    ]
    records = [_merged(inside, news[n], x) for n, x in zip(recorded(flags), mapped(body.extra), strict=True)]
    block = body.returning([still_running.any_active(), *values_of(carries + records), *still_running.mask])

    inputs = batch.conformed(arguments, flags)
    inputs[count:count] = [*(batch.rows(arguments[n]) for n in recorded(flags)), *running.mask]
    finals = ten.WhileOp.emit(
        batch.builder, [running.any_active(), *inputs], [block], carries=count + len(records) + 1
    )
    results = tagged(finals[:count], flags[:count])
    for n, record in zip(recorded(flags), mapped(finals[count:-1]), strict=True):
        results[n] = record
    return results
