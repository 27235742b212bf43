"""Derivatives of `scan`.

Going forwards, reverse mode records enough to restore every carry at every step. Dead code elimination
then drops the records that the backward scan turned out not to read.
"""

from xdsl.ir import SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.dialects.types import type_of
from tenfold.passes.autodiff.forward import push_forward
from tenfold.passes.autodiff.reverse import pull_back
from tenfold.passes.autodiff.rules import FORWARD, REVERSE, Pullback, Site, Sparse
from tenfold.passes.autodiff.tape import Total
from tenfold.passes.autodiff.writer import Writer, split

Write = ten.UpdateOp | ten.ScatterOp


@FORWARD.define(ten.ScanOp)
def _forward(site: Site[ten.ScanOp], tangents: Sparse) -> tuple[list[Value], Sparse]:
    writer, op = site.writer, site.op
    carries, sequences, invariants = split(site.operands, op.carries, op.sequences)
    carried, stacked = site.activity.carries(op), [n for n in site.of if n >= op.carries]
    scanned = [n for n in tangents if op.carries <= n < op.carries + op.sequences]

    def step(arguments: list[Value]) -> list[Value]:
        state, t_state, rows, t_rows = split(arguments, op.carries, len(carried), op.sequences)
        given = tangents | dict(zip(carried + scanned, t_state + t_rows, strict=True))
        results, found = push_forward(
            writer, op.blocks[0], state + rows + invariants, given, carried + stacked
        )
        (state, rows), (t_state, t_rows) = split(results, op.carries), split(found.values(), len(carried))
        return state + t_state + rows + t_rows

    carries += [writer.or_zeros(tangents.get(n), carries[n]) for n in carried]
    sequences += [tangents[n] for n in scanned]
    outputs = writer.scan(op.length, carries, sequences, step, reverse=op.reverse)
    state, t_state, rows, t_rows = split(outputs, op.carries, len(carried), len(op.results) - op.carries)
    return state + rows, dict(zip(carried + stacked, t_state + t_rows, strict=True))


@REVERSE.define(ten.ScanOp)
def _reverse(site: Site[ten.ScanOp]) -> tuple[list[Value], Pullback]:
    writer, op, history = site.writer, site.op, _History(site.op)
    carries, sequences, invariants = split(site.operands, op.carries, op.sequences)
    outputs = writer.scan(
        op.length, carries, sequences, lambda x: history.record(writer, x + invariants), reverse=op.reverse
    )
    results, records = split(outputs, len(op.results))

    def pullback(cotangents: Sparse, totals: dict[int, Total]) -> None:
        carried, stacked = site.activity.carries(op), [n for n in cotangents if n >= op.carries]
        scanned = [n for n in totals if op.carries <= n < op.carries + op.sequences]
        shared = [n for n in totals if n >= op.carries + op.sequences]

        def step(arguments: list[Value]) -> list[Value]:
            counts = len(carried), len(shared), len(history.undone), len(records), op.sequences
            g_state, sums, after, record, rows, g_rows = split(arguments, *counts)
            state = history.restore(writer, after, record)
            given = dict(zip(carried + stacked, g_state + g_rows, strict=True))
            running = dict.fromkeys(carried) | dict(zip(shared, sums, strict=True)) | dict.fromkeys(scanned)
            found = pull_back(writer, op.blocks[0], state + rows + invariants, given, running)
            g_carries, g_rows = split(found, len(carried) + len(shared))
            return g_carries + [state[n] for n in history.undone] + g_rows

        start = [
            *(writer.or_zeros(cotangents.get(n), results[n]) for n in carried),
            *(totals[n].take_array() for n in shared),
            *(results[n] for n in history.undone),
        ]
        rows = [*records, *sequences, *(cotangents[n] for n in stacked)]
        outputs = writer.scan(op.length, start, rows, step, reverse=not op.reverse)
        g_carries, _, g_rows = split(outputs, len(carried) + len(shared), len(history.undone))
        for position, cotangent in zip(carried + shared + scanned, g_carries + g_rows, strict=True):
            if position in totals:
                totals[position].add(cotangent)

    return results, pullback


class _History:
    """A step's record holds each carry whole or, if the step only writes parts of it, what those held."""

    def __init__(self, op: ten.ScanOp) -> None:
        (self._body,) = op.blocks
        chains = {n: _writes(self._body.args[n], returned(self._body)[n]) for n in range(op.carries)}
        self.undone = {n: chain for n, chain in chains.items() if chain is not None}
        self._whole = [n for n in chains if n not in self.undone]
        self._writes = [write for chain in self.undone.values() for write in chain]

    def record(self, writer: Writer, arguments: list[Value]) -> list[Value]:
        """Emit a step. Gives its results and then its record."""
        values: dict[SSAValue, Value] = dict(zip(self._body.args, arguments, strict=True))
        saved: dict[Write, list[Value]] = {}
        for op in primitives(self._body):
            operands = [values[x] for x in op.operands]
            if isinstance(op, Write) and op in self._writes:
                with writer.at_line_of(op):
                    saved[op] = [_overwritten(op, *operands), *operands[2:]]
            values.update(zip(op.results, writer.copy(op, operands), strict=True))
        return [
            *(values[x] for x in returned(self._body)),
            *(arguments[n] for n in self._whole),
            *(x for write in self._writes for x in saved[write]),
        ]

    def restore(self, writer: Writer, after: list[Value], record: list[Value]) -> list[Value]:
        """All carries before a step, from its record and the `undone` carries after it."""
        whole, *parts, _ = split(record, len(self._whole), *(len(op.operands) - 1 for op in self._writes))
        state, saved = dict(zip(self._whole, whole, strict=True)), dict(zip(self._writes, parts, strict=True))
        for (position, chain), carry in zip(self.undone.items(), after, strict=True):
            for op in chain:
                window = op.parameters if isinstance(op, ten.UpdateOp) else {}
                (carry,) = writer.emit(type(op), [carry, *saved[op]], **window)
            state[position] = carry
        return [state[position] for position in sorted(state)]


def _writes(before: SSAValue, after: SSAValue) -> list[Write] | None:
    """The writes, last first, that make `after` of `before`, if those are smaller than the array."""
    chain: list[Write] = []
    while isinstance(after.owner, Write):
        chain.append(after.owner)
        after = after.owner.operands[0]
    size = sum(type_of(x).size for write in chain for x in write.operands[1:])
    return chain if after is before and size < type_of(before).size else None


def _overwritten(op: Write, x: Value, new: Value, *place: Value) -> Value:
    if isinstance(op, ten.ScatterOp):
        return x.gather(*place)
    return x.builder.emit(ten.SliceOp, [x, *place], shape=new.shape, **op.parameters)[0]
