"""The distributions of `Generator` and `RandomState`, and so of `np.random`'s functions.

A location and a scale are applied by ordinary ops, so they fuse and have derivatives.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold.dialects.ten import Value
from tenfold.draws.primitive import draw, family_of, parameter, require, result, shape_for
from tenfold.frontend.capture.host_objects import HostObject
from tenfold.frontend.registry import Function, implements_method, unsupported
from tenfold.frontend.tracer import Tracer

Generator, RandomState = np.random.Generator, np.random.RandomState
_LARGEST_RATE = np.iinfo(np.int64).max - np.sqrt(np.iinfo(np.int64).max) * 10


def method(*owners: type, names: tuple[str, ...] = ()) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for owner in owners or (Generator, RandomState):
            for name in names or [function.__name__]:
                implements_method(owner, name)(function)
        return function

    return register


def _not_negative(x: Any, name: str) -> Value:
    """-0.0 counts as negative, and NaN does not."""
    value = parameter(x)
    require(~value.apply("signbit") | value.apply("isnan"), f"{name} < 0")
    return value


def _positive(x: Any, name: str) -> Value:
    value = parameter(x)
    require(~(value <= 0), f"{name} <= 0")
    return value


def _draw(
    source: HostObject, sampler: str, size: Any, *parameters: Value, also: tuple[Value, ...] = ()
) -> Value:
    """The values in `also` have a say in the shape."""
    return draw(source, sampler, shape_for(size, [*parameters, *also]), *parameters)


# Without parameters


def _standard(sampler: str) -> Function:
    def sample(
        source: HostObject, size: Any = None, dtype: Any = np.float64, out: Any = None, **more: Any
    ) -> Any:
        if more or out is not None or np.dtype(dtype) not in (np.float32, np.float64):
            raise unsupported(f"{sampler} with these arguments")
        return result(_draw(source, sampler + "_f" * (np.dtype(dtype) == np.float32), size), size)

    return sample


for _name in "random", "standard_normal":
    method(Generator, names=(_name,))(_standard(_name))


@method(RandomState, names=("random", "random_sample"))
def random_sample(source: HostObject, size: Any = None) -> Tracer:
    return result(_draw(source, "random", size), size)


@method(RandomState)
def standard_normal(source: HostObject, size: Any = None) -> Tracer:
    return result(_draw(source, "standard_normal", size), size)


@method(RandomState)
def rand(source: HostObject, *shape: Any) -> Tracer:
    return random_sample(source, shape or None)


@method(RandomState)
def randn(source: HostObject, *shape: Any) -> Tracer:
    return standard_normal(source, shape or None)


@method()
def standard_exponential(source: HostObject, size: Any = None) -> Tracer:
    return result(_draw(source, "standard_exponential", size), size)


@method()
def standard_cauchy(source: HostObject, size: Any = None) -> Tracer:
    return result(_draw(source, "standard_cauchy", size), size)


# With a location and a scale


def _located(sampler: str) -> Function:
    def sample(source: HostObject, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tracer:
        loc, scale = parameter(loc), _not_negative(scale, "scale")
        return result(loc + scale * _draw(source, sampler, size, also=(loc, scale)), size)

    return sample


for _name in "laplace", "logistic", "gumbel":
    method(names=(_name,))(_located(_name))
method(names=("normal",))(_located("standard_normal"))


@method()
def lognormal(source: HostObject, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Tracer:
    mean, sigma = parameter(mean), _not_negative(sigma, "sigma")
    return result(
        (mean + sigma * _draw(source, "standard_normal", size, also=(mean, sigma))).apply("exp"), size
    )


@method()
def uniform(source: HostObject, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Tracer:
    low, high = parameter(low), parameter(high)
    shape, width = shape_for(size, [low, high]), high - low
    require(width.apply("isfinite"), "high - low range exceeds valid bounds", OverflowError)
    if family_of(source) == "generator":
        require(~width.apply("signbit"), "high - low < 0")
    return result(low + width * draw(source, "random", shape), size)


@method()
def exponential(source: HostObject, scale: Any = 1.0, size: Any = None) -> Tracer:
    scale = _not_negative(scale, "scale")
    return result(scale * _draw(source, "standard_exponential", size, also=(scale,)), size)


@method()
def gamma(source: HostObject, shape: Any, scale: Any = 1.0, size: Any = None) -> Tracer:
    shape, scale = _not_negative(shape, "shape"), _not_negative(scale, "scale")
    return result(scale * _draw(source, "standard_gamma", size, shape, also=(scale,)), size)


# With other parameters


@method()
def standard_gamma(source: HostObject, shape: Any, size: Any = None) -> Tracer:
    return result(_draw(source, "standard_gamma", size, _not_negative(shape, "shape")), size)


@method()
def chisquare(source: HostObject, df: Any, size: Any = None) -> Tracer:
    return result(2 * _draw(source, "standard_gamma", size, _positive(df, "df") / 2), size)


@method()
def standard_t(source: HostObject, df: Any, size: Any = None) -> Tracer:
    return result(_draw(source, "standard_t", size, _positive(df, "df")), size)


@method()
def beta(source: HostObject, a: Any, b: Any, size: Any = None) -> Tracer:
    return result(_draw(source, "beta", size, _positive(a, "a"), _positive(b, "b")), size)


@method()
def triangular(source: HostObject, left: Any, mode: Any, right: Any, size: Any = None) -> Tracer:
    left, mode, right = map(parameter, (left, mode, right))
    shape = shape_for(size, [left, mode, right])
    for fails, message in (
        (left > mode, "left > mode"),
        (mode > right, "mode > right"),
        (left.equal(right), "left == right"),
    ):
        require(~fails, message)
    return result(draw(source, "triangular", shape, left, mode, right), size)


@method()
def poisson(source: HostObject, lam: Any = 1.0, size: Any = None) -> Tracer:
    lam = parameter(lam)
    require(lam >= 0, "lam < 0 or lam is NaN")
    require(lam <= float(_LARGEST_RATE), "lam value too large")
    return result(_draw(source, "poisson", size, lam), size)


@method()
def binomial(source: HostObject, n: Any, p: Any, size: Any = None) -> Tracer:
    n, p = parameter(n, np.int64), parameter(p)
    require((p >= 0) & (p <= 1), "p < 0, p > 1 or p is NaN")
    require(n >= 0, "n < 0")
    return result(_draw(source, "binomial", size, n, p), size)


@method(Generator)
def geometric(source: HostObject, p: Any, size: Any = None) -> Tracer:
    p = parameter(p)
    require((p > 0) & (p <= 1), "p <= 0, p > 1 or p contains NaNs")
    return result(_draw(source, "geometric", size, p), size)


@method(Generator)
def pareto(source: HostObject, a: Any, size: Any = None) -> Tracer:
    return result(_draw(source, "pareto", size, _positive(a, "a")), size)


@method(Generator)
def power(source: HostObject, a: Any, size: Any = None) -> Tracer:
    return result(_draw(source, "power", size, _positive(a, "a")), size)


@method(Generator)
def weibull(source: HostObject, a: Any, size: Any = None) -> Tracer:
    return result(_draw(source, "weibull", size, _not_negative(a, "a")), size)


@method(Generator)
def rayleigh(source: HostObject, scale: Any = 1.0, size: Any = None) -> Tracer:
    scale = _not_negative(scale, "scale")
    return result(
        scale * (2 * _draw(source, "standard_exponential", size, also=(scale,))).apply("sqrt"), size
    )


@method(Generator)
def vonmises(source: HostObject, mu: Any, kappa: Any, size: Any = None) -> Tracer:
    return result(_draw(source, "vonmises", size, parameter(mu), _not_negative(kappa, "kappa")), size)


@method(Generator)
def wald(source: HostObject, mean: Any, scale: Any, size: Any = None) -> Tracer:
    return result(_draw(source, "wald", size, _positive(mean, "mean"), _positive(scale, "scale")), size)


@method(Generator)
def f(source: HostObject, dfnum: Any, dfden: Any, size: Any = None) -> Tracer:
    return result(_draw(source, "f", size, _positive(dfnum, "dfnum"), _positive(dfden, "dfden")), size)
