"""Emits one kernel as an LLVM function, with its outermost loops and products shared among the threads."""

import math

from llvmlite import ir
from xdsl.ir import Operation

from tenfold.codegen.llvm.closures import Closure
from tenfold.codegen.llvm.loops import LoopEmitter
from tenfold.codegen.llvm.memory import Memory
from tenfold.codegen.llvm.polling import run_tasks
from tenfold.codegen.llvm.schedule import Schedule
from tenfold.dialects import kernel
from tenfold.dialects.kernel import buffer_of
from tenfold.runtime.scaffold import I32, I64, PTR, define, i32, i64, minimum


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
    if not loop.operands:
        _emit_tasks(emitter, loop)
        return
    code, (begin, end) = emitter.code, map(emitter.integer, loop.operands)
    is_short = code.icmp_signed("<", code.sub(end, begin), i64(loop.threshold))
    with code.if_else(is_short, likely=True) as (alone, shared):
        with alone:
            emitter.run(loop)
        with shared:
            _emit_tasks(emitter, loop)


def _emit_tasks(outer: LoopEmitter, loop: kernel.ParallelOp) -> None:
    count, closure = math.prod(loop.tasks), Closure(outer, loop)
    inner = closure.function("task", [I64])
    code = inner.code
    task = inner.addresses.variable(code.function.args[1], count)
    for each, digit in zip(loop.task_loops, task.digits(loop.tasks), strict=True):
        size = loop.chunk if each is loop.task_loops[-1] else 1
        begin = inner.addresses.scalar(digit * size)
        inner.ranges[each] = begin, minimum(code, code.add(begin, i64(size)), each.steps)
    inner.run(loop)
    code.ret_void()
    run_tasks(outer.code, code.function, closure.pointer, count, loop.work or 0)
