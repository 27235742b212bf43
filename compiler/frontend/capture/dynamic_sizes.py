"""Which sizes of a call are symbolic, and the guards that its trace puts on them.

Sizes that have been equal in every compilation share a symbol. A trace may then learn more: that Python needs
the value of a size, or that `m` must be `n + 1`. It is repeated with that built into its arguments' shapes,
so that in the IR equal sizes are always the same polynomial.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator
from itertools import chain, count, product

from tenfold.dialects.affine.sizes import (
    LARGEST_SIZE,
    Floor,
    Size,
    Symbol,
    as_linear,
    greatest,
    is_exactly,
    provably,
    substitute,
    symbols_of,
    terms_of,
)
from tenfold.errors import CompileError, Line, user_line

SMALL_AXIS = 5
"""A shorter one, such as that of 3 coordinates, stays a constant until it is seen to change."""
_LEAST_SYMBOLIC = 2
"""An axis of 0 or 1 broadcasts and lies in memory as no other does, so it gets code of its own."""
_LEAST_HINT = 16
"""Code for long axes serves short ones well enough, but not the reverse."""
_REMEMBERED = 8
_EXAMPLES = (240, 336, 528, 624, 816, 912)
"""For the names in a `Spec`: they have many divisors, and none is a multiple of another."""


class Retrace(BaseException):
    """Ends a trace, or a compilation, whose sizes have turned out to be otherwise."""


class SizeHistory:
    """What the compilations of one function have taught about its sizes, each under a key of its own."""

    def __init__(self, dynamic: bool | None) -> None:
        self.dynamic = dynamic
        self.calls: deque[dict[Hashable, int]] = deque(maxlen=_REMEMBERED)
        self.varying: set[Hashable] = set()
        self.fixed: set[Hashable] = set()
        """The sizes that the function is known to need as constants."""

    def record(self, sizes: CallSizes) -> None:
        self.calls.append(sizes.values)
        self.varying.update(sizes.symbols)
        self.fixed.update(sizes.fixed)


class CallSizes:
    """The sizes of one call, through all its traces. The `Oracle` of each asks it about them."""

    def __init__(self, history: SizeHistory) -> None:
        self._history = history
        self.values: dict[Hashable, int] = {}
        self.symbols: dict[Hashable, Symbol] = {}
        self.fixed: set[Hashable] = set()
        self.reasons: list[str] = []
        """Why sizes that might have been symbolic are not."""
        self.examples: dict[Symbol, int] = {}
        self._shared: dict[Hashable, Symbol] = {}
        self._named: set[Symbol] = set()
        self._changing: set[Symbol] = set()
        """Those that are more than a guess of `dynamic=True`."""
        self._definitions: dict[Symbol, int] = {}
        self._lows: dict[Symbol, int] = {}
        self._nonzero: list[Size] = []
        self._is_static = history.dynamic is False
        self.has_news = False
        self.in_use: dict[Symbol, None] = {}
        """The symbols of the current trace."""

    @property
    def is_automatic(self) -> bool:
        """Whether the user has asked for none of the symbols."""
        return self._history.dynamic is None and not self._named

    @property
    def examples_by_name(self) -> dict[str, int]:
        return {symbol.name: value for symbol, value in self.examples.items()}

    # Choosing

    def of_axis(self, key: Hashable, value: int, *, is_argument: bool) -> int:
        self.values[key] = value
        return self._size(key, value, is_argument and value >= SMALL_AXIS)

    def of_integer(self, key: Hashable, value: int) -> int:
        """For a Python int. Only one that an earlier trace has needed as a constant may be a size."""
        is_size = (
            key in self.values or key in self._history.varying or any(key in x for x in self._history.calls)
        )
        if is_size:
            self.values[key] = value
        return self._size(key, value, value >= SMALL_AXIS) if is_size else value

    def needs_integer(self, key: Hashable, value: int) -> None:
        if key not in self.values:
            self.values[key] = value
            self.has_news |= type(self._size(key, value, value >= SMALL_AXIS)) is Size

    def named(self, name: str) -> int:
        if ("named", name) not in self._shared:
            if any(symbol.name == name for symbol in self.examples):
                self._rename(name)
            example = _EXAMPLES[len(self._named) % len(_EXAMPLES)] * (
                1 + 10 * (len(self._named) // len(_EXAMPLES))
            )
            self._shared["named", name] = symbol = self._symbol(name, 0, example)
            self._named.add(symbol)
            self._changing.add(symbol)
        return self._resolved(self._shared["named", name])

    def _size(self, key: Hashable, value: int, is_likely: bool) -> int:
        history = self._history
        if self._is_static or key in history.fixed or not _LEAST_SYMBOLIC <= value <= LARGEST_SIZE:
            return value
        seen = (*(call.get(key, value) for call in history.calls), value)
        is_changing = key in history.varying or len(set(seen)) > 1
        if not (is_changing or (history.dynamic and is_likely)):
            return value
        if seen not in self._shared:
            self._shared[seen] = self._symbol(self._free_name(), _LEAST_SYMBOLIC, value)
        self.symbols[key] = self._shared[seen]
        self._changing.update([self._shared[seen]] * is_changing)
        return self._resolved(self._shared[seen])

    def _symbol(self, name: str, low: int, example: int) -> Symbol:
        # Rounded, so that calls of much the same size find the same code on disk.
        symbol = Symbol(name, low, hint=max(1 << (example - 1).bit_length(), _LEAST_HINT))
        self.examples[symbol], self._lows[symbol] = example, low
        return symbol

    def _free_name(self) -> str:
        taken = {symbol.name for symbol in self.examples}
        return next(x for x in chain("nmkpqr", (f"n{number}" for number in count(1))) if x not in taken)

    def _rename(self, name: str) -> None:
        """Terms are sorted by their names, so the trace must start again."""
        (symbol,) = (x for x in self.examples if x.name == name)
        symbol.name, self.has_news = self._free_name(), True

    def _resolved(self, symbol: Symbol) -> int:
        if symbol not in self._definitions:
            self.in_use[symbol] = None
            return Size.of(symbol)
        return substitute(self._definitions[symbol], self._resolved)

    # From trace to trace

    def begin_trace(self) -> None:
        for symbol, low in self._lows.items():
            symbol.low, symbol.high, symbol.facts = low, LARGEST_SIZE, []
        self._nonzero, self.in_use, self.has_news = [], {}, False

    def give_up(self, reason: str, *, is_lasting: bool = True) -> bool:
        """Make constants of all sizes but a `Spec`'s names. Tells whether there were any others."""
        if self._is_static or not self.symbols:
            return False
        self._is_static = self.has_news = True
        self.fixed.update(self.symbols if is_lasting else ())
        self.reasons.append(f"all sizes are constants, since {reason}")
        return True

    # The oracle

    def example(self, size: int) -> int:
        return substitute(size, self.examples.__getitem__)

    def is_nonnegative(self, size: Size) -> bool:
        holds = self.example(size) >= 0
        self._assume(size if holds else -1 - size)
        return holds

    def is_zero(self, size: Size) -> bool:
        if self.example(size):
            self._nonzero.append(size)
            self._tighten()
            return False
        # After other news, the next trace will tell whether this follows.
        if not (self.has_news or self._solve(size)):
            self._fix(size, is_lasting=False)
        raise Retrace

    def value_of(self, size: Size) -> int:
        self._fix(size, is_lasting=True)
        return self.example(size)

    def _assume(self, fact: int) -> None:
        """That it is not negative."""
        if (linear := as_linear(fact)) is None:
            assert isinstance(fact, Size)
            for symbol in symbols_of([fact]):
                symbol.facts.append(fact)
            return
        symbol, factor, constant = linear
        if factor > 0:
            symbol.low = max(symbol.low, -(constant // factor))
        else:
            symbol.high = min(symbol.high, constant // -factor)
        if symbol.low == symbol.high and symbol not in self._named:
            self._define(symbol, symbol.low)
        self._tighten()

    def _tighten(self) -> None:
        """A size that is not negative and not zero is positive, which proves more."""
        for position, size in enumerate(self._nonzero):
            for signed in (size, -size):
                if provably(signed, ">=", 0):
                    del self._nonzero[position]
                    self._assume(signed - 1)
                    return

    def _solve(self, zero: Size) -> bool:
        """Define one of its symbols, the newest that will do, so that it vanishes."""
        symbols = [x for x in reversed(self.examples) if x in symbols_of([zero])]
        for symbol in symbols:
            sign = zero.terms.get((symbol,), 0)
            rest = Size.of(symbol) - zero * sign
            if abs(sign) == 1 and symbol not in symbols_of([rest]) and type(rest) is Size:
                return self._define(symbol, rest)
        # What remains may ask for a remainder, as `n % 4 == 0` does. Then `n` is `4 * k`.
        divisors = [x.divisor for monomial in zero.terms for x in monomial if isinstance(x, Floor)]
        for symbol, step in product(symbols, (x for x in divisors if type(x) is int)):
            whole, part = divmod(self.examples[symbol], step)
            multiple = Size.of(symbol) * step + part
            if whole < (1 if symbol in self._changing else SMALL_AXIS):
                continue
            if is_exactly(substitute(zero, lambda x: multiple if x is symbol else Size.of(x)), 0):  # noqa: B023
                quotient = self._symbol(self._free_name(), min(self._lows[symbol], 1), whole)
                for kind in self._named, self._changing:
                    kind.update([quotient] * (symbol in kind))
                return self._define(symbol, Size.of(quotient) * step + part)
        return False

    def _define(self, symbol: Symbol, size: int) -> bool:
        self._definitions[symbol], self.has_news = size, True
        return True

    def _fix(self, size: Size, *, is_lasting: bool) -> None:
        line = user_line()
        for symbol in symbols_of([size]):
            if symbol.low == symbol.high == self.examples[symbol] and symbol in self._definitions:
                continue
            if symbol in self._named:
                raise _forced(symbol, line)
            symbol.low = symbol.high = self.examples[symbol]
            self._define(symbol, symbol.low)
            keys = [key for key, each in self.symbols.items() if each is symbol]
            self.fixed.update(keys if is_lasting else ())
            place = f"{line.file}, line {line.number}" if line else "the function"
            self.reasons.append(f"the size {symbol.low} is a constant, since {place} needs its value")

    def conditions(self) -> Iterator[int]:
        """What must not be negative, for the trace to hold."""
        for symbol in self.in_use:
            yield from (Size.of(symbol) - symbol.low, symbol.high - Size.of(symbol))
            for fact in symbol.facts:
                # Near 2**63, as in "this count fits an i64", the guard itself would overflow.
                stricter = fact - max(terms_of(fact).get((), 0) - 2**62, 0)
                yield stricter if self.example(stricter) >= 0 else fact
        for size in self._nonzero:
            yield greatest(size, -size) - 1


def _forced(symbol: Symbol, line: Line | None) -> CompileError:
    return CompileError(
        f"The size {symbol.name!r} cannot stay symbolic, since Python needs its value here.",
        "Give that axis of the Spec a number.",
        line,
    )
