"""Small programs, each with one thing that surrounds the numerics.

A case gives a function and its arguments.
"""

import heapq
import itertools
import time

import numpy as np
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.sparse.linalg
import scipy.spatial.distance
import scipy.special
import scipy.stats
from tqdm import tqdm


def data(*shape):
    return np.random.default_rng(0).normal(size=shape)


def rng(seed=0):
    return np.random.default_rng(seed)


# Loops that must stay loops


def case_progress_print(steps=20_000):
    def f(x):
        for i in range(steps):
            x = 0.99 * x + 0.01 * np.roll(x, 1)
            if i % 500 == 0:
                print("step", i)
        return x

    return f, (data(64),)


def case_failure_message_never_printed(steps=3000):
    def root(a):
        x, tries = a, 0
        while abs(x * x - a) > 1e-10 and tries < 50:
            x, tries = (x + a / x) / 2, tries + 1
        if tries == 50:
            print("no convergence")
        return x

    def f(values):
        out = np.zeros(len(values))
        for i in range(len(values)):
            out[i] = root(values[i])
        return out

    return f, (1 + abs(data(steps)),)


def case_append_history(steps=20_000):
    def f(x):
        totals = []
        for _ in range(steps):
            x = 0.99 * x + 0.01 * np.roll(x, 1)
            totals.append(x.sum())
        return np.array(totals)

    return f, (data(64),)


def case_comprehension_sweep(points=5000):
    return (lambda x: np.array([np.exp(-b * x * x).sum() for b in np.linspace(0, 1, points)])), (data(64),)


def case_itertools_combinations(n=150):
    def f(p):
        energy = 0.0
        for a, b in itertools.combinations(range(len(p)), 2):
            gap = np.sqrt(((p[a] - p[b]) ** 2).sum())
            energy += np.exp(-gap) / gap
        return energy

    return f, (data(n, 3),)


def case_zip_with_repeated_list(steps=5000):
    def f(inputs, a):
        state, out = np.zeros(4), np.zeros(inputs.shape)
        for k, (u, m) in enumerate(zip(inputs, [a] * len(inputs))):
            state = np.linalg.solve(m, state + u)
            out[k] = state
        return out

    return f, (data(steps, 4), 3 * np.eye(4) + 0.1 * data(4, 4))


def case_list_of_floats():
    return (lambda values: np.asarray(values).std()), (data(20_000).tolist(),)


def case_tqdm_loop():
    def f(x):
        for _ in tqdm(range(50), disable=True):
            x = np.cos(x)
        return x

    return f, (data(5),)


# Containers that grow, and recursion


def case_append_matches_then_array():
    def f(x):
        peaks = []
        for i in range(1, len(x) - 1):
            if x[i - 1] < x[i] > x[i + 1]:
                peaks.append(i)
        return np.array(peaks)

    return f, (rng().random(200),)


def case_dict_of_counts():
    def f(ids):
        seen = {}
        for v in ids:
            seen[v] = seen.get(v, 0) + 1
        return max(seen.values())

    return f, (rng().integers(0, 10**9, 200) % 37,)


def case_heap_shortest_paths():
    def f(starts, targets, lengths):
        far = np.full(len(starts) - 1, np.inf)
        far[0] = 0.0
        queue = [(0.0, 0)]
        while queue:
            d, u = heapq.heappop(queue)
            for e in range(starts[u], starts[u + 1]):
                if d + lengths[e] < far[targets[e]]:
                    far[targets[e]] = d + lengths[e]
                    heapq.heappush(queue, (d + lengths[e], targets[e]))
        return far

    return f, (np.arange(0, 91, 3), rng().integers(0, 30, 90), rng().random(90))


def case_recursive_quicksort():
    def order(v, lo, hi):
        if hi - lo < 2:
            return
        edge = lo
        for k in range(lo, hi - 1):
            if v[k] < v[hi - 1]:
                v[k], v[edge] = v[edge], v[k]
                edge += 1
        v[edge], v[hi - 1] = v[hi - 1], v[edge]
        order(v, lo, edge)
        order(v, edge + 1, hi)

    def f(v):
        order(v, 0, len(v))
        return v

    return f, (rng().random(50),)


def case_append_to_own_history():
    def f(x, log):
        log.append(x.sum())
        return x * 2

    return f, (data(5), [])


def case_residual_history_in_while():
    def f(x):
        residuals = []
        while np.abs(x).max() > 1e-3:
            x = x / 2
            residuals.append(np.abs(x).max())
        return np.array(residuals)

    return f, (data(5),)


def case_lists_of_members_by_label():
    def f(x):
        groups = [[], []]
        for i, row in enumerate(x):
            groups[row.argmax()].append(i)
        return np.array([x[g].mean() for g in groups])

    return f, (data(12, 2),)


# Variables that differ between paths


def case_best_so_far_unbound():
    def f(x):
        lowest = np.inf
        for scale in (0.5, 1.0, 2.0):
            misfit = np.abs(scale * x - 1).sum()
            if misfit < lowest:
                lowest, winner = misfit, scale
        return winner * x

    return f, (data(5),)


def case_solver_falls_off_the_end():
    def f(x):
        for _ in range(100):
            new = np.cos(x)
            if np.abs(new - x).max() < 1e-9:
                return new
            x = new

    return f, (data(5),)


class Tally:
    def __init__(self, weight):
        self.weight = weight


def case_object_rebound_in_branch_then_changed():
    def f(x):
        tally = Tally(0.0)
        for i in range(len(x)):
            if x[i] > 0:
                tally = Tally(tally.weight + x[i])
        tally.weight *= 2
        return tally.weight

    return f, (data(20),)


