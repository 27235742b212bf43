"""Symbolic sizes. A size is an int, or a polynomial in named sizes, such as `n * m - 2`.

Arithmetic gives an int wherever the names cancel. What a comparison does depends on who asks, and how:

    n > 4                  While tracing, this is a *guard*: it has the traced call's answer, and the code
                           serves only the sizes with that answer. Later it raises `UndecidedError`, unless it
                           can be proved, so that no pass rests on a hidden assumption. `==` is then false
                           of different polynomials, as it is of different types.
    provably(n, ">", 4)    For legality. It guards nothing, and may say no.
    plausibly(n, ">", 4)   For verifiers: a guard while tracing, and later true unless provably false.
    hint(n) > 4            For costs.

A size *from data* has no value while tracing: an op binds it when the program runs. The tracer then explores
both answers to a question, instead of guarding one.

Guards spare us a decision procedure: what `lowest` cannot prove is asked of the traced call. See Ansel et
al., "PyTorch 2", ASPLOS 2024, section 5.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

LARGEST_SIZE = 2**31 - 1
"""A longer axis stays a constant. The product of two sizes thus fits an i64."""
USUAL_HINT = 256
_REMEMBERED = 4096

_serial_numbers = count()


class UndecidedError(Exception):
    """Code that is for all sizes has asked something that depends on them."""


class Oracle(Protocol):
    """Answers for the traced call, and records what the trace then relies on."""

    def is_nonnegative(self, size: Size) -> bool: ...

    def is_zero(self, size: Size) -> bool: ...

    def value_of(self, size: Size) -> int: ...

    def example(self, size: int) -> int:
        """Its value too, but with no promise that this lasts."""
        ...

    def stretches(self, size: Size, wanted: int) -> bool:
        """Whether a size from data is `wanted`, or 1."""
        ...

    def broadcast(self, a: Size, b: Size) -> int:
        """Of two sizes from data, the one that is not 1, if there is such a one."""
        ...

    def traced(self, size: int) -> Any:
        """A size from data as the user's code sees it."""
        ...

    def shown(self, size: Size) -> str:
        """For a message."""
        ...

    def generically(self) -> AbstractContextManager[None]:
        """Meanwhile a size from data passes for a long one that equals no other. It is for layouts."""
        ...


oracle: ContextVar[Oracle | None] = ContextVar("oracle", default=None)


@contextmanager
def answered_by(asked: Oracle | None) -> Iterator[None]:
    token = oracle.set(asked)
    try:
        yield
    finally:
        oracle.reset(token)


# Atoms. None is ever negative, so a product of them grows with each.


class Symbol:
    """A named size. Guards tighten its bounds while it is being traced."""

    def __init__(
        self,
        name: str,
        low: int = 0,
        high: int = LARGEST_SIZE,
        hint: int = USUAL_HINT,
        *,
        is_from_data: bool = False,
    ) -> None:
        vars(self).update(name=name, low=low, high=high, hint=hint, is_from_data=is_from_data)
        vars(self).update(facts=[], copies=0, _serial_number=next(_serial_numbers))

    name: str
    low: int
    high: int
    hint: int
    is_from_data: bool
    facts: list[int]
    """Polynomials in this and other symbols that are not negative."""
    copies: int
    """How many successors are named after it."""
    _serial_number: int

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        for remembering in _lowest_alone, _lowest_by_elimination, _text:
            remembering.cache_clear()

    def __hash__(self) -> int:
        return self._serial_number

    def __repr__(self) -> str:
        return self.name


class Floor(NamedTuple):
    """`numerator // divisor`. A divisor is zero only where nothing runs, and then counts as one."""

    numerator: int
    divisor: int

    @property
    def name(self) -> str:
        return f"({_operand_text(self.numerator)} floordiv {_operand_text(self.divisor)})"

    @property
    def low(self) -> int:
        return max(lowest(self.numerator), 0) // max(highest(self.divisor), 1)

    @property
    def high(self) -> int:
        return highest(self.numerator) // max(lowest(self.divisor), 1)


class Positive(NamedTuple):
    """`max(operand, 0)`."""

    operand: int

    @property
    def name(self) -> str:
        return f"max({text(self.operand)}, 0)"

    @property
    def low(self) -> int:
        return 0

    @property
    def high(self) -> int:
        return max(highest(self.operand), 0)


SizeAtom: TypeAlias = Symbol | Floor | Positive
Monomial: TypeAlias = tuple[SizeAtom, ...]
Terms: TypeAlias = dict[Monomial, int]

