"""What each elementwise ufunc computes, once its operands have the dtypes of one of its loops."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy._core import umath

from tenfold.dialects.dtypes import BOOL, INDEX, kind
from tenfold.dialects.ten import ELEMENTWISE, Value
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.frontend.trace import current_trace

CLIP: np.ufunc = vars(umath)["clip"]


def _unless(kinds: str, name: str, otherwise: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """The primitive `name`, except for the kinds of dtype on which it is trivial."""
    return lambda x: otherwise(x) if kind(x.dtype) in kinds else x.apply(name)


def _always(answer: bool) -> Callable[[Value], Value]:
    return lambda x: x.builder.full(x.shape, answer, BOOL)


def _on_truth(name: str) -> Callable[..., Value]:
    return lambda x, *others: x.cast(BOOL).apply(name, *(other.cast(BOOL) for other in others))


def _scaled(numerator: float, denominator: float) -> Callable[[Value], Value]:
    def loop(x: Value) -> Value:
        wide = accumulator_dtype(x.dtype)
        return (x.cast(wide) * (wide.type(numerator) / wide.type(denominator))).cast(x.dtype)

    return loop


def _modf(x: Value) -> tuple[Value, Value]:
    whole = x.apply("trunc")
    return x.apply("isinf").select(0, x - whole).apply("copysign", x), whole


def _power(base: Value, exponent: Value) -> Value:
    """NumPy's float32 and float64 loops avoid `pow` for some scalar exponents: `(-inf) ** 0.5` is NaN."""
    if exponent.size != 1 or base.dtype not in (np.float32, np.float64):
        return base.apply("power", exponent)
    base = base.reshape((1,) * (exponent.ndim - base.ndim) + base.shape)
    shortcuts: dict[float, Callable[[], Value]] = {
        2: lambda: base * base,
        0.5: lambda: base.apply("sqrt"),
        -1: lambda: 1 / base,
        1: lambda: base,
    }
    if (constant := current_trace().constant(exponent)) is not None:
        shortcut = shortcuts.get(constant.item())
        return shortcut() if shortcut else base.apply("power", exponent)
    result = base.apply("power", exponent)
    for special, shortcut in shortcuts.items():
        result = exponent.equal(special).select(shortcut(), result)
    return result


_COMPOSED: dict[np.ufunc, Callable[..., Any]] = {
    np.positive: lambda x: x,
    np.square: lambda x: x * x,
    np.fabs: abs,
    np.power: _power,
    np.float_power: lambda x, y: x.apply("power", y),
    np.divmod: lambda x, y: (x // y, x % y),
    np.modf: _modf,
    np.frexp: lambda x: (x.apply("mantissa"), x.apply("exponent")),
    np.ldexp: lambda x, power: x.apply("ldexp", power.cast(INDEX)),
    CLIP: lambda x, low, high: x.apply("maximum", low).apply("minimum", high),
    np.logical_and: _on_truth("bitwise_and"),
    np.logical_or: _on_truth("bitwise_or"),
    np.logical_xor: _on_truth("bitwise_xor"),
    np.logical_not: _on_truth("invert"),
    np.conjugate: _unless("biuf", "conjugate", lambda x: x),
    np.isnan: _unless("biu", "isnan", _always(False)),
    np.isinf: _unless("biu", "isinf", _always(False)),
    np.isfinite: _unless("biu", "isfinite", _always(True)),
    **{ufunc: _unless("biu", ufunc.__name__, lambda x: x) for ufunc in (np.floor, np.ceil, np.trunc)},
    **dict.fromkeys((np.deg2rad, np.radians), _scaled(np.pi, 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), _scaled(180, np.pi)),
}

UFUNCS: tuple[np.ufunc, ...] = tuple(
    dict.fromkeys(
        [*_COMPOSED, *(found for name in ELEMENTWISE if isinstance(found := vars(np).get(name), np.ufunc))]
    )
)


def apply_loop(ufunc: np.ufunc, *operands: Value) -> Any:
    """A value, or a tuple of them if the ufunc has several results."""
    if ufunc in _COMPOSED:
        return _COMPOSED[ufunc](*operands)
    return operands[0].apply(ufunc.__name__, *operands[1:])
