"""Programs with run-time sizes against NumPy: many bounds and masks, one compilation."""

import itertools

import numpy as np
import pytest
import scipy.special

import tenfold
from support.agreement import assert_agrees

N = 9


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def with_gaps(x):
    return np.where(x == 2, np.nan, x)


def write_through(x, m, i, j):
    view = x[i:j]
    x += 1
    view *= 2
    m[1:, j:][..., ::2] = view.sum()
    return view, m.T[i:j]


def assign(x, m, i, j):
    x[i:j] = m[0, : j - i]


def assign_overlapping(x, m, i, j):
    x[i:] = x[j:]


def assign_static(x, m, i, j):
    m[:, i:j] = x[:3]


def assign_to_static(x, m, i, j):
    m[:2, :3] = x[i:j]


def assign_strided(x, m, i, j):
    x[i:j:2] = m[0, j:i:-2]
    m[i::3, j:] += 1


def eliminate(x, m, i, j):
    factors = m[i + 1 :, i] * 2
    m[i + 1 :, i:] -= np.outer(factors, m[i, i:])
    x[i + 1 :] -= factors * x[i]
    return np.sum(m[i, i + 1 :] * x[i + 1 :])


def swap_rows(x, m, i, j):
    m[[0, 3], i:] = m[[3, 0], i:]
    np.add.at(m, ([1, 1, 2], slice(None, j)), 5)


def scatter(x, m, i, j):
    where = m[0, i:j].astype(int)
    np.add.at(x, where, m[1, i:j])
    m[2, where] = m[1, i:j]


def masked_update(x, m, i, j):
    x[x < i] = -x[x < i]
    m[m > j] *= 3
    m[:, x > j] += x[x > j]


def masked_values(x, m, i, j):
    x[x > i] = m[0, :j]


def masked_static_values(x, m, i, j):
    x[x > i] = m[0, :3]


def masked_slice(x, m, i, j):
    part = x[i:j]
    part[part > 0] = 0
    m[x > j, i:] = 7


def write_selection(x, m, i, j):
    chosen = x[x > i]
    chosen[1::2] = 0
    chosen[j] = 50
    return chosen


def with_out(x, m, i, j):
    np.multiply(m[0, i:j], 2, out=x[i:j], where=m[1, i:j] > 0)
    np.clip(m[2, :j], -1, 1, out=m[3, :j])
    np.copyto(m[4, i:], m[5, i:], where=x[i:] > 0)
    m[6, i:j].sort()
    m[7, j:].fill(3)


def attend(x, m, i, j):
    keys = m[:, :8].reshape(N, 2, 4)[: i + 1]
    heads = keys.reshape(len(keys), 8).reshape(-1, 2, 4).transpose(1, 0, 2)
    return softmax(x[:8].reshape(2, 1, 4) @ heads.mT / 16) @ heads


def sieve(x, m, i, j):
    x[i :: abs(j) + 1] = 0
    return x[j :: abs(i) + 1][1:]


