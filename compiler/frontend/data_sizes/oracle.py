"""The sizes from data of one trace: what each is bound to, and what the current scope knows of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol

from xdsl.ir import Block, BlockArgument

from tenfold.dialects.affine.sizes import (
    LARGEST_SIZE,
    USUAL_HINT,
    Floor,
    Size,
    SizeAtom,
    Symbol,
    as_linear,
    divides,
    highest,
    hint,
    is_exactly,
    is_from_data,
    long_division,
    provably,
    substitute,
    symbols_of,
    terms_of,
    text,
)
from tenfold.dialects.data_sizes import binders_in, replaced, substitute_in, successor
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.errors import user_line
from tenfold.frontend.affine import Linear, choose, linear
from tenfold.frontend.data_sizes.questions import (
    IsNatural,
    IsNotNegative,
    IsZero,
    Question,
    Stretches,
    Undecided,
    Vanishes,
)
from tenfold.frontend.data_sizes.refinement import AssumeOp, refine, require_well_typed
from tenfold.frontend.flow.retries import STATIC_STRUCTURE, Culprit, Obstacle
from tenfold.frontend.scope import Scope
from tenfold.frontend.size_scope import DataSizes
from tenfold.frontend.sizes import shown

if TYPE_CHECKING:
    from tenfold.frontend.flow.trace import FlowTrace

FROM_SCALARS, NEARLY_FIXED = Culprit("the sizes that follow from scalars"), Culprit("the nearly fixed sizes")
"""Where such a size is in the way, the next trace takes it as a constant."""

_TOO_LONG = f"Unable to allocate an axis of {{}} elements: one that data decides has at most {LARGEST_SIZE}"
_GENERIC, _BEYOND_ANY_ARRAY = 2, 2**62


class GivenSizes(Protocol):
    """The sizes of the arguments, which the traced call answers for."""

    @property
    def examples(self) -> Mapping[Symbol, int]: ...

    def is_nonnegative(self, size: Size) -> bool: ...

    def is_zero(self, size: Size) -> bool: ...

    def value_of(self, size: Size) -> int: ...

    def example(self, size: int) -> int: ...


class SizeOracle(DataSizes):
    """The `Oracle` of a trace. What concerns only the arguments' sizes, it leaves to `given`."""

    def __init__(self, trace: FlowTrace, given: GivenSizes) -> None:
        self.trace, self._given, self._numbers = trace, given, count()
        self.origins: dict[Symbol, Value] = {}
        self._scopes: dict[Symbol, Scope] = {}
        self._usual: dict[Symbol, tuple[int, str]] = {}
        """Of each size that is nearly fixed, with the complaint if it was taken for that and is not."""
        self.splits_in: Scope | None = None
        """That of the open library call which would catch a question."""
        self.blanks: list[int] | None = None
        """In a trial, the sizes that have gone into messages."""
        self._unsolved: Obstacle | None = None
        """Set by an equality that the types cannot express. It matters only if an op rests on that."""
        self._is_generic = False

    @property
    def is_in_loop(self) -> bool:
        return any(type(x) is Culprit for x in self.trace.flow.open)

    # Making sizes

    def new_symbol(self, low: int = 0, high: int = LARGEST_SIZE, hint: int = USUAL_HINT) -> Symbol:
        taken = {symbol.name for symbol in self._given.examples}
        name = next(name for n in self._numbers if (name := f"k{n}") not in taken)
        return Symbol(name, low, min(high, LARGEST_SIZE), min(hint, high), is_from_data=True)

    def bind(self, symbol: Symbol, value: Value) -> int:
        trace = self.trace
        self.origins[symbol], self._scopes[symbol] = value, trace.scope
        trace.evaluator.has_data_sizes = True
        trace.scope.sizes.setdefault(linear(value), Size.of(symbol))
        return trace.builder.bind_size(value, symbol)

    def size_for(self, number: Linear, most: int | None = None, usual: int = USUAL_HINT) -> int:
        if (found := self.expressed(number)) is not None and provably(found, ">=", 0):
            return found
        if number.is_known:
            if self.is_treated(FROM_SCALARS):
                return number.decided()
            self.trace.flow.last_resorts.add(FROM_SCALARS)
        high = number.high if most is None else min(number.high, highest(most))
        if high > LARGEST_SIZE:
            self.trace.require(number.value() <= LARGEST_SIZE, MemoryError, _TOO_LONG, number.value())
        symbol = self.new_symbol(max(number.low, 0), high, max(usual, 2))
        if type(most) is Size:
            symbol.facts = list(dict.fromkeys(x - Size.of(symbol) for x in (most, self.refined(most))))
        # The clamp changes nothing, but lets arithmetic on the size know its limits.
        value = number.maximum(0).minimum(symbol.high).value() if high > LARGEST_SIZE else number.value()
        return self.trace.scope.sizes.setdefault(number, self.bind(symbol, value))

    def prefer_constant(self, number: Linear) -> None:
        follows_counters = all(isinstance(x.handle, BlockArgument) for x in number.terms)
        is_plain = follows_counters and number.high <= LARGEST_SIZE
        if not is_plain and self.trace.flow.prefers_constant(number.value()):
            self.trace.demand(number.value())

    def nearly_fixed(self, number: Linear, usual: int, complaint: str, most: int | None = None) -> int:
        if self.is_treated(NEARLY_FIXED):
            self.trace.require(number.value().equal(usual), ValueError, complaint, number.value())
            return usual
        size = self.size_for(number, most, usual)
        if (found := as_linear(size)) and found[0].is_from_data and found[1:] == (1, 0):
            self._usual[found[0]] = usual, complaint
            self.trace.flow.last_resorts.add(NEARLY_FIXED)
        return size

    def expressed(self, number: Linear) -> int | None:
        known = self.trace.scope.sizes
        if not number.terms or number in known:
            return known.get(number, number.constant)
        for form, size in known.items():
            for atom, coefficient in list(form.terms.items())[:1]:
                if type(coefficient) is int and type(own := number.coefficient(atom)) is int:
                    rest = number - form * (own // coefficient)
                    if not rest.terms and number.limits.high < 2**62:
                        return size * (own // coefficient) + rest.constant
        return None

    def is_treated(self, culprit: Culprit) -> bool:
        return self.trace.flow.retries.is_treated(culprit)

    def is_visible(self, *sizes: Any) -> bool:
        scopes = (self._scopes.get(symbol) for symbol in symbols_of(sizes) if symbol.is_from_data)
        return not any(scope and scope.ended for scope in scopes)

    def value(self, size: int) -> Value:
        trace = self.trace
        if not is_from_data(size):
            return trace.builder.constant(size, INDEX)
        if (key := ("size", size)) not in trace.memo:
            products = (
                math.prod(map(self._form_of, monomial), start=Linear.of(c))
                for monomial, c in terms_of(size).items()
            )
            form: Any = sum(products, Linear.of(0))
            trace.memo[key] = form.value()
            trace.scope.sizes.setdefault(linear(trace.memo[key]), size)
        return trace.memo[key]

    def _form_of(self, atom: SizeAtom) -> Linear:
        if not is_from_data(Size.of(atom)):
            return Linear.of(Size.of(atom))
        if isinstance(atom, Symbol):
            return linear(self.origins[atom])
        first, *rest = (linear(self.value(operand)) for operand in atom)
        return first // rest[0].maximum(1) if isinstance(atom, Floor) else first.maximum(0)

    def obstacle(self, cause: str, *sizes: Any) -> Obstacle:
        way_out = (
            "Keep the full size and choose with np.where(mask, x, fill) or a reduction's where=mask, "
            "or move this step out of the compiled function."
        )
        origins = (self.origins[x] for x in symbols_of(sizes) if x in self.origins)
        return Obstacle(
            cause,
            way_out,
            user_line(),
            *origins,
            *sorted(self.trace.flow.last_resorts - {STATIC_STRUCTURE}, key=repr),
        )

    def _needs(self, how: str, *sizes: Any) -> Obstacle:
        return self.obstacle(
            f"The size of this array depends on array data, and Tenfold would need it {how}.", *sizes
        )

    # Assumptions

    def refined(self, size: int, scope: Scope | None = None) -> int:
        for atom, replacement in (scope or self.trace.scope).substitutions:
            size = replaced(size, {atom: replacement})
        return size

    def assume(self, question: Question, answer: bool) -> None:
        """For the rest of the scope. A check or a branch has made sure of it."""
        if self.trace.predicate is not None:
            raise self._needs(
                "for one of several types, among which array data chooses", *vars(question).values()
            )
        self.trace.scope.answers[question] = answer
        question.draw_conclusions(self, answer)
        # Code under facts that contradict each other could not be given types.
        for earlier, holds in self.trace.scope.answers.items():
            if type(earlier) is IsNotNegative and provably(
                self.refined(earlier.size), "<" if holds else ">=", 0
            ):
                raise ValueError("no array has these sizes")

    def _substitute(self, atom: SizeAtom, replacement: int) -> None:
        self.trace.builder.emit(AssumeOp, (), size=Size.of(atom), equals=replacement)
        self.trace.scope.substitutions += ((atom, replacement),)

    def assume_nonnegative(self, size: int) -> None:
        """The newest of its symbols gives way to a twin, of which that is a fact."""
        if not is_from_data(size := self.refined(size)) or provably(size, ">=", 0):
            return
        if self._name_an_atom(size):
            return self.assume_nonnegative(size)
        old = max((symbol for symbol in symbols_of([size]) if symbol.is_from_data), key=hash)
        new = self.new_symbol(old.low, old.high, old.hint)
        fact = replaced(size, {old: Size.of(new)})
        new.facts = [Size.of(new) - Size.of(old), Size.of(old) - Size.of(new)]
        match as_linear(fact):
            case _, factor, constant if factor > 0:
                new.low = max(new.low, -(constant // factor))
            case _, factor, constant:
                new.high = min(new.high, constant // -factor)
            case _:
                new.facts = [*new.facts, fact]
        self._substitute(old, new.low if new.low >= new.high else self.bind(new, self.origins[old]))

    def assume_zero(self, size: int) -> None:
        """One of its atoms is replaced, so that it vanishes. `k % 4 == 0` makes `k` four times a new size."""
        while is_from_data(known := self.refined(size)):
            if solutions := list(_solutions(known)):
                atom, rest = max(solutions, key=lambda x: (provably(x[1], ">=", 0), _age(Size.of(x[0]))))
                self._substitute(atom, rest)
                self.assume_nonnegative(rest)
                return
            if not self._name_an_atom(known):
                self._unsolved = self._needs("to tell how it is tied to others", size)
                return

    def _name_an_atom(self, size: int) -> bool:
        """A quotient or a maximum in it, if there is one, gives way to a symbol."""
        atoms = (atom for monomial in terms_of(size) for atom in monomial if not isinstance(atom, Symbol))
        if (atom := next((x for x in atoms if is_from_data(Size.of(x))), None)) is None:
            return False
        new = Size.of(symbol := self.new_symbol(atom.low, atom.high, hint(Size.of(atom))))
        if not isinstance(atom, Floor):
            symbol.facts = [new - atom.operand]
        elif type(atom.divisor) is int:
            symbol.facts = [rest := atom.numerator - atom.divisor * new, atom.divisor - 1 - rest]
        self._substitute(atom, self.bind(symbol, self.value(Size.of(atom))))
        return True

    def conclude(self, body: Block) -> None:
        """Writes the assumptions into the types of the finished trace."""
        if not (binders := list(binders_in(body))):
            return
        # A block that another trace has made, such as a pullback's, brings names that may be taken here.
        renamed: dict[SizeAtom, int] = {}
        for op in (x for x in binders if x.size not in self.origins):
            op.size = successor(op.size, renamed, self.new_symbol().name)
        for each in body.ops if renamed else ():
            substitute_in(each, renamed)
        refine(body)
        require_well_typed(body, self._unsolved)

    # Answers

    def ask(self, question: Question) -> bool:
        if (answer := self.trace.scope.answers.get(question)) is not None:
            return answer
        if self.splits_in is not None:
            raise Undecided(question)
        if self.trace.sources(holds := question.holds(self)) is None:
            raise self._needs("here", *vars(question).values())
        self.assume(question, answer := bool(self.trace.decide(holds)))
        return answer

    @contextmanager
    def generically(self) -> Iterator[None]:
        around, self._is_generic = self._is_generic, True
        try:
            yield
        finally:
            self._is_generic = around

    def is_nonnegative(self, size: Size) -> bool:
        if not is_from_data(size):
            return self._given.is_nonnegative(size)
        known = self.refined(size)
        if provably(known, ">=", 0) or provably(known, "<", 0) or not is_from_data(known):
            return known >= 0
        if abs(constant := terms_of(known).get((), 0)) >= _BEYOND_ANY_ARRAY:
            return constant > 0
        if _is_product(known + 1) and not self._is_generic:
            return bool(known + 1)
        if _is_product(known) and not self._is_generic:
            return not known
        return self.example(known) >= 0 if self._is_generic else self.ask(IsNotNegative(size))

    def is_zero(self, size: Size) -> bool:
        if not is_from_data(size):
            return self._given.is_zero(size)
        known = self.refined(size)
        if provably(known, "!=", 0) or not is_from_data(known):
            return not known
        varying = {monomial: c for monomial, c in terms_of(known).items() if monomial}
        if self._is_generic or terms_of(known).get((), 0) % math.gcd(*varying.values()):
            return False
        if factors := _factors(known):
            return not all(factors)
        if _is_product(known + 1) or _is_product(known - 1):
            return all(Size.of(factor) == 1 for factor in next(iter(varying)))
        return self.ask(IsZero(size if text(size) < text(-size) else -size))

    def is_natural(self, number: Linear) -> bool:
        return self.ask(IsNatural(number))

    def hold_as_many(self, a: int, b: int) -> bool:
        known = self.refined(a - b)
        return not known if provably(known, "!=", 0) or not is_from_data(known) else self.ask(Vanishes(a - b))

    def stretches(self, size: Size, wanted: int) -> bool:
        own, target = self.refined(size), self.refined(wanted)
        if is_exactly(own, 1) or is_exactly(own - target, 0) or self._is_known_to_stretch(size, wanted):
            return True
        if provably(own, "!=", 1) or is_exactly(target, 1):
            return size == wanted
        return self.ask(Stretches(size, wanted))

    def _is_known_to_stretch(self, size: int, wanted: int) -> bool:
        answers = self.trace.scope.answers.items()
        targets = (
            x.wanted
            for x, holds in answers
            if holds and type(x) is Stretches and provably(x.size, "==", size)
        )
        return any(
            provably(x, "==", wanted) or self.trace.scope.answers.get(Stretches(x, wanted)) for x in targets
        )

    def broadcast(self, a: Size, b: Size) -> int:
        for first, second in (a, b), (b, a):
            own, other = self.refined(first), self.refined(second)
            if provably(own, "!=", 1) or is_exactly(other, 1) or provably(own, "==", other):
                return first
            if self._is_known_to_stretch(second, first):
                return first
        a, b = sorted((a, b), key=_age)
        first_, second_ = (linear(self.value(size)) for size in (a, b))
        longer = choose(first_.value().equal(1), second_, first_)
        size = self.size_for(longer, max(highest(a), highest(b)), max(hint(a), hint(b)))
        self.trace.scope.answers[Stretches(a, size)] = True
        return size

    def value_of(self, size: Size) -> int:
        if not is_from_data(known := self.refined(size)):
            return self._given.value_of(known) if type(known) is Size else known
        trace = self.trace
        for symbol in (x for x in symbols_of([size]) if is_from_data(self.refined(Size.of(x)))):
            origin = self.origins[symbol]
            if trace.sources(origin) is not None:
                number = trace.decide(origin)
            elif symbol in self._usual and not trace.is_hidden_by_loops(origin):
                number, complaint = self._usual[symbol]
                trace.require(origin.equal(number), ValueError, complaint, origin)
            else:
                trace.refusal = self._needs("as a number here", size)
                raise trace.refusal
            self.assume(IsZero(Size.of(symbol) - number), True)
        return int(self.refined(size))

    def example(self, size: int) -> int:
        def of_symbol(x: Symbol) -> int:
            return min(max(x.low, _GENERIC), x.high) if x.is_from_data else self._given.example(Size.of(x))

        return substitute(size, of_symbol)

    def traced(self, size: int) -> Any:
        return shown(size)

    def shown(self, size: Size) -> str:
        if self.blanks is not None:
            self.blanks.append(size)
            return f"\1{len(self.blanks) - 1}\1"
        return "?" if is_from_data(self.refined(size)) else repr(int(size))


def _is_product(size: int) -> bool:
    """Then it is zero if a factor is, and each factor can be asked by itself."""
    return [len(monomial) > 1 for monomial in terms_of(size)] == [True]


def _factors(size: int) -> list[int]:
    """An atom that all terms share, and the rest, unless that is a number."""
    first, *others = terms_of(size)
    shared = (Size.of(x) for x in first if all(hash(x) in map(hash, monomial) for monomial in others))
    return next(([x, rest] for x in shared if type(rest := long_division(size, x)[0]) is Size), [])


def _age(size: int) -> int:
    """Greater for a size with a later symbol."""
    return max(map(hash, symbols_of([size])))


def _solutions(zero: int) -> Iterator[tuple[SizeAtom, int]]:
    """Each atom from data that occurs only in a term of its own, with what it must then be."""
    for monomial, factor in terms_of(zero).items():
        if len(monomial) == 1 and is_from_data(atom := Size.of(monomial[0])):
            rest = atom * factor - zero
            own = (symbol for symbol in symbols_of([atom]) if symbol.is_from_data)
            if divides(abs(factor), rest) and set(symbols_of([rest])).isdisjoint(own):
                yield monomial[0], rest // factor
