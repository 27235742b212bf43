"""The thread pool behind `PARALLEL_SYMBOL`, generated as native code on pthreads.

It schedules by work stealing. Each thread has a queue, and the caller's is the first. A job's indices are
dealt out to the queues as contiguous ranges, so a thread meets the same data from one kernel to the next. A
thread takes tasks from the front of its own range, and then steals from the back of the others'. The job is
over when its tasks are, whoever ran them: nobody waits for a worker that is asleep, descheduled or was never
started.

A range is one word, and a task is claimed by swapping it. The claim keeps the job from ending, so what is
read after it belongs to that job, however late the thread came.
"""

import ctypes
import mmap
import os
from functools import partial

from llvmlite import ir

from tenfold.runtime import native
from tenfold.runtime.cores import thread_count
from tenfold.runtime.program import PARALLEL_SYMBOL
from tenfold.runtime.scaffold import (
    I8,
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    advance,
    call,
    call_pointer,
    counted,
    define,
    export,
    forever,
    global_bytes,
    i32,
    i64,
    minimum,
    nanoseconds,
    stack_array,
)
from tenfold.runtime.target import Target, host_cpu

__all__ = ["pool"]

_STACK_BYTES = 8 << 20
_WORKER_SPIN_NS = 200_000
"""How long a worker looks for the next job before it sleeps."""
_CALLER_SPIN_NS = 100_000
"""How long the caller waits for the last tasks before it offers its core to whoever runs them."""
_PAUSES_PER_ROUND = 64

# Byte offsets in the pool's state and in a queue. Words that different threads write lie 128 bytes apart,
# and pthreads' opaque types get as much, which is enough on every system.
_BUSY, _STARTED, _UNFINISHED, _QUEUES = 0, 8, 128, 256
_RANGE, _TASK, _ENVIRONMENT, _ASLEEP, _MUTEX, _CONDITION, _QUEUE_BYTES = 0, 8, 16, 24, 128, 256, 384
_OPAQUE_BYTES = 128
_STATE_SYMBOL = "tenfold_pool"

_HALF = 32
"""A range has its first index in the low half of the word and its end in the high half."""


@native.once
def pool() -> native.NativeCode:
    """The process's pool. Its threads start with the first job."""
    threads = thread_count()
    size = _QUEUES + threads * _QUEUE_BYTES
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))  # Workers outlive the interpreter.
    state = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    # A child has no workers, and all zeros is the state of a pool that has not started any.
    os.register_at_fork(after_in_child=partial(ctypes.memset, state, 0, size))
    code = native.runtime_code("pool", lambda: _PoolEmitter(threads, host_cpu()).module, threads)
    return native.link([code], [PARALLEL_SYMBOL], {_STATE_SYMBOL: state}).forever()


def _field(builder: ir.IRBuilder, record: ir.Value, offset: int | ir.Value) -> ir.Value:
    return advance(builder, record, offset, I8)


