"""Emits one kernel as an LLVM function, with its outermost loops and products shared among the threads."""

import math

from llvmlite import ir
from xdsl.ir import Operation

from tenfold.codegen.llvm.addresses import Lanes
from tenfold.codegen.llvm.loops import LoopEmitter
from tenfold.codegen.llvm.matmul import Product, emit_product
from tenfold.codegen.llvm.memory import Memory
from tenfold.codegen.llvm.reducers import State
from tenfold.codegen.llvm.schedule import Schedule, Tasks
from tenfold.dialects import kernel, ten
from tenfold.dialects.kernel import BufferType, Index, IndexType, LoopOp, Var, buffer_of, extent_of
from tenfold.dialects.types import type_of
from tenfold.runtime.program import PARALLEL_SYMBOL
from tenfold.runtime.scaffold import I8, I64, PTR, VOID, advance, call, define, i64, minimum, stack_array

_SLOT_BYTES = 16
"""Room for any scalar or pointer."""


def emit_kernel(module: ir.Module, function: kernel.KernelOp, schedule: Schedule) -> ir.Function:
    code = define(module, function.symbol, VOID, [PTR] * len(function.body.args))
    emitter = LoopEmitter(code, schedule)
    for argument, pointer in zip(function.body.args, code.function.args, strict=True):
        emitter.buffers[argument] = Memory(pointer, buffer_of(argument).dtype)
    for op in function.body.ops:
        if isinstance(op, kernel.MatmulOp):
            _emit_matmul(emitter, op)
        elif isinstance(op, LoopOp) and (tasks := schedule.tasks(op)):
            _emit_shared(emitter, op, tasks)
        else:
            emitter.emit(op)
    code.ret_void()
    return code.function


class _Closure:
    """Hands what an op uses from outside itself to the functions that run parts of it on other threads."""

    def __init__(self, outer: LoopEmitter, op: Operation, spare_bytes: int = 0) -> None:
        used = dict.fromkeys(operand for inner in op.walk() for operand in inner.operands)
        self.captured = [
            x for x in used if not op.is_ancestor(x.owner) and not isinstance(x.owner, ten.ConstantOp)
        ]
        self.outer, self.spare = outer, len(self.captured) * _SLOT_BYTES
        code = outer.code
        self.pointer = stack_array(code, self.spare + spare_bytes)
        for number, value in enumerate(self.captured):
            slot = advance(code, self.pointer, number * _SLOT_BYTES, I8)
            if isinstance(value.type, BufferType):
                code.store(outer.buffers[value].pointer, slot)
            elif isinstance(value.type, IndexType):
                code.store(outer.addresses.scalar(outer.indices[value]), slot)
            else:
                outer.store(Memory(slot, type_of(value).dtype), Index(), outer.values[value])

    def open(self, code: ir.IRBuilder, pointer: ir.Value) -> LoopEmitter:
        inner = LoopEmitter(code, self.outer.schedule)
        for number, value in enumerate(self.captured):
            slot = advance(code, pointer, number * _SLOT_BYTES, I8)
            if isinstance(value.type, BufferType):
                inner.buffers[value] = Memory(code.load(slot, typ=PTR), value.type.dtype)
            elif isinstance(value.type, IndexType):
                inner.indices[value] = inner.addresses.variable(code.load(slot, typ=I64), extent_of(value))
            else:
                inner.values[value] = inner.load(Memory(slot, type_of(value).dtype), Index())
        return inner

    def function(self, role: str, arguments: list[ir.Type]) -> LoopEmitter:
        """Start a function whose first argument is this closure."""
        outer = self.outer.code
        code = define(outer.module, f"{outer.function.name}.{role}", VOID, [PTR, *arguments])
        return self.open(code, code.function.args[0])


def _emit_shared(emitter: LoopEmitter, loop: LoopOp, tasks: Tasks) -> None:
    def alone() -> list[State]:
        return [(reducer.result(state),) for reducer, state in emitter.run(loop)]

    if loop.operands:
        code, (begin, end) = emitter.code, map(emitter.integer, loop.operands)
        is_short = code.icmp_signed(
            "<", code.sub(end, begin), i64(emitter.schedule.fewest_shared_iterations(loop))
        )
        results = emitter.either(is_short, alone, lambda: _emit_tasks(emitter, loop, tasks))
    else:
        results = _emit_tasks(emitter, loop, tasks)
    emitter.values.update((result, value) for result, (value,) in zip(loop.results, results, strict=True))


