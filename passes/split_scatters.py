"""Privatization: lets the CPU's threads share a long scatter into a small table, such as a histogram.

%y = ten.scatter %table, %new, %at   ->   %copies = ten.scatter %zeros, ... : i64[4, 10]
                                          %y = ten.add %table, ten.reduce %copies
"""

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.reductions import REORDERABLE, identity
from tenfold.passes.rewriting import Replacement, RewritePass

_MOST_BANDS = 16
_SHORTEST_BAND = 1 << 14
_UPDATES_PER_ENTRY = 16


class SplitScatters(RewritePass):
    """Each band of updates gets a table of its own. Only integers, for which the order changes nothing."""

    name = "split-scatters"

    def rewrite(self, builder: IRBuilder, op: Primitive, operands: list[Value]) -> Replacement:
        if not isinstance(op, ten.ScatterOp) or op.combine not in REORDERABLE or op.combine == "gcd":
            return None
        table, new, *indices = operands
        steps = new.shape[: new.ndim - (table.ndim - len(indices))]
        if table.dtype.kind not in "iu" or not steps or any(map(_is_batch, indices)):
            return None
        bands = min(
            _MOST_BANDS,
            hint(steps[0]),
            hint(new.size) // max(_SHORTEST_BAND, _UPDATES_PER_ENTRY * hint(table.size)),
        )
        if bands < 2:
            return None
        bands = 1 << bands.bit_length() - 1
        length, leftover = divmod(steps[0], bands)

        def part(first: int, count: int) -> list[Value]:
            whole = (new, *(index.broadcast(steps) for index in indices))
            return [x.slice((first, *[0] * (x.ndim - 1)), (count, *x.shape[1:])) for x in whole]

        terms, *places = (x.reshape((bands, length, *x.shape[1:])) for x in part(0, bands * length))
        band = builder.iota(bands).broadcast(places[0].shape, [0])
        tables = builder.constant(identity(op.combine, table.dtype)).broadcast((bands, *table.shape))
        total = tables.scatter(terms, band, *places, combine=op.combine).reduce(op.combine, [0])
        if leftover:
            total = total.scatter(*part(bands * length, leftover), combine=op.combine)
        # As a selection, this leaves alone the entries of an argument that no update reached.
        is_reached = total.not_equal(builder.constant(identity(op.combine, table.dtype)))
        return is_reached.select(table.apply(op.combine, total), table)


def _is_batch(index: Value) -> bool:
    op = index.handle.owner
    while isinstance(op, ten.ViewOp):
        op = op.operands[0].owner
    return isinstance(op, ten.IotaOp)
