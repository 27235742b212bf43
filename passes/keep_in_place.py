"""Destination passing: shapes the writes to an argument so that no other element of it is ever stored.

Storing back what an element held looks harmless, but loses what another thread or process wrote there in the
meantime. Placement keeps a chain of updates in the argument's own memory, so this pass sees to it that
partial writes are such a chain, and that the chain is no slower there than in temporaries:

    u1 = select(mask, new, u0)          =>   u1 = update(u0, select(mask, new, u0)), a guarded store

    u1 = update(u0, f(u0)), a stencil
    u2 = update(u1, f(u1))              =>   u2 = update(u0, f(u1)), so that only u1 needs other memory
"""

from collections.abc import Iterator
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import greatest, least
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.types import Shape, type_of
from tenfold.passes.lineage import ancestry, descendants, overwritten, written_arguments
from tenfold.passes.pair_steps import is_stencil
from tenfold.passes.rewriting import functions

Write: TypeAlias = ten.UpdateOp | ten.ScatterOp
Box: TypeAlias = tuple[tuple[int, int], ...]
"""The start and the stop along each axis."""


class KeepInPlace(ModulePass):
    name = "keep-in-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            times: dict[object, int] = {each: time for time, each in enumerate(function.walk())}
            for first, last in written_arguments(function):
                _write_selections(first, last, times)
            for _, last in written_arguments(function):
                for chain in _chains(last):
                    _rebase_last_stencil(chain)


def _builder(before: Operation | None, like: Operation) -> IRBuilder:
    assert like.parent is not None
    builder = IRBuilder(like.parent, before)
    builder.location = like.location
    return builder


# Masks


def _selection(value: SSAValue) -> ten.SelectOp | None:
    op = _beneath_views(value).owner
    return op if isinstance(op, ten.SelectOp) else None


def _beneath_views(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, ten.ReshapeOp | ten.TransposeOp):
        value = value.owner.operands[0]
    return value


def _choices(value: SSAValue) -> list[SSAValue]:
    """The arrays like `value` among which it selects, looking into the selections that only serve it."""
    found, seen, pending = [], set[ten.SelectOp](), [select] if (select := _selection(value)) else []
    while pending:
        for choice in map(_beneath_views, pending.pop().operands[1:]):
            is_alike, inner = choice.type == value.type, _selection(choice)
            if inner and (choice.has_one_use() or not is_alike):
                pending += {inner} - seen
                seen.add(inner)
            elif is_alike:
                found.append(choice)
    return found


def _write_selections(first: SSAValue, last: SSAValue, times: dict[object, int]) -> None:
    parents = ancestry(last, lambda value: overwritten(value) or _choices(value))
    versions, kept = descendants(first, parents), {}

    def time(value: SSAValue) -> int:
        return times.get(value.owner, -1)

    def earlier(value: SSAValue) -> list[SSAValue]:
        if not _selection(value):
            return overwritten(value)
        if olds := [x for x in parents[value] if x in versions]:
            kept[value] = min(olds, key=time)
        return [kept[value]] if olds else []

    writes = [value.owner for value in ancestry(last, earlier) if isinstance(value.owner, ten.UpdateOp)]
    for write in writes:
        _read_back(write)
    updates: dict[SSAValue, SSAValue] = {}
    for value in sorted(kept, key=time):
        op = value.owner
        assert isinstance(op, Operation)
        old = updates.get(kept[value], kept[value])
        builder, uses = _builder(op.next_op, op), list(value.uses)
        updates[value] = builder.wrap(old).update(builder.wrap(value), [0] * type_of(value).ndim).handle
        for use in uses:
            use.operation.operands[use.index] = updates[value]


def _read_back(write: ten.UpdateOp) -> None:
    """Later readers of a selection find it in the array. Stored on its own, it would lose its mask."""
    new = write.operands[1]
    if not _selection(new) or new.has_one_use():
        return
    if later := [use for use in new.uses if write.is_before_in_block(use.operation)]:
        builder = _builder(write.next_op, write)
        window = _read(builder, builder.wrap(write.result), write).handle
        for use in later:
            use.operation.operands[use.index] = window


# Stencils


