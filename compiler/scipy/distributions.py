"""The common distributions of `scipy.stats`.

Each class has the standard form, whose location is 0 and scale 1.
"""

import math
import operator
from functools import reduce
from typing import Any

import numpy as np
import scipy.linalg
import scipy.special as special
import scipy.stats

from tenfold.scipy.lowering import attributes, floats, leave_to_the_host, lowers_method

_LOG_OF_TAU = math.log(math.tau)


class _Family:
    shapes: tuple[str, ...] = ()
    is_discrete = False
    low, high = -math.inf, math.inf

    def are_valid(self, *shapes: Any) -> Any:
        return reduce(operator.and_, [x > 0 for x in shapes], True)

    def highest(self, *shapes: Any) -> Any:
        return self.high

    def pdf(self, x: Any, *shapes: Any) -> Any:
        return np.exp(self.logpdf(x, *shapes))  # type: ignore[attr-defined]


class _Symmetric(_Family):
    def sf(self, x: Any, *shapes: Any) -> Any:
        return self.cdf(-x, *shapes)  # type: ignore[attr-defined]


class _Normal(_Symmetric):
    def logpdf(self, x: Any) -> Any:
        return -x * x / 2 - _LOG_OF_TAU / 2

    def cdf(self, x: Any) -> Any:
        return special.ndtr(x)

    def logcdf(self, x: Any) -> Any:
        return special.log_ndtr(x)

    def ppf(self, q: Any) -> Any:
        return special.ndtri(q)

    def draw(self, source: Any, size: Any) -> Any:
        return source.standard_normal(size)


class _Student(_Symmetric):
    shapes = ("df",)

    def logpdf(self, x: Any, df: Any) -> Any:
        finite = np.where(df == np.inf, 1.0, df)
        tails = (
            -special.betaln(0.5, finite / 2)
            - np.log(finite) / 2
            - (finite + 1) / 2 * np.log1p(x * x / finite)
        )
        return np.where(df == np.inf, _Normal().logpdf(x), tails)

    def cdf(self, x: Any, df: Any) -> Any:
        return special.stdtr(df, x)

    def draw(self, source: Any, size: Any, df: Any) -> Any:
        return source.standard_t(df, size)


class _Laplace(_Symmetric):
    def logpdf(self, x: Any) -> Any:
        return np.log(self.pdf(x))

    def pdf(self, x: Any) -> Any:
        return np.exp(-abs(x)) / 2

    def cdf(self, x: Any) -> Any:
        return np.where(x > 0, 1 - self.pdf(x), self.pdf(x))

    def draw(self, source: Any, size: Any) -> Any:
        return source.laplace(0, 1, size)


class _Logistic(_Symmetric):
    def logpdf(self, x: Any) -> Any:
        return -abs(x) - 2 * np.log1p(np.exp(-abs(x)))

    def cdf(self, x: Any) -> Any:
        return special.expit(x)


class _Cauchy(_Symmetric):
    def logpdf(self, x: Any) -> Any:
        return -math.log(math.pi) - 2 * np.log(np.hypot(1, x))

    def cdf(self, x: Any) -> Any:
        return np.arctan2(1, -x) / math.pi


class _Uniform(_Family):
    low, high = 0.0, 1.0

    def logpdf(self, x: Any) -> Any:
        return 0 * x

    def cdf(self, x: Any) -> Any:
        return x

    def ppf(self, q: Any) -> Any:
        return q

    def draw(self, source: Any, size: Any) -> Any:
        return source.uniform(0.0, 1.0, size)


class _Exponential(_Family):
    low = 0.0

    def logpdf(self, x: Any) -> Any:
        return -x

    def cdf(self, x: Any) -> Any:
        return -np.expm1(-x)

    def sf(self, x: Any) -> Any:
        return np.exp(-x)

    def ppf(self, q: Any) -> Any:
        return -np.log1p(-q)

    def draw(self, source: Any, size: Any) -> Any:
        return source.standard_exponential(size)


class _LogNormal(_Family):
    shapes, low = ("s",), 0.0

    def logpdf(self, x: Any, s: Any) -> Any:
        return np.where(x == 0, -np.inf, _Normal().logpdf(np.log(x) / s) - np.log(s * x))

    def cdf(self, x: Any, s: Any) -> Any:
        return special.ndtr(np.log(x) / s)

    def draw(self, source: Any, size: Any, s: Any) -> Any:
        return np.exp(s * source.standard_normal(size))


class _Gamma(_Family):
    shapes, low = ("a",), 0.0

    def logpdf(self, x: Any, a: Any) -> Any:
        return special.xlogy(a - 1, x) - x - special.gammaln(a)

    def cdf(self, x: Any, a: Any) -> Any:
        return special.gammainc(a, x)

    def sf(self, x: Any, a: Any) -> Any:
        return special.gammaincc(a, x)

    def ppf(self, q: Any, a: Any) -> Any:
        return special.gammaincinv(a, q)

    def draw(self, source: Any, size: Any, a: Any) -> Any:
        return source.standard_gamma(a, size)


