"""Quasi-affine expressions over loop variables with known ranges. Every view becomes one of these.

They are MLIR's affine expressions: sums of multiples of variables, and of quotients and remainders by
sizes. Since each variable has a range, most divisions go away. With `j` below 4:

    (4 * i + j) floordiv 4   ->   i          (4 * i + j) mod 4   ->   j
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from tenfold.dialects.affine.forms import AffineForm
from tenfold.dialects.affine.sizes import (
    Size,
    common_factor,
    divides,
    greatest,
    has_division,
    hint,
    is_exactly,
    is_from_data,
    is_symbolic,
    least,
    possibly,
    provably,
    text,
)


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
        return greatest(self.numerator.high, 0) // self.divisor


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
            return cls._from_sums({value: 1} if type(value.extent) is Size or value.extent > 1 else {}, 0)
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
        if provably(rest.high, "<", divisor):
            return whole
        if factored := rest._factored(divisor):
            factor, coarse, _ = factored
            return whole + coarse // (divisor // factor)
        match rest._lone_atom():
            case Quotient(numerator, inner):
                return whole + numerator // (inner * divisor)
            case Remainder(numerator, inner) if divides(divisor, inner):
                return whole + numerator // divisor % (inner // divisor)
        return whole + Index([(Quotient(rest, divisor), 1)])

    def __mod__(self, divisor: int) -> Index:
        _, rest = self._divided(divisor)
        if provably(rest.high, "<", divisor):
            return rest
        if factored := rest._factored(divisor):
            factor, coarse, fine = factored
            return coarse % (divisor // factor) * factor + fine
        match rest._lone_atom():
            case Remainder(numerator, inner) if divides(divisor, inner):
                return numerator % divisor
        return Index([(Remainder(rest, divisor), 1)])

    def _divided(self, divisor: int) -> tuple[Index, Index]:
        """With `self == divisor * whole + rest`, where `rest.low` is small and not negative."""
        whole = {atom: c // divisor for atom, c in self.terms.items() if divides(divisor, c)}
        rest = self._from_sums(
            {atom: c for atom, c in self.terms.items() if atom not in whole}, self.constant
        )
        carry = rest.low // divisor
        if is_symbolic(divisor) and provably(rest.low, ">=", 0) and has_division(carry):
            carry = 0
        return self._from_sums(whole, carry), rest - carry * divisor

    def _factored(self, divisor: int) -> tuple[int, Index, Index] | None:
        """A proper factor of `divisor`, with `self == factor * coarse + fine` and `0 <= fine < factor`."""
        for factor in sorted(
            {common_factor(c, divisor) for c in self.terms.values()} - {1}, key=hint, reverse=True
        ):
            coarse, fine = self._divided(factor)
            if provably(fine.high, "<", factor):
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
    def has_sizes(self) -> bool:
        """Whether any of its numbers is symbolic. The variables' extents do not count."""
        inner = (
            x.numerator.has_sizes or is_symbolic(x.divisor) for x in self.terms if not isinstance(x, Var)
        )
        return is_symbolic(self.constant, *self.terms.values()) or any(inner)

    @property
    def is_separable(self) -> bool:
        """Whether it is a sum of functions of one variable each."""
        return all(len(variables_of(atom)) == 1 for atom in self.terms)

    def is_one_to_one(self, extents: Mapping[Var, int] = {}) -> bool:
        """Whether it tells the value of each of its variables. `extents` overrides some of theirs."""
        reach = 0
        for var in sorted(self.variables, key=lambda var: abs(hint(self.coefficient(var)))):
            if not self.is_linear or possibly(abs(self.coefficient(var)), "<=", reach):
                return False
            reach += abs(self.coefficient(var)) * (extents.get(var, var.extent) - 1)
        return True

    def stride(self, var: Var) -> int:
        """The change when `var` steps from 0 to 1 and all others are 0, wherever the divisions wrap.

        It is for costs, and so takes sizes at their hints.
        """

        def change(atom: Atom) -> int:
            if isinstance(atom, Var):
                return atom == var
            step = atom.numerator.stride(var)
            return divmod(abs(step), hint(atom.divisor) or 1)[isinstance(atom, Remainder)] * (
                -1 if step < 0 else 1
            )

        if var not in self.variables or self.is_linear:
            return hint(self.coefficient(var))
        return sum(hint(coefficient) * change(atom) for atom, coefficient in self.terms.items())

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
        if is_exactly(stride := math.prod(shape), 0):
            return (Index(),) * len(shape)
        # The leading digit needs no remainder, but with sizes from data its bounds seldom show that.
        digits, is_leading = [], is_from_data(*shape)
        for size in shape:
            stride //= size
            is_whole = is_leading and not is_exactly(size, 1)
            digits.append(self // stride if is_whole else self // stride % size)
            is_leading &= not is_whole
        return tuple(digits)

    def format(self, name: Callable[[Var], str], symbolic: Callable[[int], str] | None = None) -> str:
        """By default a symbolic size is written in braces."""

        def number(size: int) -> str:
            if type(size) is not Size:
                return str(size)
            return symbolic(size) if symbolic else f"{{{text(size)}}}"

        def signed(size: int) -> tuple[int, int]:
            return (-1, -size) if hint(size) < 0 else (1, size)

        def spelled(atom: Atom) -> str:
            if isinstance(atom, Var):
                return name(atom)
            numerator = atom.numerator.format(name, symbolic)
            numerator = numerator if atom.numerator._lone_atom() else f"({numerator})"
            return (
                f"({numerator} {'floordiv' if isinstance(atom, Quotient) else 'mod'} {number(atom.divisor)})"
            )

        terms = sorted(
            ((c, spelled(atom)) for atom, c in self.terms.items()), key=lambda t: (-abs(hint(t[0])), t[1])
        )
        factors = ((*signed(c), atom) for c, atom in terms)
        parts = [(sign, atom if c == 1 else f"{number(c)} * {atom}") for sign, c, atom in factors]
        if self.constant or not parts:
            sign, constant = signed(self.constant)
            parts.append((sign, number(constant)))
        joined = " ".join(f"{'-' if sign < 0 else '+'} {part}" for sign, part in parts)
        return joined[2:] if joined[0] == "+" else f"-{joined[2:]}"


def fit_within(indices: Sequence[Index], stride: int) -> bool:
    """Whether all their values lie closer together than `stride`, of either sign."""
    width = reduce(greatest, (x.high for x in indices)) - reduce(least, (x.low for x in indices))
    return provably(width, "<", stride) or provably(width, "<", -stride)


def variables_of(atom: Atom) -> frozenset[Var]:
    return frozenset([atom]) if isinstance(atom, Var) else atom.numerator.variables
