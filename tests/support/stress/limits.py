"""Running out of memory, and programs that are too long, under a cap on the address space."""

import mmap
import resource
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.testing import assert_raises_regex

import tenfold


@contextmanager
def spare_memory(size):
    before = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (used + size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def require_alive():
    x = np.ones((300, 300))
    assert (tenfold.compile(lambda x: x @ x)(x) == 300).all()


def out_of_memory(caps):
    """For a result, for scratch, for the pool's stacks, and at every stage of compiling."""
    x = np.ones(1 << 15)
    outer = tenfold.compile(lambda x: np.outer(x, x)).lower(x).compile()
    median = tenfold.compile(lambda x: np.sort(np.outer(x, x))[7, 7]).lower(x).compile()
    total = tenfold.compile(lambda x: np.outer(x, np.exp(x - 1)).sum()).lower(x).compile()
    with spare_memory(4 << 20):
        assert_raises_regex(MemoryError, "Unable to allocate 8.00 GiB", outer, x)
        assert_raises_regex(MemoryError, "Unable to allocate .* for intermediate arrays", median, x)
        assert total(x) == 1 << 30

    def chain(x):
        for _ in [None] * 30:
            x = np.tanh(x) + x.sum() * 0
        return x

    outcomes = Counter()
    for cap in np.linspace(0, 64 << 20, caps, dtype=int):
        try:
            with spare_memory(int(cap)):
                result = tenfold.compile(chain)(x)
            np.testing.assert_allclose(result, chain(x))
            outcomes["compiled"] += 1
        except MemoryError:
            outcomes["refused"] += 1
    print(dict(outcomes))
    assert len(outcomes) == 2
    require_alive()


def too_long(_):
    """The real limits. tests/compiler/test_limits.py lowers them."""

    def unrolled(x):
        return [x * k for k in range(10**9)]

    def derivative(x):
        return np.sin(np.exp(x) * x)

    for _ in range(30):
        derivative = tenfold.grad(derivative)
    for function in (unrolled, derivative):
        start = time.process_time()
        with spare_memory(2 << 30):
            assert_raises_regex(
                tenfold.CompileError, "has over .* operations", tenfold.compile(function), 1.0
            )
        print(f"refused after {time.process_time() - start:.0f} s")
    require_alive()
