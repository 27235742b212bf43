"""What the table cannot show: refusals, run-time scalars, the IR's shape, and exactness at scale."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import tenfold
import tenfold.numpy as tnp
from support.agreement import assert_agrees, assert_same
from support.observing import assert_same_program
from support.tracing import Recording
from tenfold.dialects import ten

M = np.arange(20.0).reshape(4, 5) - 7
COUNTS = np.array([2, 0, 1, 3])


@pytest.mark.parametrize(
    "function",
    [
        lambda m: np.quantile(m, 0.5, method="inverted_cdf", weights=abs(m)),
        lambda m: np.matmul(m, m, axes=[(0, 1), (1, 0), (0, 1)]),
        lambda m: np.clip(m, 0, 1, order="F"),
        lambda m: np.pad(m, 9, "reflect", reflect_type="odd"),
        lambda m: np.r_["1", m, m],
    ],
)
def test_an_option_that_is_not_compiled_is_left_to_numpy(function):
    assert_same_program(function, (M,), (M * M,))


def test_refusals_name_the_cause_and_the_line():
    with pytest.raises(tenfold.CompileError, match="'auto'") as caught:
        tenfold.compile(lambda m: np.histogram(m, "auto"))(M)
    assert caught.value.line.file == __file__


def test_the_namespace_itself_compiles():
    def function(m):
        return tnp.sum(tnp.abs(m), 0) * tnp.pi, tnp.add.reduce(m) + m.compress([False, True], 0)

    assert_agrees(function, M)


def test_bincount_never_drops_an_item():
    count = tenfold.compile(lambda i: np.bincount(i, minlength=4))
    assert_same(count(COUNTS), np.bincount(COUNTS))
    assert_same(count(COUNTS + 1), np.bincount(COUNTS + 1))
    # The rows of a batch must be of one length.
    rows = tenfold.vmap(lambda i: np.bincount(i, minlength=4))
    assert_same(rows(COUNTS[None]), np.bincount(COUNTS)[None])
    with pytest.raises(ValueError, match=r"minlength=4.*5 bins"):
        rows(COUNTS[None] + 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda m, k: np.full((2, 3), k) + np.full_like(m, k)[0, :3],
        lambda m, k: np.clip(m, -k, k),
        lambda m, k: np.linspace(k, 9, 5),
        lambda m, k: np.arange(k, k + 32),
        lambda m, k: np.roll(m, k, 1),
        lambda m, k: np.tril(m, k) + np.eye(4, 5, k),
        lambda m, k: np.pad(m, 1, constant_values=k),
        lambda m, k: np.percentile(m, 25 * k),
        lambda m, k: np.sum(m, initial=k) + np.take(m, k),
    ],
)
def test_scalars_stay_run_time_values(function):
    compiled = tenfold.compile(function)
    for k in (1, 2, 3):
        assert_agrees(function, M, k, compiled=compiled)
    assert compiled.cache_info().misses == 1


def test_a_shared_weight_is_one_contraction_without_a_batch():
    for weight in (np.ones((5, 6)), np.ones((1, 5, 6))):
        ops = list(Recording(lambda x, w: x @ w, np.ones((3, 4, 5)), weight).function.body.ops)
        assert [op.batch for op in ops if isinstance(op, ten.ContractOp)] == [()]
        assert not any(isinstance(op, ten.BroadcastOp) for op in ops)


def test_einsum_avoids_large_intermediates():
    square = np.ones((50, 50))
    recording = Recording(lambda a, b, v: np.einsum("ij,jk,k->i", a, b, v), square, square, square[0])
    contractions = [op for op in recording.function.body.ops if isinstance(op, ten.ContractOp)]
    assert [op.results[0].type.shape for op in contractions] == [(50,), (50,)]


def test_masks_and_ranges_hold_no_dense_constants():
    recording = Recording(lambda m: (tnp.tri(99), tnp.eye(99), tnp.triu(m), tnp.linspace(0, 1, 99)), M)
    assert all(
        op.value.type.size == 1 for op in recording.function.body.ops if isinstance(op, ten.ConstantOp)
    )


@pytest.mark.parametrize("dtype", [None, np.float16, np.float32, np.int32])
def test_ranges_have_numpys_exact_values(dtype):
    for start, span, count in np.random.default_rng(0).uniform(1, 100, (50, 3)).tolist():
        ends = (start - 50, start - 50 + span)
        for name, extent in ("arange", span / count), ("linspace", int(count)):
            ours, theirs = (
                partial(getattr(module, name), *ends, extent, dtype=dtype) for module in (tnp, np)
            )
            assert_same(Recording(ours)()[0], theirs())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_histogram_of_values_on_and_beside_its_edges(dtype):
    for bins, ends in [(7, (0.1, 0.8)), (100, (-3.3, 1e3)), (33, (1e3, 1001.0))]:
        edges = np.linspace(*ends, bins + 1, dtype=dtype)
        samples = np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), np.inf, np.nan]
        assert_same(tnp.histogram(samples, bins, ends), np.histogram(samples, bins, ends))


def test_searchsorted_in_tables_of_every_small_size():
    keys = np.arange(-1.0, 20, 0.5)
    for size in range(35):
        table = np.arange(size) // 2
        for side in ("left", "right"):
            assert_same(tnp.searchsorted(table, keys, side), np.searchsorted(table, keys, side))


@pytest.mark.parametrize(
    "method",
    ["inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf"],
)
def test_quantiles_at_and_between_ranks(method):
    q = np.linspace(0, 1, 33)
    for size in range(1, 10):
        a = np.arange(size) ** 2.0
        assert_same(tnp.quantile(a, q, method=method), np.quantile(a, q, method=method))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_clip_keeps_numpys_zeros_and_nans(dtype):
    def clips(a, bound):
        return np.clip(a, 0, 1), np.clip(a, -1, -0.0), np.clip(a, bound, 1), np.clip(a, -1, bound)

    values = np.array([0.0, -0.0, np.nan, 0.5], dtype)
    assert_agrees(clips, np.repeat(values, 4), np.tile(values, 4))


def test_clip_of_complex_numbers_with_a_nan_in_either_part():
    z = np.array([complex(a, b) for a in (0, 1, np.nan) for b in (0, 1, np.nan)])
    assert_agrees(lambda *operands: np.clip(*operands), *np.meshgrid(z, z, z))


def test_convolution_does_not_multiply_by_padding():
    assert_agrees(lambda a, v: np.convolve(a, v), np.arange(1.0, 9), np.array([np.inf, 1.0, 2.0]))


def test_mean_of_halves_does_not_overflow():
    assert_agrees(
        lambda a: (np.mean(a), np.linalg.norm(a[:4] / 512)), np.full(100, 60_000, np.float16), ulps=1
    )


def test_scipy_is_reached_but_not_imported_first():
    program = (
        "import sys, numpy as np, tenfold, tenfold.numpy, tenfold.special\n"
        "assert 'scipy' not in sys.modules\n"
        "from scipy.special import expit\n"
        "assert tenfold.compile(lambda x: expit(x))(np.zeros(3)).tolist() == [0.5] * 3"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
