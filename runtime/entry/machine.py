"""Generates the native function that carries out a plan's table.

One interpreter serves every plan. A step costs it a few nanoseconds, while code generated for each plan
would add to every first call.
"""

import re

import numpy as np
from llvmlite import ir

from tenfold.runtime.entry.objects import ObjectEmitter
from tenfold.runtime.entry.table import LOCK, STEPS, Header, Ownership, ProgramRecord
from tenfold.runtime.locks import FREE_THREADED, holding
from tenfold.runtime.memory import NEW_ARRAY_SYMBOL, SCRATCH_ACQUIRE_SYMBOL, SCRATCH_RELEASE_SYMBOL
from tenfold.runtime.plan import ARRAY_FLAGS, MISSING, Passing
from tenfold.runtime.scaffold import (
    I1,
    I8,
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    advance,
    call_pointer,
    counted,
    define,
    global_bytes,
    i32,
    i64,
    stack_array,
)
from tenfold.runtime.sizes import Operator

MISS = 1
"""What `attempt` gives, as a pointer, when a guard fails."""

_DETAILS = 4


def define_attempt(module: ir.Module) -> ir.Function:
    """`ptr attempt(ptr table, ptr arguments, i64 positional, ptr names, i64 keywords)`.

    Gives the call's result, or `MISS`, or null with an exception set.
    """
    return _Machine(define(module, "attempt", PTR, [PTR, PTR, I64, PTR, I64])).builder.function


