"""A history is dropped only where the program asks for that."""

import cmath
import math
import statistics

import numpy as np
import pytest
import scipy.linalg

import tenfold


def stores_an_element(t):
    np.zeros(2)[0] = t[0]


def stores_a_slice(t):
    np.zeros(2)[:] = t


def stores_flat(t):
    np.zeros(2).flat = t


def collects_a_list(t):
    rows = [t, 2 * t]
    return np.asarray(
        rows,
        dtype=float,
    )


IMPLICIT = [
    stores_an_element,
    stores_a_slice,
    stores_flat,
    collects_a_list,
    lambda t: np.array([t[0], t[1]]),
    lambda t: np.array([k * t for k in range(2)]),
    lambda t: np.eye(2).dot(t),
    lambda t: np.zeros(2).fill(t[0]),
    lambda t: ("é", math.sin(t[0])),
    lambda t: math.fsum(t),
    lambda t: cmath.exp(t[0]),
    lambda t: statistics.fmean(t),
    lambda t: np.ma.array([1.0, 2.0]) + t,
    lambda t: scipy.linalg.expm(np.outer(t, t)),
]


@pytest.mark.parametrize("function", IMPLICIT)
def test_an_implicit_conversion_is_refused_only_where_it_would_drop_a_history(function):
    t = tenfold.Tensor(np.array([1.0, 2.0])) * 2
    with pytest.raises((RuntimeError, ValueError)) as caught:
        function(t)
    # Where it stores one element, NumPy raises an error of its own from this one.
    assert "cannot keep its history" in str(caught.value.__cause__ or caught.value)
    function(t.detach())
    with tenfold.no_grad():
        function(t)


def test_explicit_conversions_give_the_value():
    t, log = tenfold.Tensor(np.array([1.0, 2.0])) * 2, np.zeros(2)
    log[0], log[1] = float(t[0]), math.sqrt(t[1].item())
    assert log.tolist() == [2, 2]
    assert np.asarray(t).tolist() == np.array(t * 1).tolist() == list(map(float, t)) == [2, 4]
    assert math.isfinite(t[0]) and complex(t[0]) == 2 and f"{t[0]:.1f}" == "2.0"
    np.testing.assert_allclose(t, [2, 4])
