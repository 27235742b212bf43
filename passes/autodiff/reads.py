"""Keeps what a step reads of a carry, where that is much less than it takes to restore the carry.

A step of an elimination overwrites a whole block, but its derivative needs only a row and a column. With
those on record, the backward loop never looks at the matrix, and dead code elimination drops the log.
"""

from collections.abc import Iterator

from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import ENDLESS, endless_axis, symbols_of
from tenfold.dialects.data_sizes import binders_in
from tenfold.dialects.ten import Primitive, Value
from tenfold.dialects.ten.builder import builder_before
from tenfold.dialects.ten.packing import pack, unpack
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.dialects.ten.transforms import is_inexact
from tenfold.dialects.types import array_type, type_of
from tenfold.passes.autodiff.history import is_worth_logging
from tenfold.passes.autodiff.undo import versions
from tenfold.passes.autodiff.writer import copy_of

_MUCH_LESS = 4


def recording_and_replaying(body: Block, carries: int) -> tuple[Block, Block]:
    """Two forms of the body. One also returns its small reads, and the other takes them as last arguments."""
    reads = {op for carry in range(carries) for op in _small_reads(body.args[carry], returned(body)[carry])}
    if not reads:
        return body, body
    recording, replaying = copy_of(body), copy_of(body)
    for original, first, second in zip(*map(primitives, (body, recording, replaying)), strict=True):
        if original in reads:
            _record(first, recording)
            _replay(second, replaying)
    return recording, replaying


def _small_reads(before: SSAValue, after: SSAValue) -> list[Primitive]:
    chain, origin = versions(after)
    reads = list(_reads_of([before, *chain] if origin is before else [before]))
    if not is_worth_logging(before, after):
        return [] if endless_axis(type_of(before).shape) is None else reads
    writes = (x.op for x in chain if isinstance(x.op, ten.UpdateOp | ten.ScatterOp))
    restoring = sum(type_of(op.operands[1]).size_hint for op in writes)
    small = [op for op in reads if _MUCH_LESS * type_of(op.result).size_hint <= restoring]
    return small if 2 * sum(type_of(op.result).size_hint for op in small) <= restoring else []


def _reads_of(arrays: list[SSAValue]) -> Iterator[Primitive]:
    for use in (use for array in arrays for use in array.uses if use.index == 0):
        op = use.operation
        if isinstance(op, ten.SliceOp | ten.GatherOp) and endless_axis(type_of(op.result).shape) is None:
            yield op


def _after(op: Primitive, body: Block) -> tuple[Value, bool]:
    """Its result, for building on, and whether the size of that differs from step to step."""
    assert op.next_op is not None
    builder = builder_before(op.next_op)
    builder.location, own = op.location, {binder.size for binder in binders_in(body)}
    return builder.wrap(op.result), not own.isdisjoint(symbols_of(type_of(op.result).shape))


def _record(op: Primitive, body: Block) -> None:
    read, varies = _after(op, body)
    assert body.last_op is not None
    body.last_op.operands = [*body.last_op.operands, (pack(read) if varies else read).handle]


def _replay(op: Primitive, body: Block) -> None:
    (read, varies), uses = _after(op, body), list(op.result.uses)
    assert isinstance(read.builder, ten.IRBuilder)
    stored = array_type((ENDLESS,), read.dtype) if varies else read.type
    kept = read.builder.wrap(body.insert_arg(stored, len(body.args)))
    kept = unpack(kept, read.shape) if varies else kept
    kept = kept.apply("surrogate", read) if is_inexact(read) else kept
    for use in uses:
        use.operation.operands[use.index] = kept.handle
