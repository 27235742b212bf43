"""Loads object code and binds the runtime's symbols in it."""

import ctypes
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from tenfold.runtime import arena, foreign, library, memory, native, threads
from tenfold.runtime.cores import thread_count
from tenfold.runtime.native import NativeCode, assembly, object_code, object_files, optimized_ir
from tenfold.runtime.program import ENTRY_SYMBOL, PARALLEL_SYMBOL, ArrayLayout, Program
from tenfold.runtime.sizes import evaluate
from tenfold.runtime.target import host
from tenfold.runtime.tracebacks import hide_frames

__all__ = [
    "LoadedProgram",
    "NativeCode",
    "assembly",
    "link",
    "load",
    "object_code",
    "object_files",
    "optimized_ir",
]

_PROVIDERS = {PARALLEL_SYMBOL: threads.pool} | dict.fromkeys(memory.SYMBOLS, memory.allocator)
_PROVIDERS |= dict.fromkeys(arena.SYMBOLS, arena.arena)
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_ALIGNMENT = 64

FailureHandler: TypeAlias = Callable[
    [tuple[Any, ...], BaseException, int | None, Sequence[NDArray[Any]]], None
]
"""Takes its context, the error, the number of the frame state, and the arrays that this has saved."""


def link(
    code: ir.Module | bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None
) -> NativeCode:
    """Load a module or its object code, with the thread pool and the allocator if it uses them."""
    return _link([code if isinstance(code, bytes) else object_code(code, host())], exports, imports or {})


def _link(objects: Sequence[bytes], exports: Iterable[str], imports: Mapping[str, int]) -> NativeCode:
    # An object file spells out each symbol that it needs. The other parts of the runtime are not built.
    provided = {
        name: provider()[name]
        for name, provider in _PROVIDERS.items()
        if any(name.encode() in code for code in objects)
    }
    return native.link(objects, exports, {**provided, **imports})


class LoadedProgram:
    """A program in memory. `address` is its `ENTRY_SYMBOL`, which is valid while this object lives."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._calls = library.LibraryCalls(program.library_calls, program.sizes + program.header.sizes)
        objects = [*program.object_files, *([library.bridge()] if program.library_calls else [])]
        imports = {name: foreign.address_of(name) for name in program.imports}
        self._code = _link(objects, [ENTRY_SYMBOL], self._calls.imports | imports)
        self.address = self._code[ENTRY_SYMBOL]

    def run(self, arguments: Sequence[NDArray[Any]], sizes: Mapping[str, int] = {}) -> list[NDArray[Any]]:
        """Call the program through ctypes, which is plain and slow, and give its results."""
        call, results = self.bind(arguments, sizes)
        call()
        return results

    def bind(
        self, arguments: Sequence[NDArray[Any]], sizes: Mapping[str, int] = {}
    ) -> tuple[Callable[[], None], list[NDArray[Any]]]:
        """A function that runs the program on these arguments, and the arrays that it fills each time."""
        program = self.program
        if len(arguments) != len(program.arguments):
            raise TypeError(f"The program takes {len(program.arguments)} arguments, not {len(arguments)}.")
        for number, (array, layout) in enumerate(zip(arguments, program.arguments, strict=True)):
            if not _has_layout(array, layout := layout.at(sizes)):
                raise TypeError(
                    f"Argument {number} must have {layout}, but has shape {array.shape}, "
                    f"dtype {array.dtype} and byte strides {array.strides}."
                )
        made = [n for n, x in enumerate(program.results) if program.header.binds(x)]
        results = [
            np.empty(0, x.dtype) if n in made else _allocate(x.at(sizes))
            for n, x in enumerate(program.results)
        ]
        others = (*program.constants, *(np.array(sizes[x], np.int64) for x in program.sizes))
        scratch, details = _aligned_bytes(evaluate(program.scratch_bytes, sizes)), np.zeros(4, np.int64)

        def call() -> None:
            slots = np.array([x.ctypes.data for x in (*arguments, *results, *others)], np.uintp)
            # An array of objects owns its references, as the program expects.
            references = np.fromiter(results, object, len(results))
            for n in made:
                slots[len(arguments) + n] = references[n:].ctypes.data
            status = _ENTRY(self.address)(slots.ctypes.data, scratch.ctypes.data, details.ctypes.data)
            results[:] = references
            if status:
                self.raise_failure(status, details.tolist(), scratch.ctypes.data)

        return call, results

    def raise_failure(
        self,
        status: int,
        details: Sequence[int],
        scratch: int = 0,
        handler: FailureHandler | None = None,
        context: tuple[Any, ...] = (),
        slots: int = 0,
    ) -> NoReturn:
        """Raise what a nonzero status stands for. Call it on the thread that ran the program.

        First `handler` is given the frame state, from the call's scratch memory and slots at those addresses.
        """
        failure, header = self.program.failures[status - 1] if status > 0 else None, self.program.header
        try:
            error = failure.exception(details) if failure and failure.error else self._calls.take_error()
            if handler is not None:
                bound = header.read_sizes(scratch) if failure and failure.keeps_arena else {}
                sizes = self.program.read_sizes(slots) | bound
                saved = failure.read_saved(scratch, slots, sizes) if failure else []
                handler(context, error, failure.state if failure else None, saved)
            raise error
        except BaseException as error:
            hide_frames(error)
            raise
        finally:
            if failure and failure.keeps_arena:
                arena.release(scratch, header.slots)


def load(program: Program) -> LoadedProgram:
    thread_count()  # Reports a bad setting now, and not only when the first large program comes.
    if not program.sizes and program.scratch_bytes >= 2**63:
        raise MemoryError(f"Unable to allocate {program.scratch_bytes} bytes for intermediate arrays")
    return LoadedProgram(program)


def _byte_strides(layout: ArrayLayout) -> list[int]:
    return [stride * layout.dtype.itemsize for stride in layout.strides]


def _has_layout(array: NDArray[Any], layout: ArrayLayout) -> bool:
    if (array.shape, array.dtype) != (layout.shape, layout.dtype):
        return False
    axes = zip(array.shape, array.strides, _byte_strides(layout), strict=True)
    return array.size == 0 or all(extent == 1 or actual == wanted for extent, actual, wanted in axes)


def _aligned_bytes(size: int) -> NDArray[np.uint8]:
    padded = np.empty(size + _ALIGNMENT, np.uint8)
    return padded[-padded.ctypes.data % _ALIGNMENT :][:size]


def _allocate(layout: ArrayLayout) -> NDArray[Any]:
    return np.ndarray(
        layout.shape, layout.dtype, strides=None if 0 in layout.shape else _byte_strides(layout)
    )
