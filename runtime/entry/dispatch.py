"""Generates the functions that Python calls: the search through a function's plans, and method binding."""

import ctypes
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from llvmlite import ir

from tenfold.runtime import loader, native
from tenfold.runtime.entry.machine import MISS, define_attempt
from tenfold.runtime.entry.objects import IMMORTALS, ObjectEmitter
from tenfold.runtime.entry.switching import METHOD, PREPARE_SYMBOL, define_switching
from tenfold.runtime.entry.table import LAST_USED
from tenfold.runtime.locks import FREE_THREADED
from tenfold.runtime.memory import numpy_functions
from tenfold.runtime.scaffold import (
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    advance,
    counted,
    define,
    export,
    forever,
    global_bytes,
    i64,
    stack_array,
)


class State(IntEnum):
    """Positions in the tuple that is the `self` of a `search` function."""

    TABLES = 0
    """A cell that holds a tuple, which is replaced rather than changed."""
    COUNTERS = 1
    """An int64 array."""
    ON_MISS = 2
    """`(tables, arguments, keyword names or None)` gives a table to run, or None to search again."""


class Counter(IntEnum):
    HITS = 0
    CLOCK = 1
    LATEST = 2
    """The position of the table that matched last, where the next search begins."""


_METH_KEYWORDS, _METH_FASTCALL = 0x2, 0x80
_MOST_TRACES_PER_CALL = 8
_UNSTEADY = b"What this compiled function reads kept changing while it was being compiled.\0"


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def native_function(name: str, state: object) -> Callable[..., Any]:
    """The generated function `name` as a builtin whose `self` is `state`."""
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    return new(ctypes.addressof(_definitions()[name]), state, None)


@native.once
def _definitions() -> dict[str, _MethodDefinition]:
    object_code = native.runtime_code("entry", _emit_entry, quick=False)
    conventions = dict.fromkeys(("search", "call"), _METH_FASTCALL | _METH_KEYWORDS)
    conventions["bind"] = _METH_FASTCALL
    code = loader.link(object_code, [*conventions, PREPARE_SYMBOL], numpy_functions() | IMMORTALS).forever()
    if ctypes.CFUNCTYPE(ctypes.c_int)(code[PREPARE_SYMBOL])():
        raise MemoryError("Unable to allocate thread-local storage")
    definitions = {x: _MethodDefinition(x.encode(), code[x], flags) for x, flags in conventions.items()}
    # Builtins point into these until the very end of the process.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definitions))
    return definitions


def _emit_entry() -> ir.Module:
    module = ir.Module("entry")
    search, call = (define(module, name, PTR, METHOD) for name in ("search_here", "call_here"))
    _Search(search, define_attempt(module))
    _define_call(ObjectEmitter(call))
    define_switching(module, {"search": search.function, "call": call.function})
    _define_bind(ObjectEmitter(export(module, "bind", PTR, [PTR, PTR, I64])))
    return module


def _define_call(emit: ObjectEmitter) -> None:
    """As `operator.call(function, *arguments, **keywords)`."""
    builder = emit.builder
    _, arguments, count, names = builder.function.args
    rest = advance(builder, arguments, 1, PTR), builder.sub(count, i64(1))
    builder.ret(emit.api("PyObject_Vectorcall", PTR, emit.word(arguments, 0, PTR), *rest, names))


def _define_bind(emit: ObjectEmitter) -> None:
    """A `__get__(function, instance, owner)` giving `self(function, instance)`, or else `function`."""
    builder = emit.builder
    factory, arguments, count = builder.function.args
    with builder.if_then(builder.icmp_signed("<", count, i64(2)), likely=False):
        emit.api("PyErr_BadArgument", I32)
        builder.ret(NULL)
    with builder.if_then(emit.same(emit.word(arguments, 1, PTR), emit.immortal(None))):
        builder.ret(emit.keep(emit.word(arguments, 0, PTR)))
    builder.ret(emit.api("PyObject_Vectorcall", PTR, factory, arguments, i64(2), NULL))


