"""What the back end hands to the runtime: object code, and how to call it."""

import ctypes
import linecache
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.runtime.arena import SLOT_WORDS
from tenfold.runtime.sizes import evaluate, names_in

ENTRY_SYMBOL = "tenfold_program"
"""`i32 (ptr slots, ptr scratch, ptr details)`: the whole program. It runs without the GIL.

`slots` holds the data pointers of the arguments, then the results, then the constants. A pointer to an i64
for each of the program's `sizes` follows. The slot of a result whose size is from data points at a reference
to an array of its dtype, which the program replaces. `scratch` has `scratch_bytes` bytes, aligned to 64.
The status is 0, or `n + 1` where `failures[n]` happened, with its
details in `details` (four i64), or -1 where a library call left a Python exception behind.
"""

PARALLEL_SYMBOL = "tenfold_parallel"
"""`void (ptr task, ptr environment, i64 count, ptr idle)`: runs `void task(ptr environment, i64 index)` for
each index below `count`, on any threads, and returns when all are done. A task may use 1 MiB of stack.

While the caller has to wait for other threads' tasks, it keeps calling `i32 idle(ptr environment)`, if given.
"""

LIBRARY_SYMBOL = "tenfold_library"
"""`i32 (i64 n, ptr pointers)`: runs `library_calls[n]` on its operands' and results' data pointers.
In a program with `sizes`, their values follow. Gives 0, or -1 after an exception."""


@dataclass(frozen=True)
class ArrayLayout:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
    """In elements. As the shape, they may be expressions in the program's sizes."""

    def at(self, sizes: Mapping[str, int]) -> "ArrayLayout":
        shape, strides = (tuple(evaluate(x, sizes) for x in xs) for xs in (self.shape, self.strides))
        return ArrayLayout(shape, self.dtype, strides)


