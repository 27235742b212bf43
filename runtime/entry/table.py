"""Encodes a plan as 64-bit words for the native entry.

A table is a `Header`, then each step as its opcode and one word for each field. A register is an odd word,
and a constant is the object's address. Any other compound field is the address of a side table, whose length
stands in the word before it.

A side table that depends on sizes lies in the *frame* instead, which each call copies from a template, and
which `Compute` steps complete. The word for such a table, or for a size, is twice its position plus one.
"""

import ctypes
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from tenfold.runtime.loader import LoadedProgram
from tenfold.runtime.locks import FREE_THREADED
from tenfold.runtime.plan import Accessor, Constant, Plan, Register, Step
from tenfold.runtime.sizes import Arithmetic, Operator, SizeExpression, is_variable


class Compute(NamedTuple):
    """Arithmetic on words of the frame. An overflow ends the plan as a miss."""

    into: int
    operator: int
    left: int
    right: int


STEPS: tuple[Any, ...] = (*get_args(Step), Compute)
"""The kinds of step, by opcode."""

RELEASE_GIL_FROM_WORK = 20_000
"""A shorter program ends before another thread could make use of the GIL."""


class Ownership(IntEnum):
    """How an accessor hands over what it has found."""

    GIVEN = 0
    LENT = 1
    STORED = 2
    """Given, through a pointer that is its last argument."""


# Without a GIL, another thread may replace and free a container's item before its borrower has kept it.
_OWNING_ACCESSORS = {
    Accessor.ENTRY: ("PyDict_GetItemRef", Ownership.STORED),
    Accessor.LIST_ITEM: ("PyList_GetItemRef", Ownership.GIVEN),
}
_WITHOUT_GIL = _OWNING_ACCESSORS if FREE_THREADED else {}


class Header(NamedTuple):
    last_used: int
    positional: int
    keywords: int
    registers: int
    frame: int = 0
    """The side table that is its template."""
    lock: int = 0
    """Without a GIL, this guards what the steps remember from one call to the next."""


LAST_USED, LOCK, _FRAME = map(Header._fields.index, ("last_used", "lock", "frame"))


class ProgramRecord(NamedTuple):
    address: int
    scratch_bytes: int
    releases_gil: int
    raise_failure: Constant


class Table(NamedTuple):
    words: NDArray[np.int64]
    referents: list[object]
    """Keeps alive whatever the words point at."""


class _Frame:
    def __init__(self) -> None:
        self.template: list[int] = []
        self.steps: list[Compute] = []
        """Those that have yet to be put in the table."""
        self._positions: dict[SizeExpression, int] = {}

    def word(self, size: SizeExpression) -> int:
        if size not in self._positions:
            operands = [self.word(size.left), self.word(size.right)] if isinstance(size, Arithmetic) else []
            self._positions[size] = self._append(0 if is_variable(size) else size)
            if operands:
                self.steps.append(Compute(self._positions[size], size.operator, *operands))
        return self._positions[size]

    def table(self, length: int, words: Sequence[SizeExpression]) -> int:
        sources, zero = {n: self.word(x) for n, x in enumerate(words) if is_variable(x)}, self.word(0)
        self._append(length)
        places = [self._append(0 if n in sources else x) for n, x in enumerate(words)]
        self.steps += [Compute(places[n], Operator.ADD, source, zero) for n, source in sources.items()]
        return places[0]

    def _append(self, word: int) -> int:
        self.template.append(word)
        return 2 * len(self.template) - 1


def encode(plan: Plan) -> Table:
    referents: list[object] = [plan]
    side: list[int] = []
    # Positions of the words that hold an index into `side`, to be made addresses.
    links: list[int] = []
    placed: dict[tuple[int, ...], int] = {}

    frame = _Frame()

    def place(length: int, words: Sequence[int]) -> int:
        if (key := (length, *words)) not in placed:
            placed[key] = len(side) + 1
            side.extend(key)
        return placed[key]

    def word(field: Any) -> Any:
        if isinstance(field, Constant):
            referents.append(field.value)
            return id(field.value)
        if isinstance(field, Register):
            return 2 * field.number + 1
        return field if is_variable(field) else int(field)

    def encoded(field: Any) -> tuple[int, bool]:
        """Its word, and whether that is a link."""
        if not isinstance(field, tuple):
            return frame.word(field) if is_variable(field) else word(field), False
        words = [word(x) for item in field for x in (item if isinstance(item, tuple) else (item,))]
        if frame.template and any(map(is_variable, words)):
            return frame.table(len(field), words), False
        return place(len(field), words), True

    main = list(Header(0, plan.positional, plan.keywords, plan.registers))
    for step in plan.steps:
        fields = [encoded(_expanded(field)) for field in step]
        while frame.steps:
            main += [STEPS.index(Compute), *frame.steps.pop(0)]
        links += [len(main) + n for n, (_, is_link) in enumerate(fields, 1) if is_link]
        main += [STEPS.index(type(step)), *(each for each, _ in fields)]
    main[_FRAME] = place(len(frame.template), frame.template)
    links.append(_FRAME)
    words = np.array(main + side, np.int64)
    words[links] = words.ctypes.data + words.itemsize * (len(main) + words[links])
    return Table(words, referents)


def _expanded(field: Any) -> Any:
    if isinstance(field, Accessor):
        symbol, lends = field.value
        symbol, ownership = _WITHOUT_GIL.get(field, (symbol, Ownership.LENT if lends else Ownership.GIVEN))
        return _address(symbol), ownership
    if isinstance(field, LoadedProgram):
        program = field.program
        releases_gil = program.work >= RELEASE_GIL_FROM_WORK or bool(program.sizes or program.header.sizes)
        return ProgramRecord(
            field.address, program.scratch_bytes, releases_gil, Constant(field.raise_failure)
        )
    return field


@cache
def _address(symbol: str) -> int:
    return ctypes.cast(ctypes.pythonapi[symbol], ctypes.c_void_p).value or 0
