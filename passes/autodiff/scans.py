"""Derivatives of `scan`. Reverse mode is a scan that records each step, and one that takes them back."""

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.regions import returned, types_of
from tenfold.passes.autodiff.forward import push_forward
from tenfold.passes.autodiff.history import History
from tenfold.passes.autodiff.ragged_records import RaggedRecords
from tenfold.passes.autodiff.reads import recording_and_replaying
from tenfold.passes.autodiff.rules import FORWARD, REVERSE, Pullback, Site, Sparse
from tenfold.passes.autodiff.tape import Accumulator
from tenfold.passes.autodiff.undo import Rewind
from tenfold.passes.autodiff.writer import split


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
def _reverse(site: Site[ten.ScanOp], rewind: Rewind) -> tuple[list[Value], Pullback]:
    writer, op = site.writer, site.op
    recording, replaying = recording_and_replaying(op.blocks[0], op.carries)
    forwards, history = History(writer, recording, op.carries), History(writer, replaying, op.carries)
    read_types = types_of(returned(recording)[len(op.results) :])
    ragged = RaggedRecords(writer, [*read_types, *history.record_types])
    carries, sequences, invariants = split(site.operands, op.carries, op.sequences)
    empty = ragged.empty()

    def record_step(arguments: list[Value]) -> list[Value]:
        tapes, arguments = split(arguments, len(empty))
        results, record = split(forwards.step(arguments + invariants), len(op.results))
        tapes, record = ragged.write(tapes, record)
        return tapes + results + record

    outputs = writer.scan(op.length, empty + carries, sequences, record_step, reverse=op.reverse)
    tapes, results, records = split(outputs, len(empty), len(op.results))

    def pullback(cotangents: Sparse, totals: dict[int, Accumulator]) -> None:
        carried, stacked = site.activity.carries(op), [n for n in cotangents if n >= op.carries]
        scanned = [n for n in totals if op.carries <= n < op.carries + op.sequences]
        shared = [n for n in totals if n >= op.carries + op.sequences]
        sequences, invariants = split(map(rewind.current, op.operands[op.carries :]), op.sequences)

        def step(arguments: list[Value]) -> list[Value]:
            counts = len(carried), len(shared), len(history.undone), len(records), op.sequences
            g_state, sums, after, record, rows, g_rows = split(arguments, *counts)
            given = dict(zip(carried + stacked, g_state + g_rows, strict=True))
            running = dict.fromkeys(carried) | dict(zip(shared, sums, strict=True)) | dict.fromkeys(scanned)
            reads, record = split(ragged.read(tapes, record), len(read_types))
            before, found = history.step_back(after, record, rows + invariants + reads, given, running)
            g_carries, g_rows = split(found, len(carried) + len(shared))
            return g_carries + before + g_rows

        start = [
            *(writer.or_zeros(cotangents.get(n), results[n]) for n in carried),
            *(totals[n].take_array() for n in shared),
            *(rewind.current(op.results[n]) for n in history.undone),
        ]
        rows = [*records, *sequences, *(cotangents[n] for n in stacked)]
        outputs = writer.scan(op.length, start, rows, step, reverse=not op.reverse)
        g_carries, restored, g_rows = split(outputs, len(carried) + len(shared), len(history.undone))
        for position, array in zip(history.undone, restored, strict=True):
            if op.results[position] in rewind.pending:
                rewind.restore(op.results[position], array)
        for position, cotangent in zip(carried + shared + scanned, g_carries + g_rows, strict=True):
            if position in totals:
                totals[position].add(cotangent)

    return results, pullback
