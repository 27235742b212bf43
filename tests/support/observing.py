"""Compares all that a program leaves behind: results, arguments, printed text and random streams."""

import collections
import contextlib
import copy
import io
import random
import warnings

import numpy as np

import tenfold
from support.agreement import assert_same


def _plain(x):
    """A tree that `assert_same` can compare."""
    if isinstance(x, np.random.Generator | np.random.RandomState | random.Random):
        return copy.deepcopy(x).random()
    if hasattr(x, "toarray"):
        return type(x), x.toarray()
    if isinstance(x, np.ndarray | np.generic):
        if x.dtype.names:
            return {name: _plain(x[name]) for name in x.dtype.names}
        return (x.dtype, x.view(np.int64).copy()) if x.dtype.kind in "mM" else x.copy()
    if hasattr(x, "to_numpy"):
        return type(x), x.to_numpy().copy()
    if isinstance(x, dict):
        return type(x), [(_plain(key), _plain(value)) for key, value in x.items()]
    if isinstance(x, set):
        return sorted(map(_plain, x))
    if isinstance(x, list | tuple | collections.deque):
        return type(x), list(map(_plain, x))
    return (type(x), _plain(vars(x))) if hasattr(x, "__dict__") and not callable(x) else x


def observed(function, calls):
    np.random.seed(11)
    random.seed(12)
    seen = []
    for args in calls:
        with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(action="ignore"):
            try:
                result = function(*args)
            except tenfold.CompileError:
                raise
            except Exception as error:
                result = f"raises {type(error).__name__}"
        seen.append(_plain({"result": result, "arguments": args, "printed": printed.getvalue()}))
        seen.append((np.random.random(), random.random()))
    return seen


def assert_same_program(function, *calls, compilations=1, rtol=1e-9, **options):
    """Each call is a tuple of arguments. Gives the compiled function."""
    compiled = tenfold.compile(function, **options)
    expected, actual = (observed(f, copy.deepcopy(calls)) for f in (function, compiled))
    assert_same(actual, expected, rtol=rtol, atol=rtol * 1e-3)
    assert compiled.cache_info().misses <= compilations
    return compiled


def programs_in(module):
    return [x for name, x in vars(module).items() if callable(x) and getattr(x, "is_program", False)]


def program(function):
    """Marks a function of the arguments that `usual_calls` gives."""
    function.is_program = True
    return function


def usual_calls():
    """A vector of floats and one of ints below 10. In the last call, none of the floats is positive."""
    rng = np.random.default_rng(5)
    calls = [(rng.normal(size=60), rng.integers(0, 10, 60)) for _ in range(2)]
    return [*calls, (-rng.random(60), np.zeros(60, int))]