def _read(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    return builder.load_atomic(word, "seq_cst", 8, typ=I64)


def _exchange(builder: ir.IRBuilder, word: ir.Value, value: int | ir.Value) -> ir.Value:
    return builder.atomic_rmw("xchg", word, i64(value), "seq_cst")


def _publish(builder: ir.IRBuilder, word: ir.Value, value: int | ir.Value) -> None:
    # llvmlite's atomic store insists on a typed pointer.
    typed = ir.FormattedConstant(I64.as_pointer(), word.get_reference())
    builder.store_atomic(i64(value), typed, "release", 8)


def _is_zero(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return builder.icmp_unsigned("==", value, i64(0))


def _bounds(builder: ir.IRBuilder, indices: ir.Value) -> tuple[ir.Value, ir.Value]:
    return builder.and_(indices, i64(2**_HALF - 1)), builder.lshr(indices, i64(_HALF))


def _has_work(builder: ir.IRBuilder, queue: ir.Value) -> ir.Value:
    return builder.icmp_unsigned("<", *_bounds(builder, _read(builder, _field(builder, queue, _RANGE))))


def _pthread(builder: ir.IRBuilder, name: str, *arguments: ir.Value) -> None:
    call(builder, f"pthread_{name}", I32, arguments)


class _PoolEmitter:
    def __init__(self, threads: int, target: Target) -> None:
        self.threads, self.target = threads, target
        self.module = ir.Module("pool")
        self.state = global_bytes(self.module, _STATE_SYMBOL)
        self.wake = self._define_wake()
        self.drain = self._define_drain()
        self.work = self._define_work()
        self.worker = self._define_worker()
        self._define_parallel()

    def _queue(self, builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
        return _field(builder, self.state, builder.add(i64(_QUEUES), builder.mul(number, i64(_QUEUE_BYTES))))

    def _unfinished(self, builder: ir.IRBuilder) -> ir.Value:
        return _field(builder, self.state, _UNFINISHED)

    def _pause(self, builder: ir.IRBuilder) -> None:
        if self.target.is_x86:
            call(builder, "llvm.x86.sse2.pause", VOID, [])
        elif self.target.triple.startswith(("aarch64", "arm64")):
            call(builder, "llvm.aarch64.hint", VOID, [i32(1)])

    def _define_wake(self) -> ir.Function:
        """`wake(queue)`: rouse its worker if it sleeps and has work."""
        builder = define(self.module, "wake", VOID, [PTR])
        (queue,) = builder.function.args
        asleep, mutex = _field(builder, queue, _ASLEEP), _field(builder, queue, _MUTEX)
        sleeps = builder.not_(_is_zero(builder, _read(builder, asleep)))
        with builder.if_then(builder.and_(sleeps, _has_work(builder, queue))):
            _exchange(builder, asleep, 0)
            # Once the mutex has been free, the worker either has seen the flag or waits for the signal.
            _pthread(builder, "mutex_lock", mutex)
            _pthread(builder, "mutex_unlock", mutex)
            _pthread(builder, "cond_signal", _field(builder, queue, _CONDITION))
        builder.ret_void()
        return builder.function

    def _define_drain(self) -> ir.Function:
        """`drain(queue, is_mine)`: run tasks from a queue until it has none."""
        builder = define(self.module, "drain", VOID, [PTR, ir.IntType(1)])
        queue, is_mine = builder.function.args
        word, done = _field(builder, queue, _RANGE), stack_array(builder, 8, align=8)
        builder.store(i64(0), done)
        with forever(builder) as leave_if:
            indices = _read(builder, word)
            first, end = _bounds(builder, indices)
            leave_if(builder.icmp_unsigned(">=", first, end))
            rest = builder.add(indices, builder.select(is_mine, i64(1), i64(-(2**_HALF))))
            with builder.if_then(builder.extract_value(builder.cmpxchg(word, indices, rest, "seq_cst"), 1)):
                task, environment = (
                    builder.load(_field(builder, queue, offset), typ=PTR) for offset in (_TASK, _ENVIRONMENT)
                )
                index = builder.select(is_mine, first, builder.sub(end, i64(1)))
                call_pointer(builder, task, VOID, [environment, index])
                builder.store(builder.add(builder.load(done, typ=I64), i64(1)), done)
        count = builder.load(done, typ=I64)
        with builder.if_then(builder.not_(_is_zero(builder, count))):
            builder.atomic_rmw("sub", self._unfinished(builder), count, "seq_cst")
        builder.ret_void()
        return builder.function

    def _define_work(self) -> ir.Function:
        """`work(me)`: one thread's part in a job."""
        builder = define(self.module, "work", VOID, [I64])
        (me,) = builder.function.args
        # Waking is a system call, so it spreads down a binary tree instead of holding up the caller.
        child = builder.add(builder.add(me, me), i64(1))
        with counted(builder, child, minimum(builder, builder.add(child, i64(2)), self.threads)) as children:
            builder.call(self.wake, [self._queue(builder, children.index)])
        with counted(builder, 0, self.threads) as distance:
            queue = self._queue(builder, builder.urem(builder.add(me, distance.index), i64(self.threads)))
            builder.call(self.drain, [queue, _is_zero(builder, distance.index)])
            with builder.if_then(_is_zero(builder, _read(builder, self._unfinished(builder)))):
                builder.ret_void()
        builder.ret_void()
        return builder.function

    def _define_worker(self) -> ir.Function:
        """A worker thread's life. Its argument is its queue's number."""
        builder = define(self.module, "worker", PTR, [PTR])
        me = builder.ptrtoint(builder.function.args[0], I64)
        queue = self._queue(builder, me)
        with forever(builder):
            builder.call(self.work, [me])
            self._await_work(builder, queue)
        builder.unreachable()
        return builder.function

    def _await_work(self, builder: ir.IRBuilder, queue: ir.Value) -> None:
        asleep, mutex = _field(builder, queue, _ASLEEP), _field(builder, queue, _MUTEX)
        bedtime = builder.add(nanoseconds(builder), i64(_WORKER_SPIN_NS))
        with forever(builder) as leave_if:
            with counted(builder, 0, _PAUSES_PER_ROUND):
                leave_if(_has_work(builder, queue))
                self._pause(builder)
            call(builder, "sched_yield", I32, [])
            is_late = builder.icmp_signed(">", nanoseconds(builder), bedtime)
            with builder.if_then(is_late):
                _pthread(builder, "mutex_lock", mutex)
                _exchange(builder, asleep, 1)
                with forever(builder) as rise_if:
                    rise_if(builder.or_(_is_zero(builder, _read(builder, asleep)), _has_work(builder, queue)))
                    _pthread(builder, "cond_wait", _field(builder, queue, _CONDITION), mutex)
                _exchange(builder, asleep, 0)
                _pthread(builder, "mutex_unlock", mutex)
            leave_if(is_late)

    def _start_workers(self, builder: ir.IRBuilder) -> None:
        attributes, handle = stack_array(builder, _OPAQUE_BYTES), stack_array(builder, _OPAQUE_BYTES)
        with counted(builder, 1, self.threads) as numbers:
            queue = self._queue(builder, numbers.index)
            _pthread(builder, "mutex_init", _field(builder, queue, _MUTEX), NULL)
            _pthread(builder, "cond_init", _field(builder, queue, _CONDITION), NULL)
        _pthread(builder, "attr_init", attributes)
        _pthread(builder, "attr_setstacksize", attributes, i64(_STACK_BYTES))
        with counted(builder, 1, self.threads) as numbers:
            # If this fails, the others take the missing worker's tasks.
            _pthread(builder, "create", handle, attributes, self.worker, builder.inttoptr(numbers.index, PTR))
        _pthread(builder, "attr_destroy", attributes)

    def _deal(self, builder: ir.IRBuilder, task: ir.Value, environment: ir.Value, count: ir.Value) -> None:
        _publish(builder, self._unfinished(builder), count)
        players = minimum(builder, count, self.threads)
        with counted(builder, 0, players) as dealt:
            # Last queue first, so that a thread finds its children's work when it has its own.
            following = builder.sub(players, dealt.index)
            number = builder.sub(following, i64(1))
            first, end = (builder.udiv(builder.mul(count, n), players) for n in (number, following))
            queue = self._queue(builder, number)
            builder.store(task, _field(builder, queue, _TASK))
            builder.store(environment, _field(builder, queue, _ENVIRONMENT))
            _publish(
                builder, _field(builder, queue, _RANGE), builder.or_(first, builder.shl(end, i64(_HALF)))
            )
        # Either a worker that is dozing off sees its range, or its waker sees it asleep.
        builder.fence("seq_cst")

    def _await_end(self, builder: ir.IRBuilder, idle: ir.Value, environment: ir.Value) -> None:
        patience = builder.add(nanoseconds(builder), i64(_CALLER_SPIN_NS))
        with forever(builder) as leave_if:
            with counted(builder, 0, _PAUSES_PER_ROUND):
                leave_if(_is_zero(builder, _read(builder, self._unfinished(builder))))
                self._pause(builder)
            with builder.if_then(builder.icmp_signed(">", nanoseconds(builder), patience)):
                call(builder, "sched_yield", I32, [])
                with builder.if_then(builder.icmp_unsigned("!=", idle, NULL)):
                    call_pointer(builder, idle, I32, [environment])

    def _define_parallel(self) -> None:
        builder = export(self.module, PARALLEL_SYMBOL, VOID, [PTR, PTR, I64, PTR])
        task, environment, count, idle = builder.function.args
        if self.threads > 1:
            busy, started = _field(builder, self.state, _BUSY), _field(builder, self.state, _STARTED)
            can_share = builder.and_(
                builder.icmp_signed(">", count, i64(1)), builder.icmp_signed("<", count, i64(2**_HALF))
            )
            with builder.if_then(can_share), builder.if_then(_is_zero(builder, _exchange(builder, busy, 1))):
                with builder.if_then(_is_zero(builder, builder.load(started, typ=I64))):
                    builder.store(i64(1), started)
                    self._start_workers(builder)
                self._deal(builder, task, environment, count)
                builder.call(self.work, [i64(0)])
                self._await_end(builder, idle, environment)
                _publish(builder, busy, 0)
                builder.ret_void()
        # Concurrent and nested callers come here too.
        with counted(builder, 0, count) as tasks:
            call_pointer(builder, task, VOID, [environment, tasks.index])
        builder.ret_void()
