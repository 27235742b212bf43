"""Quasi-affine expressions over loop variables with known ranges. Every view becomes one of these.

They are MLIR's affine expressions: sums of multiples of variables, and of quotients and remainders by
constants. Since each variable has a range, most divisions go away. With `j` below 4:

    (4 * i + j) floordiv 4   ->   i          (4 * i + j) mod 4   ->   j
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tenfold.dialects.affine.forms import AffineForm


class Var(NamedTuple):
    """A variable that ranges over `0 .. extent - 1`."""

    id: int
    extent: int

    @property
    def low(self) -> int:
        return 0

    @property
    def high(self) -> int:
        return self.extent - 1


class Quotient(NamedTuple):
    """`numerator // divisor`. The numerator is never negative."""

    numerator: Index
    divisor: int

    @property
    def low(self) -> int:
        return self.numerator.low // self.divisor

    @property
    def high(self) -> int:
        return self.numerator.high // self.divisor


class Remainder(NamedTuple):
    """`numerator % divisor`. The numerator is never negative."""

    numerator: Index
    divisor: int
    # Tuples compare by content, so without this a remainder would equal its quotient.
    is_remainder: bool = True

    @property
    def low(self) -> int:
        return 0

    @property
    def high(self) -> int:
        return self.divisor - 1


Atom: TypeAlias = Var | Quotient | Remainder


class Index(AffineForm[Atom]):
    """Each operation simplifies its result, so that `==` is meaningful."""

    _variables: frozenset[Var] | None = None

    @classmethod
    def of(cls, value: Index | Var | int) -> Index:
        if isinstance(value, Var):
            return cls._from_sums({value: 1} if value.extent > 1 else {}, 0)
        return value if isinstance(value, Index) else cls._from_sums({}, value)

    @classmethod
    def dot(cls, indices: Iterable[Index], strides: Iterable[int], constant: int = 0) -> Index:
        total: dict[Atom, int] = {}
        for index, stride in zip(indices, strides, strict=True):
            for atom, coefficient in index.terms.items():
                total[atom] = total.get(atom, 0) + coefficient * stride
            constant += index.constant * stride
        return cls._from_sums(total, constant)._recombined()

    def __repr__(self) -> str:
        return self.format(lambda var: f"v{var.id}")

    def __floordiv__(self, divisor: int) -> Index:
        if divisor == 1:
            return self
        whole, rest = self._divided(divisor)
        if rest.high < divisor:
            return whole
        if factored := rest._factored(divisor):
            factor, coarse, _ = factored
            return whole + coarse // (divisor // factor)
        match rest._lone_atom():
            case Quotient(numerator, inner):
                return whole + numerator // (inner * divisor)
            case Remainder(numerator, inner) if inner % divisor == 0:
                return whole + numerator // divisor % (inner // divisor)
        return whole + Index([(Quotient(rest, divisor), 1)])

    def __mod__(self, divisor: int) -> Index:
        _, rest = self._divided(divisor)
        if rest.high < divisor:
            return rest
        if factored := rest._factored(divisor):
            factor, coarse, fine = factored
            return coarse % (divisor // factor) * factor + fine
        match rest._lone_atom():
            case Remainder(numerator, inner) if inner % divisor == 0:
                return numerator % divisor
        return Index([(Remainder(rest, divisor), 1)])

    def _divided(self, divisor: int) -> tuple[Index, Index]:
        """`whole` and `rest` with `self == divisor * whole + rest` and `0 <= rest.low < divisor`."""
        rest = self._from_sums({atom: c for atom, c in self.terms.items() if c % divisor}, self.constant)
        carry = rest.low // divisor
        whole = {atom: c // divisor for atom, c in self.terms.items() if not c % divisor}
        return self._from_sums(whole, carry), rest - carry * divisor

    def _factored(self, divisor: int) -> tuple[int, Index, Index] | None:
        """A proper factor of `divisor`, with `self == factor * coarse + fine` and `0 <= fine < factor`."""
        for factor in sorted({math.gcd(c, divisor) for c in self.terms.values()} - {1}, reverse=True):
            coarse, fine = self._divided(factor)
            if fine.high < factor:
                return factor, coarse, fine
        return None

    def _lone_atom(self) -> Atom | None:
        return next(iter(self.terms)) if not self.constant and list(self.terms.values()) == [1] else None

    def _recombined(self) -> Index:
        """Put `n * (x // n) + x % n` together again, as a reshape and its inverse leave it."""
        for atom, coefficient in self.terms.items():
            if isinstance(atom, Remainder):
                upper = atom.numerator // atom.divisor * (atom.divisor * coefficient)
                digits = [item for item in upper.terms.items() if not isinstance(item[0], Var)]
                if digits and all(item in self.terms.items() for item in digits):
                    return (
                        self - upper - Index([(atom, coefficient)]) + atom.numerator * coefficient
                    )._recombined()
        return self

    @property
    def variables(self) -> frozenset[Var]:
        if self._variables is None:
            self._variables = frozenset().union(*map(variables_of, self.terms))
        return self._variables

    @property
    def is_linear(self) -> bool:
        return all(isinstance(atom, Var) for atom in self.terms)

    @property
    def is_separable(self) -> bool:
        """Whether it is a sum of functions of one variable each."""
        return all(len(variables_of(atom)) == 1 for atom in self.terms)

    def is_one_to_one(self, extents: Mapping[Var, int] = {}) -> bool:
        """Whether it tells the value of each of its variables. `extents` overrides some of theirs."""
        reach = 0
        for var in sorted(self.variables, key=lambda var: abs(self.coefficient(var))):
            if not self.is_linear or abs(self.coefficient(var)) <= reach:
                return False
            reach += abs(self.coefficient(var)) * (extents.get(var, var.extent) - 1)
        return True

    def stride(self, var: Var) -> int:
        """The change when `var` steps from 0 to 1 and all others are 0, wherever the divisions wrap."""

        def change(atom: Atom) -> int:
            if isinstance(atom, Var):
                return atom == var
            step = atom.numerator.stride(var)
            return divmod(abs(step), atom.divisor)[isinstance(atom, Remainder)] * (-1 if step < 0 else 1)

        if var not in self.variables or self.is_linear:
            return self.coefficient(var)
        return sum(coefficient * change(atom) for atom, coefficient in self.terms.items())

    def divisions(self) -> Iterator[Quotient | Remainder]:
        for atom in self.terms:
            if not isinstance(atom, Var):
                yield atom
                yield from atom.numerator.divisions()

    def partition(self, belongs: Callable[[Var], bool]) -> tuple[Index, Index]:
        """The terms whose variables all belong, and the remainder with the constant."""
        inside: dict[Atom, int] = {}
        outside: dict[Atom, int] = {}
        for atom, coefficient in self.terms.items():
            is_inside = belongs(atom) if isinstance(atom, Var) else all(map(belongs, variables_of(atom)))
            (inside if is_inside else outside)[atom] = coefficient
        return self._from_sums(inside, 0), self._from_sums(outside, self.constant)

    def substitute(self, replacements: Mapping[Var, Index]) -> Index:
        if self.variables.isdisjoint(replacements):
            return self

        def replaced(atom: Atom) -> Index:
            if isinstance(atom, Var):
                return replacements[atom] if atom in replacements else Index.of(atom)
            numerator = atom.numerator.substitute(replacements)
            return numerator // atom.divisor if isinstance(atom, Quotient) else numerator % atom.divisor

        return Index.dot(map(replaced, self.terms), self.terms.values(), self.constant)

    def evaluate(self, value_of: Callable[[Var], int]) -> int:
        def value(atom: Atom) -> int:
            if isinstance(atom, Var):
                return value_of(atom)
            return divmod(atom.numerator.evaluate(value_of), atom.divisor)[isinstance(atom, Remainder)]

        return self.constant + sum(c * value(atom) for atom, c in self.terms.items())

    def digits(self, shape: Sequence[int]) -> tuple[Index, ...]:
        """The position in `shape` whose C-order offset this is."""
        digits, stride = [], math.prod(shape)
        for size in shape:
            stride //= size
            digits.append(self // stride % size)
        return tuple(digits)

    def format(self, name: Callable[[Var], str]) -> str:
        def spelled(atom: Atom) -> str:
            if isinstance(atom, Var):
                return name(atom)
            numerator = atom.numerator.format(name)
            numerator = numerator if atom.numerator._lone_atom() else f"({numerator})"
            return f"({numerator} {'floordiv' if isinstance(atom, Quotient) else 'mod'} {atom.divisor})"

        terms = sorted(
            ((c, spelled(atom)) for atom, c in self.terms.items()), key=lambda t: (-abs(t[0]), t[1])
        )
        parts = [(c, text if abs(c) == 1 else f"{abs(c)} * {text}") for c, text in terms]
        if self.constant or not parts:
            parts.append((self.constant, str(abs(self.constant))))
        text = " ".join(f"{'-' if sign < 0 else '+'} {part}" for sign, part in parts)
        return text[2:] if text[0] == "+" else f"-{text[2:]}"


def variables_of(atom: Atom) -> frozenset[Var]:
    return frozenset([atom]) if isinstance(atom, Var) else atom.numerator.variables
