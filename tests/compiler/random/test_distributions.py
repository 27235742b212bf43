"""Each distribution is the one it claims to be. The seeds are fixed, so no test is ever unlucky."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from scipy import special, stats

import tenfold
from tenfold import random

KEY, COUNT, SIGNIFICANCE = random.key(2024), 100_000, 1e-3


def assert_follows(drawn, distribution):
    assert stats.kstest(drawn.ravel().astype(float), distribution.cdf).pvalue > SIGNIFICANCE


def assert_frequencies(drawn, weights):
    weights, counts = np.asarray(weights, float), np.bincount(drawn.ravel(), minlength=len(weights))
    assert not counts[weights == 0].any()
    expected = weights[weights > 0] / weights.sum() * drawn.size
    assert stats.chisquare(counts[weights > 0], expected).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_uniform_and_normal(dtype):
    assert_follows(random.uniform(KEY, COUNT, dtype, -2, 5), stats.uniform(-2, 7))
    assert_follows(random.normal(KEY, COUNT, dtype), stats.norm)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_tails_of_the_normal(dtype):
    edges = np.array([-np.inf, -4.5, -4, -3, 0, 3, 4, 4.5, np.inf])
    drawn = tenfold.compile(lambda key: random.normal(key, 4_000_000, dtype))(KEY)
    assert_frequencies(np.searchsorted(edges[1:], drawn), np.diff(special.ndtr(edges)))


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "f4", "f8"])
def test_uniform_never_reaches_maxval(dtype):
    low = np.array(1, dtype)
    high = low + 4 * ml_dtypes.finfo(dtype).eps
    drawn = random.uniform(KEY, 10_000, dtype, low, high)
    assert (drawn.dtype, drawn.min()) == (dtype, low)
    assert_frequencies(np.unique(drawn.astype(float), return_inverse=True)[1], [1] * 4)


def test_neighbouring_seeds_keys_and_elements_are_unrelated():
    keys = [*map(random.key, range(4)), *random.split(random.key(0), 4)]
    rows = [random.normal(key, 20_001) for key in keys]
    correlations = np.corrcoef([*(row[1:] for row in rows), rows[0][:-1]]) - np.eye(9)
    assert abs(correlations).max() < 4 / np.sqrt(20_000)


@pytest.mark.parametrize(
    ("lower", "upper"),
    [(-2, 2), (-np.inf, np.inf), (0, np.inf), (8, 9), (-np.inf, -30), (1, 1.001), (35, 99)],
)
def test_truncated_normal_inverts_the_distribution_function(lower, upper):
    share = ((random.bits(KEY, 2000, np.uint64) >> 12) + 0.5) / 2**52
    expected = stats.truncnorm(lower, upper).ppf(share)
    for draw in (random.truncated_normal, tenfold.compile(lambda *args: random.truncated_normal(*args))):
        np.testing.assert_allclose(draw(KEY, float(lower), float(upper), 2000), expected, 1e-12, 1e-14)


def test_randint_has_no_modulo_bias():
    assert_frequencies(random.randint(KEY, COUNT, -3, 4) + 3, [1] * 7)
    assert_frequencies(random.randint(KEY, COUNT, 0, 192, np.uint8), [1] * 192)
    wide = random.randint(KEY, COUNT, 0, 3 * 2**62, np.uint64)
    assert_frequencies((wide >> 62).astype(int), [1] * 3)
    assert_frequencies((wide % 3).astype(int), [1] * 3)


def test_bernoulli():
    drawn = random.bernoulli(KEY, np.float32([0, 0.02, 1]), (COUNT, 3))
    assert_frequencies(drawn[:, 1], [0.98, 0.02])
    assert not drawn[:, 0].any()
    assert drawn[:, 2].all()


def test_choice_with_replacement():
    assert_frequencies(random.choice(KEY, 5, COUNT), [1] * 5)
    assert_frequencies(random.choice(KEY, 6, COUNT, p=[0, 1, 0, 2, 7, 0]), [0, 1, 0, 2, 7, 0])
    table = np.arange(24).reshape(2, 3, 4)
    picks = random.choice(KEY, 3, (5, 6))
    np.testing.assert_array_equal(random.choice(KEY, table, (5, 6), axis=1), table[:, picks])


@pytest.mark.parametrize("p", [None, [0.1, 0, 0.3, 0.6]])
def test_choice_without_replacement(p):
    pairs = tenfold.vmap(lambda key: random.choice(key, 4, 2, False, p))(random.split(KEY, 20_000))
    p = p or [0.25] * 4
    chances = [(a != b) * p[a] * p[b] / (1 - p[a]) for a, b in itertools.product(range(4), repeat=2)]
    assert_frequencies(pairs @ [4, 1], chances)


def test_categorical():
    logits = np.array([[0, 1, -np.inf, 2], [1e30, 1e30, 0, 1e30], [0, np.inf, 0, 0]], np.float32)
    drawn = random.categorical(KEY, logits.T, 0, (20_000, 3))
    assert_frequencies(drawn[:, 0], np.exp(logits[0]))
    assert_frequencies(drawn[:, 1], [1, 1, 0, 1])
    assert (drawn[:, 2] == 1).all()


def test_every_permutation_is_as_likely():
    drawn = random.permutation(KEY, np.tile(np.arange(3), (30_000, 1)), 1, independent=True)
    assert_frequencies(drawn @ [9, 3, 1], [len(set(x)) == 3 for x in itertools.product(range(3), repeat=3)])
    table = np.arange(12).reshape(2, 6)
    np.testing.assert_array_equal(random.permutation(KEY, table, -1), table[:, random.permutation(KEY, 6)])


@pytest.mark.parametrize(
    "draw",
    [
        lambda bounds: random.uniform(KEY, 50, float, bounds[0], bounds[1]).sum(),
        lambda bounds: random.truncated_normal(KEY, bounds[0], bounds[1], 50).sum(),
        lambda bounds: random.truncated_normal(KEY, bounds[1], np.inf, 50).sum(),
    ],
)
def test_samples_have_derivatives_by_their_bounds(draw):
    bounds = np.array([-0.5, 1.5])
    expected = [(draw(bounds + step) - draw(bounds - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(tenfold.grad(draw)(bounds), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "one integer, not f64", lambda key: random.key(1.5)),
        (TypeError, r"one integer, not u32\[2\]", lambda key: random.key(key)),
        (OverflowError, "does not fit", lambda key: random.key(2**64)),
        (TypeError, "A key is a u32.*not i64", lambda key: random.normal(0, 3)),
        (TypeError, "Use vmap", lambda key: random.normal(random.split(key))),
        (TypeError, "A key is", lambda key: random.Generator([1, 2, 3])),
        (ValueError, "negative dimensions", lambda key: random.bits(key, (2, -1))),
        (TypeError, "integer", lambda key: random.normal(key, 2.5)),
        (TypeError, "unsigned", lambda key: random.bits(key, 2, np.int32)),
        (TypeError, "floating-point", lambda key: random.normal(key, 2, int)),
        (TypeError, "must be real", lambda key: random.bernoulli(key, 1j)),
        (ValueError, "do not broadcast", lambda key: random.uniform(key, 1, maxval=np.ones(3))),
        (ValueError, "not negative", lambda key: random.uniform(key, 2, minval=key * 2.0 + 2)),
        (ValueError, "finite", lambda key: random.uniform(key, maxval=np.inf)),
        (ValueError, "below upper", lambda key: random.truncated_normal(key, 1, 1)),
        (ValueError, "within 35", lambda key: random.truncated_normal(key, 40, 50)),
        (ValueError, "below maxval", lambda key: random.randint(key, 2, key, key)),
        (ValueError, "out of bounds for uint8", lambda key: random.randint(key, 2, 0, 257, np.uint8)),
        (ValueError, "out of bounds for uint64", lambda key: random.randint(key, 2, -1, key + 1, np.uint64)),
        (TypeError, "maxval must be an integer", lambda key: random.randint(key, 2, 0, 2.0)),
        (ValueError, "4 of 3 without replacement", lambda key: random.choice(key, 3, 4, replace=False)),
        (ValueError, "1 of 0", lambda key: random.choice(key, 0)),
        (ValueError, "p must have shape", lambda key: random.choice(key, 3, p=[0.5, 0.5])),
        (ValueError, "not negative", lambda key: random.choice(key, 2, p=key - 1.0)),
        (ValueError, "2 positive", lambda key: random.choice(key, 2, 2, False, key)),
        (ValueError, "NaN", lambda key: random.categorical(key, key * np.nan)),
        (ValueError, "one category", lambda key: random.categorical(key, np.zeros((2, 0)))),
        (np.exceptions.AxisError, "out of bounds", lambda key: random.categorical(key, 1.0)),
        (ValueError, "must not be negative", lambda key: random.permutation(key, -1)),
        (TypeError, "an array or an integer", lambda key: random.permutation(key, 2.0)),
    ],
)
def test_bad_input(error, message, call):
    for run in (call, tenfold.compile(call)):
        with pytest.raises(error, match=message):
            run(KEY)