class _ChiSquared(_Family):
    shapes, low = ("df",), 0.0

    def logpdf(self, x: Any, df: Any) -> Any:
        return _Gamma().logpdf(x / 2, df / 2) - math.log(2)

    def cdf(self, x: Any, df: Any) -> Any:
        return special.gammainc(df / 2, x / 2)

    def sf(self, x: Any, df: Any) -> Any:
        return special.gammaincc(df / 2, x / 2)

    def draw(self, source: Any, size: Any, df: Any) -> Any:
        return source.chisquare(df, size)


class _Beta(_Family):
    shapes, low, high = ("a", "b"), 0.0, 1.0

    def logpdf(self, x: Any, a: Any, b: Any) -> Any:
        return special.xlog1py(b - 1, -x) + special.xlogy(a - 1, x) - special.betaln(a, b)

    def cdf(self, x: Any, a: Any, b: Any) -> Any:
        return special.betainc(a, b, x)

    def draw(self, source: Any, size: Any, a: Any, b: Any) -> Any:
        return source.beta(a, b, size)


class _Poisson(_Family):
    shapes, is_discrete, low = ("mu",), True, 0.0

    def are_valid(self, mu: Any) -> Any:
        return mu >= 0

    def logpdf(self, k: Any, mu: Any) -> Any:
        return special.xlogy(k, mu) - special.gammaln(k + 1) - mu

    def draw(self, source: Any, size: Any, mu: Any) -> Any:
        return source.poisson(mu, size)


class _Binomial(_Family):
    shapes, is_discrete, low = ("n", "p"), True, 0.0

    def are_valid(self, n: Any, p: Any) -> Any:
        return (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1)

    def highest(self, n: Any, p: Any) -> Any:
        return n

    def logpdf(self, k: Any, n: Any, p: Any) -> Any:
        ways = special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))
        return ways + special.xlogy(k, p) + special.xlog1py(n - k, -p)

    def draw(self, source: Any, size: Any, n: Any, p: Any) -> Any:
        return source.binomial(np.asarray(n).astype(np.int64), p, size)


class _Bernoulli(_Family):
    shapes, is_discrete, low, high = ("p",), True, 0.0, 1.0

    def are_valid(self, p: Any) -> Any:
        return (p >= 0) & (p <= 1)

    def logpdf(self, k: Any, p: Any) -> Any:
        return special.xlogy(k, p) + special.xlog1py(1 - k, -p)

    def draw(self, source: Any, size: Any, p: Any) -> Any:
        return source.binomial(1, p, size)


_FAMILIES = {
    **{"norm": _Normal, "t": _Student, "laplace": _Laplace, "logistic": _Logistic, "cauchy": _Cauchy},
    **{"uniform": _Uniform, "expon": _Exponential, "lognorm": _LogNormal, "gamma": _Gamma, "beta": _Beta},
    **{"chi2": _ChiSquared, "poisson": _Poisson, "binom": _Binomial, "bernoulli": _Bernoulli},
}


def _parameters(family: _Family, args: Any, keywords: Any, *more: str) -> Any:
    """The shapes, the location, the scale, and then the others that are named."""
    names = [*family.shapes, "loc", *([] if family.is_discrete else ["scale"]), *more]
    given = {"loc": 0, "scale": 1, **dict.fromkeys(more), **dict(zip(names, args, strict=False)), **keywords}
    leave_to_the_host(unless=len(args) <= len(names) and all(name in names[len(args) :] for name in keywords))
    leave_to_the_host(unless=all(name in given for name in names))
    numbers = [floats(given[name], "fiub") for name in (*family.shapes, "loc", "scale")]
    leave_to_the_host(unless=all(x.dtype != np.float32 for x in numbers))
    return [x.astype(np.float64) for x in numbers] + [given[name] for name in more]


def _evaluated(family: _Family, method: str, x: Any, *args: Any, **keywords: Any) -> Any:
    leave_to_the_host(unless=hasattr(family, standard := method.replace("pmf", "pdf")))
    *shapes, loc, scale = _parameters(family, args, keywords)
    x, low, high = floats(x, "fiub").astype(np.float64), family.low, family.highest(*shapes)
    is_valid, formula = family.are_valid(*shapes) & (scale > 0), getattr(family, standard)
    if method == "ppf":
        inside = np.where(x == 0, low, np.where(x == 1, high, formula(x, *shapes)))
        return np.where(is_valid & (x >= 0) & (x <= 1), inside * scale + loc, np.nan)[()]
    z = (x - loc) / scale
    is_inside = (z >= low) & (z <= high) & ((z == np.floor(z)) | (not family.is_discrete))
    # Outside the support the formula gets a harmless point, so that no NaN reaches a derivative.
    y = formula(np.where(is_inside, z, 0.0 if family.is_discrete else 0.5), *shapes)
    y = y / scale if standard == "pdf" else y - np.log(scale) if standard == "logpdf" else y
    below, above = {
        "pdf": (0.0, 0.0),
        "logpdf": (-np.inf, -np.inf),
        "cdf": (0.0, 1.0),
        "sf": (1.0, 0.0),
        "logcdf": (-np.inf, 0.0),
    }[standard]
    return np.where(is_valid & (z == z), np.where(is_inside, y, np.where(z < low, below, above)), np.nan)[()]