class _Search(ObjectEmitter):
    def __init__(self, builder: ir.IRBuilder, attempt: ir.Function) -> None:
        super().__init__(builder)
        self.attempt = attempt
        self.state, self.arguments, self.positional, names = builder.function.args
        self.keywords, traces = stack_array(builder, 8, 8), stack_array(builder, 8, 8)
        self.names = builder.select(self.is_null(names), self.immortal(None), names)
        builder.store(i64(0), self.keywords)
        with builder.if_then(self.differ(names, NULL)):
            builder.store(self.tuple_size(names), self.keywords)
        self.counters = self.array_field(self._state(State.COUNTERS), "data")

        builder.store(i64(0), traces)
        with forever(builder) as leave_if:
            tables = self.api("PyCell_Get", PTR, self._state(State.TABLES))
            self._try_each(tables)
            table = self._report_miss(tables)
            with builder.if_then(self.differ(table, self.immortal(None))):
                self._try(table, held=table, on_match=lambda: None)
                self._increment(traces, 0)
            self.release(table)
            leave_if(self.same(self.word(traces, 0), i64(_MOST_TRACES_PER_CALL)))
        message = global_bytes(builder.module, "unsteady", _UNSTEADY)
        self.api("PyErr_SetString", VOID, self.immortal(RuntimeError), message)
        builder.ret(NULL)

    def _state(self, field: State) -> ir.Value:
        return self.tuple_item(self.state, field.value)

    def _increment(self, words: ir.Value, index: int) -> ir.Value:
        if FREE_THREADED:
            word = advance(self.builder, words, index, I64)
            return self.builder.add(self.builder.atomic_rmw("add", word, i64(1), "monotonic"), i64(1))
        following = self.builder.add(self.word(words, index), i64(1))
        self.set_word(words, index, following)
        return following

    def _try(self, table: ir.Value, held: ir.Value, on_match: Callable[[], None]) -> None:
        """Unless the table misses, release `held` and return the table's outcome."""
        words = self.array_field(self.tuple_item(table, 0), "data")
        call = [words, self.arguments, self.positional, self.names, self.word(self.keywords, 0)]
        outcome = self.builder.call(self.attempt, call)
        with self.builder.if_then(self.differ(outcome, self.address(MISS)), likely=True):
            now = self._increment(self.counters, Counter.CLOCK.value)
            self.set_word(words, LAST_USED, now)
            on_match()
            self.release(held)
            self.builder.ret(outcome)

    def _try_each(self, tables: ir.Value) -> None:
        builder, count = self.builder, self.tuple_size(tables)
        # Only a hint, but the position that is checked must be the one that is used.
        hint = advance(builder, self.counters, Counter.LATEST.value, I64)
        latest = builder.load_atomic(hint, "monotonic", 8, typ=I64)
        first = builder.select(builder.icmp_signed("<", latest, count), latest, i64(0))
        with counted(builder, 0, count) as loop:
            position = builder.add(first, loop.index)
            wraps = builder.icmp_signed(">=", position, count)
            position = builder.select(wraps, builder.sub(position, count), position)

            def count_hit() -> None:
                self._increment(self.counters, Counter.HITS.value)
                self.set_word(self.counters, Counter.LATEST.value, position)

            self._try(self.tuple_item(tables, position), tables, count_hit)

    def _report_miss(self, tables: ir.Value) -> ir.Value:
        """Ask Python for a table, and release `tables`."""
        builder = self.builder
        count = builder.add(self.positional, self.word(self.keywords, 0))
        packed = self.api("PyTuple_New", PTR, count)
        with builder.if_then(self.is_null(packed), likely=False):
            self.release(tables)
            builder.ret(NULL)
        with counted(builder, 0, count) as loop:
            argument = self.keep(self.word(self.arguments, loop.index, PTR))
            self.api("PyTuple_SetItem", I32, packed, loop.index, argument)
        report = stack_array(builder, 24, 8)
        for index, value in enumerate((tables, packed, self.names)):
            builder.store(value, advance(builder, report, index, I64))
        table = self.api("PyObject_Vectorcall", PTR, self._state(State.ON_MISS), report, i64(3), NULL)
        self.release(packed)
        self.release(tables)
        with builder.if_then(self.is_null(table)):
            builder.ret(NULL)
        return table
