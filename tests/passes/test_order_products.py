"""Products give NumPy's result wherever their order decides between a number, zero, infinity and NaN."""

import numpy as np
import pytest
import scipy.linalg

import tenfold
from support.agreement import assert_agrees, assert_same


def rows_that_depend_on_order(dtype, length):
    """Rows in which some order of the factors overflows or underflows. Powers of two keep them exact."""
    big = 2.0 ** (np.finfo(dtype).maxexp * 3 // 4)
    half = length // 2
    rows = np.ones((7, length))
    rows[0], rows[0, 0] = big, 0
    rows[1], rows[1, -1] = big, 0
    rows[2, : 2 * half] = np.tile([big, 1 / big], half)
    rows[3, : 2 * half] = np.repeat([big, 1 / big], half)
    rows[4, : 2 * half] = np.repeat([-1 / big, big], half)
    rows[5], rows[5, -1] = 1 / big, np.inf
    rows[6, 1::2], rows[6, 0] = 1 / big, np.inf
    return rows.astype(dtype)


PROGRAMS = {
    "each row": lambda x: [row.prod() for row in x],
    "along rows": lambda x: x.prod(1, keepdims=True),
    "along columns": lambda x: np.multiply.reduce(x.T.copy()),
    "backwards": lambda x: x[:, ::-1].prod(-1),
    "computed": lambda x: np.nanprod(np.where(x == 1, np.nan, -x), 1),
    "in memory order": lambda x: [np.stack([row, row[::-1]]).T.prod() for row in x[:3]],
    "initial": lambda x: (x.prod(1, initial=0), x.prod(1, where=x != 1, initial=2)),
    "running": lambda x: (x.cumprod(1), np.cumprod(x.T.copy(), 0)),
    "segments": lambda x: np.multiply.reduceat(x.ravel(), np.arange(0, x.size, x.shape[1])),
    "masked": lambda x: [row[row != 1].prod() for row in x[:3]],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_order_decides(name, device, sample):
    cases = [(dtype, length) for dtype in ("f2", "f4", "f8") for length in (4, 70)]
    for dtype, length in [("f8", 70), *sample(cases, 1)]:
        assert_agrees(PROGRAMS[name], rows_that_depend_on_order(dtype, length), device=device)


@pytest.mark.parametrize("length", [4, 70])
def test_complex_factors(length, device):
    x = rows_that_depend_on_order("f8", length)[[0, 1, 2, 4]] * 1j
    assert_agrees(lambda x: x.prod(1), x, device=device, rtol=1e-15)


def test_long_products():
    compiled = tenfold.compile(lambda x: x.prod())
    for x in (np.r_[0.0, np.full(200_000, 1e3)], np.full(200_001, 0.6), np.resize([4, 0.25], 200_001)):
        assert compiled(x) == x.prod()


def test_in_a_batch_and_in_a_loop():
    def looped(x):
        out = np.zeros(len(x))
        for i in range(len(x)):
            out[i] = x[i].prod()
        return out

    x = np.tile(rows_that_depend_on_order("f8", 70), (10, 1))
    assert_same(tenfold.vmap(np.prod)(x), assert_agrees(looped, x))


def test_the_fast_path_is_one_kernel_that_stores_no_factors():
    lowered = tenfold.compile(lambda x: (1 - x * x).prod()).lower(np.ones(5000))
    before_the_branch = lowered.ir("kernels").partition("kernel.switch")[0]
    assert before_the_branch.count("kernel.launch") == 1


@pytest.mark.parametrize("rows", [3, 70])
def test_scipy_s_determinant_is_a_product_and_numpy_s_is_not(rows):
    firsts = [1e200, 1e200, 1e-200], [1e-200, 1e-200, 1e200], [1e200, 1e200, 0], [2, -3, 4]
    a = np.stack([np.diag([*first, *[1.0] * (rows - 3)]) for first in firsts] * 4)
    a[-1] = a[-1, ::-1]
    assert_agrees(lambda a: (scipy.linalg.det(a), np.linalg.det(a)), a, rtol=1e-12)


def test_chains_of_matrices_are_bracketed_as_in_numpy():
    big, small, v = np.eye(3) * 1e200, np.eye(3) * 1e-200, np.ones(3)
    for chain in ([big, big, small], [small, big, big], [big, big, small, small], [v, big, big, small]):
        assert_agrees(lambda chain: np.linalg.multi_dot(chain), chain, rtol=1e-14)
    narrow = np.full((3, 3), 100, np.int8)
    assert_agrees(lambda a, b: np.linalg.multi_dot([a, b, b]), big, narrow, rtol=1e-14)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("scales", [(1e200, 1e200, 1e-200), (1e-200, 1e200, 1e200), (1e200, 1e-200, 1e200)])
def test_einsum_multiplies_as_numpy_does(scales, optimize):
    def products(a, b, c):
        chain = np.einsum("ij,jk,kl", a, b, c, optimize=optimize)
        return chain, np.einsum("ij,ij,ij->i", a, b, c, optimize=optimize)

    assert_agrees(products, *(np.full((3, 3), scale) for scale in scales), rtol=1e-14)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c16"])
def test_long_sums_keep_their_infinities(dtype, device):
    x = np.ones((4, 700), dtype)
    x[0], x[1, 5], x[2, -1], x[3, [9, 400]] = np.finfo(dtype).max / 8, np.inf, -np.inf, [np.inf, -np.inf]
    assert_agrees(lambda x: (x.sum(1), x[0].sum(), x[1:].mean(1), x.cumsum(1)[:, -1]), x, device=device)
