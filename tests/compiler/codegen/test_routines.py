"""Native routines give NumPy's answers, on whole and partial groups, and leave odd data to the library."""

import itertools

import numpy as np
import pytest
import scipy.linalg

import tenfold
from support.agreement import assert_agrees
from tenfold.codegen.llvm.routines.sorting import _comparators
from tenfold.runtime import library

BATCHES = [(), (3,), (8,), (21,), (2, 37)]


@pytest.fixture
def through_python(monkeypatch):
    """The numbers of the library calls that have been made. A poll is number 0."""
    calls, make = [], library.LibraryCalls.__call__
    monkeypatch.setattr(
        library.LibraryCalls,
        "__call__",
        lambda self, n, at: (calls.extend([n] * bool(n)), make(self, n, at))[1],
    )
    return calls


def numbers(shape, dtype):
    real, imaginary = np.random.default_rng(len(shape)).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_close(function, *args, slack=30, **options):
    """Within so many roundings of the largest result."""
    expected, actual = (f(*args) for f in (function, tenfold.compile(function, **options)))
    for got, wanted in zip(*(x if isinstance(x, tuple) else [x] for x in (actual, expected)), strict=True):
        bound = slack * np.finfo(wanted.dtype).eps * abs(wanted).max()
        np.testing.assert_allclose(got, wanted, 0, bound, strict=True)


