"""Any stack that Python allows will do. Each test has a process of its own, since a failure is a crash."""

import os
import subprocess
import sys
import textwrap

import pytest

FRAME = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import tenfold

def smallest_stack():
    # Python 3.14.0 accepts 32 KiB, and then cannot start the thread.
    for kilobytes in range(64 if sys.version_info[:3] == (3, 14, 0) else 32, 1024, 4):
        try:
            return threading.stack_size(kilobytes << 10)
        except ValueError:
            pass

def close(array, value):
    # On Python 3.14, `np.allclose` itself needs more stack than the least.
    return all(abs(x - value) < 1e-9 for x in array.flat)

def main():
{body}

{start}
"""
ON_A_THREAD = "smallest_stack()\nwith ThreadPoolExecutor(1) as pool: pool.submit(main).result()"


@pytest.fixture
def run(tmp_path):
    def run(body, start=ON_A_THREAD, shell=""):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        (script := tmp_path / "script.py").write_text(FRAME.format(body=body, start=start))
        settings = {"TENFOLD_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"}
        command = ["sh", "-c", shell + 'exec "$@"', "sh", sys.executable, "-X", "faulthandler", script]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr

    return run


PRODUCT = """
    a = np.ones((600, 600))
    assert tenfold.compile(lambda a: np.tanh(a @ a) @ a)(a)[0, 0] == 600
"""


def test_a_small_thread_starts_the_compiler_and_runs_large_kernels(run):
    run(PRODUCT)


def test_so_does_a_small_main_thread(run):
    run(PRODUCT, "main()", shell="ulimit -s 256; ")


def test_every_way_into_the_compiler(run):
    run("""
        def long_sum(x):
            y = x
            for k in [1.0] * 150:
                y = np.sin(y) + k
            return y.sum()

        x = np.ones(3)
        lowered = tenfold.compile(long_sum).lower(x)
        assert lowered.kernels and "ret" in lowered.ir("asm") and lowered.explain()
        assert close(lowered.compile()(x), long_sum(x))
        assert close(tenfold.vmap(tenfold.grad(np.sin))(x), np.cos(1.0))
    """)


def test_a_backward_pass(run):
    forward = "w = tenfold.Tensor(np.ones(3))\nloss = np.linalg.norm(np.tanh(w) * 0 + w)\n"
    run("loss.backward()\nassert close(w.grad.value, 3**-0.5)", forward + ON_A_THREAD)


def test_library_calls_and_their_helper_threads(run):
    run("""
        a = np.tile(np.diag(np.arange(100.0)), (16, 1, 1))
        values = tenfold.compile(lambda a: np.linalg.svd(a)[1] + np.linalg.eigh(a)[0])(a)
        assert close(values, 99)
    """)


def test_a_plan_with_many_registers(run):
    run("""
        table = [[float(n)] for n in range(4000)]
        f = tenfold.compile(lambda x: x + len([row for row in table if len(row)]))
        assert f(np.zeros(1)) == f(np.zeros(1)) == 4000
    """)


def test_the_thread_stays_itself_and_errors_come_through(run):
    run("""
        def endless(x):
            return list(map(endless, [x]))

        seen = []
        def note(x):
            seen.append(threading.get_ident())
            # This is a call from the spare stack.
            assert tenfold.compile(np.sum)(x) == 3

        def noting(x, i):
            tenfold.debug.callback(note, x)
            return x[i]

        for function, args, error in [
            (noting, (np.ones(3), np.array([5])), IndexError),
            (endless, (np.ones(3),), (RecursionError, tenfold.CompileError)),
        ]:
            try:
                tenfold.compile(function)(*args)
            except error:
                continue
            raise AssertionError(function)
        assert seen == [threading.get_ident()]
    """)


def test_a_call_from_deep_in_an_ordinary_stack(run):
    run(
        """
        f, a = tenfold.compile(lambda a: np.tanh(a @ a) @ a), np.ones((300, 300))
        f(a)

        def descend(depth):
            # `sorted` keeps a few kilobytes on the stack.
            assert depth % 20 or f(a)[0, 0] == 300
            return depth and sorted([depth - 1], key=descend)[0]

        descend(180)
        """,
        "threading.stack_size(1200 << 10)\nwith ThreadPoolExecutor(1) as pool: pool.submit(main).result()",
    )


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_spare_stack_goes_with_its_thread(run):
    run(
        """
        f = tenfold.compile(np.sin)
        smallest_stack()
        sizes = []
        for _ in range(300):
            (thread := threading.Thread(target=f, args=[np.ones(3)])).start()
            thread.join()
            with open("/proc/self/statm") as file:
                sizes.append(int(file.read().split()[0]) * 4096)
        assert f.cache_info().hits == 299 and sizes[-1] - sizes[10] < 1 << 30
        """,
        "main()",
    )
