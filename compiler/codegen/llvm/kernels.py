"""Emits one kernel as an LLVM function, with its outermost loops and products shared among the threads."""

import math
from collections.abc import Mapping

from llvmlite import ir
from xdsl.ir import Operation

from tenfold.codegen.llvm.closures import Closure
from tenfold.codegen.llvm.control import ControlEmitter
from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.loops import LoopEmitter
from tenfold.codegen.llvm.memory import Memory
from tenfold.codegen.llvm.polling import Fuel, has_polls, run_tasks
from tenfold.codegen.llvm.schedule import Schedule
from tenfold.dialects import kernel
from tenfold.dialects.kernel import buffer_of
from tenfold.runtime.native import WORTH_OPTIMIZING
from tenfold.runtime.scaffold import I32, I64, PTR, define, i32, minimum


def emit_kernel(
    module: ir.Module, function: kernel.KernelOp, schedule: Schedule, names: Mapping[str, int]
) -> ir.Function:
    """The function returns the status of a poll. If it has loops that poll, it shares the caller's fuel.

    In a program with named sizes, a pointer to those follows the buffers. `names` numbers them.
    """
    buffers, polls = function.body.args, has_polls(function)
    code = define(module, function.symbol, I32, [PTR] * (len(buffers) + bool(names) + polls))
    emitter = _KernelEmitter(
        Sizes(code, names, code.function.args[len(buffers)] if names else None), schedule
    )
    emitter.is_scalar_code = kernel.has_control_flow(function)
    emitter.fuel = Fuel(code, code.load(code.function.args[-1], typ=I64)) if polls else None
    for argument, pointer in zip(buffers, code.function.args, strict=False):
        emitter.buffers[argument] = Memory(pointer, buffer_of(argument).dtype)
        if emitter.is_scalar_code:
            pointer.add_attribute("noalias")
    for op in function.body.ops:
        if isinstance(op, kernel.ParallelOp) and op.tasks:
            _emit_tasks(emitter, op)
        else:
            emitter.emit(op)
    if emitter.fuel:
        code.store(emitter.fuel.left(), code.function.args[-1])
    code.ret(i32(0))
    return code.function


class _KernelEmitter(ControlEmitter):
    def emit(self, op: Operation) -> None:
        if isinstance(op, kernel.MatmulOp):
            from tenfold.codegen.llvm.products import emit_matmul

            emit_matmul(self, op)
        else:
            super().emit(op)


def _emit_tasks(outer: LoopEmitter, loop: kernel.ParallelOp) -> None:
    count, closure = math.prod(loop.tasks), Closure(outer, loop)
    inner = closure.function("task", [I64, PTR] if has_polls(loop) else [I64])
    code, (_, number, *job) = inner.code, inner.code.function.args
    if kernel.has_control_flow(loop):
        assert isinstance(inner, ControlEmitter)
        inner.is_scalar_code, inner.fuel = True, Fuel(code, job=job[0]) if job else None
        code.function.attributes.add(WORTH_OPTIMIZING)
    task = inner.addresses.variable(number, count)
    for each, digit in zip(loop.task_loops, task.digits(loop.tasks), strict=True):
        size = loop.chunk if each is loop.task_loops[-1] else 1
        begin = inner.addresses.scalar(digit * size)
        inner.ranges[each] = begin, minimum(code, code.add(begin, inner.sizes(size)), inner.bound(each.steps))
    inner.run(loop)
    code.ret_void()
    run_tasks(outer.sizes, code.function, closure.pointer, count, loop.work or 0)
