"""Programs that draw random numbers, or call SciPy and other libraries."""

import logging
import random
import sys
import time

import numpy as np
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.sparse
import scipy.sparse.linalg
import scipy.spatial
import scipy.special
import scipy.stats
from tqdm import tqdm, trange

import tenfold
from support.observing import program

KNOTS = np.linspace(-3, 3, 9)
LAPLACIAN = scipy.sparse.diags([-1.0, 2.5, -1.0], [-1, 0, 1], shape=(60, 60), format="csr")
SCATTERED = scipy.sparse.random_array((7, 60), density=0.2, format="coo", rng=np.random.default_rng(0))
BY_COLUMNS = SCATTERED.tocsc()
CUBIC = scipy.interpolate.CubicSpline(KNOTS, np.stack([np.sin(KNOTS), KNOTS], 1), extrapolate=False)
B_SPLINE = scipy.interpolate.make_interp_spline(KNOTS, np.cos(KNOTS))
SEGMENTS = scipy.interpolate.interp1d(KNOTS, np.cos(KNOTS), fill_value="extrapolate")
GRID = scipy.interpolate.RegularGridInterpolator(
    (KNOTS, KNOTS[::-1]), np.outer(KNOTS, KNOTS**2), bounds_error=False
)
PRIOR = scipy.stats.gamma(2.0, scale=3.0)


def lowered(function):
    """Marks a program that needs no host call."""
    function.is_lowered = True
    return program(function)


# Random numbers


@lowered
def legacy_draws(x, ids):
    r = np.random
    scalars = (
        r.rand(),
        r.randn(),
        r.randint(10),
        r.uniform(x[0], 5),
        r.exponential(2),
        r.gamma(0.5),
        r.beta(2, 3),
    )
    arrays = r.normal(x, 2), r.randint(ids + 1), r.poisson([3, 40]), r.binomial(90, 0.3, 4), r.laplace(size=3)
    return (
        scalars,
        arrays,
        r.permutation(x),
        r.choice(x, 3),
        r.choice(4, p=[0.1, 0.2, 0.3, 0.4]),
        r.standard_t(3),
    )


@program
def a_generator_seeded_inside(x, ids):
    rng = np.random.default_rng(ids[0])
    rng.shuffle(x)
    steps = [rng.normal() + rng.integers(5) for _ in range(50)]
    return (
        steps,
        rng.random(3, np.float32),
        rng.choice(9, 3, replace=False),
        rng.dirichlet([1, 2]),
        rng.wald(1, 2),
    )


@program
def the_global_generator_is_seeded_in_a_loop(x, ids):
    total = 0.0
    for k in ids:
        np.random.seed(k)
        total += np.random.randn() + np.random.zipf(2.0)
    return total


@program
def pythons_draws(x, ids):
    total = 0.0
    for k in ids:
        total += random.random() + random.randint(0, int(k)) + random.uniform(1, 2) + random.expovariate(2.0)
    return (
        total,
        random.gauss(0, 1),
        random.choice(["a", "b"]),
        random.sample(range(9), 3),
        random.randrange(5),
    )


@lowered
def draws_of_scipy(x, ids):
    stats = scipy.stats
    return (
        stats.norm.rvs(x, 2),
        stats.poisson.rvs(3.0),
        stats.uniform.rvs(size=(2, 2)),
        PRIOR.rvs(3),
        stats.expon.rvs(),
    )


# SciPy


@lowered
def any_ufunc(x, ids):
    return scipy.special.jv(ids, x), scipy.special.airy(x[0]), scipy.special.gammainc(2, abs(x).astype("f4"))


