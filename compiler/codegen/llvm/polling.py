"""Lets Python see Ctrl-C: in the loops that `place-polls` has marked, and between the tasks of a long job."""

from collections.abc import Callable

from llvmlite import ir
from xdsl.ir import Operation

from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.kernel.control import WORK_BETWEEN_POLLS
from tenfold.runtime.program import LIBRARY_SYMBOL, PARALLEL_SYMBOL, LibraryCall
from tenfold.runtime.scaffold import (
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    advance,
    call,
    define,
    i32,
    i64,
    nanoseconds,
    stack_array,
)

LONG_WORK = 4 * WORK_BETWEEN_POLLS
"""A job with this much work is watched."""
POLL = LibraryCall(tuple, (), ())
"""A polling program's first library call. Python runs its signal handlers as soon as it runs anything."""

_MANY_TASKS = 128
"""So is one with a symbolic number of tasks, from this many on."""
_NANOSECONDS_BETWEEN_POLLS = 20_000_000
_FIELDS = _ENVIRONMENT, _CALLER, _DEADLINE, _STATUS = range(4)


def has_polls(op: Operation) -> bool:
    return any(getattr(inner, "poll", None) for inner in op.walk())


def leave_if_set(code: ir.IRBuilder, status: ir.Value) -> None:
    """Return from the function, with the status unless it is a task."""
    with code.if_then(code.icmp_signed("!=", status, i32(0)), likely=False):
        code.ret_void() if code.function.return_value.type == VOID else code.ret(status)


def _poll(code: ir.IRBuilder) -> ir.Value:
    return call(code, LIBRARY_SYMBOL, I32, [i64(0), NULL])


class Fuel:
    """The work that a function may do before it next polls. A task has the `job` that it belongs to."""

    def __init__(
        self, code: ir.IRBuilder, start: ir.Value | None = None, job: ir.Value | None = None
    ) -> None:
        self._code, self.pointer = code, stack_array(code, 8, align=8)
        self._poll: Callable[[], ir.Value] = lambda: (
            _poll(code) if job is None else code.call(_look(code.module), [job])
        )
        code.store(i64(WORK_BETWEEN_POLLS) if start is None else start, self.pointer)

    def left(self) -> ir.Value:
        return self._code.load(self.pointer, typ=I64)

    def charge(self, work: int) -> ir.Value:
        self._code.store(left := self._code.sub(self.left(), i64(work)), self.pointer)
        return left

    def spend(self, work: int) -> None:
        code, left = self._code, self.charge(work)
        with code.if_then(code.icmp_signed("<", left, i64(0)), likely=False):
            code.store(i64(WORK_BETWEEN_POLLS), self.pointer)
            leave_if_set(code, self._poll())


def run_tasks(sizes: Sizes, task: ir.Function, environment: ir.Value, count: int, work: float) -> None:
    """Run `task(environment, number)` for each number below `count`, or return from the kernel.

    A task that polls by itself takes the job as a third argument.
    """
    code = sizes.code
    if len(task.args) > 2 or work >= LONG_WORK:
        _run_watched(code, task, environment, sizes(count))
    elif not is_symbolic(count):
        call(code, PARALLEL_SYMBOL, VOID, [code.bitcast(task, PTR), environment, i64(count), NULL])
    else:
        with code.if_else(code.icmp_signed("<", sizes(count), i64(_MANY_TASKS))) as (few, many):
            with few:
                call(code, PARALLEL_SYMBOL, VOID, [code.bitcast(task, PTR), environment, sizes(count), NULL])
            with many:
                _run_watched(code, task, environment, sizes(count))


def _run_watched(code: ir.IRBuilder, task: ir.Function, environment: ir.Value, count: ir.Value) -> None:
    job, caller = stack_array(code, 8 * len(_FIELDS)), call(code, "pthread_self", I64, [])
    deadline = code.add(nanoseconds(code), i64(_NANOSECONDS_BETWEEN_POLLS))
    for field, value in enumerate([environment, caller, deadline, i32(0)]):
        code.store(value, advance(code, job, field, I64))
    watched, look = (code.bitcast(each, PTR) for each in (_watched(task), _look(code.module)))
    call(code, PARALLEL_SYMBOL, VOID, [watched, job, count, look])
    leave_if_set(code, code.load(advance(code, job, _STATUS, I64), typ=I32))


def _watched(task: ir.Function) -> ir.Function:
    """Once a poll has failed, the remaining tasks do nothing."""
    code = define(task.module, f"{task.name}.watched", VOID, [PTR, I64])
    job, number = code.function.args
    leave_if_set(code, code.call(_look(task.module), [job]))
    environment = code.load(advance(code, job, _ENVIRONMENT, I64), typ=PTR)
    code.call(task, [environment, number, job][: len(task.args)])
    code.ret_void()
    return code.function


def _look(module: ir.Module) -> ir.Function:
    """`look(job)` gives the job's status. The thread that began the job also polls, if it is time."""
    if "look" in module.globals:
        return module.globals["look"]
    code = define(module, "look", I32, [PTR])
    _, caller, deadline, status = (advance(code, code.function.args[0], field, I64) for field in _FIELDS)
    leave_if_set(code, code.load_atomic(status, "monotonic", 4, typ=I32))
    is_caller = code.icmp_signed("==", call(code, "pthread_self", I64, []), code.load(caller, typ=I64))
    with (
        code.if_then(is_caller),
        code.if_then(code.icmp_signed(">", nanoseconds(code), code.load(deadline, typ=I64))),
    ):
        code.atomic_rmw("xchg", status, polled := _poll(code), "monotonic")
        code.store(code.add(nanoseconds(code), i64(_NANOSECONDS_BETWEEN_POLLS)), deadline)
        code.ret(polled)
    code.ret(i32(0))
    return code.function
