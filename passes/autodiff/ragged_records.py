"""Lays a loop's records end to end, where their size differs from step to step.

Stacked, each would take the room of the longest, and lie across the memory of all the others.
"""

from collections.abc import Sequence

from tenfold.dialects.affine.sizes import (
    ENDLESS,
    ENDLESS_SYMBOL,
    Symbol,
    endless_axis,
    hint,
    symbols_of,
    unasked,
)
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.packing import pack, packed_rows
from tenfold.dialects.types import ArrayType


class RaggedRecords:
    """Each packed part of a record gets a tape and a cursor, which the forward loop carries.

    The record keeps only where that part starts and how long it is.
    """

    def __init__(self, writer: IRBuilder, types: Sequence[ArrayType]) -> None:
        self._writer = writer
        self._types = {n: x for n, x in enumerate(types) if x.ndim == 1 and endless_axis(x.shape) == 0}
        self._lengths: dict[int, int] = {}

    def empty(self) -> list[Value]:
        writer = self._writer
        tapes = [writer.full(x.shape, 0, x.dtype) for x in self._types.values()]
        return [*tapes, *(writer.constant(0, INDEX) for _ in tapes)]

    def write(self, state: list[Value], record: list[Value]) -> tuple[list[Value], list[Value]]:
        """Gives the next state, and the record that is left to stack."""
        state, record = list(state), list(record)
        for tape, position in enumerate(self._types):
            rows = packed_rows(record[position])
            if rows is not None and any(x.is_from_data for x in symbols_of(rows.shape)):
                cursor, length = state[len(self._types) + tape], self._writer.constant(rows.size, INDEX)
                with unasked(ENDLESS):
                    state[tape] = state[tape].update(rows, [self._bind(cursor, rows.size)])
                state[len(self._types) + tape], record[position] = cursor + length, cursor
                self._lengths[position] = rows.size
                record.append(length)
        return state, record

    def read(self, state: list[Value], record: list[Value]) -> list[Value]:
        """The record that `write` was given, from the last state and what was stacked."""
        tapes, count = dict(zip(self._types, state, strict=False)), len(record) - len(self._lengths)
        record, lengths = record[:count], record[count:]
        for (position, like), length in zip(self._lengths.items(), lengths, strict=True):
            window = [self._bind(record[position], like)], [self._bind(length, like)]
            with unasked(ENDLESS):
                record[position] = pack(tapes[position].slice(*window))
        return record

    def _bind(self, value: Value, like: int) -> int:
        """A size that is named after one of those in `like`."""
        base = next(x for x in symbols_of([like]) if x.is_from_data)
        base.copies += 1
        size = Symbol(f"{base.name}_{base.copies}", 0, ENDLESS_SYMBOL.high, hint(like), is_from_data=True)
        return self._writer.bind_size(value, size)
