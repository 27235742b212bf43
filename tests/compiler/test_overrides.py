import colorsys
import ctypes
import math

import numpy as np
import pytest
import scipy.special
from scipy.special import exprel

import tenfold
from tenfold import overrides
from tenfold.frontend.registry import OVERRIDES

X = np.array([0.5, 1.0, 2.0])
_SETTINGS = {"scale": 1.0}


@pytest.fixture(autouse=True)
def _leave_no_override():
    yield
    OVERRIDES.clear()


def own_exprel(x):
    return _SETTINGS["scale"] * np.expm1(x) / x


def test_however_the_function_is_reached(device, monkeypatch):
    def calls(x, given):
        return scipy.special.exprel(x), exprel(x), given(x), *map(exprel, [x])

    compiled = tenfold.compile(calls, device=device)
    np.testing.assert_allclose(compiled(X, exprel), calls(X, exprel))
    monkeypatch.setitem(_SETTINGS, "scale", 2.0)
    assert overrides.register(exprel)(own_exprel) is own_exprel
    np.testing.assert_allclose(compiled(X, exprel), [2 * exprel(X)] * 4)


def test_from_a_function_without_source():
    overrides.register(exprel)(own_exprel)
    function = eval("lambda x: special.exprel(x)", {"special": scipy.special})
    np.testing.assert_allclose(tenfold.compile(function)(X), exprel(X))


def test_nothing_is_stale(monkeypatch):
    compiled, constant = tenfold.compile(lambda x: exprel(x)), tenfold.compile(lambda: exprel(1.0))
    assert constant() == exprel(1.0)
    overrides.register(exprel)(own_exprel)
    np.testing.assert_allclose(compiled(X), exprel(X))
    monkeypatch.setitem(_SETTINGS, "scale", 2.0)
    np.testing.assert_allclose(compiled(X), 2 * exprel(X))
    overrides.register(exprel)(lambda x: -x)
    assert compiled(X).tolist() == (-X).tolist() and constant() == -1
    overrides.unregister(exprel)
    np.testing.assert_allclose(compiled(X), exprel(X))
    assert constant() == exprel(1.0)


def test_a_rule_may_call_the_original():
    own = overrides.register(exprel)(tenfold.custom_jvp(own_exprel))
    own.defjvp(lambda x, t: (exprel(*x), 3 * exprel(*x) * t[0]))
    np.testing.assert_allclose(
        tenfold.vmap(tenfold.grad(tenfold.grad(lambda x: exprel(x))))(X), 9 * exprel(X)
    )


def reads_a_file(x):
    with open(__file__):
        return x + 1


@pytest.mark.parametrize(
    "original",
    [reads_a_file, math.ulp, colorsys.rgb_to_hls, ctypes.CFUNCTYPE(None)(lambda: None), np.vectorize(abs)],
    ids=["python", "builtin", "standard", "foreign", "object"],
)
def test_any_kind_of_callable(original):
    compiled = tenfold.compile(lambda x: original(x))
    for shift in (1, 2):
        overrides.register(original)(lambda x, shift=shift: x + shift)
        assert compiled(X).tolist() == (X + shift).tolist()


@pytest.mark.parametrize("known", [np.exp, np.sum, scipy.special.erf, math.sqrt, len, tenfold.nn.relu])
def test_what_tenfold_compiles_stays_as_it_is(known):
    with pytest.raises(ValueError, match="already knows"):
        overrides.register(known)


def test_bad_input():
    for original in (3, colorsys, np.poly1d, np.poly1d([1]).deriv):
        with pytest.raises(TypeError):
            overrides.register(original)
    with pytest.raises(TypeError):
        overrides.register(exprel)(3)
    with pytest.raises(ValueError, match="own replacement"):
        overrides.register(exprel)(exprel)
    with pytest.raises(KeyError):
        overrides.unregister(exprel)