def case_try_cholesky():
    def f(a):
        try:
            return np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return np.eye(3)

    return f, (-np.eye(3),)


def case_raise_with_str_format():
    def f(x):
        rounds = 0
        while np.abs(x).max() > 1e-6:
            x = x / 2
            rounds += 1
            if rounds > 99:
                raise RuntimeError("gave up after {} rounds".format(rounds))  # noqa: UP032
        return x

    return f, (data(5),)


def case_sparse_rows_scalar_or_array():
    """Rows of a CSR matrix are projected on a simplex; the value is a number or an array."""

    def f(data, starts):
        out = np.zeros(len(data))
        for r in range(len(starts) - 1):
            row = data[starts[r] : starts[r + 1]]
            if len(row) == 1:
                kept = 1
            else:
                down = np.sort(row)[::-1]
                shift = ((np.cumsum(down) - 1) / np.arange(1, len(row) + 1)).max()
                kept = np.maximum(row - shift, 0)
            out[starts[r] : starts[r + 1]] = kept
        return out

    return f, (rng().random(24), np.array([0, 4, 5, 11, 14, 15, 20, 24]))


# Random numbers


def case_global_random_in_loop():
    def f(x):
        for _ in range(100):
            trial = np.random.normal(x, 0.5)
            if np.log(np.random.uniform()) < (x @ x - trial @ trial) / 2:
                x = trial
        return x

    return f, (np.zeros(3),)


def case_global_random_seeded_inside():
    def f(n):
        np.random.seed(3)
        return np.random.randn(n).cumsum()

    return f, (10,)


def case_generator_argument():
    return (lambda x, rng: x + rng.standard_normal(x.shape)), (data(5), np.random.default_rng(1))


def case_scipy_stats_rvs():
    return (lambda x: x + scipy.stats.norm.rvs(size=5)), (data(5),)


# SciPy


def case_sparse_matvec():
    return (lambda a, x: a @ x), (scipy.sparse.eye(6, k=1, format="csr"), data(6))


def case_sparse_solve():
    def f(x, k):
        a = scipy.sparse.diags([-k, 1 + 2 * k, -k], [-1, 0, 1], shape=(6, 6)).tocsc()
        return scipy.sparse.linalg.spsolve(a, x)

    return f, (data(6), 0.3)


def case_splu_solve():
    def f(b):
        factors = scipy.sparse.linalg.splu(
            scipy.sparse.diags([-1.0, 3, -1], [-1, 0, 1], shape=(6, 6)).tocsc()
        )
        return factors.solve(2 * b)

    return f, (data(6),)


def case_sparse_cg_operator():
    def f(b):
        op = scipy.sparse.linalg.LinearOperator(
            (6, 6), matvec=lambda v: 3 * v - np.roll(v, 1) - np.roll(v, -1)
        )
        return scipy.sparse.linalg.cg(op, b)[0]

    return f, (data(6),)


def case_stats_norm_cdf():
    return (lambda x: scipy.stats.norm.cdf(x) + scipy.stats.norm.logpdf(x, 1, 2)), (data(5),)


def case_signal_convolve2d():
    return (lambda a, w: scipy.signal.convolve2d(a, w, mode="valid")), (data(8, 8), data(3, 3))


def case_signal_lfilter():
    return (lambda x: scipy.signal.lfilter([0.2], [1, -0.8], x)), (data(20),)


def case_ndimage_filter():
    return (lambda a: scipy.ndimage.uniform_filter(a, 3)), (data(8, 8),)


def case_interpn():
    axis = np.arange(8.0)
    return (lambda a, at: scipy.interpolate.interpn((axis, axis), a, at)), (data(8, 8), abs(data(5, 2)))


def case_spline_object():
    spline = scipy.interpolate.CubicSpline(np.arange(8.0), data(8))
    return (lambda x: spline(x)), (abs(data(5)),)


def case_integrate_trapezoid():
    return (lambda y: scipy.integrate.trapezoid(y)), (data(9),)


def case_cdist():
    return (lambda p: scipy.spatial.distance.cdist(p, p)), (data(5, 3),)


def case_bessel():
    return (lambda x: scipy.special.j0(x)), (data(5),)


def case_solve_banded():
    return (lambda ab, b: scipy.linalg.solve_banded((1, 1), ab, b)), (data(3, 6), data(6))


# What surrounds the numerics


def case_unused_timer():
    def f(x, report=False):
        start = time.time()
        y = np.cos(x)
        return (y, time.time() - start) if report else y

    return f, (data(5),)


def case_np_vectorize():
    return (lambda x: np.vectorize(lambda t: t if t > 0 else t * t)(x)), (data(5),)


def case_assign_shape():
    def f(a):
        b = a * 2
        b.shape = b.size
        return b

    return f, (data(3, 4),)


def case_record_fields_in_loop():
    def f(bodies, dt):
        for i in range(len(bodies)):
            bodies[i]["x"] += bodies[i]["v"] * dt
        return bodies["x"].sum()

    bodies = np.zeros(20, [("x", "f8"), ("v", "f4")])
    bodies["v"] = np.arange(20)
    return f, (bodies, 0.5)


def case_mean_gap_of_timestamps():
    def f(stamps):
        return np.diff(stamps).mean() / np.timedelta64(1, "s")

    return f, (np.datetime64("2021-03-01T00:00:00") + np.cumsum(rng().integers(1, 90, 50)),)
