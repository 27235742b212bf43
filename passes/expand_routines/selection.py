"""Chooses between sorting a row and selecting from it.

%s = ten.library %x routine="sort" : f64[900]    ->    %s = ten.library %x, [5] routine="select" : f64[1]
%y = ten.slice %s starts=[5] : f64[1]
"""

import numpy as np

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import is_exactly, is_symbolic, provably
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.builder import builder_before
from tenfold.dialects.ten.routines.sorting import LONGEST_NETWORK, MOST_PIVOTS
from tenfold.dialects.types import type_of


def sort_instead(rows: Value, positions: Value) -> list[Value] | None:
    """Of a short row, or for many positions."""
    is_short = not is_symbolic(rows.shape[-1]) and 0 < rows.shape[-1] <= LONGEST_NETWORK
    if not is_short and not (provably(positions.shape[-1], ">", MOST_PIVOTS) and provably(rows.size, ">", 0)):
        return None
    builder = rows.builder
    others = (builder.iota(size).broadcast(positions.shape, [n]) for n, size in enumerate(rows.shape[:-1]))
    return [builder.library("sort", rows)[0].gather(*others, positions)]


def select_instead(call: ten.LibraryOp, rows: Value) -> None:
    """Of a sort or a partition, if only a few fixed positions of its long rows are read."""
    last, reads = rows.ndim - 1, [use.operation for use in call.results[0].uses]
    slices = [x for x in reads if isinstance(x, ten.SliceOp) and last not in x.moving]
    if len(slices) < len(reads) or not 0 < len(reads) <= MOST_PIVOTS:
        return
    if provably(rows.shape[-1], "<=", LONGEST_NETWORK) or not all(
        is_exactly(type_of(x.result).shape[-1], 1) and not is_symbolic(x.starts[-1]) for x in slices
    ):
        return
    wanted = sorted({x.starts[-1] for x in slices})
    # Elsewhere a partition holds other elements than a sort, and its derivative follows those.
    if call.routine == "partition" and not _pivots(call).issuperset(wanted):
        return
    positions = rows.builder.constant(np.array(wanted, INDEX)).broadcast((*rows.shape[:-1], len(wanted)))
    (found,) = rows.builder.library("select", rows, positions)
    for old in slices:
        builder, starts = builder_before(old), (*old.starts[:-1], wanted.index(old.starts[-1]))
        operands = [builder.wrap(x) for x in (found.handle, *old.operands[1:])]
        (new,) = builder.emit(ten.SliceOp, operands, **old.parameters | {"starts": starts})
        old.result.replace_all_uses_with(new.handle)
        builder.block.erase_op(old)


def _pivots(call: ten.LibraryOp) -> set[int]:
    """Those that are constants, and the same for all rows."""
    source = call.operands[1].owner
    while isinstance(source, ten.BroadcastOp | ten.ReshapeOp):
        source = source.operands[0].owner
    if not isinstance(source, ten.ConstantOp):
        return set()
    shape, pivots = type_of(call.operands[1]).shape, source.value.array
    if pivots.size == 1:
        return {pivots.item()}
    is_whole = source is call.operands[1].owner
    return set.intersection(*map(set, pivots.reshape(-1, shape[-1]).tolist())) if is_whole else set()
