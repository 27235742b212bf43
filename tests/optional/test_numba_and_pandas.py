"""What users pass and call from packages that `make test` does not install."""

import numba
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tenfold
from support.observing import assert_same_program

X = np.linspace(1, 2, 40)


def test_a_jitted_function_compiles_from_its_source():
    @numba.njit(parallel=True)
    def squares(x):
        total = 0.0
        for i in numba.prange(len(x)):
            total += x[i] ** 2
        return total

    compiled = assert_same_program(lambda x: x * squares(x), (X,), (2 * X,))
    assert compiled.lower(X).host_calls == ()
    np.testing.assert_allclose(tenfold.grad(lambda x: squares(x))(X), 2 * X)


@pytest.mark.parametrize("make", [pd.Series, pd.DataFrame, xr.DataArray])
@pytest.mark.parametrize("convert", [np.asarray, lambda s: s.values, lambda s: s.to_numpy()])
def test_labelled_arrays_are_converted(make, convert):
    assert_same_program(lambda s: convert(s).std(), (make(X),), (make(X**2),))


@pytest.mark.parametrize("make", [pd.Series, xr.DataArray])
def test_any_other_use_says_to_convert(make):
    with pytest.raises(tenfold.CompileError, match=r"asarray|to_numpy") as caught:
        tenfold.compile(lambda s: s.mean())(make(X))
    assert caught.value.line.file == __file__


def test_a_jitted_function_returns_pythons_numbers_only_to_python():
    doubled = numba.njit(lambda k: k[0] * 2)
    both = numba.njit(lambda k: (doubled(k) * 2**62, k.mean()))
    assert_same_program(lambda k: both(k), (np.arange(3, 9),))
