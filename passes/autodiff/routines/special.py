"""Derivatives of SciPy's special functions, by the recurrences and integrals that define them (DLMF)."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.routines import ROUTINES, ufuncs
from tenfold.passes.autodiff.routines.table import Found, RoutineCall, Tangent, total

_ROOT_OF_PI, _ROOT_OF_TAU = math.sqrt(math.pi), math.sqrt(math.tau)


def _call(name: str, *operands: Any) -> Value:
    """In the precision of the last, which is a value."""
    like = operands[-1]
    letters = like.dtype.char
    values = [like.like(x) for x in operands]
    return like.builder.library(f"{ufuncs.PREFIX}{name}.{letters * len(values)}.{letters}", *values)[0]


def _exp(x: Value) -> Value:
    return x.apply("exp")


def _log(x: Value) -> Value:
    return x.apply("log")


def _over(f: Value, x: Value, limit: float) -> Value:
    """`f / x`, which tends to `limit` at 0."""
    return x.equal(0).select(limit, f / x.equal(0).select(1, x))


def _neighbours(name: str, sign: int, factor: float = 0.5) -> Callable[..., Value]:
    """A Bessel function's derivative, from the orders below and above."""
    return lambda y, v, x: (_call(name, v - 1, x) + _call(name, v + 1, x) * sign) * factor


def _gamma_density(y: Value, a: Value, x: Value) -> Value:
    return _exp(_call("xlogy", a - 1, x) - x - a.apply("gammaln"))


def _student_density(y: Value, df: Value, t: Value) -> Value:
    return _exp(-(df + 1) / 2 * (t * t / df).apply("log1p") - _call("betaln", 0.5, df / 2)) / df.apply("sqrt")


def _digammas(a: Value, b: Value) -> Value:
    return a.apply("digamma") - (a + b).apply("digamma")


# For each operand, what takes the result and the operands, and gives the partial derivative. None if it has
# none.
_PARTIALS: dict[str, Sequence[Callable[..., Value] | None]] = {
    "j0": [lambda y, x: -_call("j1", x)],
    "j1": [lambda y, x: _call("j0", x) - _over(y, x, 0.5)],
    "y0": [lambda y, x: -_call("y1", x)],
    "y1": [lambda y, x: _call("y0", x) - y / x],
    "i0": [lambda y, x: _call("i1", x)],
    "i1": [lambda y, x: _call("i0", x) - _over(y, x, 0.5)],
    "i0e": [lambda y, x: _call("i1e", x) - x.apply("sign") * y],
    "i1e": [lambda y, x: _call("i0e", x) - x.apply("sign") * y - _over(y, x, 0.5)],
    "k0": [lambda y, x: -_call("k1", x)],
    "k1": [lambda y, x: -_call("k0", x) - y / x],
    "k0e": [lambda y, x: y - _call("k1e", x)],
    "k1e": [lambda y, x: y - _call("k0e", x) - y / x],
    "jv": [None, _neighbours("jv", -1)],
    "yv": [None, _neighbours("yv", -1)],
    "iv": [None, _neighbours("iv", 1)],
    "kv": [None, _neighbours("kv", 1, -0.5)],
    "ive": [None, lambda y, v, x: _neighbours("ive", 1)(y, v, x) - x.apply("sign") * y],
    "kve": [None, lambda y, v, x: _neighbours("kve", 1, -0.5)(y, v, x) + y],
    "erfcx": [lambda y, x: 2 * x * y - 2 / _ROOT_OF_PI],
    "erfi": [lambda y, x: 2 / _ROOT_OF_PI * _exp(x * x)],
    "erfcinv": [lambda y, x: -_ROOT_OF_PI / 2 * _exp(y * y)],
    "dawsn": [lambda y, x: 1 - 2 * x * y],
    "ndtri": [lambda y, p: _ROOT_OF_TAU * _exp(y * y / 2)],
    "log_ndtr": [lambda y, x: _exp(-x * x / 2 - y) / _ROOT_OF_TAU],
    "log_expit": [lambda y, x: 1 / (1 + _exp(x))],
    "expi": [lambda y, x: _exp(x) / x],
    "exp1": [lambda y, x: -_exp(-x) / x],
    "exp10": [lambda y, x: y * math.log(10)],
    "exp2": [lambda y, x: y * math.log(2)],
    "expm1": [lambda y, x: y + 1],
    "log1p": [lambda y, x: 1 / (1 + x)],
    "cbrt": [lambda y, x: 1 / (3 * y * y)],
    "rgamma": [lambda y, x: -y * x.apply("digamma")],
    "loggamma": [lambda y, x: x.apply("digamma")],
    "entr": [lambda y, x: -_log(x) - 1],
    "rel_entr": [lambda r, x, y: _log(x / y) + 1, lambda r, x, y: -x / y],
    "kl_div": [lambda r, x, y: _log(x / y), lambda r, x, y: 1 - x / y],
    "xlog1py": [lambda r, x, y: y.apply("log1p"), lambda r, x, y: x.equal(0).select(0, x / (1 + y))],
    "xlogy": [lambda r, x, y: _log(y), lambda r, x, y: x.equal(0).select(0, x / y)],
    "betaln": [lambda y, a, b: _digammas(a, b), lambda y, a, b: _digammas(b, a)],
    "beta": [lambda y, a, b: y * _digammas(a, b), lambda y, a, b: y * _digammas(b, a)],
    "gammainc": [None, _gamma_density],
    "gammaincc": [None, lambda y, a, x: -_gamma_density(y, a, x)],
    "gammaincinv": [None, lambda y, a, p: 1 / _gamma_density(p, a, y)],
    "betainc": [
        *(None, None),
        lambda y, a, b, x: _exp(
            _call("xlogy", a - 1, x) + _call("xlog1py", b - 1, -x) - _call("betaln", a, b)
        ),
    ],
    "stdtr": [None, _student_density],
    "ellipk": [lambda y, m: (_call("ellipe", m) / (1 - m) - y) / (2 * m)],
    "ellipe": [lambda y, m: (y - _call("ellipk", m)) / (2 * m)],
    "boxcox": [lambda y, x, power: x.apply("power", power - 1), None],
    "huber": [
        lambda y, d, r: (abs(r) - d).apply("maximum", 0),
        lambda y, d, r: r.apply("minimum", d).apply("maximum", -d),
    ],
}


def rule_for(routine: str, active: Sequence[int]) -> Callable[..., Found] | None:
    """None unless it is a ufunc of real numbers whose derivatives by these operands are known."""
    loop = ROUTINES[routine]
    if not isinstance(loop, ufuncs.UfuncLoop) or not set(loop.takes + loop.gives) <= set("fd"):
        return None
    partials = _PARTIALS.get(routine.split(".")[1].partition("#")[0])
    return partial(_tangents, partials) if partials and all(partials[n] for n in active) else None


def _tangents(partials: Sequence[Any], call: RoutineCall, *tangents: Tangent) -> Found:
    (result,) = call.results
    terms = (t * partials[n](result, *call.operands) for n, t in enumerate(tangents) if t is not None)
    return [total(*terms).broadcast(result.shape)]