@lowered
def continuous_distributions(x, ids):
    stats, q = scipy.stats, ids / 9
    normal = (
        stats.norm.pdf(x, 1, scale=2),
        stats.norm.logcdf(x),
        stats.norm.ppf(q),
        stats.norm.sf(x[0], scale=-1),
    )
    positive = (
        stats.expon.cdf(x),
        stats.lognorm.pdf(x, 0.5),
        stats.chi2.sf(x, 3),
        PRIOR.logpdf(x),
        PRIOR.ppf(q),
    )
    others = stats.t.logpdf(x, 4), stats.t.cdf(x, df=4), stats.beta.pdf(q, 2, 3), stats.uniform.pdf(x, -1, 2)
    return normal, positive, others, stats.laplace.cdf(x), stats.logistic.pdf(x), stats.cauchy.sf(x)


@lowered
def other_distributions(x, ids):
    stats, cov = scipy.stats, np.array([[2.0, 0.5], [0.5, 1.0]])
    counts = stats.poisson.pmf(ids / 2, 3), stats.binom.logpmf(ids, 7, 0.3), stats.bernoulli.pmf(ids, 0.3)
    return counts, stats.multivariate_normal.pdf(x.reshape(-1, 2), x[:2], cov), stats.norm(1, 2).pdf(x)


@lowered
def signal_filters(x, ids):
    image, kernel, signal = x.reshape(6, 10), x[:6].reshape(2, 3), scipy.signal
    modes = [
        f(image, kernel, m, b)
        for f in (signal.convolve2d, signal.correlate2d)
        for m, b in zip(("full", "same", "valid"), ("symm", "wrap", "fill"), strict=True)
    ]
    return modes, signal.lfilter([1, 2, 1], [2, 0.5], image, 0), signal.lfilter([1], [1, -0.5], x, zi=[2.0])


@lowered
def image_filters(x, ids):
    image, kernel, ndimage = x.reshape(6, 10), x[:6].reshape(2, 3), scipy.ndimage
    plain = (
        ndimage.convolve(image, kernel, mode="constant", cval=2),
        ndimage.correlate(image, kernel, origin=(0, 1)),
    )
    smooth = (
        ndimage.gaussian_filter(image, (1.5, 0.7), (1, 2), mode="mirror"),
        ndimage.uniform_filter(image, 4),
    )
    return (
        plain,
        smooth,
        ndimage.sobel(image, 0),
        ndimage.laplace(image, mode="wrap"),
        ndimage.convolve1d(x, [1, 3]),
    )


@lowered
def distances_and_areas(x, ids):
    points, distance, integrate = x.reshape(-1, 3), scipy.spatial.distance, scipy.integrate
    pairs = [
        distance.cdist(points, points[:4] + 1, m) for m in ("euclidean", "cosine", "cityblock", "chebyshev")
    ]
    return (
        pairs,
        distance.pdist(points),
        integrate.trapezoid(x, ids),
        integrate.cumulative_trapezoid(points, initial=0),
    )


@lowered
def splines_and_grids(x, ids):
    return (
        CUBIC(2 * x),
        CUBIC(x[0], 1),
        B_SPLINE(2 * x),
        SEGMENTS(2 * x),
        GRID(2 * x.reshape(-1, 2)),
        GRID((x, 0.5)),
    )


@program
def a_spline_is_fitted_to_data(x, ids):
    return scipy.interpolate.CubicSpline(KNOTS, x[:9])(x), scipy.interpolate.interp1d(KNOTS, x[:9])(x / 9)


@lowered
def banded_solves(x, ids):
    solve = scipy.linalg.solve_banded
    return solve((1, 1), x[:30].reshape(3, 10), x[30:40]), solve(
        (2, 1), x[:32].reshape(4, 8), x[:16].reshape(8, 2)
    )


@program
def lu_solves(x, ids):
    factors = scipy.linalg.lu_factor(x[:36].reshape(6, 6))
    return factors, [scipy.linalg.lu_solve(factors, x[:6], trans) for trans in (0, 1)]


@lowered
def sparse_products(x, ids):
    a, b, c = LAPLACIAN, SCATTERED, BY_COLUMNS
    return (
        a * x,
        (2 * b) @ x,
        x[:7] @ c,
        c.T.dot(x[:14].reshape(7, 2)),
        a.diagonal(),
        b.sum(1),
        (-a / 2).toarray(),
        c * 3,
    )