EXACT = {
    "views": lambda x, m, i, j: (x[i:j], m[i:, :j], m[2, None, j:]),
    "steps": lambda x, m, i, j: (x[i:j:2], x[j:i:-1], m[i::-3, 1:j:2]),
    "slices of slices": lambda x, m, i, j: (x[i:][:j], m[0, :j][1:-1][::-1], m[1, i::2][j::-2]),
    "computed views": lambda x, m, i, j: (lambda y: (y, y[1:], y[::-1]))(x[i:j] * 2),
    "element": lambda x, m, i, j: (x[i:][j], m[i:][0]),
    "index arrays": lambda x, m, i, j: (x[i:][[0, -1]], m[[1, 2], :j], m[j:, [0, 0]]),
    "indices of run-time size": lambda x, m, i, j: m[x[i:j].astype(int) * 2, 1:],
    "two index arrays": lambda x, m, i, j: m[x[i:].astype(int), x[:j].astype(int)],
    "sizes": lambda x, m, i, j: (len(x[i:j]), m[i:, :j].shape, m[i:, :j].size, np.shape(x[:j]), x[i:].ndim),
    "mismatch": lambda x, m, i, j: x[i:] + m[0, :j],
    "mismatch of rooms": lambda x, m, i, j: x[:4][i:] * x[j:] - x[j:],
    "meets static": lambda x, m, i, j: x[i:j] + m[:, :3],
    "broadcast": lambda x, m, i, j: x[i:, None] * x[:j] + m[i:, :j],
    "neighbours": lambda x, m, i, j: (np.diff(x[i:j]), x[i + 1 :] - x[i:-1]),
    "window": lambda x, m, i, j: (x[i : i + 3].sum(), m[i : i + 2, j : j + 4], x[j : j + 4 : 2] * 2),
    "window meets static": lambda x, m, i, j: m[i : i + 3, j : j + 2] * m[:3, :2],
    "static reshape": lambda x, m, i, j: x[i:j].reshape(2, 2),
    "functions": lambda x, m, i, j: (np.where(x[i:] > 0, x[i:], 0), np.round(x[:j] / 4), divmod(x[i:j], 2)),
    "conversions": lambda x, m, i, j: (x[i:j].astype("i1"), np.array(m[i:]), np.ones_like(x[j:], bool)),
    "integer power": lambda x, m, i, j: 2 ** x.astype(int)[i:j],
    "sums": lambda x, m, i, j: (
        x[i:j].sum(),
        m[i:, :j].sum(0),
        m[i:, :j].sum(),
        m[:j].prod(1, keepdims=True),
    ),
    "maximum": lambda x, m, i, j: (m[i:, :j].max(1), np.ptp(x[i:]), x[j:].min(initial=2)),
    "truth": lambda x, m, i, j: ((x[i:j] > 0).all(), (m[i:] > 3).any(0), np.count_nonzero(m[:, j:], axis=1)),
    "argmax": lambda x, m, i, j: (
        x[i:j].argmax(),
        (x[i:j] > 9).argmax(),
        m[i:j].argmin(0),
        x[i:j:2].argmin(),
    ),
    "flat argmax": lambda x, m, i, j: (m[i:, j:].argmax(), x[x > j].argmin()),
    "running": lambda x, m, i, j: (x[i:j].cumsum(), np.maximum.accumulate(m[i:], 0), m[i:, :j].cumsum()),
    "products": lambda x, m, i, j: (x[i:j] @ m[0, i:j], m[:j, i:] @ m[i:, j:], np.dot(m[:, :j], x[:j])),
    "product mismatch": lambda x, m, i, j: np.vdot(x[i:], m[0, :j]),
    "einsum": lambda x, m, i, j: (np.einsum("ab,b->a", m[i:, :j], x[:j]), np.tensordot(m[i:], m[i:])),
    "flattening": lambda x, m, i, j: (m[i:j].ravel(), m[i:, :j].flatten(), np.expand_dims(x[i:], 0)),
    "joins": lambda x, m, i, j: (
        np.concatenate([x[:i], x, x[j:]]),
        np.append(x, x[:j]),
        np.stack([x[i:]] * 2, 1),
    ),
    "join mismatch": lambda x, m, i, j: np.vstack([m[:i, :j], m[i:, -j:]]),
    "sorting": lambda x, m, i, j: (
        np.sort(m[i:, :j], 0),
        np.argsort(x[i:j], kind="stable"),
        np.median(x[i:j]),
    ),
    "searching": lambda x, m, i, j: np.searchsorted(np.sort(x[i:]), m[0, :j], "right"),
    "creation": lambda x, m, i, j: (np.zeros(x[i:].shape) + x[i:], np.arange(len(x[:j])) * x[:j]),
    "masks": lambda x, m, i, j: (x[x > i], m[m < j], m[x > j], m[1:, x < i], m[x > i, 2]),
    "masks of masks": lambda x, m, i, j: (lambda y: (y[y < j], y[1:3].copy(), y[::-1].cumsum()))(x[x > i]),
    "mask mismatch": lambda x, m, i, j: x[x > i] + x[x < j],
    "mask of wrong length": lambda x, m, i, j: x[i:][x[:j] > 0],
    "grid of masks": lambda x, m, i, j: m[np.ix_(x > i, x < j)],
    "limited size": lambda x, m, i, j: np.ones(min(int(i), 5)),
    "two masks": lambda x, m, i, j: m[x > i, x < j],
    "scalar masks": lambda x, m, i, j: (x[i > j], m[i > 0, [1]]),
    "nonzero": lambda x, m, i, j: (np.nonzero(m > i), np.flatnonzero(m[i:, :j]), np.argwhere(m[j:] > 2)),
    "where": lambda x, m, i, j: (m[np.where(m > i)], np.compress(x > j, m, 1), np.extract(m < j, m)),
    "equality": lambda x, m, i, j: (
        np.array_equal(x[x > i], x[x > j]),
        np.array_equal(m[:i], m[:j]),
        np.array_equal(x[:i], x[:4]),
        np.array_equal(x[:i], m[i:]),
    ),
    "membership": lambda x, m, i, j: (np.isin(m[i:], x[x > j]), np.isin(x, m[:i, j:], invert=True)),
    "nan positions": lambda x, m, i, j: np.nanargmax(with_gaps(m)[i:j], 0),
    "counts of bytes": lambda x, m, i, j: np.bincount((x + i).astype(np.uint8), m[0]),
    "unique": lambda x, m, i, j: (np.unique(x), np.unique(m[i:, :j], True, True, True)),
    **{
        function.__name__: function
        for function in (
            *(write_through, assign, assign_overlapping, assign_static, assign_to_static, assign_strided),
            *(eliminate, swap_rows, scatter, sieve, with_out, write_selection),
            *(masked_update, masked_values, masked_static_values, masked_slice),
        )
    },
}
ROUNDED = {
    "moments": lambda x, m, i, j: (x[i:j].mean(), m[i:, :j].var(0, ddof=1), m[m > i].std(), m[i:j].mean(1)),
    "norms": lambda x, m, i, j: (np.linalg.norm(x[i:j]), np.linalg.norm(m[i:], 1, 1), np.nanmean(m[:j], 0)),
    "average": lambda x, m, i, j: np.average(x[i:j], weights=m[0, i:j] ** 2),
    "histograms": lambda x, m, i, j: (
        np.histogram(m[m > i], 3),
        np.histogram(x[:j], [0, 1, 4], weights=x[:j]),
    ),
    "bincount": lambda x, m, i, j: np.bincount(x[i:j].astype(int), minlength=6),
    "quantiles": lambda x, m, i, j: np.percentile(m[i:j], [10, 50], axis=0),
    "special": lambda x, m, i, j: (
        scipy.special.expit(x[i:j]),
        scipy.special.logsumexp(m[:, : abs(j) + 1], 1),
    ),
    "log softmax": lambda x, m, i, j: scipy.special.log_softmax(m[i:, : abs(j) + 1], 1),
    "attention": attend,
    "nan spreads": lambda x, m, i, j: (
        np.nanvar(with_gaps(m)[i:, :j], 0, ddof=1),
        np.nanstd(with_gaps(x)[x > i]),
        np.nanstd(m[i:j].astype(int), keepdims=True),
    ),
    "covariances": lambda x, m, i, j: (
        np.cov(m[x > i, :2], rowvar=False),
        np.cov(x[:j], m[0, :j], bias=True),
    ),
    "correlation": lambda x, m, i, j: np.corrcoef(x[m[0] > i], m[1, m[0] > j]),
    "trapezoid": lambda x, m, i, j: (np.trapezoid(m[:, x > i], x[x > i]), np.trapezoid(m[i:j], axis=0)),
    "interpolation": lambda x, m, i, j: np.interp(
        with_gaps(m)[j:] * 1.5, np.flatnonzero(x > i), x[x > i], -9
    ),
    "table mismatch": lambda x, m, i, j: np.interp(2.5, np.arange(N)[:i], x[j:]),
    "least squares": lambda x, m, i, j: np.linalg.lstsq((m[:, :3] + 0.1 * np.eye(N, 3))[i:j], x[i:j]),
    "fit": lambda x, m, i, j: np.polyfit(np.flatnonzero(x > i) / 4 + 1, m[x > i, :2], 2),
    "weighted fit": lambda x, m, i, j: np.polyfit(np.arange(1, N + 1)[i:j], x[i:j], 1, w=m[0, i:j] + 4),
}
PROGRAMS = EXACT | ROUNDED


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_compilation_agrees_for_all_bounds(name, sample):
    function, rng = PROGRAMS[name], np.random.default_rng(0)
    compiled = tenfold.compile(function)
    # Sums of small whole numbers are exact in any order. A tolerance lets zeros differ in sign.
    tolerance = {"atol": 1e-300} if name in EXACT else {"rtol": 1e-12, "atol": 1e-12}
    for i, j in sample(itertools.product(range(-N - 2, N + 3), repeat=2), 120):
        x, m = rng.integers(-3, 6, N).astype(float), rng.integers(-3, 6, (N, N)).astype(float)
        assert_agrees(function, x, m, np.array(i), np.array(j), compiled=compiled, **tolerance)
    assert compiled.cache_info().misses == 1


def test_derivatives_of_samples():
    def summary(x):
        kept, t = x > 0, np.arange(N, dtype=float)
        t, y = t[kept], np.log(x[kept])
        line = np.linalg.lstsq(np.column_stack([t, y]), y * y)[0]
        shape = np.interp(np.arange(N) + 0.5, t, y).sum() + np.trapezoid(y, t) + np.nanstd(y)
        return line.sum() + shape + np.polyfit(t, y, 1)[0] + np.corrcoef(t, y)[0, 1]

    tenfold.debug.check_grads(summary, (np.array([-1.0, 2, 3, -4, 0.5, 6, -7, 1.5, -9]),))
