"""What one call of a compiled function keeps on the host: objects by their handles, and its generators."""

from __future__ import annotations

import random
import threading
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from tenfold.dialects.ten.routines.sampling import IN_USE
from tenfold.runtime.foreign import state_address

GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_numbers = count(1)
_open: dict[int, Session] = {}
_PYTHONS_LOCK = threading.RLock()
"""Python's generators rely on the GIL, which compiled code releases."""


class Session:
    """A handle is a float, so that differentiation can see what an object was made from.

    The handles from -1 down are those of the `context`: the outside objects that the guards have fetched.
    """

    def __init__(self, context: Sequence[Any] = (), generators: Sequence[Any] = ()) -> None:
        self.number, self.context = next(_numbers), tuple(context)
        self.generators: dict[int, Any] = {}
        """Those that generated code may draw from, and whose locks this thread therefore holds."""
        self._objects: dict[float, Any] = {}
        self._kept: dict[float, Any] = {}
        self._count = 0.0
        self.raised: Exception | None = None
        """What a host call has left for a check to raise."""
        # In one order, so that two threads cannot each wait for the other.
        for generator in sorted(generators, key=lambda x: id(_lock_of(x))):
            self.borrow(generator)
        _open[self.number] = self

    @staticmethod
    def numbered(number: int) -> Session:
        """A pullback may outlive its call, and then gets an empty one."""
        return _open.get(number) or Session().close()

    def close(self) -> Session:
        _open.pop(self.number, None)
        for generator in list(self.generators.values()):
            self._give_back(generator)
        return self

    # Objects

    def add(self, value: Any) -> float:
        self._count += 1
        self._objects[self._count] = value
        return self._count

    def get(self, handle: float) -> Any:
        if handle <= 0:
            # A path that has no such object gives 0.
            return self.context[-1 - int(handle)] if handle else None
        return self._objects[handle] if handle in self._objects else self._kept.get(handle)

    def take(self, handle: float) -> Any:
        return self._objects.pop(handle)

    def keep(self, handle: float) -> None:
        """For an object in a container, where `release` would not find its handle."""
        if handle in self._objects:
            self._kept[handle] = self._objects.pop(handle)

    def mark(self) -> float:
        return self._count

    def release(self, mark: float, *live: float) -> None:
        """Ends a loop's step: drops what was made since the loop began, unless a variable holds it."""
        for handle in [x for x in self._objects if x > mark and x not in live]:
            if id(value := self._objects.pop(handle)) in self.generators and not self._holds(value):
                self._give_back(value)

    def _holds(self, value: Any) -> bool:
        return any(x is value for x in (*self._objects.values(), *self._kept.values(), *self.context))

    # Generators

    def borrow(self, generator: Any) -> int:
        """Gives the address of its state."""
        address = state_address(generator)
        if id(generator) not in self.generators:
            _lock_of(generator).acquire()
            self.generators[id(generator)] = generator
            IN_USE.setdefault(address, []).append(generator)
        return address

    def _give_back(self, generator: Any) -> None:
        (users := IN_USE[address := state_address(generator)]).pop()
        if not users:
            del IN_USE[address]
        _lock_of(self.generators.pop(id(generator))).release()


class Lease:
    """Only a plan's register holds this, so the session closes when the call ends, in whatever way."""

    __slots__ = ("number",)

    def __init__(self, session: Session) -> None:
        self.number = session.number

    def __del__(self) -> None:
        Session.numbered(self.number).close()


def object_of(number: int, handle: float) -> Any:
    return Session.numbered(number).get(handle)


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state(legacy=False)


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def _lock_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return _PYTHONS_LOCK
    return (
        generator.bit_generator if isinstance(generator, np.random.Generator) else generator._bit_generator
    ).lock
