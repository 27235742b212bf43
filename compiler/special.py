"""Special functions, with the dtypes and edge cases of `scipy.special`."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import StopGradientOp, Value
from tenfold.dialects.ten.primitive import broadcast_shapes
from tenfold.frontend import views
from tenfold.frontend.eager import eagerly
from tenfold.frontend.promotion import as_operand, convert, is_weak, python_type_of, result_type
from tenfold.frontend.registry import interceptable, unsupported
from tenfold.frontend.tracer import Tracer, asarray, store_result
from tenfold.numpy.conventions import axis_tuple
from tenfold.numpy.reductions import kept_shape
from tenfold.numpy.shapes import squeeze
from tenfold.numpy.typing import ArrayLike, Axes, DTypeLike, Writable

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gamma",
    "gammaln",
    "log_softmax",
    "logit",
    "logsumexp",
    "ndtr",
    "softmax",
    "xlogy",
]

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)

UFUNCS: list[Callable[..., Any]] = []
"""The elementwise functions here."""


def _require_real(name: str, operands: list[Any]) -> None:
    if result_type(*operands).kind == "c":
        raise unsupported(f"scipy.special.{name} of complex numbers")


def _precision(name: str, operands: list[Any]) -> DType:
    """That of the loop which the installed SciPy picks. Its releases differ for narrow dtypes."""
    if all(not is_weak(x) and x.dtype == _SINGLE for x in operands):
        return _SINGLE
    import scipy.special

    given = (python_type_of(x) if is_weak(x) else x.dtype for x in operands)
    return getattr(scipy.special, name).resolve_dtypes((*given, None))[-1]


def _ufunc(formula: Callable[..., Value]) -> Callable[..., Any]:
    """Give a formula on real values the calling convention of a ufunc."""
    name, arity = formula.__name__, formula.__code__.co_argcount

    def function(
        *args: Any, out: Writable | None = None, where: ArrayLike = True, dtype: DTypeLike | None = None
    ) -> Tracer:
        if len(args) not in (arity, arity + (out is None)):
            raise TypeError(f"{name}() takes {arity} operands and an optional output")
        operands = [as_operand(x) for x in args[:arity]]
        _require_real(name, operands)
        precision = _precision(name, operands) if dtype is None else np.dtype(dtype)
        if precision not in (_SINGLE, _DOUBLE):
            raise TypeError(f"{name} has no loop for {precision}")
        result = formula(*(convert(x, precision) for x in operands))
        return store_result(result, args[arity] if len(args) > arity else out, where, like=operands)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = formula.__doc__
    inputs = [x.replace(kind=x.POSITIONAL_ONLY) for x in inspect.signature(formula).parameters.values()]
    _, *options = inspect.signature(function).parameters.values()
    vars(function)["__signature__"] = inspect.Signature([*inputs, *options])
    UFUNCS.append(interceptable(eagerly(function)))
    return UFUNCS[-1]


@_ufunc
def erf(x: Value) -> Value:
    """The error function."""
    return x.apply("erf")


@_ufunc
def erfc(x: Value) -> Value:
    """`1 - erf(x)`, accurate also where that is tiny."""
    return x.apply("erfc")


@_ufunc
def erfinv(x: Value) -> Value:
    """The inverse of `erf`."""
    return x.apply("erfinv")


@_ufunc
def gamma(x: Value) -> Value:
    """The gamma function, which is `(x - 1)!` at the integers."""
    return x.apply("gamma")


@_ufunc
def gammaln(x: Value) -> Value:
    """`log(abs(gamma(x)))`, without overflow."""
    return x.apply("gammaln")


@_ufunc
def digamma(x: Value) -> Value:
    """The derivative of `gammaln`."""
    return x.apply("digamma")


@_ufunc
def ndtr(x: Value) -> Value:
    """The distribution function of the standard normal."""
    # In the lower tail `erfc` magnifies the rounding of its argument, so singles go through doubles.
    return (0.5 * (x.cast(_DOUBLE) * -math.sqrt(0.5)).apply("erfc")).cast(x.dtype)


@_ufunc
def expit(x: Value) -> Value:
    """The logistic sigmoid."""
    return 1 / (1 + (-x).apply("exp"))


@_ufunc
def logit(p: Value) -> Value:
    """The inverse of `expit`."""
    # Near 1/2 the odds are near 1, where a logarithm of them loses its digits. There `2p - 1` is exact.
    central = 2 * (2 * p - 1).apply("arctanh")
    return (abs(p - 0.5) < 0.25).select(central, (p / (1 - p)).apply("log"))


@_ufunc
def xlogy(x: Value, y: Value) -> Value:
    """`x * log(y)`, but 0 where `x` is 0 and `y` is not NaN."""
    logarithm = y.apply("log")
    return (x.equal(0) & y.equal(y)).select(0, x * logarithm).apply("surrogate", x.apply("scale", logarithm))


def _real_operands(name: str, *given: Any) -> list[Tracer]:
    operands = [as_operand(x) for x in given]
    _require_real(name, operands)
    arrays = [asarray(x, result_type(*operands, 1.0)) for x in operands]
    shape = broadcast_shapes((1,), *(x.shape for x in arrays))
    return [views.broadcast_to(x, shape) for x in arrays]


@interceptable
@eagerly
def logsumexp(
    a: ArrayLike,
    axis: Axes | None = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """`log(sum(b * exp(a)))`, without overflow."""
    operands = _real_operands("logsumexp", a, 1 if b is None else b)
    given, weight = (x.read() for x in operands)
    axes = axis_tuple(axis, given.ndim)
    kept = kept_shape(given.shape, axes)

    exponents = given if b is None else weight.equal(0).select(-math.inf, given)
    peak = exponents.reduce("maximum", axes).reshape(kept)
    # The largest terms are exactly their weights. Summed apart, they leave the others to `log1p`.
    is_peak = exponents.equal(peak)
    leading = is_peak.select(weight, 0).reduce("add", axes).reshape(kept)
    rest = is_peak.select(0, weight * (exponents - peak).apply("exp")).reduce("add", axes).reshape(kept)
    ratio, sign = rest / leading, (leading + rest).apply("sign")
    careful = ratio.apply("log1p") + abs(leading).apply("log")
    result = ((ratio > -0.5) & (ratio < math.inf)).select(careful, abs(leading + rest).apply("log")) + peak

    # That form hides how the sum depends on tied peaks, so the derivatives are the plain formula's.
    (shift,) = peak.builder.emit(StopGradientOp, [peak.apply("isfinite").select(peak, 0)])
    total = weight.apply("scale", (given - shift).apply("exp")).reduce("add", axes).reshape(kept)
    result = result.apply("surrogate", abs(total).apply("log") + shift)

    def shaped(value: Value) -> Tracer:
        array = Tracer.fresh(value, operands)
        return array if keepdims else squeeze(array, axes)[()]

    if return_sign:
        sign = peak.equal(-math.inf).select(0 if exponents.size else -1, sign)
        return shaped(result), shaped(sign)
    return shaped(result if b is None else (sign < 0).select(math.nan, result))


@eagerly
def softmax(x: ArrayLike, axis: Axes | None = None) -> Any:
    """`exp(x) / sum(exp(x))`, without overflow."""
    x = asarray(x)
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@eagerly
def log_softmax(x: ArrayLike, axis: Axes | None = None) -> Any:
    """The logarithm of `softmax`, without underflow."""
    x = asarray(x)
    peak = x.max(axis, keepdims=True)
    shifted = x - np.where(np.isfinite(peak), peak, np.zeros_like(peak))
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