def _emit_tasks(outer: LoopEmitter, loop: LoopOp, tasks: Tasks) -> list[State]:
    count = math.prod(tasks.counts)
    column_bytes = count * _SLOT_BYTES
    closure = _Closure(outer, loop, spare_bytes=2 * len(loop.reduce) * column_bytes)

    def partials(emitter: LoopEmitter, pointer: ir.Value, reduction: int, state: State) -> list[Memory]:
        """Where the tasks leave each value of a reduction's settled state, which has at most two."""
        starts = (closure.spare + (2 * reduction + n) * column_bytes for n in range(len(state)))
        return [
            Memory(advance(emitter.code, pointer, at, I8), x.dtype)
            for at, x in zip(starts, state, strict=True)
        ]

    inner = closure.function("task", [I64])
    code, (pointer, number) = inner.code, inner.code.function.args
    task = inner.addresses.variable(number, count)
    for each, digit in zip(tasks.loops, task.digits(tasks.counts), strict=True):
        size = tasks.chunk if each is tasks.loops[-1] else 1
        begin = inner.addresses.scalar(digit * size)
        inner.ranges[each] = begin, minimum(code, code.add(begin, i64(size)), outer.schedule.steps(each))
    reductions = inner.run(loop)
    for reduction, (_, state) in enumerate(reductions):
        for memory, value in zip(partials(inner, pointer, reduction, state), state, strict=True):
            inner.store(memory, task, value)
    code.ret_void()

    call(outer.code, PARALLEL_SYMBOL, VOID, [_opaque(outer.code, code.function), closure.pointer, i64(count)])

    # The tasks' results become the lanes of one vector, and are merged pairwise like any other lanes.
    lanes = Lanes(1 << (count - 1).bit_length(), count)
    results: list[State] = []
    for reduction, (reducer, state) in enumerate(reductions):
        with outer.on(lanes):
            loaded = (
                outer.load(x, Index.of(lanes.var)) for x in partials(outer, closure.pointer, reduction, state)
            )
            state = outer.where_active(
                tuple(loaded), reducer.settle(reducer.start(outer.builder(lanes.width)))
            )
        results.append((reducer.result(reducer.across_lanes(state)),))
    return results


def _opaque(code: ir.IRBuilder, function: ir.Function) -> ir.Value:
    return code.bitcast(function, PTR)


def _emit_matmul(outer: LoopEmitter, op: kernel.MatmulOp) -> None:
    closure, dtype = _Closure(outer, op), buffer_of(op.operands[0]).dtype
    batch, row, column, depth = op.variables

    def operands(code: ir.IRBuilder, pointer: ir.Value, number: ir.Value) -> tuple[ir.Value, ...]:
        inner = closure.open(code, pointer)
        corner = dict.fromkeys(op.variables, Index()) | {
            batch: inner.addresses.variable(number, batch.extent)
        }
        offsets = (
            inner.addresses.scalar(index.substitute(corner) * dtype.itemsize) for index in (op.left, op.right)
        )
        return tuple(
            advance(code, inner.buffers[x].pointer, at, I8)
            for x, at in zip(op.operands, offsets, strict=True)
        )

    product = Product(
        dtype,
        batch.extent,
        row.extent,
        column.extent,
        depth.extent,
        (op.left.coefficient(row), op.left.coefficient(depth)),
        (op.right.coefficient(depth), op.right.coefficient(column)),
        _uneven_offsets(op.left, row, depth),
    )
    emit_product(
        outer.code, outer.schedule.target, product, closure.pointer, operands, _epilogue(closure, op)
    )


def _uneven_offsets(offset: Index, row: Var, depth: Var) -> tuple[Index, Index] | None:
    """The offset's terms in each of the two variables, counted from the corner, unless they are linear."""
    terms = [offset.partition(var.__eq__)[0] for var in (row, depth)]
    of_row, of_step = (each - each.evaluate(lambda _: 0) for each in terms)
    return None if (of_row + of_step).is_linear else (of_row, of_step)


def _epilogue(closure: _Closure, op: kernel.MatmulOp) -> ir.Function:
    inner = closure.function("epilogue", [I64, I64, I64, I64, I64, PTR, I64])
    code = inner.code
    _, batch_number, first_row, rows, first_column, columns, tile, tile_stride = code.function.args
    batch, row, column, _, total = op.body.args
    dtype = type_of(total).dtype
    width = inner.schedule.target.vector_bytes // dtype.itemsize

    def for_vector(states: list[State]) -> list[State]:
        below = code.sub(inner.addresses.scalar(inner.indices[row]), first_row)
        start = code.mul(code.sub(code.mul(below, tile_stride), first_column), i64(dtype.itemsize))
        inner.values[total] = inner.load(Memory(advance(code, tile, start, I8), dtype), inner.indices[column])
        for each in op.body.ops:
            inner.emit(each)
        return states

    begin = code.udiv(first_column, i64(width))
    end = code.udiv(code.add(code.add(first_column, columns), i64(width - 1)), i64(width))
    inner.indices[batch] = inner.addresses.variable(batch_number, extent_of(batch))
    inner.sweep(
        row,
        1,
        first_row,
        code.add(first_row, rows),
        lambda _: inner.sweep(column, width, begin, end, for_vector, []),
        [],
    )
    code.ret_void()
    return code.function
