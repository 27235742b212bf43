"""Joins numbers, and arrays of different dtypes. Where the paths' types differ, the result is a choice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tenfold.dialects.affine.sizes import is_from_data
from tenfold.dialects.dtypes import BOOL, INDEX, DType
from tenfold.dialects.ten import Value
from tenfold.dialects.types import array_type
from tenfold.frontend.choices.alternatives import (
    LIMBS,
    PYTHON_NUMBERS,
    Alternative,
    Number,
    PayloadSlot,
    any_of,
    contents,
    dtype_of,
    holding,
    int_among,
    slots_for,
)
from tenfold.frontend.choices.choice import Choice, alternatives_of
from tenfold.frontend.flow.aliases import Aliases
from tenfold.frontend.flow.integers import join_integers
from tenfold.frontend.flow.merges import KeyPath, Merges, Mismatch, living
from tenfold.frontend.flow.paths import DEAD
from tenfold.frontend.promotion import convert, python_type_of
from tenfold.frontend.storage import Storage
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Scalar, Tracer

_TRUTH = array_type((), BOOL)


@dataclass(frozen=True)
class _Guess:
    slots: str
    """As text, in which -0.0 is not 0.0, and a NaN equals itself."""
    numbers: Sequence[Number] = field(compare=False)


class Choices:
    def __init__(self, merges: Merges, aliases: Aliases, earlier: dict[KeyPath, Any] | None) -> None:
        """In a loop, `earlier` is the signature of the state from which the body was traced."""
        self._merges, self._aliases, self._earlier = merges, aliases, earlier
        self.storages: list[Storage] = []
        self._made: list[tuple[KeyPath, Choice]] = []
        self._sources: dict[KeyPath, list[Sequence[Any]]] = {}
        """For each alternative of a choice, what every path gives to it."""
        self._arrays: dict[tuple[int, ...], tuple[KeyPath, Tracer]] = {}

    def number(self, place: KeyPath, values: Sequence[Any]) -> Any:
        sides = [x if x is DEAD else alternatives_of(x) for x in values]
        numbers = [x.item for side in living(sides) for x in side]
        if len({x.cls for x in numbers}) == 1:
            return self._plain(place, values)
        if self._merges.paths[0].may_peel and _settles(values):
            raise Mismatch("", may_settle=True)
        if self._earlier is not None and ("choice", place) not in self._earlier and sides[0] is not DEAD:
            # The body was traced from a plain run-time number, and so has lost all that was known about it.
            # Assume that it keeps that number as it is. The next round finds out if that is so.
            first = [x.item for x in sides[0]]
            numbers = first + [
                x for x in numbers if x.literal is not None or x.cls not in {y.cls for y in first}
            ]
        elif self._earlier is not None and ("choice", place) in self._earlier:
            # A guess only ever widens. Two variables that trade places would otherwise trade guesses too.
            numbers += self._earlier["choice", place].numbers
        slots = slots_for(numbers)
        self._merges.signature["choice", place] = _Guess(repr(slots), numbers)
        if any(_is_too_wide(x, slot) for x in numbers for slot in slots):
            raise Mismatch("is an int beyond 64 bits, or a number of another type", may_settle=True)

        payloads: dict[DType | None, Scalar] = {}
        for cls, carrier, _ in slots:
            if carrier is LIMBS:
                payloads[LIMBS] = self._own(self._ints((*place, "payload", LIMBS), sides))
            elif carrier is not None and carrier not in payloads:
                read = partial(_contents, slots=slots, carrier=carrier)
                value = self._merges.add((*place, "payload", carrier), array_type((), carrier), sides, read)
                payloads[carrier] = self._own(holding(cls, value))
        parts = [
            (cls, Number(cls, payloads.get(carrier), literal), [_of_type(side, cls) for side in sides])
            for cls, carrier, literal in slots
        ]
        return self._choice(place, parts)

    def _ints(self, place: KeyPath, sides: Sequence[Any]) -> Scalar:
        ints = []
        for path, side in zip(self._merges.paths, sides, strict=True):
            with path.entered():
                ints.append(None if side is DEAD else int_among(side))
        return join_integers(self._merges, place, [DEAD if x is None else x for x in ints])

    def _plain(self, place: KeyPath, values: Sequence[Any]) -> Scalar:
        cls = python_type_of(living(values)[0])
        self._merges.signature["number", place] = cls in PYTHON_NUMBERS
        if cls is int:
            return self._own(join_integers(self._merges, place, values))
        dtype = dtype_of(cls)
        value = self._merges.add(place, array_type((), dtype), values, partial(convert, dtype=dtype))
        return self._own(holding(cls, value))

    def array(self, place: KeyPath, values: Sequence[Any]) -> Tracer:
        first, *others = present = living(values)
        has_choice = any(isinstance(x, Choice) for x in present)
        if not has_choice and all(x.dtype == first.dtype for x in others):
            return self._aliases.join(place, values)
        if not others and not first.storage.stale:
            return first
        arrays = [x.traced() for value in present for x in alternatives_of(value)]
        is_open = any(is_from_data(*x.shape) for x in arrays)
        if len({x.ndim if is_open else x.shape for x in arrays}) > 1:
            raise Mismatch("", may_settle=True)
        if self._merges.paths[0].may_peel and not isinstance(present[-1], Choice):
            raise Mismatch("", may_settle=True)
        if (identities := tuple(map(id, values))) not in self._arrays:
            sides = [{} if x is DEAD else _by_dtype(x) for x in values]
            parts = []
            for key in sorted({key for side in sides for key in side}):
                array = self._aliases.join((*place, key), [x[key].item if key in x else DEAD for x in sides])
                parts.append((key, array, [[x[key]] if key in x else [] for x in sides]))
            self._arrays[identities] = place, self._choice(place, parts)
        self._merges.signature["arrays", place], choice = self._arrays[identities]
        return choice

    def _choice(self, place: KeyPath, parts: Sequence[tuple[Any, Any, Sequence[Any]]]) -> Choice:
        """Each part has a name, its joined item, and the alternatives that each path has for it."""
        alternatives = [
            Alternative(self._merges.add((*place, "tag", name), _TRUTH, sources, _is_any_chosen), item)
            for name, item, sources in parts
        ]
        self._made.append((place, choice := self._own(Choice.among(alternatives))))
        self._sources[place] = [sources for _, _, sources in parts]
        return choice

    def _own(self, tracer: Any) -> Any:
        self.storages.append(tracer.storage)
        return tracer

    def is_read(self, places: Collection[KeyPath], results: Iterable[Value]) -> bool:
        """Whether a tag at any of these places bears on the `results` of a block, or on its effects."""
        tags = (x.when for place, choice in self._made if place in places for x in choice.alternatives)
        reached = {tag.handle for tag in tags if tag is not None}
        pending = list(reached)
        while pending:
            for use in pending.pop().uses:
                if not use.operation.results or use.operation.regions:
                    return True
                pending += set(use.operation.results) - reached
                reached.update(use.operation.results)
        return any(x.handle in reached for x in results)

    def settled(self, side: int) -> list[KeyPath]:
        """The places of the choices to which that path gives one alternative only."""
        counts = {
            place: sum(bool(each[side]) for each in sources) for place, sources in self._sources.items()
        }
        return [place for place, count in counts.items() if count == 1]

    def keep_only(self, side: int) -> None:
        """Drop the alternatives that only the other paths have."""
        for place, choice in self._made:
            pairs = zip(choice.alternatives, self._sources[place], strict=True)
            choice.narrow([alternative for alternative, sources in pairs if sources[side]])


def _settles(values: Sequence[Any]) -> bool:
    """Whether a loop's first step alone has another type, and one that would cost every step a select."""
    if any(x is DEAD or isinstance(x, Choice) for x in values):
        return False
    before, after = map(Number.of, values)
    if after.cls in PYTHON_NUMBERS or before.cls in (bool, int) or before.dtype == after.dtype:
        return False
    return before.cls not in PYTHON_NUMBERS or not before.fits(after.dtype)


def _is_too_wide(number: Number, slot: PayloadSlot) -> bool:
    is_constant = number.cls is slot.cls is int and number.literal is not None
    return is_constant and slot.carrier is not None and slot.carrier == INDEX and not number.fits(INDEX)


def _of_type(side: Any, cls: type) -> list[Alternative]:
    return [] if side is DEAD else [x for x in side if x.item.cls is cls]


def _contents(side: Sequence[Alternative], slots: Sequence[PayloadSlot], carrier: DType) -> Value:
    value = contents(side, slots, carrier)
    return current_trace().builder.constant(0, carrier) if value is None else value


def _is_any_chosen(alternatives: Sequence[Alternative]) -> Value:
    return any_of([x.when for x in alternatives])


def _by_dtype(x: Tracer) -> dict[tuple[str, int], Alternative]:
    """Arrays of one dtype that are alternatives of their own stay so."""
    seen, found = Counter[str](), {}
    for alternative in alternatives_of(x):
        seen[name := alternative.item.dtype.name] += 1
        found[name, seen[name]] = alternative
    return found
