"""Encodes a plan as 64-bit words for the native entry.

A table is a `Header`, then each step as its opcode and one word for each field. A register is an odd word,
and a constant is the object's address. Any other compound field is the address of a side table, whose length
stands in the word before it.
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

STEPS: tuple[Any, ...] = get_args(Step)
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
    lock: int = 0
    """Without a GIL, this guards what the steps remember from one call to the next."""


LAST_USED, LOCK = Header._fields.index("last_used"), Header._fields.index("lock")


class ProgramRecord(NamedTuple):
    address: int
    scratch_bytes: int
    releases_gil: int
    raise_failure: Constant


class Table(NamedTuple):
    words: NDArray[np.int64]
    referents: list[object]
    """Keeps alive whatever the words point at."""


def encode(plan: Plan) -> Table:
    referents: list[object] = [plan]
    side: list[int] = []
    # Positions of the words that hold an index into `side`, to be made addresses.
    links: list[int] = []
    placed: dict[tuple[int, ...], int] = {}

    def place(items: Sequence[Any]) -> int:
        words = tuple(word(x) for item in items for x in (item if isinstance(item, tuple) else (item,)))
        if (key := (len(items), *words)) not in placed:
            placed[key] = len(side) + 1
            side.extend(key)
        return placed[key]

    def word(field: int | Register | Constant) -> int:
        if isinstance(field, Constant):
            referents.append(field.value)
            return id(field.value)
        return 2 * field.number + 1 if isinstance(field, Register) else int(field)

    main = list(Header(0, plan.positional, plan.keywords, plan.registers))
    for step in plan.steps:
        main.append(STEPS.index(type(step)))
        for field in map(_expanded, step):
            if isinstance(field, tuple):
                links.append(len(main))
            main.append(place(field) if isinstance(field, tuple) else word(field))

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
        releases_gil = program.work >= RELEASE_GIL_FROM_WORK
        return ProgramRecord(
            field.address, program.scratch_bytes, releases_gil, Constant(field.raise_failure)
        )
    return field


@cache
def _address(symbol: str) -> int:
    return ctypes.cast(ctypes.pythonapi[symbol], ctypes.c_void_p).value or 0