class _Machine(ObjectEmitter):
    """Has a method for each kind of step, which takes the step's fields as words."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        super().__init__(builder)
        table, arguments, positional, names, keywords = builder.function.args
        self.cursor, self.outcome = stack_array(builder, 8, 8), stack_array(builder, 8, 8)
        self.scratch_words = stack_array(builder, 8 * _DETAILS, 8)
        self.on_failure = stack_array(builder, 16, 8)
        self.set_word(self.on_failure, 0, self.immortal(None))
        self.dispatch, self.leave = (
            builder.append_basic_block("dispatch"),
            builder.append_basic_block("leave"),
        )

        header = Header(*(self.word(table, index) for index in range(len(Header._fields))))
        unlike = self.differ(positional, header.positional), self.differ(keywords, header.keywords)
        with builder.if_then(builder.or_(*unlike), likely=False):
            builder.ret(self.address(MISS))

        template = self.address(header.frame)
        self.frame = self.words(frame_words := self.word(template, -1))
        with counted(builder, 0, frame_words) as loop:
            self.set_word(self.frame, loop.index, self.word(template, loop.index))
        # The registers of the arguments borrow. The others own, since the GIL may be released.
        self.count, self.registers = header.registers, self.words(header.registers)
        borrowed = builder.add(builder.add(positional, keywords), i64(1))
        self.set_word(self.registers, 0, names)
        with counted(builder, 1, borrowed) as loop:
            self.set_word(self.registers, loop.index, self.word(arguments, builder.sub(loop.index, i64(1))))
        with counted(builder, borrowed, self.count) as loop:
            self.set_word(self.registers, loop.index, NULL)
        builder.store(advance(builder, table, len(header), I64), self.cursor)
        builder.branch(self.dispatch)

        self._emit_steps()

        builder.position_at_end(self.leave)
        with counted(builder, borrowed, self.count) as loop:
            self.release(self.word(self.registers, loop.index, PTR))
        builder.ret(builder.load(self.outcome, typ=PTR))

    def _emit_steps(self) -> None:
        builder = self.builder
        builder.position_at_end(self.dispatch)
        step = builder.load(self.cursor, typ=PTR)
        invalid = builder.append_basic_block("invalid")
        switch = builder.switch(self.word(step, 0), invalid)
        builder.position_at_end(invalid)
        builder.unreachable()
        for opcode, kind in enumerate(STEPS):
            name = re.sub(r"(?=[A-Z])", "_", kind.__name__).lower()
            block = builder.append_basic_block(name)
            switch.add_case(i64(opcode), block)
            builder.position_at_end(block)
            builder.store(advance(builder, step, 1 + len(kind._fields), I64), self.cursor)
            getattr(self, f"step{name}")(*(self.word(step, 1 + k) for k in range(len(kind._fields))))
            if not builder.block.is_terminated:
                builder.branch(self.dispatch)

    # Operands, side tables and exits

    def _register(self, word: ir.Value) -> ir.Value:
        return advance(self.builder, self.registers, self.builder.lshr(word, i64(1)), I64)

    def value(self, operand: ir.Value) -> ir.Value:
        builder = self.builder
        is_register = builder.trunc(operand, ir.IntType(1))
        held = builder.load(self._register(builder.select(is_register, operand, i64(0))), typ=PTR)
        return builder.select(is_register, held, self.address(operand))

    def assign(self, into: ir.Value, owned: ir.Value) -> None:
        self.fail_if(self.is_null(owned))
        self.builder.store(owned, self._register(into))

    def _in_frame(self, word: ir.Value) -> ir.Value:
        return advance(self.builder, self.frame, self.builder.lshr(word, i64(1)), I64)

    def size(self, word: ir.Value) -> ir.Value:
        return self.word(self._in_frame(word), 0)

    def side_table(self, side: ir.Value) -> ir.Value:
        is_in_frame = self.builder.trunc(side, ir.IntType(1))
        return self.builder.select(is_in_frame, self._in_frame(side), self.address(side))

    def length(self, side: ir.Value) -> ir.Value:
        return self.word(self.side_table(side), -1)

    def row(self, side: ir.Value, index: int | ir.Value, width: int) -> list[ir.Value]:
        first = advance(self.builder, self.side_table(side), self.builder.mul(i64(index), i64(width)), I64)
        return [self.word(first, column) for column in range(width)]

    def data(self, array: ir.Value) -> ir.Value:
        return self.array_field(self.value(array), "data")

    def finish(self, outcome: ir.Value) -> None:
        self.builder.store(outcome, self.outcome)
        self.builder.branch(self.leave)

    def fail_if(self, condition: ir.Value) -> None:
        with self.builder.if_then(condition, likely=False):
            self.finish(NULL)

    def require(self, condition: ir.Value) -> None:
        with self.builder.if_then(self.builder.not_(condition), likely=False):
            self.finish(self.address(MISS))

    # Fetches

    def _access(self, into: ir.Value, accessor: ir.Value, owner: ir.Value, key: ir.Value) -> None:
        builder = self.builder
        function, ownership = self.row(accessor, 0, 2)
        # An accessor that takes fewer arguments ignores the others.
        arguments = [self.value(owner), key, self.scratch_words]
        found = call_pointer(builder, self.address(function), PTR, arguments)
        if FREE_THREADED:
            is_stored = self.same(ownership, i64(Ownership.STORED.value))
            found = builder.select(is_stored, self.word(self.scratch_words, 0, PTR), found)
        absent = self.is_null(found)
        with builder.if_then(absent):
            self.api("PyErr_Clear", VOID)
        found = builder.select(absent, self.immortal(MISSING), found)
        with builder.if_then(builder.or_(absent, self.same(ownership, i64(Ownership.LENT.value)))):
            self.keep(found)
        builder.store(found, self._register(into))

    def step_fetch(self, into: ir.Value, accessor: ir.Value, owner: ir.Value, key: ir.Value) -> None:
        self._access(into, accessor, owner, self.value(key))

    step_fetch_at = _access

    # Guards

    def step_is(self, subject: ir.Value, other: ir.Value) -> None:
        self.require(self.same(self.value(subject), self.value(other)))

    def step_has_type(self, subject: ir.Value, kind: ir.Value) -> None:
        self.require(self.same(self.type_of(self.value(subject)), self.address(kind)))

    def step_equals(self, subject: ir.Value, other: ir.Value) -> None:
        self.require(self.equal(self.value(subject), self.address(other)))

    def step_has_bits(self, subject: ir.Value, other: ir.Value, size: ir.Value) -> None:
        payloads = self.payload(self.value(subject)), self.payload(self.address(other))
        self.require(self.same(self.api("memcmp", I32, *payloads, size), i32(0)))

    def step_has_length(self, subject: ir.Value, length: ir.Value) -> None:
        self.require(self.same(self.api("PyObject_Size", I64, self.value(subject)), length))

    def _int64(self, number: ir.Value) -> ir.Value:
        return self.api("PyLong_AsLongLongAndOverflow", I64, number, self.scratch_words)

    def step_fits_int64(self, subject: ir.Value) -> None:
        self._int64(self.value(subject))
        self.require(self.same(self.word(self.scratch_words, 0, I32), i32(0)))

    def step_measure_axis(self, into: ir.Value, subject: ir.Value, rank: ir.Value, *place: ir.Value) -> None:
        array, (of_strides, axis, *scale) = self.value(subject), place
        self.require(self.same(self.array_field(array, "ndim"), rank))
        fields = (self.array_field(array, name) for name in ("strides", "shape"))
        numbers = self.builder.select(self.differ(of_strides, i64(0)), *fields)
        self._measure(into, self.word(numbers, axis), *scale)

    def step_measure_integer(self, into: ir.Value, subject: ir.Value, *scale: ir.Value) -> None:
        self._measure(into, self._int64(self.value(subject)), *scale)

    def _measure(self, into: ir.Value, number: ir.Value, constant: ir.Value, factor: ir.Value) -> None:
        builder = self.builder
        self.require(builder.icmp_signed(">=", number, i64(0)))
        builder.store(builder.sdiv(builder.sub(number, constant), factor), self._in_frame(into))

    def step_compute(self, into: ir.Value, operator: ir.Value, left: ir.Value, right: ir.Value) -> None:
        builder, a, b = self.builder, self.size(left), self.size(right)

        def larger(x: ir.Value, y: ir.Value) -> ir.Value:
            return builder.select(builder.icmp_signed(">", x, y), x, y)

        for each in Operator:
            with builder.if_then(self.same(operator, i64(each.value))):
                if each is Operator.MAXIMUM:
                    result = larger(a, b)
                elif each is Operator.DIVIDE:
                    result = builder.sdiv(a, larger(b, i64(1)))
                else:
                    checked = (
                        builder.sadd_with_overflow if each is Operator.ADD else builder.smul_with_overflow
                    )
                    self.require(builder.not_(builder.extract_value(pair := checked(a, b), 1)))
                    result = builder.extract_value(pair, 0)
                builder.store(result, self._in_frame(into))

    def step_is_nonnegative(self, size: ir.Value) -> None:
        self.require(self.builder.icmp_signed(">=", self.size(size), i64(0)))

    def step_is_array(self, subject: ir.Value, kind: ir.Value, dtype: ir.Value, *layout: ir.Value) -> None:
        builder, array = self.builder, self.value(subject)
        flags, shape, strides = layout
        self.require(self.same(self.type_of(array), self.address(kind)))
        self.require(self.same(self.array_field(array, "ndim"), self.length(shape)))
        self.require(self.same(builder.and_(self.array_field(array, "flags"), i64(ARRAY_FLAGS)), flags))
        with counted(builder, 0, self.length(shape), carried=[I1(1), I1(0)]) as axes:
            (extent,), (stride,) = self.row(shape, axes.index, 1), self.row(strides, axes.index, 1)
            self.require(self.same(self.word(self.array_field(array, "shape"), axes.index), extent))
            alike = self.same(self.word(self.array_field(array, "strides"), axes.index), stride)
            fits, is_empty = builder.or_(alike, self.same(extent, i64(1))), self.same(extent, i64(0))
            axes.carried = [builder.and_(axes.carried[0], fits), builder.or_(axes.carried[1], is_empty)]
        self.require(builder.or_(*axes.carried))
        # An unpickled array has a dtype object of its own.
        with builder.if_then(
            self.differ(self.array_field(array, "dtype"), self.address(dtype)), likely=False
        ):
            self.require(self.equal(self.array_field(array, "dtype"), self.address(dtype)))

    def step_occurs(self, subject: ir.Value, times: ir.Value) -> None:
        builder, wanted = self.builder, self.value(subject)
        with counted(builder, 0, self.count, carried=[i64(0)]) as loop:
            found = self.same(self.word(self.registers, loop.index, PTR), wanted)
            loop.carried = [builder.add(loop.carried[0], builder.zext(found, I64))]
        self.require(self.same(loop.carried[0], times))

    def step_overlaps(self, spans: ir.Value, counts: ir.Value, remembered: ir.Value) -> None:
        builder, total, previous = self.builder, self.length(spans), self.data(remembered)
        starts, lows, highs = (self.words(total) for _ in range(3))
        lock = advance(builder, builder.function.args[0], LOCK, I64)
        # Half of one thread's pointers and half of another's would be a combination that nobody has checked.
        with holding(builder, lock), counted(builder, 0, total, carried=[i64(0)]) as loop:
            array, low, high = self.row(spans, loop.index, 3)
            start = builder.ptrtoint(self.data(array), I64)
            self.set_word(starts, loop.index, start)
            self.set_word(lows, loop.index, builder.add(start, low))
            self.set_word(highs, loop.index, builder.add(start, high))
            loop.carried = [builder.or_(loop.carried[0], builder.xor(start, self.word(previous, loop.index)))]
        # Spans that depend on sizes may have grown, although their pointers are the same.
        with builder.if_then(self.differ(builder.or_(loop.carried[0], builder.and_(spans, i64(1))), i64(0))):
            self._count_overlaps(lows, highs, total, counts)
            with holding(builder, lock):
                self.api("memcpy", PTR, previous, starts, builder.mul(total, i64(8)))

    def _count_overlaps(self, lows: ir.Value, highs: ir.Value, total: ir.Value, counts: ir.Value) -> None:
        builder = self.builder
        with counted(builder, 0, self.length(counts)) as written:
            position, expected = self.row(counts, written.index, 2)
            low, high = self.word(lows, position), self.word(highs, position)
            with counted(builder, 0, total, carried=[i64(0)]) as loop:
                begins_before = builder.icmp_unsigned("<", self.word(lows, loop.index), high)
                ends_after = builder.icmp_unsigned(">", self.word(highs, loop.index), low)
                meets = builder.zext(builder.and_(begins_before, ends_after), I64)
                loop.carried = [builder.add(loop.carried[0], meets)]
            self.require(self.same(loop.carried[0], expected))

    def step_distance(self, first: ir.Value, second: ir.Value, distance: ir.Value) -> None:
        self.require(self.same(advance(self.builder, self.data(first), distance, I8), self.data(second)))

    def step_has_setting(
        self, variable: ir.Value, usual: ir.Value, meanings: ir.Value, expected: ir.Value
    ) -> None:
        status = self.api(
            "PyContextVar_Get", I32, self.address(variable), self.address(usual), self.scratch_words
        )
        self.fail_if(self.differ(status, i32(0)))
        current = self.word(self.scratch_words, 0, PTR)
        with self.builder.if_then(self.differ(current, self.address(usual)), likely=False):
            meaning = self.api("PyObject_GetItem", PTR, self.address(meanings), current)
            self.release(meaning)
            with self.builder.if_then(self.differ(meaning, self.address(expected))):
                self.release(current)
                self.finish(self.builder.select(self.is_null(meaning), NULL, self.address(MISS)))
        self.release(current)

    # Running the program and building results

    def _geometry(self, shape: ir.Value, strides: ir.Value) -> list[ir.Value]:
        return [self.builder.trunc(self.length(shape), I32), self.side_table(shape), self.side_table(strides)]

    def step_allocate(self, into: ir.Value, dtype: ir.Value, shape: ir.Value, strides: ir.Value) -> None:
        self.assign(
            into, self.api(NEW_ARRAY_SYMBOL, PTR, self.address(dtype), *self._geometry(shape, strides))
        )

    def _fill_slots(self, slots: ir.Value) -> ir.Value:
        builder = self.builder
        pointers, integers = self.words(self.length(slots)), self.words(self.length(slots))
        with counted(builder, 0, self.length(slots)) as loop:
            passing, subject, offset = self.row(slots, loop.index, 3)
            self.set_word(pointers, loop.index, self.payload(self.value(subject)))
            with builder.if_then(self.same(passing, i64(Passing.DATA.value))):
                self.set_word(pointers, loop.index, advance(builder, self.data(subject), offset, I8))
            with builder.if_then(builder.icmp_signed(">=", passing, i64(Passing.INTEGER.value))):
                self.set_word(integers, loop.index, offset)
                with builder.if_then(self.same(passing, i64(Passing.INTEGER.value))):
                    self.set_word(integers, loop.index, self._int64(self.value(subject)))
                self.set_word(pointers, loop.index, advance(builder, integers, loop.index, I64))
            with builder.if_then(self.same(passing, i64(Passing.REFERENCE.value))):
                self.set_word(pointers, loop.index, self._register(subject))
        return pointers

    def step_on_failure(self, handler: ir.Value, context: ir.Value) -> None:
        self.set_word(self.on_failure, 0, handler)
        self.set_word(self.on_failure, 1, context)

    def step_run(self, record: ir.Value, slots: ir.Value) -> None:
        builder = self.builder
        program = ProgramRecord(*self.row(record, 0, len(ProgramRecord._fields)))
        pointers, details = self._fill_slots(slots), self.scratch_words
        scratch, thread = stack_array(builder, 8, 8), stack_array(builder, 8, 8)
        needs_scratch, releases_gil = (self.differ(x, i64(0)) for x in program[1:3])

        builder.store(NULL, scratch)
        with builder.if_then(needs_scratch):
            builder.store(self.api(SCRATCH_ACQUIRE_SYMBOL, PTR, program.scratch_bytes), scratch)
            self.fail_if(self.is_null(self.word(scratch, 0, PTR)))
        with builder.if_then(releases_gil):
            builder.store(self.api("PyEval_SaveThread", PTR), thread)
        arguments = [pointers, self.word(scratch, 0, PTR), details]
        status = call_pointer(builder, self.address(program.address), I32, arguments)
        with builder.if_then(releases_gil):
            self.api("PyEval_RestoreThread", VOID, self.word(thread, 0, PTR))
        failed = self.differ(status, i32(0))
        with builder.if_then(failed, likely=False):
            # The frame state is in the memory of this call.
            self._raise_failure(program, status, details, self.word(scratch, 0), pointers)
        with builder.if_then(needs_scratch):
            self.api(SCRATCH_RELEASE_SYMBOL, VOID, self.word(scratch, 0, PTR))
        self.fail_if(failed)

    def _raise_failure(
        self, program: ProgramRecord, status: ir.Value, details: ir.Value, scratch: ir.Value, slots: ir.Value
    ) -> None:
        builder, handler = self.builder, self.word(self.on_failure, 0, PTR)
        numbers, context = [self.word(details, index) for index in range(_DETAILS)], self.words(i64(1))
        with builder.if_else(self.same(handler, self.immortal(None))) as (without_handler, with_handler):
            with without_handler:
                builder.store(self.api("PyTuple_New", PTR, i64(0)), context)
            with with_handler:
                builder.store(self._tuple(self.word(self.on_failure, 1)), context)
        # "N" takes over the reference, and passes on the error if there is no tuple.
        form = global_bytes(builder.module, "failure_format", b"i(" + b"L" * _DETAILS + b")LONL\0")
        variadic = ir.FunctionType(PTR, [PTR, PTR], var_arg=True)
        report = ir.Function(builder.module, variadic, "PyObject_CallFunction")
        arguments = [
            status,
            *numbers,
            scratch,
            handler,
            self.word(context, 0, PTR),
            builder.ptrtoint(slots, I64),
        ]
        builder.call(report, [self.address(program.raise_failure), form, *arguments])

    def step_view(
        self, into: ir.Value, base: ir.Value, offset: ir.Value, dtype: ir.Value, *layout: ir.Value
    ) -> None:
        builder = self.builder
        flags, shape, strides = layout
        data = advance(builder, self.data(base), self.word(self.data(offset), 0), I8)
        kind = self.immortal(np.ndarray), self.keep(self.address(dtype))
        rest = *self._geometry(shape, strides), data, builder.trunc(flags, I32), NULL
        view = self.api("PyArray_NewFromDescr", PTR, *kind, *rest)
        self.assign(into, view)
        status = self.api("PyArray_SetBaseObject", I32, view, self.keep(self.value(base)))
        self.fail_if(self.differ(status, i32(0)))

    def _tuple(self, items: ir.Value) -> ir.Value:
        """A new tuple of these operands, or null."""
        packed = self.api("PyTuple_New", PTR, self.length(items))
        count = self.builder.select(self.is_null(packed), i64(0), self.length(items))
        with counted(self.builder, 0, count) as loop:
            (item,) = self.row(items, loop.index, 1)
            self.api("PyTuple_SetItem", I32, packed, loop.index, self.keep(self.value(item)))
        return packed

    def step_pack(self, into: ir.Value, items: ir.Value) -> None:
        self.assign(into, self._tuple(items))

    def step_call(self, into: ir.Value, function: ir.Value, arguments: ir.Value) -> None:
        self.assign(into, self.api("PyObject_Call", PTR, self.value(function), self.value(arguments), NULL))

    def step_return(self, result: ir.Value) -> None:
        self.finish(self.keep(self.value(result)))
