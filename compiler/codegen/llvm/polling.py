"""Shares tasks among the threads. Between the tasks of a long job, the caller lets Python see Ctrl-C."""

from llvmlite import ir

from tenfold.runtime.program import LIBRARY_SYMBOL, PARALLEL_SYMBOL, LibraryCall
from tenfold.runtime.scaffold import (
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    advance,
    call,
    call_pointer,
    define,
    i32,
    i64,
    stack_array,
)

WORK_BETWEEN_POLLS = 1 << 28
"""In simple instructions, so some tens of milliseconds."""
LONG_WORK = 4 * WORK_BETWEEN_POLLS
"""A kernel with this much work may return the status of a poll, which must be the program's first call."""
POLL = LibraryCall(tuple, (), ())
"""Python runs its signal handlers as soon as it runs anything."""

_FIELDS = _TASK, _ENVIRONMENT, _CALLER, _STRIDE, _DONE, _STATUS = range(6)


def run_tasks(code: ir.IRBuilder, task: ir.Function, environment: ir.Value, count: int, work: float) -> None:
    """Run `task(environment, number)` for each number below `count`, or return from the kernel."""
    pointer = code.bitcast(task, PTR)
    if work < LONG_WORK:
        call(code, PARALLEL_SYMBOL, VOID, [pointer, environment, i64(count)])
        return
    job, stride = stack_array(code, 8 * len(_FIELDS)), max(1, int(count * WORK_BETWEEN_POLLS / work))
    caller = call(code, "pthread_self", I64, [])
    for field, value in enumerate([pointer, environment, caller, i64(stride), i64(0), i32(0)]):
        code.store(value, advance(code, job, field, I64))
    call(code, PARALLEL_SYMBOL, VOID, [code.bitcast(_watched_task(code.module), PTR), job, i64(count)])
    status = code.load(advance(code, job, _STATUS, I64), typ=I32)
    with code.if_then(code.icmp_signed("!=", status, i32(0)), likely=False):
        code.ret(status)


def _watched_task(module: ir.Module) -> ir.Function:
    """Once a poll has failed, the remaining tasks do nothing."""
    if "watched_task" in module.globals:
        return module.globals["watched_task"]
    code = define(module, "watched_task", VOID, [PTR, I64])
    job, number = code.function.args
    task, environment, caller, stride, done, status = (advance(code, job, field, I64) for field in _FIELDS)
    with code.if_then(code.icmp_signed("==", code.load_atomic(status, "monotonic", 4, typ=I32), i32(0))):
        call_pointer(code, code.load(task, typ=PTR), VOID, [code.load(environment, typ=PTR), number])
        with code.if_then(
            code.icmp_signed("==", call(code, "pthread_self", I64, []), code.load(caller, typ=I64))
        ):
            code.store(count := code.add(code.load(done, typ=I64), i64(1)), done)
            with code.if_then(code.icmp_signed("==", code.urem(count, code.load(stride, typ=I64)), i64(0))):
                code.atomic_rmw("xchg", status, call(code, LIBRARY_SYMBOL, I32, [i64(0), NULL]), "monotonic")
    code.ret_void()
    return code.function