def _chains(last: SSAValue) -> Iterator[list[Write]]:
    """Each unbroken run of writes, from first to last, that starts in memory which is not its block's own."""
    versions = ancestry(last, overwritten)
    inner = {older for value in versions for older in overwritten(value)}
    for value in [each for each in versions if each not in inner]:
        chain: list[Write] = []
        while isinstance(write := value.owner, Write):
            chain.append(write)
            value = write.operands[0]
        if isinstance(value, BlockArgument) or isinstance(value.owner, ten.RegionOp):
            yield chain[::-1]


def _rebase_last_stencil(chain: list[Write]) -> None:
    """A stencil cannot overwrite what it reads. In place, each would need a copy; this way, none does."""
    stencils = [number for number, write in enumerate(chain) if is_stencil(write)]
    if len(stencils) < 2:
        return
    *detour, last = chain[stencils[0] : stencils[-1] + 1]
    if any(_selection(write.operands[1]) for write in (*detour, last)):
        # What the last mask leaves out must not have been written on the way.
        if all(_is_covered(write, last) for write in detour):
            first, final = (_selection(write.operands[1]) for write in (detour[0], last))
            assert first is not None
            assert final is not None
            final.operands[2] = first.operands[2]
            last.operands[0] = detour[0].operands[0]
        return
    builder = _builder(last, last)
    array, latest = builder.wrap(detour[0].operands[0]), builder.wrap(last.operands[0])
    boxes: dict[Box, None] = {}
    for write in detour:
        if (box := _box(write)) is not None:
            boxes |= dict.fromkeys(_outside(box, _box(last)))
        else:
            operands = [array, _read(builder, latest, write), *map(builder.wrap, write.operands[2:])]
            parameters = write.parameters if isinstance(write, ten.UpdateOp) else {}
            (array,) = builder.emit(type(write), operands, **parameters)
    for box in boxes:
        starts = [start for start, _ in box]
        array = array.update(latest.slice(starts, (stop - start for start, stop in box)), starts)
    last.operands[0] = array.handle


def _is_covered(write: Write, by: Write) -> bool:
    """Whether both write the same window under the same mask."""
    ours, theirs = write.operands[1].owner, by.operands[1].owner
    if not (isinstance(ours, ten.SelectOp) and isinstance(theirs, ten.SelectOp)):
        return False
    is_alike = ours.operands[0] is theirs.operands[0] and _box(write) == _box(by) is not None
    return is_alike and _keeps_the_rest(write, ours) and _keeps_the_rest(by, theirs)


def _keeps_the_rest(write: Write, select: ten.SelectOp) -> bool:
    old, whole = select.operands[2], write.operands[0]
    if isinstance(window := old.owner, ten.SliceOp) and list(window.operands) == [whole]:
        return write.parameters.items() <= window.parameters.items() and old.type == select.result.type
    return old is whole


def _read(builder: IRBuilder, array: Value, write: Write) -> Value:
    """The elements of `array` in the places that `write` writes."""
    shape, places = type_of(write.operands[1]).shape, list(map(builder.wrap, write.operands[2:]))
    if isinstance(write, ten.ScatterOp):
        return array.gather(*places).broadcast(shape)
    return builder.emit(ten.SliceOp, [array, *places], shape=shape, **write.parameters)[0]


def _box(write: Write) -> Box | None:
    if not isinstance(write, ten.UpdateOp) or write.moving or any(step != 1 for step in write.steps):
        return None
    shape: Shape = type_of(write.operands[1]).shape
    return tuple((start, start + size) for start, size in zip(write.starts, shape, strict=True))


def _outside(box: Box, hole: Box | None) -> Iterator[Box]:
    """Boxes that together are the part of `box` that is not in `hole`."""
    if hole is None:
        yield box
        return
    for axis, ((start, stop), gap) in enumerate(zip(box, hole, strict=True)):
        low = least(greatest(start, gap[0]), stop)
        high = greatest(least(stop, gap[1]), low)
        for rest in ((start, low), (high, stop)):
            if rest[0] != rest[1]:
                yield (*box[:axis], rest, *box[axis + 1 :])
        if low == high:
            return
        box = (*box[:axis], (low, high), *box[axis + 1 :])
