"""How Triton spells types, numbers and the operations that the hardware has."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tenfold.codegen.elements import is_narrow_float
from tenfold.dialects.dtypes import BOOL, DType, kind


class Term(NamedTuple):
    """A real Triton value: a variable, or the literal `number`."""

    text: str
    axes: frozenset[int] = frozenset()
    """The axes of the tile that it is known to span. It may span others too."""
    number: Any = None


_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_BITWISE = {
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "left_shift": "<<",
    "right_shift": ">>",
}
_COMPARISONS = {
    "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=",
}  # fmt: skip
_ON_BOOLS = {"add": "|", "maximum": "|", "fmax": "|", "multiply": "&", "minimum": "&", "fmin": "&"}
_FUNCTIONS = {
    "absolute": "tl.abs", "ceil": "tl.ceil", "floor": "tl.floor", "fma": "tl.fma", "sqrt": "tl.sqrt",
    "maximum": "tl.maximum", "fmax": "tl.maximum", "minimum": "tl.minimum", "fmin": "tl.minimum",
    "copysign": "libdevice.copysign", "rint": "libdevice.rint", "trunc": "libdevice.trunc",
}  # fmt: skip
_EXACTLY_ROUNDED_FLOAT32 = {"divide": "tl.div_rn", "sqrt": "tl.sqrt_rn"}

_LIBDEVICE = {
    name: name.replace("arc", "a")
    for name in (
        *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot", "erf", "fmod"),
        *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
        *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    )
} | {"general_power": "pow"}
# NVIDIA allows these 4 ulp from the rounded result, which is more than 4 from the true one. So is erfc.
_TOO_ROUGH_IN_FLOAT32 = frozenset({"tan", "arccosh", "general_power"})


def libdevice_function(name: str, dtype: DType) -> str | None:
    """NVIDIA's own routine, where it is accurate enough. Unlike a recipe, it can branch in each thread."""
    usable = dtype == np.float64 or (dtype == np.float32 and name not in _TOO_ROUGH_IN_FLOAT32)
    return f"libdevice.{_LIBDEVICE[name]}" if usable and name in _LIBDEVICE else None


def type_name(dtype: DType) -> str:
    return "tl.int1" if dtype == BOOL else f"tl.{dtype.name}"


def literal(number: np.generic) -> Term:
    dtype = number.dtype
    if is_narrow_float(dtype):
        text = f"{literal(np.float32(number)).text}.to({type_name(dtype)})"
    elif kind(dtype) == "f" and number == 0 and np.signbit(number.item()):
        # Triton 3.6 turns every literal zero into +0.
        text = f"{literal(number.view(f'i{dtype.itemsize}')).text}.to({type_name(dtype)}, bitcast=True)"
    else:
        text = f"tl.full((), {_digits(number)}, {type_name(dtype)})"
    return Term(text, number=number)


def _digits(number: Any) -> str:
    if number.dtype.kind != "f":
        return str(int(number))
    if not np.isfinite(number):
        return f'float("{float(number)}")'
    shortest = float(str(number))
    return repr(shortest if number.dtype.type(shortest) == number else float(number))


def _survives_untyped(number: Any, is_arithmetic: bool) -> bool:
    """Arithmetic gives a bare number the other operand's type. All else first makes it 32 bits wide."""
    if number is None or number.dtype.itemsize < 4:
        return False
    if number.dtype.kind != "f":
        return -(2**31) < int(number) < 2**31
    if number == 0 or not math.isfinite(number):
        return not (number == 0 and np.signbit(number))
    return 2.0**-126 <= abs(float(number)) < 2.0**127 and (is_arithmetic or np.float32(number) == number)


def _pair(first: Term, second: Term, is_arithmetic: bool = False) -> tuple[str, str]:
    """Two operands of one type, with a literal left bare where that changes nothing."""
    if _survives_untyped(second.number, is_arithmetic):
        return first.text, _digits(second.number)
    if _survives_untyped(first.number, is_arithmetic):
        return _digits(first.number), second.text
    return first.text, second.text


def select(condition: Term, chosen: Term, otherwise: Term) -> str:
    return f"tl.where({condition.text}, {', '.join(_pair(chosen, otherwise))})"


def operate(name: str, dtype: DType, operands: Sequence[Term], approximate: bool) -> str:
    """The instruction `name` on operands of the real `dtype`."""
    texts = [operand.text for operand in operands]
    if dtype == BOOL and name in _ON_BOOLS:
        return f" {_ON_BOOLS[name]} ".join(texts)
    if dtype == BOOL and name in _COMPARISONS:
        return f" {_COMPARISONS[name]} ".join(f"{text}.to(tl.int8)" for text in texts)
    if dtype == np.float32 and name in _EXACTLY_ROUNDED_FLOAT32 and not approximate:
        return f"{_EXACTLY_ROUNDED_FLOAT32[name]}({', '.join(texts)})"
    if symbol := (_ARITHMETIC | _BITWISE | _COMPARISONS).get(name):
        symbol = "//" if symbol == "/" and dtype.kind == "u" else symbol
        return f" {symbol} ".join(_pair(operands[0], operands[1], name in _ARITHMETIC))
    match name:
        case "negative":
            return f"-{texts[0]}"
        case "invert" if dtype.kind == "u":
            return f"{texts[0]} ^ {literal(~dtype.type(0)).text}"
        case "invert":
            return f"~{texts[0]}"
        case "maximum_or_nan" | "minimum_or_nan":
            return f"tl.{name.removesuffix('_or_nan')}({', '.join(texts)}, tl.PropagateNan.ALL)"
        case "bitwise_count":
            widened = f"{texts[0]}.to(tl.uint{8 * dtype.itemsize}).to(tl.int{max(32, 8 * dtype.itemsize)})"
            return f"libdevice.popc({widened}).to({type_name(dtype)})"
    return f"{_FUNCTIONS[name]}({', '.join(texts)})"
