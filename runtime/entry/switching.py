"""Generates the switch to a spare stack, for a thread whose own has too little room left.

Each thread remembers the floor of its stack, so the check is one comparison. A thread that fails it maps a
spare stack, and keeps that until it ends. The switch needs no assembly: a dynamic `alloca` of the distance
between the stacks moves the stack pointer, and the function's return moves it back.
"""

import ctypes
import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from tenfold.runtime.entry.objects import ObjectEmitter
from tenfold.runtime.scaffold import (
    I8,
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    advance,
    call_pointer,
    define,
    export,
    global_bytes,
    i32,
    i64,
    stack_array,
)
from tenfold.runtime.stacks import LEAST_ROOM_BYTES, SPARE_STACK_BYTES

METHOD = [PTR, PTR, I64, PTR]
"""The parameters of a builtin that takes keywords: `self`, the arguments, their count and the names."""

PREPARE_SYMBOL = "prepare_switching"
"""`i32 ()`, to be called once before all else. Gives 0, or an error number."""

_GUARD_BYTES = 2 << 20
"""More than any frame, so that none can step over it."""
_BOTTOMLESS = 1
"""A floor that passes every check: that of the spare stack, and of one whose bounds are unknown."""
_SOFT_LIMIT_OFFSET = 840
"""Of `c_stack_soft_limit` in a thread state of Python 3.14.0, the one release with no function to set it."""


def define_switching(module: ir.Module, methods: dict[str, ir.Function]) -> None:
    """Export each of `methods` under its name, behind the check."""
    _Preparation(export(module, PREPARE_SYMBOL, I32, []))
    switch = _Switch(define(module, "switch", PTR, [PTR, *METHOD])).builder.function
    switch.attributes.add("noinline")
    for name, method in methods.items():
        emit = _StackEmitter(builder := export(module, name, PTR, METHOD))
        with builder.if_then(emit.has_room(emit.recall("floor")), likely=True):
            builder.ret(builder.call(method, builder.function.args, tail=True))
        builder.ret(builder.call(switch, [builder.bitcast(method, PTR), *builder.function.args]))


class _StackEmitter(ObjectEmitter):
    """A thread has two values, each under a key of pthreads: its `floor` and its `spare` stack."""

    def key(self, name: str) -> ir.Value:
        module, symbol = self.builder.module, f"{name}_key"
        if symbol not in module.globals:
            variable = ir.GlobalVariable(module, I64, symbol)
            variable.initializer, variable.linkage = i64(0), "internal"
        return global_bytes(module, symbol)

    def recall(self, name: str) -> ir.Value:
        return self.api("pthread_getspecific", PTR, self.word(self.key(name), 0))

    def remember(self, name: str, value: ir.Value) -> None:
        self.api("pthread_setspecific", I32, self.word(self.key(name), 0), value)

    def height_above(self, address: ir.Value) -> ir.Value:
        here = self.api("llvm.stacksave.p0", PTR)
        return self.builder.sub(*(self.builder.ptrtoint(x, I64) for x in (here, address)))

    def has_room(self, floor: ir.Value) -> ir.Value:
        is_deep = self.builder.icmp_unsigned(">=", self.height_above(floor), i64(LEAST_ROOM_BYTES))
        return self.builder.and_(self.differ(floor, NULL), is_deep)


class _Preparation(_StackEmitter):
    def __init__(self, builder: ir.IRBuilder) -> None:
        super().__init__(builder)
        unmap = ObjectEmitter(define(builder.module, "unmap", VOID, [PTR]))
        unmap.api("munmap", I32, *unmap.builder.function.args, i64(SPARE_STACK_BYTES))
        unmap.builder.ret_void()
        destructors = {"floor": NULL, "spare": builder.bitcast(unmap.builder.function, PTR)}
        errors = (self.api("pthread_key_create", I32, self.key(x), destructors[x]) for x in destructors)
        builder.ret(builder.or_(*errors))


