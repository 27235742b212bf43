"""Affine forms: a constant plus multiples of atoms, as in `2 * i + j - 1`.

An atom is whatever the form cannot see into. It need only be hashable and have bounds, so each client chooses
its own: a loop's variable, a quotient, or a value of the traced program. With monomials, it is a polynomial.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic, Protocol, Self, TypeVar

from tenfold.dialects.affine.intervals import Interval
from tenfold.dialects.affine.sizes import Size, greatest, highest, lowest


class HasBounds(Protocol):
    @property
    def low(self) -> int: ...

    @property
    def high(self) -> int: ...


AtomT = TypeVar("AtomT", bound=HasBounds)


class AffineForm(Generic[AtomT]):
    """`constant + sum(coefficient * atom)`. No coefficient is zero, so equal sums compare equal.

    The numbers may be symbolic sizes, and so then may the bounds.

    It is immutable. A compilation makes a great many, so the operators build their terms directly.
    """

    terms: dict[AtomT, int]
    constant: int
    # Computed on demand. Before Python 3.12, `cached_property` would take a lock for each.
    _hash: int | None = None
    _interval: Interval | None = None

    def __new__(cls, terms: Iterable[tuple[AtomT, int]] = (), constant: int = 0) -> Self:
        total: dict[AtomT, int] = {}
        for atom, coefficient in terms:
            total[atom] = total.get(atom, 0) + coefficient
        return cls._from_sums(total, constant)

    @classmethod
    def _from_sums(cls, terms: dict[AtomT, int], constant: int) -> Self:
        """It keeps the dictionary, unless that has a zero in it."""
        form = object.__new__(cls)
        form.terms = {atom: c for atom, c in terms.items() if c} if 0 in terms.values() else terms
        form.constant = constant
        return form

    @classmethod
    def of(cls, number: int) -> Self:
        return cls._from_sums({}, number)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.terms == other.terms and self.constant == other.constant

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((frozenset(self.terms.items()), self.constant))
        return self._hash

    def __add__(self, other: Self | int) -> Self:
        return self._plus(other, 1)

    def __sub__(self, other: Self | int) -> Self:
        return self._plus(other, -1)

    def __mul__(self, factor: int) -> Self:
        if factor == 1:
            return self
        return self._from_sums({atom: c * factor for atom, c in self.terms.items()}, self.constant * factor)

    def _plus(self, other: Self | int, sign: int) -> Self:
        if not isinstance(other, AffineForm):
            return (
                self._from_sums(self.terms, self.constant + sign * other)
                if type(other) is Size or other
                else self
            )
        total = self.terms.copy()
        for atom, coefficient in other.terms.items():
            total[atom] = total.get(atom, 0) + sign * coefficient
        return self._from_sums(total, self.constant + sign * other.constant)

    def coefficient(self, atom: AtomT) -> int:
        return self.terms.get(atom, 0)

    @property
    def interval(self) -> Interval:
        """It holds every value, and is the least that does if the atoms are independent."""
        if self._interval is None:
            low = high = self.constant
            for atom, c in self.terms.items():
                if type(c) is Size:
                    up = greatest(0, c)
                    low += up * atom.low + (c - up) * atom.high
                    high += up * atom.high + (c - up) * atom.low
                else:
                    low += c * (atom.low if c > 0 else atom.high)
                    high += c * (atom.high if c > 0 else atom.low)
            self._interval = Interval(low, high)
        return self._interval

    @property
    def low(self) -> int:
        return self.interval.low

    @property
    def high(self) -> int:
        return self.interval.high

    @property
    def bounds(self) -> Interval:
        """The interval in plain numbers, whatever the sizes are."""
        low, high = interval = self.interval
        return Interval(lowest(low), highest(high)) if type(low) is Size or type(high) is Size else interval

    def excess(self, other: Self) -> Interval:
        """Where `self - other` lies. Shared atoms cancel, which is what a form knows beyond its interval."""
        return (self - other).bounds
