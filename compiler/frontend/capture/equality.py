"""A stricter equality for guards. `1 == True`, `0.0 == -0.0` and `range(0, 5, 2) == range(0, 6, 2)`."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from tenfold.frontend.kinds import Immutable


def is_exact(value: object) -> bool:
    """Whether no equal object of the same type can be told from it."""
    return type(value) in (bool, int, str, bytes, Fraction) or isinstance(value, np.dtype | Immutable)


def is_alike(this: Any, that: Any) -> bool:
    """Whether nothing but `is` can tell these immutable objects apart."""
    if this is that or type(this) is not type(that):
        return this is that
    if isinstance(this, tuple | frozenset):
        is_short_cut = all(map(operator.is_, this, that))
        return len(this) == len(that) and (is_short_cut or all(map(is_alike, this, that)))
    if isinstance(this, slice | range):
        return is_alike((this.start, this.stop, this.step), (that.start, that.stop, that.step))
    if is_exact(this):
        return this == that
    if is_dataclass(this) and getattr(this, "__dataclass_params__").eq:  # noqa: B009
        return all(is_alike(getattr(this, x.name), getattr(that, x.name)) for x in fields(this))
    if isinstance(this, np.generic) and this.dtype != that.dtype:
        return False
    # The text shows the sign of a zero, the digits of a `Decimal` and the order of a union.
    return bool(this == that or (this != this and that != that)) and repr(this) == repr(that)


def _ordered(plain: Any) -> type:
    class Ordered(plain):
        def __init__(self, members: Sequence[Any]) -> None:
            self._order = tuple(members)
            if plain is set:
                super().__init__(members)

        def __iter__(self) -> Iterator[Any]:
            return iter(self._order)

        def __repr__(self) -> str:
            text = f"{{{', '.join(map(repr, self._order))}}}"
            return text if plain is set else f"frozenset({text})"

        def __reduce__(self) -> Any:
            return plain, (self._order,)

    return Ordered


ORDERED = {plain: _ordered(plain) for plain in (set, frozenset)}
"""For the copy of a set whose order a plain copy would not keep. It does not change."""
