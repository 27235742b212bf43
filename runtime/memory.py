"""Scratch memory and large results, recycled so that a warm call touches no fresh pages.

Freed blocks wait in one list, the latest first, of at most `MOST_KEPT_BLOCKS` blocks and `MOST_KEPT_BYTES`
bytes. Every function here is called with the GIL held, which guards the list. Without a GIL, a lock does.
"""

import ctypes
import mmap
import struct

import numpy as np
from llvmlite import ir

from tenfold.runtime import native
from tenfold.runtime.locks import holding, lock, unlock
from tenfold.runtime.scaffold import (
    I8,
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    advance,
    call,
    counted,
    define,
    export,
    forever,
    global_bytes,
    i32,
    i64,
    minimum,
    stack_array,
)

__all__ = [
    "MOST_KEPT_BLOCKS",
    "MOST_KEPT_BYTES",
    "NEW_ARRAY_SYMBOL",
    "NEW_RESULT_SYMBOL",
    "RECYCLED_FROM_BYTES",
    "SCRATCH_ACQUIRE_SYMBOL",
    "SCRATCH_RELEASE_SYMBOL",
    "SYMBOLS",
    "allocator",
    "numpy_functions",
]

SCRATCH_ACQUIRE_SYMBOL = "tenfold_scratch_acquire"
"""`ptr (i64 bytes)`: page-aligned memory, or null with `MemoryError` set."""

SCRATCH_RELEASE_SYMBOL = "tenfold_scratch_release"
"""`void (ptr scratch)`. It accepts null, and leaves a pending exception alone."""

NEW_ARRAY_SYMBOL = "tenfold_new_array"
"""`ptr (ptr dtype, i32 ndim, ptr shape, ptr strides)`: a new, uninitialised array that owns its data, or null
with an exception set. `dtype` is borrowed. `strides` are in bytes and leave no gaps; null means C order."""

NEW_RESULT_SYMBOL = "tenfold_new_result"
"""`ptr (ptr reference, i32 ndim, ptr shape, ptr strides)`: replaces the array that `reference` owns by a new
one of its dtype, and gives that one's data, or else null. It takes the GIL itself, and sets no exception."""

SYMBOLS = (SCRATCH_ACQUIRE_SYMBOL, SCRATCH_RELEASE_SYMBOL, NEW_ARRAY_SYMBOL, NEW_RESULT_SYMBOL)

MOST_KEPT_BYTES = 512 << 20
MOST_KEPT_BLOCKS = 64
RECYCLED_FROM_BYTES = 32 << 10
"""Smaller results are left to NumPy's own allocator, which is quicker to ask."""

_HUGE_PAGES_FROM_BYTES = 4 << 20

# Byte offsets from a block's data to the words of its header, and in the list's own record.
_ORIGIN, _CAPACITY, _NEXT, _HEADER_BYTES = -8, -16, -24, 24
_FIRST, _KEPT_BYTES, _KEPT_BLOCKS, _CAPSULE, _LOCK, _LIST_BYTES = 0, 8, 16, 24, 32, 40

# NumPy 2's C interface: positions in its table of functions, and two layouts.
_NUMPY_FUNCTIONS = {"PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282, "PyDataMem_SetHandler": 304}
_DATA_OFFSET, _DTYPE_OFFSET, _ITEM_SIZE_OFFSET = (object.__basicsize__ + n for n in (0, 40, 24))
_HANDLER = struct.Struct("127sBP4P")
_HANDLER_FUNCTIONS = ("tenfold_malloc", "tenfold_calloc", "tenfold_realloc", "tenfold_free")

_NO_SCRATCH = b"Unable to allocate %lld bytes for intermediate arrays\0"
_LIST_SYMBOL, _ARRAY_TYPE_SYMBOL = "tenfold_blocks", "PyArray_Type"


@native.once
def allocator() -> native.NativeCode:
    """The code that exports `SYMBOLS`. Arrays may be freed at any time, so nothing of it ever is."""
    blocks = _immortal(bytes(_LIST_BYTES))
    imports = {_LIST_SYMBOL: blocks, _ARRAY_TYPE_SYMBOL: id(np.ndarray), **numpy_functions()}
    code = native.runtime_code("allocator", lambda: _AllocatorEmitter().module)
    linked = native.link([code], [*SYMBOLS, *_HANDLER_FUNCTIONS], imports).forever()

    handler = _HANDLER.pack(b"tenfold", 1, 0, *(linked[name] for name in _HANDLER_FUNCTIONS))
    new_capsule = ctypes.PYFUNCTYPE(*[ctypes.c_void_p] * 4)(("PyCapsule_New", ctypes.pythonapi))
    capsule = new_capsule(_immortal(handler), _immortal(b"mem_handler\0"), None)
    ctypes.c_void_p.from_address(blocks + _CAPSULE).value = capsule
    return linked


def _immortal(contents: bytes) -> int:
    buffer = ctypes.create_string_buffer(contents)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(buffer))
    return ctypes.addressof(buffer)


