"""Runs a whole use of a function, with its set-up and the changes between calls, plainly and compiled."""

import copy

import numpy as np

import tenfold
from support.agreement import assert_same


def scenario(*, compilations=None, rtol=1e-10):
    """Make a test of a generator `steps(jit, random)`, which decorates with `jit` and yields what it sees."""

    def decorate(steps):
        def observe(jit):
            return [copy.deepcopy(seen) for seen in steps(jit, np.random.default_rng(0))]

        def test():
            compiled = []

            def jit(function):
                compiled.append(tenfold.compile(function))
                return compiled[-1]

            assert_same(observe(jit), observe(lambda function: function), rtol=rtol, atol=rtol)
            assert compilations in (None, sum(function.cache_info().misses for function in compiled))

        return test

    return decorate
