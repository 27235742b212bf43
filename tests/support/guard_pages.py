"""Runs generated code with a page that faults on each side of every buffer."""

import ctypes
import functools
import mmap

import numpy as np

from tenfold.dialects.affine.sizes import pieces
from tenfold.dialects.kernel import AllocOp, buffer_of
from tenfold.dialects.kernel.program import span
from tenfold.passes import plan_buffers
from tenfold.runtime import arena, loader
from tenfold.runtime.program import Home
from tenfold.runtime.sizes import evaluate
from tenfold.size_expressions import expressions

PAGE = mmap.PAGESIZE
_LIBC = ctypes.CDLL(None)
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_MOST_BYTES = 1 << 30
_POISON = 0xFF
"""NaN or -1 in every dtype, so that a read of what was never written shows."""


def _whole_pages(length):
    return pieces(length, PAGE) * PAGE


def _mapping(length, fences):
    memory = np.frombuffer(mmap.mmap(-1, length), np.uint8)
    memory[:] = _POISON
    for fence in fences:
        assert _LIBC.mprotect(ctypes.c_void_p(memory.ctypes.data + fence), ctypes.c_size_t(PAGE), 0) == 0
    return memory


def fenced_empty(shape, dtype, strides, at_end):
    """An array with these strides in elements, whose first or last byte touches a page that faults."""
    origin, size = span(shape, strides)
    length = size * dtype.itemsize
    inner = _whole_pages(length)
    start = PAGE + (inner - length if at_end else 0) + origin * dtype.itemsize
    memory = _mapping(inner + 2 * PAGE, (0, PAGE + inner))
    return np.ndarray(shape, dtype, memory, start, [stride * dtype.itemsize for stride in strides])


def fenced(values, strides, at_end=True):
    array = fenced_empty(values.shape, values.dtype, strides, at_end)
    array[...] = values
    return array


def _array_at(address, layout):
    origin, size = span(layout.shape, layout.strides)
    itemsize = layout.dtype.itemsize
    memory = (ctypes.c_char * (size * itemsize)).from_address(address - origin * itemsize)
    strides = [stride * itemsize for stride in layout.strides]
    return np.ndarray(layout.shape, layout.dtype, memory, origin * itemsize, strides)


class _FencedArena:
    """Moves a slot on every request, to pages that hold just what was asked for."""

    def __init__(self, at_end):
        self._blocks = {}

        @ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
        def grow(slot, wanted, kept):
            if wanted > _MOST_BYTES:
                return False
            words = (ctypes.c_size_t * arena.SLOT_WORDS).from_address(slot)
            block = fenced_empty((wanted,), np.dtype(np.uint8), (1,), at_end)
            ctypes.memmove(block.ctypes.data, words[arena.DATA], kept)
            self._blocks.pop(words[arena.ORIGIN], None)
            self._blocks[id(block)] = block
            words[arena.DATA], words[arena.ORIGIN] = block.ctypes.data, id(block)
            return True

        @ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
        def release(slots, count):
            words = (ctypes.c_size_t * (arena.SLOT_WORDS * count)).from_address(slots)
            for origin in words[arena.ORIGIN :: arena.SLOT_WORDS]:
                self._blocks.pop(origin, None)

        self._functions = {arena.GROW_SYMBOL: grow, arena.RELEASE_SYMBOL: release}

    def __getitem__(self, symbol):
        return ctypes.cast(self._functions[symbol], ctypes.c_void_p).value


_arena = functools.cache(_FencedArena)


def guard_every_buffer(patch, at_end, observe=None):
    """Each argument, result, constant and temporary of the programs compiled from now on gets its own pages.

    A buffer can touch only one of its two fences: the upper one if `at_end`. `observe` is shown the program
    and the arguments of each call.
    """
    plan, load = plan_buffers._plan, loader.LoadedProgram.__init__
    fences = [0]

    def spread_temporaries(program):
        plan(program)
        fences[:] = [0]
        for alloc in (op for op in program.walk() if isinstance(op, AllocOp) and op.offset is not None):
            length = buffer_of(alloc.result).nbytes
            fences.append(fences[-1] + PAGE + _whole_pages(length))
            alloc.offset = fences[-1] - length if at_end else fences[-2] + PAGE

    def load_guarded(self, program):
        load(self, program)
        self.guarded_entry = _guarded_entry(
            _ENTRY(self.address), program, expressions(fences), at_end, observe
        )
        self.address = ctypes.cast(self.guarded_entry, ctypes.c_void_p).value

    patch.setattr(arena, "arena", provider := functools.partial(_arena, at_end))
    patch.setattr(loader, "_PROVIDERS", loader._PROVIDERS | dict.fromkeys(arena.SYMBOLS, provider))
    patch.setattr(plan_buffers, "_plan", spread_temporaries)
    patch.setattr(loader.LoadedProgram, "__init__", load_guarded)


def _guarded_entry(entry, program, fences, at_end, observe):
    constants = [fenced(x.reshape(-1), (1,), at_end) for x in program.constants]

    @_ENTRY
    def run(slots, their_scratch, details):
        sizes = program.read_sizes(slots)
        given = (*program.arguments, *program.results)
        addresses = list((ctypes.c_size_t * len(given)).from_address(slots))
        # The program makes the other results itself.
        layouts = {n: x.at(sizes) for n, x in enumerate(given) if not program.header.binds(x)}
        values = [np.array(size) for size in sizes.values()]
        theirs = [_array_at(addresses[n], layout) for n, layout in layouts.items()]
        ours = [fenced_empty(x.shape, x.dtype, x.strides, at_end) for x in layouts.values()]
        for number, array in zip(layouts, ours, strict=True):
            addresses[number] = array.ctypes.data
        for number in range(len(program.arguments)):
            ours[number][...] = theirs[number]
        before = [x.tobytes() for x in theirs]
        if observe:
            observe(program, theirs[: len(program.arguments)])

        pointers = np.array([*addresses, *(x.ctypes.data for x in (*constants, *values))], np.uintp)
        header = program.header.nbytes
        places = [_whole_pages(header) + evaluate(fence, sizes) for fence in fences]
        scratch = _mapping(places[-1] + PAGE, places)[_whole_pages(header) - header :]
        status = entry(pointers.ctypes.data, scratch.ctypes.data, details)
        for mine, original, unchanged in zip(ours, theirs, before, strict=True):
            if mine.tobytes() != unchanged:
                original[...] = mine
        # After a failure, the caller reads the saved values where they lie.
        ctypes.memmove(their_scratch, scratch.ctypes.data, header)
        for home, offset, layout in program.failures[status - 1].saved if status > 0 else ():
            if home == Home.SCRATCH:
                offset, layout = evaluate(offset, sizes), layout.at(sizes)
                length = span(layout.shape, layout.strides)[1] * layout.dtype.itemsize
                ctypes.memmove(their_scratch + offset, scratch.ctypes.data + offset, length)
        return status

    return run
