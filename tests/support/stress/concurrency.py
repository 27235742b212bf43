"""Threads, processes and signals."""

import gc
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

import tenfold
from support.agreement import assert_same


def rows(x):
    return np.exp(x - x.max(axis=1, keepdims=True)).sum(axis=1)


def product(x):
    return np.tanh(x @ x.T)


def halve(x):
    while x.sum() > 1:
        x = x / 2
    return np.sort(x)


FUNCTIONS = rows, product, halve
COMPILED = [tenfold.compile(function) for function in FUNCTIONS]


def check(function, compiled, size):
    """Large enough for the thread pool."""
    x = np.random.default_rng(size).random((200 + size, 300)) / 10
    np.testing.assert_allclose(compiled(x), function(x), rtol=1e-10)


def check_all(size):
    for function, compiled in zip(FUNCTIONS, COMPILED, strict=True):
        check(function, compiled, size)
    return os.getpid()


def settings():
    return gc.get_threshold(), sys.getrecursionlimit(), list(warnings.filters), sys.getprofile()


def eight_threads(rounds):
    """Each calls shared functions, whose small caches keep evicting code in use, and compiles its own."""
    shared = [(function, tenfold.compile(function, max_cache=2)) for function in FUNCTIONS]
    barrier = threading.Barrier(8, timeout=600)
    check_all(0)
    before = settings()
    sys.setswitchinterval(1e-4)

    def work(me):
        for number in range(rounds):
            barrier.wait()
            check(*shared[number % 3], size=number + me % 3)
            own = tenfold.compile(tenfold.grad(lambda x: (x * x).sum() * me))
            assert (own(np.ones(number + 1)) == 2 * me).all()
            for _ in range(5):
                check_all(0)

    def work_or_abort(me):
        try:
            work(me)
        except threading.BrokenBarrierError:
            pass
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work_or_abort, range(8)))
    assert not barrier.broken and settings() == before


def fork_while_busy(forks):
    """Other threads are compiling and running when the children are made, the very first time too."""
    done = threading.Event()

    def compile_on():
        for size in range(1, sys.maxsize):
            if done.is_set():
                return
            check(rows, COMPILED[0], size)

    def run_on():
        while not done.wait(0.001):
            check(halve, COMPILED[2], 0)

    np.testing.assert_allclose(np.random.default_rng(0).random(), 0.5, atol=1)  # NumPy's own lazy imports.
    with ThreadPoolExecutor(2) as threads:
        busy = [threads.submit(compile_on), threads.submit(run_on)]
        try:
            for number in range(forks):
                time.sleep(random.Random(number).random() / 20)
                child = multiprocessing.get_context("fork").Process(target=check_in_child, daemon=True)
                child.start()
                child.join(120)
                assert child.exitcode == 0
        finally:
            done.set()
        for future in busy:
            future.result()


def check_in_child():
    check(rows, COMPILED[0], 0)
    check(halve, COMPILED[2], 0)


def start_methods(tasks):
    check_all(0)
    for method in multiprocessing.get_all_start_methods():
        with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as workers:
            # The compiled function travels too.
            list(workers.map(check, [rows] * tasks, [COMPILED[0]] * tasks, range(tasks)))
    check_all(0)


def interrupted(function, *args, after):
    """How long the call went on after Ctrl-C, or None if it was over before."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.monotonic()
    try:
        signal.setitimer(signal.ITIMER_REAL, after)
        function(*args)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return time.monotonic() - start - after
    return None


def python_while(x, steps):
    while steps > x[0]:
        x, steps = np.sin(x), steps - 1
    return x


def python_for(x, steps):
    total = x[0]
    for i in range(steps):
        total += np.sin(x[0] + i)
    return total


def nested(x, steps):
    for _ in range(steps):
        for i in range(1, len(x)):
            x[i] = np.cos(x[i - 1])


def functional(x, steps):
    return tenfold.fori_loop(0, steps, lambda _, x: np.sin(x), x)


def interrupt_loops(times):
    """Each of these would run for years."""
    for function in (python_while, python_for, nested, functional):
        compiled = tenfold.compile(function)
        for x in (np.ones(4), np.ones(100_000)):
            compiled.lower(x, 1 << 60).compile()
            waits = [interrupted(compiled, x, 1 << 60, after=0.02) for _ in range(times)]
            print(f"{function.__name__} on {x.size}: stopped within {max(waits):.3f} s")
            assert_same(compiled(x.copy(), 2), function(x.copy(), 2), rtol=1e-12)


def interrupt_compiling(times):
    """At a later point each time, beginning with the imports of the first compilation."""
    gradient, x = tenfold.grad(lambda x: (np.sin(x) @ x.T).sum()), np.ones((3, 3))
    before, stopped, dropped = settings(), 0, []

    def note(unraisable):
        # Python drops any exception that strikes in a finalizer, in every program.
        if unraisable.exc_type is KeyboardInterrupt:
            dropped.append(None)
        else:
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = note
    for number in range(times):
        compiled = tenfold.compile(gradient)
        stopped += interrupted(compiled, x, after=0.002 * (1 + number % 40)) is not None
    print(f"{stopped} compilations stopped, and Python dropped {len(dropped)} interrupts")
    assert stopped > len(dropped)
    assert settings() == before, (settings(), before)
    np.testing.assert_allclose(compiled(x), 3 * (np.cos(x) + np.sin(x)))
    check_all(0)


def _use_the_cache(sizes, dies):
    if dies:
        Path.replace = lambda draft, _: (os.truncate(draft, 100), signal.raise_signal(signal.SIGKILL))
    for size in sizes:
        check(rows, tenfold.compile(rows), size)


def share_the_cache(programs):
    """Four processes store and load the same programs, and a fifth dies with an entry half written."""
    os.environ["TENFOLD_CACHE_MB"] = "1"
    context, folder = multiprocessing.get_context("fork"), Path(os.environ["TENFOLD_CACHE_DIR"])
    orders = [random.Random(seed).sample(range(programs), programs) for seed in range(4)]
    workers = [context.Process(target=_use_the_cache, args=(order, False)) for order in orders]
    workers.insert(0, context.Process(target=_use_the_cache, args=([programs], True)))
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [-signal.SIGKILL, 0, 0, 0, 0]
    _use_the_cache(range(programs + 1), False)
    assert 0 < sum(path.stat().st_size for path in folder.glob("*/*")) <= 1 << 20


def exit_while_busy(threads):
    """Daemon threads are inside compiled code and the compiler, and results are alive, when Python ends."""
    started = threading.Barrier(2 * threads + 1)
    endless = tenfold.compile(python_while)
    sys.kept = COMPILED[0](np.ones((10_000, 10))), endless(np.ones(100_000), 1)

    def run_on():
        started.wait()
        endless(np.ones(100_000), 1 << 60)

    def compile_on():
        started.wait()
        for size in range(1, sys.maxsize):
            COMPILED[1](np.ones((size, 300)))

    for target in (run_on, compile_on) * threads:
        threading.Thread(target=target, daemon=True).start()
    started.wait()
    time.sleep(0.2 + random.random() / 5)