@dataclass(frozen=True)
class ScratchHeader:
    """What a program that binds sizes keeps at the start of its scratch memory."""

    sizes: tuple[str, ...] = ()
    """Their names. A failure that saves arrays of such sizes leaves their values behind the slots."""
    slots: int = 0
    """Of the arena."""

    @property
    def sizes_offset(self) -> int:
        return 8 * SLOT_WORDS * self.slots

    @property
    def nbytes(self) -> int:
        return -(-(self.sizes_offset + 8 * len(self.sizes)) // 64) * 64 if self.slots else 0

    def read_sizes(self, scratch: int) -> dict[str, int]:
        values = (ctypes.c_int64 * len(self.sizes)).from_address(scratch + self.sizes_offset)
        return dict(zip(self.sizes, values, strict=True))

    def binds(self, layout: ArrayLayout) -> bool:
        """Whether the shape is known only once the program has run."""
        return any(name in self.sizes for size in layout.shape for name in names_in(size))


class Home(IntEnum):
    """Where a saved array lies: at a slot's pointer, some bytes into the scratch, or in the arena."""

    SLOT = 0
    SCRATCH = 1
    ARENA = 2


@dataclass(frozen=True)
class Failure:
    """A step that may fail, such as a check. Each `{}` in the message takes one detail."""

    error: type[Exception] | None
    """None for a callback, which leaves its own exception behind as a library call does."""
    message: str
    file: str | None
    line: int | None
    state: int | None = None
    """The number of the frame state that it leaves."""
    saved: tuple[tuple[int, int, ArrayLayout], ...] = ()
    """The arrays of that state that belong to no argument, each with its `Home` and its place there."""

    @property
    def keeps_arena(self) -> bool:
        """Then the caller must release that."""
        return any(home == Home.ARENA for home, _, _ in self.saved)

    def read_saved(self, scratch: int, slots: int, sizes: Mapping[str, int]) -> list[NDArray[Any]]:
        """Copies of the saved arrays, from the memory of a call that has just failed, by its addresses."""

        def address(home: int, place: int) -> int:
            if home == Home.SCRATCH:
                return scratch + place
            word = slots + 8 * place if home == Home.SLOT else scratch + 8 * SLOT_WORDS * place
            return ctypes.c_size_t.from_address(word).value

        return [_copy(address(home, evaluate(at, sizes)), x.at(sizes)) for home, at, x in self.saved]

    def exception(self, details: Sequence[int]) -> Exception:
        assert self.error is not None
        message = self.message
        for detail in details:
            message = message.replace("{}", str(detail), 1)
        error = self.error(message)
        if self.file is not None and self.line is not None:
            source = linecache.getline(self.file, self.line).strip()
            error.add_note(f'  File "{self.file}", line {self.line}' + (source and f"\n    {source}"))
        return error


OUT_OF_MEMORY = Failure(MemoryError, "Unable to allocate {} bytes for an array", None, None)


def _copy(first: int, layout: ArrayLayout) -> NDArray[Any]:
    if 0 in layout.shape:
        return np.empty(layout.shape, layout.dtype)
    memory = memoryview((ctypes.c_char * (sys.maxsize - 1)).from_address(1))
    strides = [stride * layout.dtype.itemsize for stride in layout.strides]
    return np.ndarray(layout.shape, layout.dtype, memory, first - 1, strides).copy()


class Stopped(Exception):
    """Takes a failure's frame state from a device to the caller, who finishes it and then raises `error`."""

    def __init__(self, error: Exception, state: int, saved: Sequence[NDArray[Any]]) -> None:
        super().__init__(error, state, saved)
        self.error, self.state, self.saved = error, state, saved


@dataclass(frozen=True)
class LibraryCall:
    run: Callable[..., tuple[NDArray[Any], ...]]
    """Takes the operands and gives new arrays, which the runtime copies into the results."""
    operands: tuple[ArrayLayout, ...]
    results: tuple[ArrayLayout, ...]
    work: int = 0
    """Roughly how many operations it does."""
    independent_axes: tuple[int, ...] = ()
    """Along these, all the arrays may be cut into parts that run at the same time."""
    blas: str | None = None
    """The module whose BLAS might start threads of its own."""
    effort: Callable[..., tuple[int, tuple[int, ...], str | None]] | None = None
    """Where the operands' shapes are symbolic, this gives the last three for those of a call."""

    def at(self, sizes: Mapping[str, int]) -> "LibraryCall":
        operands, results = (tuple(x.at(sizes) for x in xs) for xs in (self.operands, self.results))
        rest = self.work, self.independent_axes, self.blas
        return LibraryCall(
            self.run, operands, results, *(self.effort(*(x.shape for x in operands)) if self.effort else rest)
        )


@dataclass(frozen=True)
class Program:
    object_files: tuple[bytes, ...]
    arguments: tuple[ArrayLayout, ...]
    results: tuple[ArrayLayout, ...]
    """The arrays that the caller allocates. Results stored into arguments are not among them."""
    constants: tuple[NDArray[Any], ...]
    scratch_bytes: int
    failures: tuple[Failure, ...]
    library_calls: tuple[LibraryCall, ...]
    work: int
    """Roughly how many element operations a call does. A brief one need not release the GIL."""
    sizes: tuple[str, ...] = ()
    """The names of its symbolic sizes. The layouts and `scratch_bytes` are expressions in them."""
    header: ScratchHeader = ScratchHeader()
    imports: tuple[str, ...] = ()
    """The symbols that it needs of NumPy, as `foreign.address_of` knows them."""

    def read_sizes(self, slots: int) -> dict[str, int]:
        """Their values in the call whose slots are at this address."""
        first = slots + 8 * (len(self.arguments) + len(self.results) + len(self.constants))
        pointers = (ctypes.c_size_t * len(self.sizes)).from_address(first)
        return {
            name: ctypes.c_int64.from_address(x).value for name, x in zip(self.sizes, pointers, strict=True)
        }
