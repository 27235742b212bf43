"""The arena: memory for the temporaries whose sizes only the running program knows.

A call has a few *slots* of its own, each a block that only ever grows. Temporaries whose lives do not overlap
share a slot, so a loop reuses its memory and soon allocates nothing. Nothing here needs the GIL or a lock.
"""

import ctypes

from llvmlite import ir

from tenfold.runtime import native
from tenfold.runtime.memory import advise_huge_pages
from tenfold.runtime.scaffold import I1, I8, I64, NULL, PTR, VOID, advance, call, counted, export, i64

GROW_SYMBOL = "tenfold_arena_grow"
"""`i1 (ptr slot, i64 bytes, i64 kept)`: moves the slot's first `kept` bytes to a block of over `bytes`.
It gives whether there was one."""

RELEASE_SYMBOL = "tenfold_arena_release"
"""`void (ptr slots, i64 count)`"""

SYMBOLS = (GROW_SYMBOL, RELEASE_SYMBOL)

DATA, CAPACITY, LENGTH, ORIGIN = range(SLOT_WORDS := 4)
"""The words of a slot, which start as zeros. The `LENGTH` counts the reserved rows of an endless buffer."""

_ALIGNMENT = 64


@native.once
def arena() -> native.NativeCode:
    return native.link([native.runtime_code("arena", _emit)], SYMBOLS, {}).forever()


def release(slots: int, count: int) -> None:
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(arena()[RELEASE_SYMBOL])(slots, count)


def _emit() -> ir.Module:
    module = ir.Module("arena")
    _define_grow(export(module, GROW_SYMBOL, I1, [PTR, I64, I64]))
    code = export(module, RELEASE_SYMBOL, VOID, [PTR, I64])
    slots, count = code.function.args
    with counted(code, 0, count) as loop:
        origin = advance(code, slots, code.add(code.mul(loop.index, i64(SLOT_WORDS)), i64(ORIGIN)), I64)
        call(code, "free", VOID, [code.load(origin, typ=PTR)])
    code.ret_void()
    return module


def _define_grow(code: ir.IRBuilder) -> None:
    slot, wanted, kept = code.function.args
    data, capacity, origin = (advance(code, slot, word, I64) for word in (DATA, CAPACITY, ORIGIN))
    # Growing by half at least makes the copies of a growing buffer cost a constant for each element.
    before = code.load(capacity, typ=I64)
    roomy = call(code, "llvm.umax.i64", I64, [wanted, code.add(before, code.lshr(before, i64(1)))])
    with code.if_then(code.icmp_signed("==", kept, i64(0))):
        call(code, "free", VOID, [code.load(origin, typ=PTR)])
        for word in (origin, capacity):
            code.store(i64(0), word)
    skew = code.sub(*(code.load(word, typ=I64) for word in (data, origin)))
    for size in (code.add(x, i64(_ALIGNMENT)) for x in (roomy, wanted)):
        # A large block moves by its page tables, without a copy.
        block = call(code, "realloc", PTR, [code.load(origin, typ=PTR), code.add(size, i64(_ALIGNMENT))])
        with code.if_then(code.icmp_unsigned("!=", block, NULL), likely=True):
            skipped = code.and_(code.neg(code.ptrtoint(block, I64)), i64(_ALIGNMENT - 1))
            aligned = advance(code, block, skipped, I8)
            with code.if_then(code.icmp_signed("!=", skipped, skew)):
                call(code, "memmove", PTR, [aligned, advance(code, block, skew, I8), kept])
            advise_huge_pages(code, block, code.add(size, i64(_ALIGNMENT)))
            for value, word in ((aligned, data), (size, capacity), (block, origin)):
                code.store(value, word)
            code.ret(I1(1))
    code.ret(I1(0))