def test_transforms(sample, through_python):
    lengths = 2, 4, 6, 16, 22, 26, 70, 256, 360, 1000, 2048
    for name, n, batch, dtype in sample(
        itertools.product(("fft", "ifft", "rfft", "irfft"), lengths, BATCHES, "fdFD"), 16
    ):
        dtype = {"rfft": dtype.lower(), "irfft": dtype.upper()}.get(name, dtype)
        x = numbers((*batch, n // 2 + 1 if name == "irfft" else n), dtype)
        assert_close(lambda x, name=name: getattr(np.fft, name)(x), x, slack=8)
    assert not through_python


@pytest.mark.sampled(3)
@pytest.mark.parametrize("shape", [(1 << 16,), (3, 30_030), (15, 21), (2, 64, 40), (8192, 9)], ids=str)
def test_long_transforms_and_columns(shape, through_python):
    assert_close(lambda x: np.fft.ifftn(x[::-1]), numbers(shape, "D"), slack=8)
    assert not through_python


def test_simple_transforms_are_exact():
    for x in np.ones(64), np.eye(16)[4], np.ones((9, 8)):
        assert_agrees(lambda x: np.fft.fft(x), x)


def positive(a):
    return a @ a.conj().mT + a.shape[-1] * np.eye(a.shape[-1], dtype=a.dtype)


FACTORISATIONS = {
    "solve": lambda a: np.linalg.solve(positive(a)[..., ::-1, :], a[..., :3]),
    "inv": lambda a: np.linalg.inv(positive(a)[..., ::-1]),
    "det": lambda a: np.linalg.det(positive(a)[..., ::-1]),
    "slogdet": lambda a: tuple(np.linalg.slogdet(positive(a)[..., ::-1])),
    "cholesky": lambda a: np.linalg.cholesky(positive(a)),
    "lower": lambda a: scipy.linalg.solve_triangular(positive(a), a, lower=True),
    "transposed": lambda a: scipy.linalg.solve_triangular(positive(a), a, trans=1),
    "eigvalsh": lambda a: np.linalg.eigvalsh(a),
    "eigh": lambda a: tuple(np.linalg.eigh(a)),
    "svd": lambda a: tuple(np.linalg.svd(a[..., 1:])),
    "thin svd": lambda a: tuple(np.linalg.svd(a[..., 1:, :], full_matrices=False)),
    "svdvals": lambda a: np.linalg.svdvals(a[..., 1:, :]),
}


@pytest.mark.parametrize("name", FACTORISATIONS)
def test_factorisations(name, sample, through_python):
    for n, batch, dtype in sample(itertools.product((2, 5, 12), BATCHES, "fdFD"), 2):
        assert_close(FACTORISATIONS[name], numbers((*batch, n, n), dtype), slack=200)
    assert not through_python


def test_a_symbolic_batch(through_python):
    def several(a):
        return np.linalg.inv(positive(a)), np.fft.rfft(a), np.sort(a), np.linalg.eigvalsh(a)

    compiled = tenfold.compile(several).lower(tenfold.Spec(("n", 6, 6), float)).compile()
    for count in 50, 20, 3000:
        assert_agrees(several, numbers((count, 6, 6), "d"), compiled=compiled, rtol=1e-11, atol=1e-12)
    assert not through_python


@pytest.mark.parametrize("function", [np.linalg.eigvalsh, np.linalg.svdvals])
def test_spectra_that_are_hard_for_rotations(function):
    v = numbers((6,), "d")
    cases = [np.zeros((6, 6)), np.eye(6), np.ones((6, 6)), np.outer(v, v), np.eye(6)[::-1], np.diag(v)]
    cases += [
        scipy.linalg.hilbert(6),
        np.eye(6, k=1) + np.eye(6, k=-1),
        np.eye(6) + 1e-170,
        1e-40 * np.outer(v, v),
    ]
    got, wanted = tenfold.compile(lambda a: function(a))(stack := np.stack(cases)), function(stack)
    assert (abs(got - wanted) <= 2e-15 * abs(wanted).max(1, keepdims=True)).all()


@pytest.mark.parametrize("function", [np.linalg.inv, np.linalg.det, np.fft.fft, np.sort, np.linalg.eigvalsh])
def test_odd_data_is_left_to_the_library(function, through_python):
    compiled = tenfold.compile(lambda a: function(a))
    for odd in 0.0, np.nan, np.inf, 1e300, 1e-300:
        a = numbers((20, 6, 6), "d")
        a[13] *= odd
        with np.errstate(all="ignore"):
            assert_agrees(function, a, compiled=compiled, rtol=1e-9)
    assert through_python


def test_networks_sort_all_rows_of_zeros_and_ones():
    for length in range(1, 14):
        rows = np.indices((2,) * length).reshape(length, -1)
        for i, j in _comparators(length):
            rows[i], rows[j] = np.minimum(rows[i], rows[j]), np.maximum(rows[i], rows[j])
        assert (rows[1:] >= rows[:-1]).all()


def test_sorts(sample, through_python):
    for n, batch, dtype in sample(itertools.product((1, 9, 32, 200), BATCHES, "?bHiqQefdD"), 8):
        x = abs(9 * numbers((*batch, n), "d")).round().astype(dtype)
        assert_agrees(lambda x: (np.sort(x), np.argsort(x, kind="stable")), x)
    assert not through_python


def selections(x):
    left = np.sort(np.partition(x, [3, -40])[..., :3])
    chosen = np.take_along_axis(x, np.argpartition(x, 100)[..., 100:101], -1)
    return (
        left,
        chosen,
        np.median(x, -1),
        np.quantile(x, [0.1, 1.0], axis=-1),
        np.percentile(x, 30, method="lower"),
    )


@pytest.mark.sampled(2)
@pytest.mark.parametrize("shape", [(257,), (3, 1000), (600, 501)], ids=str)
def test_selection(shape):
    x, compiled = numbers(shape, "d").round(2), tenfold.compile(selections)
    assert '"sort"' not in tenfold.compile(lambda x: np.median(x)).lower(x).ir("optimized")
    assert_agrees(selections, x, compiled=compiled, rtol=1e-14)
    x.flat[5] = np.nan
    assert_agrees(selections, x, compiled=compiled, rtol=1e-14)


def test_order_statistics_of_awkward_rows(through_python):
    def statistics(x):
        return np.sort(x)[..., 7], np.nanmedian(x, -1), np.quantile(x, [1.0, 0.0, 0.5], -1, method="lower")

    n = np.arange(3000.0)
    rows = [
        n,
        -n,
        0 * n,
        n % 2,
        n % 37,
        abs(n - 1500),
        np.where(n % 3, n, np.nan),
        np.where(n > 4, np.nan, n),
    ]
    assert_agrees(statistics, np.stack([*rows, np.where(n % 2, np.inf, n), numbers((3000,), "d")]))
    assert not through_python


def test_the_gradient_of_a_partition_follows_its_own_order():
    x, weights = numbers((2, 300), "d")
    result, pullback = tenfold.vjp(lambda x: np.partition(x, 70), x)
    np.testing.assert_array_equal(pullback(weights)[0][np.argsort(x)], weights[np.argsort(result)])
    tensor = tenfold.Tensor(x, requires_grad=True)
    ((result := np.partition(tensor, [70, 200])) * weights).sum().backward()
    np.testing.assert_array_equal(
        np.asarray(tensor.grad)[np.argsort(x)], weights[np.argsort(np.asarray(result))]
    )


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("b", -128, 127), ("q", -50, 50), ("q", -(2**63), 2**63 - 1), ("Q", 2**63 - 9, 2**63 + 9)],
)
def test_integers_are_ranked_and_ordered(dtype, low, high):
    x = np.random.default_rng(0).integers(low, high, (20, 30), dtype, endpoint=True)
    assert_agrees(lambda x: (np.unique(x, True, True, True), np.argsort(x, None, "stable")), x)


