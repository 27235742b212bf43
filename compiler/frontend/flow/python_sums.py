"""Python's `sum`, which since 3.12 keeps the rounding errors of floats and adds them in at the end.

The steps are written on whatever stands for a number, so a loop that carries them may stay rolled.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tenfold.frontend.choices.choice import Choice
from tenfold.frontend.promotion import convert, python_type_of
from tenfold.frontend.registry import resolve
from tenfold.frontend.tracer import PythonScalar, Tracer

COMPENSATED: tuple[type, ...] = (float, complex)[
    : (sys.version_info >= (3, 12)) + (sys.version_info >= (3, 14))
]
"""The types whose `sum` keeps track of its rounding errors. NumPy's subclasses of them are not among them."""

Error: TypeAlias = tuple[Any, Any]
"""Of the real and the imaginary part of a total."""
NO_ERROR: Error = 0.0, 0.0


def add(total: Any, error: Error, item: Any) -> tuple[Any, Error]:
    """A step of Python's `sum`."""
    if not _may_be_compensated(total):
        return total + item, error
    if isinstance(total, Choice):
        return total.map(add, error, item)
    if isinstance(item, Choice):
        return item.map(lambda each: add(total, error, each))
    kind, other = python_type_of(total), python_type_of(item)
    if other in (bool, int) and complex not in COMPENSATED:
        return total + item, error
    if other in (bool, int, float) or (kind is complex and other is np.float64):
        return total + item, (error[0] + _rounding_error(total.real, resolve(float)(item)), error[1])
    if kind is other is complex:
        real, imag = _rounding_error(total.real, item.real), _rounding_error(total.imag, item.imag)
        return total + item, (error[0] + real, error[1] + imag)
    return corrected(total, error) + item, NO_ERROR


def corrected(total: Any, error: Error) -> Any:
    """The result of Python's `sum`."""
    if error is NO_ERROR or not _may_be_compensated(total):
        return total
    if isinstance(total, Choice):
        return total.map(corrected, error)
    real, imag = map(_corrected_part, (total.real, total.imag), error)
    return resolve(complex)(real, imag) if python_type_of(total) is complex else real


def python_sum(items: Sequence[Any], start: Any = 0) -> Any:
    if not any(map(_is_traced, (start, *items))):
        return sum(items, start)
    total, error = start, NO_ERROR
    for item in items:
        total, error = add(total, error, item)
    return corrected(total, error)


def _may_be_compensated(total: Any) -> bool:
    if isinstance(total, Choice):
        return any(getattr(x.item, "cls", None) in COMPENSATED for x in total.alternatives)
    return python_type_of(total) in COMPENSATED


def _rounding_error(a: Any, b: Any) -> Any:
    """Of `a + b`, by Knuth's two-sum."""
    total = a + b
    part = total - a
    return (a - (total - part)) + (b - part)


def _corrected_part(total: Any, error: Any) -> Any:
    if not _is_traced(error):
        return total + error if error and math.isfinite(error) else total
    x, amount = convert(total, float), error.read()
    return PythonScalar.holding((amount.not_equal(0) & amount.apply("isfinite")).select(x + amount, x))


def _is_traced(x: Any) -> bool:
    return isinstance(x, Tracer)
