"""The alternatives of a choice, and the values of the program that hold them.

A number's type and its contents are kept apart. After `best = 0.0; if x[i] > best: best = x[i]`, `best` is a
Python float or a float32, but one float32 holds either exactly. Code that treats both alike then reads that
one value and never the tag, and is the code that it would be without a choice.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tenfold.dialects.dtypes import BOOL, INDEX, NAMES, DType, kind
from tenfold.dialects.ten import Value
from tenfold.frontend.integers.tracer import Integer, WideInteger
from tenfold.frontend.promotion import convert, is_python_number
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer

PYTHON_NUMBERS = complex, float, int, bool
"""From the widest down."""

LIMBS: DType = np.dtype(object)
"""The carrier of Python ints that keep their intervals, and so may be wider than any dtype."""


@dataclass(frozen=True, eq=False)
class Number:
    """A number of the type `cls`. It has a payload, a literal or both."""

    cls: type
    payload: Scalar | None
    """Holds the number exactly, though perhaps in the dtype of another alternative."""
    literal: Any = None
    """The number itself, if it is the same on every call."""

    @classmethod
    def of(cls, x: Any) -> Number:
        return cls(x.python_type, x) if isinstance(x, Scalar) else cls(type(x), None, x)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.cls)

    def traced(self) -> Any:
        """What stands for the number in the user's code."""
        if self.payload is None:
            return self.literal
        if self.payload.python_type is self.cls:
            return self.payload
        return holding(self.cls, self.payload.read().cast(self.dtype))

    def simplest(self) -> Any:
        """Like `traced`, but the literal unless that would undo the sharing of a payload."""
        is_literal = self.literal is not None and (self.payload is None or self.payload.dtype != self.dtype)
        return self.literal if is_literal else self.traced()

    def is_held_in(self, dtype: DType) -> bool:
        return self.payload is not None and self.payload.dtype == dtype

    def fits(self, dtype: DType) -> bool:
        """Whether a value of `dtype` can hold this Python number exactly."""
        if self.literal is None:
            return self.is_held_in(dtype) or self.cls is bool
        if kind(dtype) not in {complex: "c", float: "f", int: "iuf", bool: "biuf"}[self.cls]:
            return False
        try:
            with np.errstate(all="ignore"):
                return is_same_number(self.cls(np.asarray(self.literal, dtype)[()]), self.literal)
        except OverflowError:
            return False

    def read(self, dtype: DType) -> Value:
        """Its contents, in a dtype that holds them exactly."""
        if self.payload is not None and self.is_held_in(dtype):
            return self.payload.read()
        return convert(self.traced() if self.literal is None else self.literal, dtype)


@dataclass(frozen=True, eq=False)
class Alternative:
    when: Value | None
    """Of a choice's alternatives, exactly one has a true `when`. None stands for true."""
    item: Number | Tracer

    def traced(self) -> Any:
        return self.item.traced() if isinstance(self.item, Number) else self.item


class PayloadSlot(NamedTuple):
    """How all the numbers of one type that meet in a choice are kept."""

    cls: type
    carrier: DType | None
    """The dtype of their payload, which slots with equal carriers share."""
    literal: Any


def dtype_of(cls: type) -> DType:
    return INDEX if cls is int else np.dtype(cls)


def holding(cls: type, value: Value) -> Scalar:
    return (PythonScalar if cls in PYTHON_NUMBERS else Scalar).holding(value)


def is_number(x: Any) -> bool:
    return isinstance(x, Scalar) or is_python_number(x) or (isinstance(x, np.generic) and x.dtype in NAMES)


def is_same_number(a: Any, b: Any) -> bool:
    """Tells -0.0 from 0.0, and takes a NaN for itself."""
    return a == b if type(a) is int else repr(a) == repr(b)


def slots_for(numbers: Iterable[Number]) -> list[PayloadSlot]:
    """One for each type, in an order that depends on the types alone, with as few carriers as will do."""
    by_type: dict[type, list[Number]] = {}
    for number in numbers:
        by_type.setdefault(number.cls, []).append(number)
    strong = sorted((x for x in by_type if x not in PYTHON_NUMBERS), key=lambda x: x.__name__)
    slots = [PayloadSlot(cls, dtype_of(cls), None) for cls in strong]
    for cls in filter(by_type.__contains__, PYTHON_NUMBERS):
        first, *others = alike = by_type[cls]
        is_constant = all(is_same_number(first.literal, x.literal) for x in others)
        literal, own = first.literal if is_constant else None, dtype_of(cls)
        taken = [x.carrier for x in slots if x.carrier is not None and x.carrier != LIMBS]
        hosts = (x for x in taken if all(number.fits(x) for number in alike))
        carrier = own if own in taken and cls is not int else next(hosts, own if literal is None else None)
        if cls is int and carrier is not None and carrier == own:
            may_overflow = any(isinstance(x.payload, WideInteger) for x in alike)
            if may_overflow or (own not in taken and any(map(_has_interval, alike))):
                carrier = LIMBS
        slots.append(PayloadSlot(cls, carrier, literal))
    return slots


def _has_interval(number: Number) -> bool:
    return isinstance(number.payload, Integer) or (number.payload is None and not number.fits(INDEX))


def int_among(alternatives: Sequence[Alternative]) -> Any:
    """What they put into the payload whose carrier is `LIMBS`, or None."""
    return next((x.traced() for x in alternatives if isinstance(x.item, Number) and x.item.cls is int), None)


def contents(
    alternatives: Sequence[Alternative], slots: Sequence[PayloadSlot], carrier: DType
) -> Value | None:
    """What these alternatives put into the payload of that dtype."""
    types = [slot.cls for slot in slots if slot.carrier is not None and slot.carrier == carrier]
    numbers = [(x.when, x.item) for x in alternatives if isinstance(x.item, Number) and x.item.cls in types]
    return first_true([(when, number.read(carrier)) for when, number in numbers]) if numbers else None


def first_true(options: Sequence[tuple[Value | None, Value]]) -> Value:
    """The value whose condition holds. The last one needs no test, and nor do those that equal it."""
    *others, (_, chosen) = options
    default = chosen
    for when, value in reversed(others):
        if value.handle is not default.handle:
            chosen = value if when is None else when.select(value, chosen)
    return chosen


def both(a: Value | None, b: Value | None) -> Value | None:
    return b if a is None else a if b is None else a & b


def any_of(conditions: Sequence[Value | None]) -> Value:
    certain = [x for x in conditions if x is not None]
    if not conditions or len(certain) < len(conditions):
        return current_trace().builder.constant(bool(conditions), BOOL)
    return reduce(operator.or_, certain)
