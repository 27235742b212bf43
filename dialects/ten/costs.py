"""Rough costs of the elementwise primitives, for deciding what to recompute, vectorise and thread."""

from tenfold.dialects.dtypes import DType

_MODERATE = frozenset({
    "divide", "sqrt", "reciprocal", "ldexp", "nextafter", "spacing", "mantissa", "exponent", "multiply_high",
    "round_wide", "round_ratio",
})  # fmt: skip
_DEAR = frozenset({
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "logaddexp", "logaddexp2", "power", "cbrt",
    "hypot", "erf", "erfc", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh",
    "tanh", "arcsinh", "arccosh", "arctanh", "floor_divide", "remainder", "fmod", "gcd", "lcm",
    "erfinv", "gamma", "gammaln", "digamma", "divide_wide", "power_modulo",
})  # fmt: skip


def cost(function: str, dtype: DType) -> int:
    """In additions, for operands of `dtype`."""
    real = 30 if function in _DEAR else 6 if function in _MODERATE else 1
    return 4 * real if dtype.kind == "c" else real
