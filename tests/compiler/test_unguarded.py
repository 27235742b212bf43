"""Tracing a framework's code without following it."""

import threading

import numpy as np
import pytest

import tenfold
from tenfold.extend import Unguarded, fetch_attribute


class Framework(threading.local):
    """Has state that a trace cannot follow."""

    def __init__(self):
        self.rate, self.log = 2.0, []

    def step(self, xs):
        def add(_, x):
            self.log.append("traced")
            fetch_attribute(holder, "total")[...] += self.rate * x
            return None, None

        tenfold.scan(add, None, xs)


class Holder:
    total = None


holder = Holder()


def test_named_arrays_are_read_and_written_on_each_call_and_nothing_else_is():
    framework, xs, traces = Framework(), np.ones((3, 2)), []
    step = tenfold.compile(Unguarded(framework.step))
    for start in (0.0, 10.0):
        holder.total = np.full(2, start)
        step(xs)
        assert holder.total.tolist() == [start + 6] * 2
        framework.rate = 5.0
        traces.append(len(framework.log))
    assert traces[0] == traces[1] > 0 and step.cache_info().misses == 1


def test_code_around_it_is_still_followed():
    negate, seen = Unguarded(lambda x: -x), []

    def body(carry, x):
        seen.append(1)
        return carry, x

    with pytest.raises(tenfold.CompileError):
        tenfold.compile(lambda x: tenfold.scan(body, None, negate(x)))(np.ones(2))
    assert tenfold.compile(lambda x: negate(x) + 3)(np.ones(2)).tolist() == [2, 2]