class _Switch(_StackEmitter):
    """`switch(method, *arguments)`, for a thread's first call and for one that is short of room."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        super().__init__(builder)
        method, *arguments = builder.function.args
        with builder.if_then(self.is_null(self.recall("floor"))):
            self._find_floor()
        with builder.if_then(self.has_room(floor := self.recall("floor"))):
            builder.ret(call_pointer(builder, method, PTR, arguments))

        with builder.if_then(self.is_null(self.recall("spare"))):
            self._map_spare()
        spare = self.recall("spare")
        self.remember("floor", self.address(_BOTTOMLESS))
        top = advance(builder, spare, SPARE_STACK_BYTES - mmap.PAGESIZE, I8)
        with self._python_knowing(advance(builder, spare, _GUARD_BYTES, I8)):
            result = builder.call(_define_hop(builder.module), [top, method, *arguments])
        self.remember("floor", floor)
        builder.ret(result)

    def _find_floor(self) -> None:
        builder, me = self.builder, self.api("pthread_self", PTR)
        self.remember("floor", self.address(_BOTTOMLESS))
        if sys.platform == "darwin":
            top = self.api("pthread_get_stackaddr_np", PTR, me)
            size = self.api("pthread_get_stacksize_np", I64, me)
            self.remember("floor", advance(builder, top, builder.neg(size), I8))
        else:
            attributes, floor, size = (stack_array(builder, n, 8) for n in (128, 8, 8))
            with builder.if_then(self.same(self.api("pthread_getattr_np", I32, me, attributes), i32(0))):
                self.api("pthread_attr_getstack", I32, attributes, floor, size)
                self.api("pthread_attr_destroy", I32, attributes)
                self.remember("floor", self.word(floor, 0, PTR))

    def _map_spare(self) -> None:
        access, flags = i32(mmap.PROT_READ | mmap.PROT_WRITE), i32(mmap.MAP_PRIVATE | mmap.MAP_ANON)
        spare = self.api("mmap", PTR, NULL, i64(SPARE_STACK_BYTES), access, flags, i32(-1), i64(0))
        with self.builder.if_then(self.same(spare, self.address(-1))):
            self.builder.ret(self.api("PyErr_NoMemory", PTR))
        self.api("mprotect", I32, spare, i64(_GUARD_BYTES), i32(0))
        if hasattr(mmap, "MADV_NOHUGEPAGE"):
            self.api("madvise", I32, spare, i64(SPARE_STACK_BYTES), i32(mmap.MADV_NOHUGEPAGE))
        self.remember("spare", spare)

    @contextmanager
    def _python_knowing(self, floor: ir.Value) -> Iterator[None]:
        """From 3.14 on, Python detects runaway recursion by comparing the stack pointer with a limit."""
        thread = self.api("PyThreadState_Get", PTR)
        if hasattr(ctypes.pythonapi, "PyUnstable_ThreadState_SetStackProtection"):
            size = i64(SPARE_STACK_BYTES - _GUARD_BYTES)
            self.api("PyUnstable_ThreadState_SetStackProtection", I32, thread, floor, size)
            yield
            self.api("PyUnstable_ThreadState_ResetStackProtection", VOID, thread)
        elif sys.version_info[:3] == (3, 14, 0):
            limits = advance(self.builder, thread, _SOFT_LIMIT_OFFSET, I8)
            soft, hard = self.word(limits, 0), self.word(limits, 1)
            self.set_word(limits, 0, advance(self.builder, floor, self.builder.sub(soft, hard), I8))
            self.set_word(limits, 1, floor)
            yield
            self.set_word(limits, 0, soft)
            self.set_word(limits, 1, hard)
        else:
            yield


def _define_hop(module: ir.Module) -> ir.Function:
    """`hop(top, method, *arguments)` calls `method` with the stack pointer at `top`."""
    emit = _StackEmitter(builder := define(module, "hop", PTR, [PTR, PTR, *METHOD]))
    builder.function.attributes.add("noinline")
    top, method, *arguments = builder.function.args
    gap = builder.alloca(I8, emit.height_above(top))
    # The method ignores the extra argument, which keeps LLVM from dropping the `alloca`.
    builder.ret(call_pointer(builder, method, PTR, [*arguments, gap]))
    return builder.function
