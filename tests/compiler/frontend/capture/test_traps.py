"""Floating-point traps and warning filters, around a compiled function and inside it."""

import warnings

import numpy as np
import pytest

import tenfold


def test_errstate_around_the_call():
    compiled = tenfold.compile(lambda x: np.log(x))
    for mode in ("warn", "ignore", "ignore"):
        with np.errstate(all=mode):
            assert np.isnan(compiled(-np.ones(1)))
    assert compiled.cache_info().misses == 1
    for mode in ("raise", "call"):
        with np.errstate(invalid=mode), pytest.raises(tenfold.CompileError, match="trap"):
            compiled(-np.ones(1))
    assert compiled(np.ones(1)) == 0


def test_what_cannot_trap_compiles_under_errstate():
    def function(x, ids):
        with np.errstate(all="ignore"):
            y = np.log(x)
        return np.maximum(y, 0), ids + 1

    with np.errstate(all="raise"):
        y, ids = tenfold.compile(function)(np.zeros(2), np.arange(6))
    assert (y.tolist(), ids[0]) == ([0, 0], 1)


def log_or_same(x):
    try:
        return np.log(x)
    except RuntimeWarning:
        return x


def test_caught_floating_point_warning():
    compiled = tenfold.compile(log_or_same)
    with warnings.catch_warnings(action="ignore"):
        assert np.isnan(compiled(-np.ones(1)))
    with warnings.catch_warnings(action="error"), pytest.raises(tenfold.CompileError, match="filter"):
        compiled(-np.ones(1))


def test_error_filter_inside():
    def function(x):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return np.log(x)

    with pytest.raises(tenfold.CompileError, match="filter"):
        tenfold.compile(function)(-np.ones(1))


def test_errstate_as_a_decorator():
    assert np.isnan(tenfold.compile(np.errstate(all="ignore")(lambda x: np.log(x)))(-np.ones(1)))
    with pytest.raises(tenfold.CompileError, match="trap"):
        tenfold.compile(np.errstate(invalid="raise")(lambda x: np.log(x)))(-np.ones(1))


def test_geterr_is_followed():
    compiled = tenfold.compile(lambda x: x + (np.geterr()["divide"] == "ignore"))
    with np.errstate(divide="ignore"):
        assert compiled(np.zeros(())) == 1
    assert compiled(np.zeros(())) == 0


def test_recorded_warnings_are_refused():
    def function(x):
        with warnings.catch_warnings(record=True, action="always") as caught:
            np.log(x)
        return len(caught)

    with pytest.raises(tenfold.CompileError, match="records warnings"):
        tenfold.compile(function)(-np.ones(1))


def test_seterr_may_be_undone():
    def quietly(x):
        before = np.seterr(invalid="ignore")
        try:
            return x / x
        finally:
            np.seterr(**before)

    with np.errstate(all="warn"):
        assert np.isnan(tenfold.compile(quietly)(np.zeros(1))) and set(np.geterr().values()) == {"warn"}


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: np.seterr("raise"), "trap"),
        (lambda x: np.seterr("ignore"), "undo"),
    ],
)
def test_seterr_is_refused_where_it_would_trap_or_last(function, cause):
    with np.errstate(all="warn"):
        with pytest.raises(tenfold.CompileError, match=cause):
            tenfold.compile(function)(np.zeros(1))
        assert set(np.geterr().values()) == {"warn"}


def test_resize_is_refused():
    with pytest.raises(tenfold.CompileError, match="resize"):
        tenfold.compile(lambda x: (x + 1).resize(5))(np.zeros(1))
