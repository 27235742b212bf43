"""A pytest plugin for the Array API's suite, which compiles each operation that one of its tests calls.

docs/array-api.md has the command. What draws a test's inputs and reads its results stays eager, so that
the compiler is not its own judge.
"""

import functools
import inspect
import operator
import sys

import numpy as np

import tenfold
import tenfold.numpy as tnp
from tenfold.frontend.protocols import ARITHMETIC, COMPARISONS, UNARY
from tenfold.frontend.trace import active_trace

OPERATORS = [*ARITHMETIC, *(f"i{name}" for name in ARITHMETIC), *COMPARISONS, *UNARY, "getitem", "setitem"]
COMPILED = []


def is_under_test(caller, function, args):
    # The tests of operators go through `eval`, whose code belongs to no module.
    module = caller.f_globals.get("__name__") or caller.f_back.f_globals["__name__"]
    if active_trace() is not None or not module.startswith("array_api_tests.test_"):
        return False
    reads_an_element = function is operator.getitem and picks_one_element(*args)
    return not reads_an_element or module.endswith("test_array_object")


def picks_one_element(x, key):
    key = key if isinstance(key, tuple) else (key,)
    return len(key) == x.ndim and all(type(index) is int for index in key)


def as_tensor(x):
    """A compiled function that is given no Tensor, such as `zeros`, gives a NumPy array."""
    return tenfold.Tensor(x, requires_grad=False) if isinstance(x, np.ndarray | np.generic) else x


def forced(eager, function):
    """A stand-in for `eager`, which does what `function` does."""
    COMPILED.append(compiled := tenfold.compile(function, max_cache=1024))

    @functools.wraps(eager)
    def call(*args, **keywords):
        if not is_under_test(sys._getframe(1), function, args):
            return eager(*args, **keywords)
        return tenfold.tree.map(as_tensor, compiled(*args, **keywords))

    return call


def reflected(function):
    return lambda right, left: function(left, right)


def install():
    for module in (tnp, tnp.linalg, tnp.fft):
        for name in module.__all__:
            if inspect.isfunction(function := getattr(module, name)):
                setattr(module, name, forced(function, function))
    methods = {f"__{name}__": getattr(operator, f"__{name}__", None) for name in OPERATORS}
    methods = {name: function for name, function in methods.items() if function is not None}
    methods |= {f"__r{name}__": reflected(methods.get(f"__{name}__", divmod)) for name in ARITHMETIC}
    for name, function in methods.items():
        setattr(tenfold.Tensor, name, forced(getattr(tenfold.Tensor, name), function))
    tenfold.Tensor.T = property(forced(tenfold.Tensor.T.fget, lambda x: x.T))
    tenfold.Tensor.mT = property(forced(tenfold.Tensor.mT.fget, lambda x: x.mT))


def pytest_terminal_summary(terminalreporter):
    hits, misses = np.sum([function.cache_info()[:2] for function in COMPILED], axis=0)
    terminalreporter.write_line(f"{hits + misses} calls went through the compiler, with {misses} signatures.")


# On import, since the suite's conftest.py already takes the functions out of the namespace.
install()