def test_a_long_loop_of_library_calls_runs_in_strips():
    def spread(x):
        out = np.empty(len(x))
        for i in range(len(x)):
            out[i] = np.partition(abs(x - x[i]), 5)[5]
        return out

    x = numbers((2100,), "d")
    assert "[64, 2100]" in tenfold.compile(spread).lower(x).ir("optimized")
    assert_agrees(spread, x)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_large_cholesky_factorisation(dtype):
    parts = np.random.default_rng(0).standard_normal((2, 260, 260))
    b = parts[0] + 1j * parts[1] if dtype == np.complex128 else parts[0]
    a = np.tril(b @ b.conj().T + 260 * np.eye(260)).astype(dtype)
    factor = tenfold.compile(lambda a: np.linalg.cholesky(a))
    np.testing.assert_allclose(factor(a), np.linalg.cholesky(a), atol=1e-6, strict=True)
    with pytest.raises(np.linalg.LinAlgError):
        factor(-a)


def test_a_partition_that_is_read_beside_its_pivot_agrees_with_its_gradient():
    def loss(x):
        for _ in range(8):
            x = x + 0.1 * np.partition(x, 50)[3]
        return x.sum()

    x = np.random.default_rng(0).standard_normal(400)
    value, gradient = tenfold.compile(tenfold.value_and_grad(loss))(x)
    np.testing.assert_allclose([x @ gradient, tenfold.compile(loss)(x)], value)


def test_a_partition_that_is_read_at_its_pivot_selects():
    x = np.random.default_rng(0).standard_normal((3, 400))
    for rows in x, x[0]:
        compiled = tenfold.compile(lambda x: np.partition(x, 50)[..., 50])
        np.testing.assert_array_equal(compiled(rows), np.sort(rows)[..., 50])
        assert 'routine="select"' in compiled.lower(rows).ir("optimized")


@pytest.mark.parametrize("small", [1e-26, 1e-160, 1e-170])
def test_a_graded_matrix_keeps_its_small_spectrum(small):
    a = np.array([[1, 0, 0], [0, small, small], [0, small, 2 * small]])
    found = tenfold.compile(lambda a: (np.linalg.svdvals(a), np.linalg.eigvalsh(a)))(a)
    np.testing.assert_allclose(found, (np.linalg.svdvals(a), np.linalg.eigvalsh(a)), rtol=1e-12)
