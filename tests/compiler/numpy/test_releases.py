"""Where releases of NumPy and SciPy differ, a compiled function follows the installed one."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special

import tenfold
from support.agreement import arrays_in, assert_agrees

pytestmark = pytest.mark.filterwarnings("ignore")

A = np.array([[5.0, 1, 0], [1, 4, 2], [0, 2, 6]])
B = np.arange(6.0).reshape(3, 2) ** 2

PROGRAMS = {
    "residuals": lambda a, b: scipy.linalg.lstsq(b + 1j, a)[1:3],
    "residuals at a lower rank": lambda a, b: scipy.linalg.lstsq(b * [1, 0], a)[1:3],
    "flags of a stack": lambda a, b: scipy.linalg.cho_factor(np.stack([a, a]), True),
    "factor of integers": lambda a, b: scipy.linalg.cho_factor(a.astype(int)),
    "r of a stack": lambda a, b: scipy.linalg.qr(np.stack([a, a]), mode="r"),
    "sparse grid": lambda a, b: np.meshgrid(a[0], b[0], sparse=True, copy=False),
    "cross in the plane": lambda a, b: np.cross(b, b[::-1]),
    "out of ifft2": lambda a, b: (np.fft.ifft2(a, out=(out := np.zeros((3, 3), complex))), out),
    "condition of NaN": lambda a, b: np.linalg.cond(a * np.nan),
    "nothing to interpolate": lambda a, b: np.interp(a[0, :0], b[0, :0], b[1, :0]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    assert_agrees(PROGRAMS[name], A, B, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("lower", [False, True])
def test_a_factor_from_outside(lower):
    factor = scipy.linalg.cho_factor(A, lower)
    assert_agrees(lambda factor, b: scipy.linalg.cho_solve(factor, b), factor, B, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int32, np.float16, np.float32])
def test_precision_of_special_functions(dtype):
    x = np.ones(2, dtype)
    for name in ("erf", "erfinv", "logit", "gammaln"):
        assert getattr(tenfold.special, name)(x).dtype == getattr(scipy.special, name)(x).dtype
    assert tenfold.special.xlogy(2.0, x).dtype == scipy.special.xlogy(2.0, x).dtype


@pytest.mark.parametrize("order", "CF")
def test_memory_order_of_scipy_s_results(order):
    def factors(a, b):
        linalg = scipy.linalg
        return (
            linalg.solve(a, b),
            linalg.inv(a),
            linalg.cholesky(a),
            linalg.qr(b),
            linalg.svd(b),
            linalg.eigh(a),
        )

    args = A.copy(order), B.copy(order)
    ours, theirs = (arrays_in(f(*args)) for f in (tenfold.compile(factors), factors))
    assert [x.strides for x in ours] == [x.strides for x in theirs]
