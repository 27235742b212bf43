"""Emits one kernel as an LLVM function, with its outermost loops and products shared among the threads."""

import math

from llvmlite import ir
from xdsl.ir import Operation

from tenfold.codegen.llvm.closures import SLOT_BYTES, Closure
from tenfold.codegen.llvm.lanes.addresses import Lanes
from tenfold.codegen.llvm.loops import LoopEmitter
from tenfold.codegen.llvm.memory import Memory
from tenfold.codegen.llvm.polling import run_tasks
from tenfold.codegen.llvm.reducers import State
from tenfold.codegen.llvm.schedule import Schedule
from tenfold.dialects import kernel
from tenfold.dialects.affine import Index
from tenfold.dialects.kernel import buffer_of
from tenfold.runtime.scaffold import I8, I32, I64, PTR, advance, define, i32, i64, minimum


def emit_kernel(module: ir.Module, function: kernel.KernelOp, schedule: Schedule) -> ir.Function:
    """The function returns a status, which only a long kernel ever sets."""
    code = define(module, function.symbol, I32, [PTR] * len(function.body.args))
    emitter = _KernelEmitter(code, schedule)
    for argument, pointer in zip(function.body.args, code.function.args, strict=True):
        emitter.buffers[argument] = Memory(pointer, buffer_of(argument).dtype)
    for op in function.body.ops:
        if isinstance(op, kernel.ParallelOp) and op.tasks:
            _emit_shared(emitter, op)
        else:
            emitter.emit(op)
    code.ret(i32(0))
    return code.function


class _KernelEmitter(LoopEmitter):
    def emit(self, op: Operation) -> None:
        if isinstance(op, kernel.MatmulOp):
            from tenfold.codegen.llvm.products import emit_matmul

            emit_matmul(self, op)
        else:
            super().emit(op)


def _emit_shared(emitter: LoopEmitter, loop: kernel.ParallelOp) -> None:
    def alone() -> list[State]:
        return [(reducer.result(state),) for reducer, state in emitter.run(loop)]

    if loop.operands:
        code, (begin, end) = emitter.code, map(emitter.integer, loop.operands)
        is_short = code.icmp_signed("<", code.sub(end, begin), i64(loop.threshold))
        results = emitter.either(is_short, alone, lambda: _emit_tasks(emitter, loop))
    else:
        results = _emit_tasks(emitter, loop)
    emitter.values.update((result, value) for result, (value,) in zip(loop.results, results, strict=True))


def _emit_tasks(outer: LoopEmitter, loop: kernel.ParallelOp) -> list[State]:
    count = math.prod(loop.tasks)
    column_bytes = count * SLOT_BYTES
    closure = Closure(outer, loop, spare_bytes=2 * len(loop.reduce) * column_bytes)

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
    for each, digit in zip(loop.task_loops, task.digits(loop.tasks), strict=True):
        size = loop.chunk if each is loop.task_loops[-1] else 1
        begin = inner.addresses.scalar(digit * size)
        inner.ranges[each] = begin, minimum(code, code.add(begin, i64(size)), each.steps)
    reductions = inner.run(loop)
    for reduction, (_, state) in enumerate(reductions):
        for memory, value in zip(partials(inner, pointer, reduction, state), state, strict=True):
            inner.store(memory, task, value)
    code.ret_void()

    run_tasks(outer.code, code.function, closure.pointer, count, loop.work or 0)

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