@lowered
def conjugate_gradients(x, ids):
    steps = []
    return scipy.sparse.linalg.cg(LAPLACIAN, x, rtol=1e-12, callback=lambda v: steps.append(v.sum())), steps


@program
def a_sparse_matrix_is_assembled(x, ids):
    a = scipy.sparse.coo_matrix((x, (ids, ids[::-1])), shape=(10, 10)).tocsr() + 9 * scipy.sparse.eye(10)
    solve, u = scipy.sparse.linalg.factorized(a.tocsc()), x[:10]
    for _ in range(40):
        u = solve(a.T @ u)
    return u, a @ a, a[2, 3]


@program
def a_sparse_matrix_is_changed(x, ids):
    a = scipy.sparse.lil_matrix((10, 10))
    for i in range(10):
        a[i, ids[i]] = x[i]
    b = a.tocsr()
    b.setdiag(2.0)
    return b @ x[:10]


# Host calls


@program
def solvers_call_compiled_functions(x, ids):
    rate = abs(x[0])
    path = scipy.integrate.solve_ivp(lambda t, y: -rate * y, (0, 1), x[:2], t_eval=[0.5, 1])
    best = scipy.optimize.minimize_scalar(lambda t: (t - x[1]) ** 2)
    return path.y, path.success, best.x, scipy.integrate.quad(lambda t: np.exp(-rate * t * t), 0, 1)[0]


@program
def host_calls_in_a_loop(x, ids):
    total = 0.0
    for i in range(0, 50, 5):
        peaks, _ = scipy.signal.find_peaks(x[i : i + 10])
        total += (
            x[peaks].sum()
            + scipy.stats.skew(x[i:])
            + scipy.linalg.lapack.dlange("F", x[i : i + 4].reshape(2, 2))
        )
    return total


@program
def a_tree_is_built_and_asked(x, ids):
    tree = scipy.spatial.cKDTree(x.reshape(-1, 2))
    return tree.query(x[:2], 3), [len(tree.query_ball_point(x[i : i + 2], 1.0)) for i in range(20)]


def logged(v):
    print("seen", v.round(2))
    return {"twice": 2 * v, "count": int((v > 0).sum())}


@program
def the_users_own_function(x, ids):
    found = [tenfold.host_call(logged, x[i : i + 2]) for i in range(20)]
    return found[3]["twice"], sum(each["count"] for each in found)


@program
def prints_keep_their_order(x, ids):
    start = time.perf_counter()
    for i in trange(len(x), disable=True):
        if x[i] > 1:
            print(f"{i:3d} {x[i]:.3f}", "%s of %d" % (ids[i], len(x)), "{}".format(x[:2]), sep="|")  # noqa: UP031, UP032
            sys.stdout.write(".")
            logging.getLogger("nobody").debug("step %d", i)
    with tqdm(total=3, disable=True) as bar:
        bar.update(1)
    return time.perf_counter() >= start


# What people pass and call


@program
def vectorize_takes_the_first_results_type(x, ids):
    return np.vectorize(lambda v, k: v if v > 0 else k)(x, 2), np.vectorize(divmod, otypes=[float, int])(
        ids, 3
    )


@program
def records_are_made(x, ids):
    bodies = np.zeros(len(x), [("place", float, 2), ("kind", np.int32)])
    bodies["kind"] = ids
    for i, body in enumerate(bodies):
        body["place"] += x[i]
    bodies[0] = ((1, 2), 3)
    return bodies, bodies[bodies["kind"] > 4]["place"], bodies[1]["kind"]


@program
def dates(x, ids):
    days = np.datetime64("2020-01-01") + ids.astype("timedelta64[D]")
    return days.max(), (days > np.datetime64("2020-01-04")).sum(), np.diff(days) / np.timedelta64(1, "h")