def _drawn(family: _Family, usual_source: Any, *args: Any, random_state: Any = None, **keywords: Any) -> Any:
    leave_to_the_host(unless=hasattr(family, "draw") and not isinstance(random_state, int))
    *shapes, loc, scale, size = _parameters(family, args, keywords, "size")
    if not np.all(family.are_valid(*shapes) & (scale >= 0)):
        raise ValueError("Domain error in arguments.")
    size = (
        np.broadcast_shapes(*[np.shape(x) for x in (*shapes, loc, scale)])
        if size is None
        else (size,)
        if np.ndim(size) == 0
        else tuple(size)
    )
    if np.all(scale == 0):
        return loc * np.ones(size)
    source = usual_source if random_state is None else random_state
    found = family.draw(source, size, *shapes) * scale + loc  # type: ignore[attr-defined]
    return found if not family.is_discrete else int(found) if size == () else found.astype(np.int64)


def _define(name: str, family: type[_Family]) -> None:
    def define_method(method: str) -> None:
        @lowers_method(method, type(getattr(scipy.stats, name)))
        def unfrozen(distribution: Any, x: Any, /, *args: Any, **keywords: Any) -> Any:
            return _evaluated(family(), method, x, *args, **keywords)

    for method in (
        ("pmf", "logpmf") if family.is_discrete else ("pdf", "logpdf", "cdf", "sf", "logcdf", "ppf")
    ):
        define_method(method)

    @lowers_method("rvs", type(getattr(scipy.stats, name)))
    def rvs(distribution: Any, /, *args: Any, **keywords: Any) -> Any:
        return _drawn(family(), *attributes(distribution, "_random_state"), *args, **keywords)


def _define_frozen(method: str) -> None:
    @lowers_method(method, type(scipy.stats.norm()), type(scipy.stats.poisson(1)))
    def frozen(distribution: Any, /, *args: Any, **keywords: Any) -> Any:
        name, source, given, named = attributes(
            distribution, "dist.name", "dist._random_state", "args", "kwds"
        )
        leave_to_the_host(unless=name in _FAMILIES and len(args) <= 1)
        if method == "rvs":
            return _drawn(
                _FAMILIES[name](),
                source,
                *given,
                **named,
                **dict(zip(["size"], args, strict=False)),
                **keywords,
            )
        leave_to_the_host(unless=len(args) == 1 and not keywords)
        return _evaluated(_FAMILIES[name](), method, *args, *given, **named)


for _name, _family in _FAMILIES.items():
    _define(_name, _family)
for _name in "pdf", "logpdf", "pmf", "logpmf", "cdf", "sf", "logcdf", "ppf", "rvs":
    _define_frozen(_name)


@lowers_method("logpdf", type(scipy.stats.multivariate_normal))
def _normal_log_density(distribution: Any, x: Any, mean: Any = None, cov: Any = 1) -> Any:
    leave_to_the_host(unless=mean is not None and np.ndim(mean) == 1 and np.ndim(cov) == 2 and np.ndim(x) > 0)
    x, mean, cov = (floats(each, "fi").astype(np.float64) for each in (x, mean, cov))
    leave_to_the_host(unless=x.shape[-1] == len(mean) > 1 and cov.shape == (len(mean), len(mean)))
    spectrum = scipy.linalg.eigvalsh(cov)
    least = 1e6 * np.finfo(np.float64).eps * abs(spectrum).max()
    if spectrum[0] < -least:
        raise ValueError("The input matrix must be symmetric positive semidefinite.")
    if spectrum[0] <= least:
        raise np.linalg.LinAlgError("The input matrix must be symmetric positive definite.")
    factor = scipy.linalg.cholesky(cov, lower=True)
    white = scipy.linalg.solve_triangular(
        factor, (x - mean).reshape(-1, len(mean)).T, lower=True, check_finite=False
    )
    halves = (len(mean) * _LOG_OF_TAU + (white * white).sum(0)) / 2 + np.log(np.diagonal(factor)).sum()
    return np.squeeze(-halves.reshape(x.shape[:-1]))[()]


@lowers_method("pdf", type(scipy.stats.multivariate_normal))
def _normal_density(distribution: Any, x: Any, mean: Any = None, cov: Any = 1) -> Any:
    return np.exp(_normal_log_density(distribution, x, mean, cov))
