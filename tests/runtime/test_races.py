"""Threads that call at the same time. These prove the most on a free-threaded Python: `make test-threads`."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenfold
from tenfold.runtime.locks import FREE_THREADED

THREADS = 4


@pytest.fixture
def calls(exhaustive):
    return 20_000 if FREE_THREADED or exhaustive else 500


def together(work, threads=THREADS):
    start = threading.Barrier(threads)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda me: (start.wait(), work(me)), range(threads)))


def test_results_and_scratch_memory_are_each_threads_own(calls):
    f = tenfold.compile(lambda x: np.cumsum(x)[::-1] + x)
    f(np.zeros(5000))

    def work(me):
        x = np.full(5000, float(me))
        for _ in range(calls):
            y = f(x)
            assert (y[0], y[-1]) == (5001 * me, 2 * me)

    together(work)
    assert f.cache_info().hits == THREADS * calls


def test_what_a_call_reads_may_be_replaced_meanwhile(calls):
    entries, items = {"w": np.ones(8)}, [np.ones(8)]
    f, x = tenfold.compile(lambda x: x + entries["w"] + items[0]), np.zeros(8)
    f(x)

    def work(me):
        for _ in range(10 * calls):
            if me % 2:
                entries["w"], items[0] = np.ones(8), np.ones(8)
                np.full(8, np.nan)  # It takes the memory that has just been freed.
            else:
                assert f(x)[0] == 2

    together(work)


def test_an_overlap_is_noticed_between_other_threads_calls(calls):
    def shift(target, *sources):
        target += 1
        return sum(sources)

    f = tenfold.compile(shift)
    shared, apart = np.zeros(4), [np.zeros(4) for _ in range(40)]
    # The third case has the target of the first and the last source of the second.
    cases = [(shared, *apart[1:]), (apart[0], *apart[1:-1], shared[:]), (shared, *apart[1:-1], shared[:])]
    for case in cases:
        f(*case)

    def work(me):
        for _ in range(calls):
            if me < 2:
                f(*cases[me])
            else:
                shared[:] = 0
                assert f(*cases[2])[0] >= 1

    together(work, 3)


def test_plans_may_be_evicted_while_they_run(calls):
    f = tenfold.compile(lambda x: x * 2, max_cache=2)
    plans = [f.lower(np.ones(size)) for size in (1, 2)]
    is_done = threading.Event()

    def work(me):
        if me == 0:
            try:
                for number in range(calls // 50):
                    plans[number % 2].compile()
            finally:
                is_done.set()
        x = np.full(1 + me % 2, float(me))
        while not is_done.is_set():
            assert f(x)[0] == 2 * me

    together(work)


COLD_START = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import tenfold

x, start = np.ones((3, 3)), threading.Barrier(6)
def backward():
    (w := tenfold.Tensor(x)).sum().backward()
    return w.grad.value

firsts = [
    lambda: tenfold.compile(lambda x: x @ x / 3)(x),
    lambda: tenfold.grad(np.sum)(x),
    lambda: tenfold.vmap(np.sort)(x),
    lambda: tenfold.nn.relu(x),
    lambda: tenfold.numpy.abs(x),
    backward,
]
sys.setswitchinterval(1e-4)
with ThreadPoolExecutor(6) as pool:
    for result in pool.map(lambda first: (start.wait(), first())[1], firsts):
        assert (result == 1).all()
assert "t" not in sys.abiflags or not sys._is_gil_enabled()
"""


def test_threads_may_all_be_the_first_and_the_gil_stays_off(tmp_path):
    (script := tmp_path / "script.py").write_text(COLD_START)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHON_GIL"}
    subprocess.run([sys.executable, script], env=environment, check=True, timeout=300)
