"""The pool is one per process and sized once, so each scenario runs this file in a process of its own."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from llvmlite import ir

from tenfold.runtime import loader, threads
from tenfold.runtime.program import PARALLEL_SYMBOL
from tenfold.runtime.scaffold import I64, NULL, PTR, VOID, advance, call, counted, export, i64

TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
INNER = 7


def parallel(task, environment, count):
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
    signature(threads.pool()[PARALLEL_SYMBOL])(task, environment, count, None)


def counting_tasks():
    """`count` adds one to its element, `nest` counts a row in parallel, and `storm` runs many brief jobs."""
    module = ir.Module()
    builder = export(module, "count", VOID, [PTR, I64])
    count, element = builder.function, advance(builder, *builder.function.args, I64)
    builder.store(builder.add(builder.load(element, typ=I64), i64(1)), element)
    builder.ret_void()

    builder = export(module, "nest", VOID, [PTR, I64])
    row = advance(builder, *builder.function.args, ir.ArrayType(I64, INNER))
    call(builder, PARALLEL_SYMBOL, VOID, [count, row, i64(INNER), NULL])
    builder.ret_void()

    builder = export(module, "storm", VOID, [PTR, I64])
    counts, jobs = builder.function.args
    with counted(builder, 0, jobs) as loop:
        call(builder, PARALLEL_SYMBOL, VOID, [count, counts, builder.urem(loop.index, i64(20)), NULL])
    builder.ret_void()
    return loader.link(module, ["count", "nest", "storm"])


def storm(code, rounds):
    counts = np.zeros(20, np.int64)
    TASK(code["storm"])(counts.ctypes.data, 20 * rounds)
    assert counts.tolist() == [rounds * (19 - n) for n in range(20)]


def meet():
    """A job that ends only if every thread of the pool takes part."""
    size, arrived = int(os.environ["TENFOLD_NUM_THREADS"]), set()
    barrier = threading.Barrier(size, timeout=60)

    def task(*_):
        barrier.wait()
        arrived.add(threading.get_native_id())

    parallel(TASK(task), None, size)
    assert len(arrived) == size and threading.get_native_id() in arrived
    return arrived - {threading.get_native_id()}


def each_task_runs_once():
    code = counting_tasks()
    for count in (-1, 0, 1, 2, 3, 5, 64, 100_003):
        counts = np.zeros(max(count, 0) + 1, np.int64)
        parallel(code["count"], counts.ctypes.data, count)
        assert (counts[:-1] == 1).all() and counts[-1] == 0
    storm(code, 10_000)


def nested_and_concurrent_callers():
    code, counts = counting_tasks(), np.zeros((50, INNER), np.int64)
    parallel(code["nest"], counts.ctypes.data, len(counts))
    assert (counts == 1).all()
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(storm, [code] * 8, [2000] * 8))


def workers_sleep_and_wake():
    def is_asleep(thread):
        with open(f"/proc/self/task/{thread}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] == "S"

    workers = meet()
    for _ in range(5):
        time.sleep(0.01)
        while sys.platform == "linux" and not all(map(is_asleep, workers)):
            time.sleep(0.01)
        assert meet() == workers


def a_child_forked_during_a_job_has_a_pool():
    code, inside, forked = counting_tasks(), threading.Event(), threading.Event()

    def hold(*_):
        inside.set()
        forked.wait()

    other = threading.Thread(target=parallel, args=(TASK(hold), None, 8))
    other.start()
    inside.wait()
    child = os.fork()
    if child == 0:
        signal.alarm(100)
        meet()
        storm(code, 100)
        storm(counting_tasks(), 100)
        os._exit(0)
    forked.set()
    other.join()
    assert os.waitpid(child, 0)[1] == 0
    meet()


def exit_during_a_job():
    code = counting_tasks()
    threading.Thread(target=storm, args=(code, 10**12), daemon=True).start()
    time.sleep(0.05)


@pytest.mark.parametrize(
    ("scenario", "size"),
    [
        (each_task_runs_once, 1),
        (each_task_runs_once, 2),
        (each_task_runs_once, 7),
        (nested_and_concurrent_callers, 3),
        (workers_sleep_and_wake, 6),
        (a_child_forked_during_a_job_has_a_pool, 3),
        (exit_during_a_job, 3),
    ],
)
def test_pool(scenario, size):
    finished = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", __file__, scenario.__name__],
        env=os.environ | {"TENFOLD_NUM_THREADS": str(size)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (finished.returncode, finished.stderr) == (0, "")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