def numpy_functions() -> dict[str, int]:
    """The addresses of those of NumPy's C functions that generated code calls."""
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    capsule = np._core.multiarray._ARRAY_API  # type: ignore[attr-defined]
    table = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return {name: table[position] for name, position in _NUMPY_FUNCTIONS.items()}


def _get(builder: ir.IRBuilder, record: ir.Value, offset: int, kind: ir.Type) -> ir.Value:
    return builder.load(advance(builder, record, offset, I8), typ=kind)


def _set(builder: ir.IRBuilder, record: ir.Value, offset: int, value: ir.Value) -> None:
    builder.store(value, advance(builder, record, offset, I8))


def _is_null(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return builder.icmp_unsigned("==", pointer, NULL)


def _fail_if(builder: ir.IRBuilder, condition: ir.Value) -> None:
    with builder.if_then(condition, likely=False):
        builder.ret(NULL)


class _AllocatorEmitter:
    def __init__(self) -> None:
        self.module = ir.Module("allocator")
        self.list = global_bytes(self.module, _LIST_SYMBOL)
        self.trim = self._define_trim()
        self.take = self._define_take()
        self.give = self._define_give()
        self._define_scratch_acquire()
        self._define_handler()
        self._define_new_array()
        self._define_new_result()

    def _lock_word(self, builder: ir.IRBuilder) -> ir.Value:
        return advance(builder, self.list, _LOCK, I8)

    def _count(self, builder: ir.IRBuilder, block: ir.Value, change: int) -> None:
        size = builder.mul(_get(builder, block, _CAPACITY, I64), i64(change))
        for total, step in ((_KEPT_BYTES, size), (_KEPT_BLOCKS, i64(change))):
            _set(builder, self.list, total, builder.add(_get(builder, self.list, total, I64), step))

    def _unlink(self, builder: ir.IRBuilder, link: ir.Value, block: ir.Value) -> None:
        builder.store(_get(builder, block, _NEXT, PTR), link)
        self._count(builder, block, -1)

    def _cursor(self, builder: ir.IRBuilder) -> ir.Value:
        """A variable that points at a link of the list, beginning with the first."""
        cursor = stack_array(builder, 8, align=8)
        builder.store(advance(builder, self.list, _FIRST, I8), cursor)
        return cursor

    def _define_trim(self) -> ir.Function:
        """`trim(blocks)`: free the oldest blocks, down to that many and to the limit in bytes."""
        builder = define(self.module, "trim", VOID, [I64])
        limits = {_KEPT_BLOCKS: builder.function.args[0], _KEPT_BYTES: i64(MOST_KEPT_BYTES)}
        with forever(builder) as leave_if:
            lock(builder, self._lock_word(builder))
            within = [builder.icmp_signed("<=", _get(builder, self.list, x, I64), limits[x]) for x in limits]
            leave_if(builder.and_(*within))
            cursor = self._cursor(builder)
            with forever(builder) as stop_if:
                link = builder.load(cursor, typ=PTR)
                block = builder.load(link, typ=PTR)
                stop_if(_is_null(builder, _get(builder, block, _NEXT, PTR)))
                builder.store(advance(builder, block, _NEXT, I8), cursor)
            self._unlink(builder, link, block)
            unlock(builder, self._lock_word(builder))
            call(builder, "free", VOID, [_get(builder, block, _ORIGIN, PTR)])
        unlock(builder, self._lock_word(builder))
        builder.ret_void()
        return builder.function

    def _define_take(self) -> ir.Function:
        """`take(size, slack)`: a kept block with at most `slack` bytes to spare, or a new one, or null."""
        builder = define(self.module, "take", PTR, [I64, I64])
        size, slack = builder.function.args
        _fail_if(builder, builder.icmp_unsigned(">", size, i64(2**62)))
        cursor = self._cursor(builder)
        with holding(builder, self._lock_word(builder)), forever(builder) as leave_if:
            link = builder.load(cursor, typ=PTR)
            block = builder.load(link, typ=PTR)
            leave_if(_is_null(builder, block))
            # A block that is too small wraps around to a huge excess.
            excess = builder.sub(_get(builder, block, _CAPACITY, I64), size)
            with builder.if_then(builder.icmp_unsigned("<=", excess, slack)):
                self._unlink(builder, link, block)
                unlock(builder, self._lock_word(builder))
                builder.ret(block)
            builder.store(advance(builder, block, _NEXT, I8), cursor)

        padding = _HEADER_BYTES + mmap.PAGESIZE - 1
        with counted(builder, 0, 2):
            origin = call(builder, "malloc", PTR, [builder.add(size, i64(padding))])
            with builder.if_then(builder.not_(_is_null(builder, origin)), likely=True):
                padded = builder.add(builder.ptrtoint(origin, I64), i64(padding))
                block = builder.inttoptr(builder.and_(padded, i64(-mmap.PAGESIZE)), PTR)
                advise_huge_pages(builder, block, size)
                _set(builder, block, _ORIGIN, origin)
                _set(builder, block, _CAPACITY, size)
                builder.ret(block)
            builder.call(self.trim, [i64(0)])
        builder.ret(NULL)
        return builder.function

    def _define_give(self) -> ir.Function:
        builder = export(self.module, SCRATCH_RELEASE_SYMBOL, VOID, [PTR])
        (block,) = builder.function.args
        with builder.if_then(_is_null(builder, block)):
            builder.ret_void()
        capacity = _get(builder, block, _CAPACITY, I64)
        with builder.if_then(builder.icmp_signed(">", capacity, i64(MOST_KEPT_BYTES))):
            call(builder, "free", VOID, [_get(builder, block, _ORIGIN, PTR)])
            builder.ret_void()
        with holding(builder, self._lock_word(builder)):
            _set(builder, block, _NEXT, _get(builder, self.list, _FIRST, PTR))
            _set(builder, self.list, _FIRST, block)
            self._count(builder, block, 1)
        builder.call(self.trim, [i64(MOST_KEPT_BLOCKS)])
        builder.ret_void()
        return builder.function

    def _define_scratch_acquire(self) -> None:
        builder = export(self.module, SCRATCH_ACQUIRE_SYMBOL, PTR, [I64])
        # Scratch comes back at the end of the call, so a block of any size will do.
        block = builder.call(self.take, [builder.function.args[0], i64(MOST_KEPT_BYTES)])
        with builder.if_then(_is_null(builder, block), likely=False):
            kind = builder.load(global_bytes(self.module, "PyExc_MemoryError"), typ=PTR)
            message = global_bytes(self.module, "no_scratch", _NO_SCRATCH)
            report = ir.Function(self.module, ir.FunctionType(PTR, [PTR, PTR], var_arg=True), "PyErr_Format")
            builder.call(report, [kind, message, *builder.function.args])
        builder.ret(block)

    def _define_handler(self) -> None:
        """The four functions of a `PyDataMem_Handler`. Each takes a context first, which is not used."""
        malloc_name, calloc_name, realloc_name, free_name = _HANDLER_FUNCTIONS

        builder = export(self.module, malloc_name, PTR, [PTR, I64])
        malloc, (_, size) = builder.function, builder.function.args
        builder.ret(builder.call(self.take, [size, builder.lshr(size, i64(2))]))

        builder = export(self.module, calloc_name, PTR, [PTR, I64, I64])
        size = builder.mul(*builder.function.args[1:])
        block = builder.call(malloc, [NULL, size])
        _fail_if(builder, _is_null(builder, block))
        builder.ret(call(builder, "memset", PTR, [block, i32(0), size]))

        builder = export(self.module, realloc_name, PTR, [PTR, PTR, I64])
        _, old, size = builder.function.args
        block = builder.call(malloc, [NULL, size])
        with builder.if_then(builder.not_(builder.or_(_is_null(builder, block), _is_null(builder, old)))):
            common = minimum(builder, size, _get(builder, old, _CAPACITY, I64))
            call(builder, "memcpy", PTR, [block, old, common])
            builder.call(self.give, [old])
        builder.ret(block)

        builder = export(self.module, free_name, VOID, [PTR, PTR, I64])
        builder.call(self.give, [builder.function.args[1]])
        builder.ret_void()

    def _define_new_array(self) -> None:
        builder = export(self.module, NEW_ARRAY_SYMBOL, PTR, [PTR, I32, PTR, PTR])
        dtype, ndim, shape, strides = builder.function.args

        def create() -> ir.Value:
            call(builder, "Py_IncRef", VOID, [dtype])
            kind = global_bytes(self.module, _ARRAY_TYPE_SYMBOL)
            arguments = [kind, dtype, ndim, shape, strides, NULL, i32(0), NULL]
            return call(builder, "PyArray_NewFromDescr", PTR, arguments)

        item_size = _get(builder, dtype, _ITEM_SIZE_OFFSET, I64)
        with counted(builder, 0, builder.sext(ndim, I64), carried=[item_size]) as axes:
            extent = builder.load(advance(builder, shape, axes.index, I64), typ=I64)
            axes.carried = [builder.mul(axes.carried[0], extent)]
        with builder.if_then(builder.icmp_unsigned("<", axes.carried[0], i64(RECYCLED_FROM_BYTES))):
            builder.ret(create())

        previous = call(builder, "PyDataMem_SetHandler", PTR, [_get(builder, self.list, _CAPSULE, PTR)])
        _fail_if(builder, _is_null(builder, previous))
        array = create()
        ours = call(builder, "PyDataMem_SetHandler", PTR, [previous])
        call(builder, "Py_DecRef", VOID, [previous])
        with builder.if_then(_is_null(builder, ours), likely=False):
            call(builder, "Py_DecRef", VOID, [array])
            builder.ret(NULL)
        call(builder, "Py_DecRef", VOID, [ours])
        builder.ret(array)

    def _define_new_result(self) -> None:
        builder = export(self.module, NEW_RESULT_SYMBOL, PTR, [PTR, I32, PTR, PTR])
        reference, *geometry = builder.function.args
        gil, old = call(builder, "PyGILState_Ensure", I32, []), builder.load(reference, typ=PTR)
        array = call(builder, NEW_ARRAY_SYMBOL, PTR, [_get(builder, old, _DTYPE_OFFSET, PTR), *geometry])
        with builder.if_then(_is_null(builder, array), likely=False):
            call(builder, "PyErr_Clear", VOID, [])
            call(builder, "PyGILState_Release", VOID, [gil])
            builder.ret(NULL)
        builder.store(array, reference)
        call(builder, "Py_DecRef", VOID, [old])
        call(builder, "PyGILState_Release", VOID, [gil])
        builder.ret(_get(builder, array, _DATA_OFFSET, PTR))


def advise_huge_pages(builder: ir.IRBuilder, block: ir.Value, size: ir.Value) -> None:
    """For all the pages that the block touches: a mapping that is advised in part can no longer be moved."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with builder.if_then(builder.icmp_signed(">=", size, i64(_HUGE_PAGES_FROM_BYTES))):
            within = builder.and_(builder.ptrtoint(block, I64), i64(mmap.PAGESIZE - 1))
            first, length = advance(builder, block, builder.neg(within), I8), builder.add(size, within)
            call(builder, "madvise", I32, [first, length, i32(mmap.MADV_HUGEPAGE)])