_name = operator.attrgetter("name")

if TYPE_CHECKING:
    # Code that handles shapes is written for ints, and a type checker is told that it has those.
    _Integer = int
else:
    _Integer = object


def _lifted(function: Callable[[Any, Any], Any], plain: Callable[[Any, Any], Any] | None = None) -> Any:
    """A binary method. Beside a number that is no integer, the size must give up its value to `plain`."""

    def method(self: Size, other: Any) -> Any:
        if isinstance(other, Size | int | np.integer | np.bool_):
            return function(self, other if type(other) is Size else int(other))
        is_number = plain is not None and isinstance(other, float | complex | np.number)
        return plain(_as_number(self), other) if plain and is_number else NotImplemented

    return method


def _as_number(size: int) -> Any:
    return asked.traced(size) if is_from_data(size) and (asked := oracle.get()) else int(size)


def _swapped(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: function(b, a)


class Size(_Integer):
    """A polynomial that is not a constant. It is immutable, and equal polynomials have equal terms."""

    __slots__ = ("_hash", "terms")
    terms: Terms
    _hash: int | None

    @staticmethod
    def of(atom: SizeAtom) -> Size:
        return _polynomial({(atom,): 1})

    def __hash__(self) -> int:
        if self._hash is None:
            # -1 and -2 have one hash, and a dictionary's `==` of two sizes would be a question.
            self._hash = hash(frozenset((monomial, 2 * c) for monomial, c in self.terms.items()))
        return self._hash

    def __neg__(self) -> Any:
        return _product(self, -1)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return -self if provably(self, "<=", 0) or self < 0 else self

    def __pow__(self, exponent: Any, modulus: Any = None) -> Any:
        is_product = type(exponent) is int and 0 <= exponent <= 4 and modulus is None
        return math.prod([self] * exponent) if is_product else pow(int(self), exponent, modulus)

    def __bool__(self) -> bool:
        return not _is_zero(self)

    def __index__(self) -> int:
        if (asked := oracle.get()) is None:
            raise UndecidedError(f"the value of {text(self)} is needed")
        return asked.value_of(self)

    def __float__(self) -> float:
        return float(int(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(int(self), dtype)

    def __repr__(self) -> str:
        """While tracing, it may be going into a message, which must hold for each call."""
        return text(self) if (asked := oracle.get()) is None else asked.shown(self)

    def __format__(self, specification: str) -> str:
        return format(int(self), specification) if specification else repr(self)


def _define_operators() -> None:
    arithmetic: dict[str, Callable[[Any, Any], Any]] = {
        "add": _sum,
        "sub": lambda a, b: _sum(a, b, -1),
        "mul": _product,
        "floordiv": _floor_divide,
        "mod": lambda a, b: a - a // b * b,
        "divmod": lambda a, b: (a // b, a % b),
        "truediv": lambda a, b: _as_number(a) / _as_number(b),
    }
    comparisons: dict[str, Callable[[Any, Any], Any]] = {
        "eq": lambda a, b: _is_zero(a - b),
        "ne": lambda a, b: not _is_zero(a - b),
        "ge": lambda a, b: _is_nonnegative(a - b),
        "gt": lambda a, b: _is_nonnegative(a - b - 1),
        "le": lambda a, b: _is_nonnegative(b - a),
        "lt": lambda a, b: _is_nonnegative(b - a - 1),
    }
    for name, function in (arithmetic | comparisons).items():
        plain = getattr(operator, name, divmod)
        setattr(Size, f"__{name}__", _lifted(function, plain))
        if name in arithmetic:
            setattr(Size, f"__r{name}__", _lifted(_swapped(function), _swapped(plain)))


# Arithmetic


def terms_of(size: int) -> Terms:
    return size.terms if type(size) is Size else {(): size} if size else {}


def _polynomial(terms: Terms) -> Any:
    terms = {monomial: c for monomial, c in terms.items() if c}
    if not any(terms):
        return terms.get((), 0)
    size = object.__new__(Size)
    size.terms, size._hash = terms, None
    return size


def _sum(a: int, b: int, sign: int = 1) -> Any:
    total = dict(terms_of(a))
    for monomial, c in terms_of(b).items():
        total[monomial] = total.get(monomial, 0) + sign * c
    return _polynomial(total)


def _product(a: int, b: int) -> Any:
    total: Terms = {}
    for first, c in terms_of(a).items():
        for second, d in terms_of(b).items():
            monomial = tuple(sorted(first + second, key=_name)) if first and second else first + second
            total[monomial] = total.get(monomial, 0) + c * d
    return _polynomial(total)


def _order(monomial: Monomial) -> tuple[int, list[str]]:
    """The graded lexicographic order, under which long division ends."""
    return len(monomial), [atom.name for atom in reversed(monomial)]


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in factors:
        place = next((n for n, atom in enumerate(rest) if hash(atom) == hash(factor) and atom == factor), -1)
        if place < 0:
            return None
        del rest[place]
    return tuple(rest)


def long_division(size: int, divisor: int) -> tuple[int, int]:
    """A quotient and a remainder, which holds the terms that the divisor's leading term does not go into."""
    leading = max(terms_of(divisor), key=_order)
    factor, quotient = terms_of(divisor)[leading], 0
    while True:
        for monomial, c in sorted(terms_of(size).items(), key=lambda term: _order(term[0]), reverse=True):
            if c % factor == 0 and (rest := _without(monomial, leading)) is not None:
                part = _polynomial({rest: c // factor})
                quotient, size = quotient + part, size - part * divisor
                break
        else:
            return quotient, size


def _floor_divide(size: int, divisor: int) -> int:
    if type(divisor) is not Size:
        if divisor < 0:
            return -size // -divisor
        terms = terms_of(size)
        whole = _polynomial({monomial: c // divisor for monomial, c in terms.items()})
        rest = {monomial: c % divisor for monomial, c in terms.items()}
        common = math.gcd(divisor, *(c for monomial, c in rest.items() if monomial))
        numerator = _polynomial({monomial: c // common for monomial, c in rest.items()})
        divisor //= common
        match [monomial for monomial, c in terms_of(numerator).items() if monomial and c == 1]:
            case [(Floor(inner, int() as factor) as atom,)] if not is_symbolic(
                more := numerator - Size.of(atom)
            ):
                return whole + (inner + more * factor) // (factor * divisor)
        return whole + Size.of(Floor(numerator, divisor)) if type(numerator) is Size else whole
    whole, rest_ = long_division(size, divisor)
    if is_exactly(rest_, 0):
        return whole
    if not plausibly(divisor, ">", 0):
        return int(size) // int(divisor)
    for carry in (0, -1):
        inside = rest_ - carry * divisor
        if min(_lowest(x, [divisor - 1]) for x in (inside, divisor - 1 - inside)) >= 0:
            return whole + carry
    if oracle.get() is not None and size < 0:
        return -((divisor - 1 - size) // divisor)
    # Enough divisors are added for the numerator not to be negative.
    added = greatest(0, -size)
    return Size.of(Floor(size + added * divisor, divisor)) - added


def divides(divisor: int, size: int) -> bool:
    """Whatever the sizes are."""
    if type(divisor) is not Size and type(size) is not Size:
        return size % divisor == 0
    return is_exactly(long_division(size, divisor)[1], 0)


def common_factor(size: int, divisor: int) -> int:
    """The greatest common divisor of numbers. For polynomials it may be less."""
    if type(size) is Size and lowest(size) >= 0 and divides(size, divisor):
        return size
    return math.gcd(*terms_of(size).values(), *terms_of(divisor).values())


def greatest(a: int, b: int) -> int:
    """`max`, without a guard."""
    if provably(a, ">=", b):
        return a
    return b if provably(a, "<=", b) else a + Size.of(Positive(b - a))


def least(a: int, b: int) -> int:
    """`min`, without a guard."""
    return a + b - greatest(a, b)


def pieces(extent: int, size: int) -> int:
    """How many of `size` cover `extent`."""
    return (extent + size - 1) // size


def substitute(size: int, value_of: Callable[[Symbol], int], atoms: Mapping[SizeAtom, int] = {}) -> int:
    """Each of the `atoms` is replaced as a whole, and each other symbol by its value."""

    def value(atom: SizeAtom) -> int:
        if atoms and atom in atoms:
            return atoms[atom]
        if isinstance(atom, Symbol):
            return value_of(atom)
        first, *rest = (substitute(operand, value_of, atoms) for operand in atom)
        return first // (rest[0] or 1) if rest else greatest(first, 0)

    if type(size) is not Size:
        return size
    return sum(c * math.prod(map(value, monomial)) for monomial, c in size.terms.items())


def symbols_of(sizes: Iterable[object]) -> list[Symbol]:
    """In order of appearance. It looks into tuples, and passes over anything else."""

    def found(x: object) -> Iterator[Symbol]:
        if isinstance(x, Symbol):
            yield x
        elif isinstance(x, Size | tuple):
            for part in x.terms if isinstance(x, Size) else x:
                yield from found(part)

    return list(dict.fromkeys(symbol for size in sizes for symbol in found(size)))


def is_from_data(*sizes: object) -> bool:
    """Whether any of them holds a symbol that an op binds."""
    return any(symbol.is_from_data for symbol in symbols_of(x for x in sizes if type(x) is Size))


def has_division(size: int) -> bool:
    return any(isinstance(atom, Floor) for monomial in terms_of(size) for atom in monomial)


def as_linear(size: int) -> tuple[Symbol, int, int] | None:
    """The symbol, the factor and the constant, if the size is `factor * symbol + constant`."""
    match [term for term in terms_of(size).items() if term[0]]:
        case [((Symbol() as symbol,), factor)]:
            return symbol, factor, terms_of(size).get((), 0)
    return None


def text(size: int) -> str:
    return _text(size) if type(size) is Size else str(size)


def _operand_text(size: int) -> str:
    is_atom = type(size) is not Size or [(len(x), c) for x, c in size.terms.items()] == [(1, 1)]
    return text(size) if is_atom else f"({text(size)})"


@lru_cache(maxsize=_REMEMBERED)
def _text(size: Size) -> str:
    parts = []
    for monomial, c in sorted(
        size.terms.items(), key=lambda term: (-len(term[0]), term[1] < 0, _order(term[0]))
    ):
        factors = [str(abs(c))] * (abs(c) != 1 or not monomial) + [atom.name for atom in monomial]
        parts.append(f"{'-' if c < 0 else '+'} {' * '.join(factors)}")
    joined = " ".join(parts)
    return joined[2:] if joined[0] == "+" else f"-{joined[2:]}"


# Bounds


def lowest(size: int) -> int:
    """A number that the size is never below."""
    if type(size) is not Size:
        return size
    symbols = symbols_of([size])
    if any(symbol.is_from_data for symbol in symbols):
        return _lowest_by_elimination(size)
    return _lowest(size, [fact for symbol in symbols for fact in symbol.facts])


def highest(size: int) -> int:
    return -lowest(-size)


def _lowest(size: int, facts: list[int]) -> int:
    bound = _lowest_alone(size)
    for fact in facts if bound < 0 and type(size) is Size else ():
        times, rest = long_division(size, fact)
        if _lowest_alone(times) >= 0:
            bound = max(bound, _lowest_alone(rest))
    return bound


@lru_cache(maxsize=_REMEMBERED)
def _lowest_by_elimination(size: Size, patience: int = 4) -> int:
    """Fourier-Motzkin elimination: the facts of a size from data bound it by older sizes."""
    symbols = symbols_of([size])
    bound = _lowest(size, [fact for symbol in symbols for fact in symbol.facts])
    newest = max((x for x in symbols if x.is_from_data), key=hash, default=None)
    if newest is None or not patience:
        return bound
    factor, _ = long_division(size, Size.of(newest))
    for fact in newest.facts if not is_exactly(factor, 0) else ():
        own, _ = long_division(fact, Size.of(newest))
        if is_exactly(own, 0):
            continue
        scale = 1 if type(own) is Size else abs(own)
        times, left = long_division(scale * factor, own)
        if is_exactly(left, 0) and _lowest_alone(times) >= 0:
            rest = scale * size - times * fact
            least = _lowest_by_elimination(rest, patience - 1) if type(rest) is Size else rest
            bound = max(bound, -(-least // scale))
    return bound


@lru_cache(maxsize=_REMEMBERED, typed=True)
def _lowest_alone(size: int, patience: int = 4) -> int:
    """Takes the atoms to be independent, and then tries again with one of them bounded by its operands."""
    if type(size) is not Size:
        return size
    bound = _lowest_of_independent(size)
    atoms = (atom for monomial in size.terms for atom in monomial if not isinstance(atom, Symbol))
    if (atom := max(atoms, key=lambda atom: len(atom.name), default=None)) is None or not patience:
        return bound
    factor, rest = long_division(size, Size.of(atom))
    further = partial(_lowest_alone, patience=patience - 1)
    grows = _lowest_of_independent(factor) >= 0
    if not grows and _lowest_of_independent(-factor) < 0:
        return bound
    if isinstance(atom, Positive):
        active = further(rest + factor * atom.operand)
        return max(bound, active if grows else min(active, further(rest)))
    # numerator - divisor < divisor * atom <= numerator
    multiple = atom.numerator - (atom.divisor - 1) * grows
    if type(atom.divisor) is not Size:
        return max(bound, -(-further(atom.divisor * rest + factor * multiple) // atom.divisor))
    times, left = long_division(factor, atom.divisor)
    if is_exactly(left, 0) and lowest(atom.divisor) > 0:
        return max(bound, further(rest + times * multiple))
    return bound if grows else max(bound, further(rest + factor * atom.numerator))


def _lowest_of_independent(size: int) -> int:
    """With each atom counted from its own lowest value, `n * m - n` is `a * b + a + 2 * b + 2`."""
    if type(size) is not Size:
        return size
    shifted: Terms = {}
    for monomial, c in size.terms.items():
        expanded: list[tuple[Monomial, int]] = [((), c)]
        for atom in monomial:
            low = atom.low
            expanded = [((*m, atom), k) for m, k in expanded] + [(m, k * low) for m, k in expanded if low]
        for m, k in expanded:
            shifted[m] = shifted.get(m, 0) + k
    return sum(c * math.prod(x.high - x.low for x in m) for m, c in shifted.items() if c < 0 or not m)


# Questions


def _is_nonnegative(size: int) -> bool:
    if lowest(size) >= 0:
        return True
    if highest(size) < 0:
        return False
    assert isinstance(size, Size)
    if (asked := oracle.get()) is None:
        raise UndecidedError(f"the sign of {text(size)} is needed")
    return asked.is_nonnegative(size)


def _is_zero(size: int) -> bool:
    if type(size) is not Size:
        return not size
    asked = oracle.get()
    return asked is not None and lowest(size) <= 0 <= highest(size) and asked.is_zero(size)


_RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq,
    "!=": operator.ne,
}  # fmt: skip
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


def provably(a: int, relation: str, b: int) -> bool:
    """Whether a relation between sizes, such as `"<="`, holds whatever they are. In doubt it says no."""
    if type(a) is not Size and type(b) is not Size:
        return _RELATIONS[relation](a, b)
    excess = a - b
    if relation == "==":
        return is_exactly(excess, 0)
    if relation == "!=":
        return lowest(excess) > 0 or highest(excess) < 0
    return _RELATIONS[relation]((lowest if ">" in relation else highest)(excess), 0)


def possibly(a: int, relation: str, b: int) -> bool:
    return not provably(a, _OPPOSITES[relation], b)


def plausibly(a: int, relation: str, b: int) -> bool:
    return possibly(a, relation, b) if oracle.get() is None else _RELATIONS[relation](a, b)


def hint(size: int) -> int:
    """The number that a size's costs are reckoned for. That of an extent is positive."""
    if type(size) is not Size:
        return size
    value = substitute(size, lambda symbol: min(max(symbol.hint, symbol.low), symbol.high))
    # The symbols' hints may contradict their facts, and then make an extent negative.
    return value if value > 0 or (value < 0 and highest(size) <= 0) else 1


def example(size: int) -> int:
    """Its value in the traced call, without a guard. It is for choices that change no result."""
    asked = oracle.get() if type(size) is Size else None
    return size if asked is None else asked.example(size)


def generically() -> AbstractContextManager[None]:
    return nullcontext() if (asked := oracle.get()) is None else asked.generically()


def unasked(*sizes: object) -> AbstractContextManager[None]:
    """For ops that are valid by construction. If a size is from data, their verifiers ask nothing of it."""
    return answered_by(None) if is_from_data(*sizes) else nullcontext()


def is_symbolic(*sizes: object) -> bool:
    return Size in map(type, sizes)


def is_exactly(size: int, number: int) -> bool:
    """For a shortcut that an axis of 0 or 1 allows, but does not need."""
    return type(size) is not Size and size == number


def is_empty(shape: Iterable[int]) -> bool:
    """Whatever the sizes are."""
    return any(type(size) is not Size and not size for size in shape)


def same_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    """Whatever the sizes are."""
    return hash(a) == hash(b) and a == b


_define_operators()

ENDLESS_SYMBOL = Symbol("?", high=2**40, is_from_data=True)
ENDLESS = Size.of(ENDLESS_SYMBOL)
"""The length of an axis that goes on in zeros for ever. Only the part that has been touched takes memory."""


def endless_axis(shape: Iterable[int]) -> int | None:
    """An array has at most one."""
    found = (axis for axis, size in enumerate(shape) if type(size) is Size and size.terms == ENDLESS.terms)
    return next(found, None)
