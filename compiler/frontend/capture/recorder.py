"""Writes down, as the steps of a plan, how a later call finds what this trace read."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend.capture import equality
from tenfold.runtime import plan
from tenfold.runtime.plan import Accessor, Constant, Guard, Operand, Register, Step
from tenfold.runtime.sizes import NamedSize, SizeExpression

MOST_REGISTERS = 1 << 18
"""A call keeps them on its stack."""


@dataclass(frozen=True, eq=False)
class Origin:
    """Where an object outside the trace is found on each call, and what was there on this one."""

    operand: Operand
    value: Any
    name: str
    """As the user would write it."""

    @classmethod
    def pinned(cls, value: Any, name: str) -> "Origin":
        """The same object on every call."""
        return cls(Constant(value), value, name)


class Recorder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.registers = plan.KEYWORDS.number + 1
        self.names: dict[Operand, str] = {}
        self._occurrences: Counter[int] = Counter()
        self._fetched: dict[tuple[Any, ...], Origin] = {}
        self._guards: set[tuple[Any, ...]] = set()

    def register(self) -> Register:
        if self.registers == MOST_REGISTERS:
            raise CompileError(
                f"The function reaches over {MOST_REGISTERS} Python objects, too many to check on each call.",
                "Keep long lists of numbers in arrays, or pass in only the part that is needed.",
            )
        self.registers += 1
        return Register(self.registers - 1)

    def origin(self, value: Any, name: str) -> Origin:
        """The next register, which holds `value` on this call."""
        self._occurrences[id(value)] += 1
        self.names[register := self.register()] = name
        return Origin(register, value, name)

    def fetch(self, accessor: Accessor, owner: Origin, key: Any, value: Any, name: str) -> Origin:
        """What `accessor` reads from `owner`. On this call that is `value`."""
        known = accessor, owner.operand, type(key), key
        if known not in self._fetched:
            self._fetched[known] = found = self.origin(value, name)
            assert isinstance(found.operand, Register)
            if accessor in (Accessor.TUPLE_ITEM, Accessor.LIST_ITEM):
                self.steps.append(plan.FetchAt(found.operand, accessor, owner.operand, key))
            else:
                self.steps.append(plan.Fetch(found.operand, accessor, owner.operand, Constant(key)))
        return self._fetched[known]

    def computed(self, function: Callable[..., Any], *arguments: Origin, name: str) -> Origin:
        """What `function` gives. It runs among the guards, so a needless call must do no harm."""
        value = function(*(argument.value for argument in arguments))
        self._occurrences[id(value)] += 1
        return Origin(self.call(function, *(argument.operand for argument in arguments)), value, name)

    def outcome(self, predicate: Callable[..., bool], *arguments: Origin) -> bool:
        """What `predicate` says, which is guarded to stay the same."""
        known = predicate, *(argument.operand for argument in arguments)
        if known not in self._fetched:
            self._fetched[known] = found = self.computed(predicate, *arguments, name=predicate.__name__)
            self.guard_identity(found)
        return self._fetched[known].value

    def attribute(self, owner: Origin, name: str) -> Origin:
        """An attribute that no code of the user's computes."""
        is_instance = not isinstance(owner.value, type)
        try:
            value = (object.__getattribute__ if is_instance else getattr)(owner.value, name)
        except AttributeError:
            value = plan.MISSING
        accessor = Accessor.ATTRIBUTE if is_instance else Accessor.CLASS_ATTRIBUTE
        return self.fetch(accessor, owner, name, value, f"{owner.name}.{name}")

    def entry(self, owner: Origin, key: Hashable, name: str | None = None) -> Origin:
        value = dict.get(owner.value, key, plan.MISSING)
        return self.fetch(Accessor.ENTRY, owner, key, value, name or f"{owner.name}[{key!r}]")

    def keys(self, owner: Origin) -> Origin:
        return self.fetch(Accessor.KEYS, owner, None, tuple(owner.value), f"list({owner.name})")

    def items(self, owner: Origin) -> list[Origin]:
        """Of a list or a tuple, whose length this guards."""
        self.guard(plan.HasLength(owner.operand, len(owner.value)))
        accessor = Accessor.TUPLE_ITEM if isinstance(owner.value, tuple) else Accessor.LIST_ITEM
        return [self.fetch(accessor, owner, i, x, f"{owner.name}[{i}]") for i, x in enumerate(owner.value)]

    def guard(self, guard: Guard) -> None:
        if (type(guard), guard) not in self._guards:
            self._guards.add((type(guard), guard))
            self.steps.append(guard)

    def guard_identity(self, origin: Origin, other: Operand | None = None) -> None:
        other = other or Constant(origin.value)
        if other != origin.operand:
            self.guard(plan.Is(origin.operand, other))

    def guard_type(self, origin: Origin) -> None:
        if isinstance(origin.operand, Register):
            self.guard(plan.HasType(origin.operand, Constant(type(origin.value))))

    def guard_equality(self, origin: Origin) -> None:
        self.guard_type(origin)
        self.guard(plan.Equals(origin.operand, Constant(origin.value)))

    def guard_value(self, origin: Origin) -> None:
        """An immutable object, for which only one that cannot be told from it is as good."""
        if isinstance(origin.operand, Register):
            # A NaN does not equal itself.
            (self.guard_equality if origin.value == origin.value else self.guard_type)(origin)
            if not equality.is_exact(origin.value):
                self.outcome(equality.is_alike, origin, Origin.pinned(origin.value, origin.name))

    def guard_aliases(self, origin: Origin) -> None:
        """No path that led to another object on this call may lead to this one. Comes after all fetches."""
        self.guard(plan.Occurs(origin.operand, self._occurrences[id(origin.value)]))

    def carrier(self, name: str) -> Register:
        """Takes a symbolic size to Python, as the last axis of an empty array."""
        shape: tuple[SizeExpression, ...] = 0, NamedSize(name)
        empty = plan.Allocate(self.register(), Constant(np.dtype(bool)), shape, (0, 0))
        self.steps.append(empty)
        return empty.into

    def pack(self, items: Iterable[Operand]) -> Register:
        self.steps.append(plan.Pack(into := self.register(), tuple(items)))
        return into

    def call(self, function: Callable[..., Any], *arguments: Operand) -> Register:
        packed = self.pack(arguments)
        self.steps.append(plan.Call(into := self.register(), Constant(function), packed))
        return into
