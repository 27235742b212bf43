"""Turns what an observed trace read into the guards of its plan.

Each place costs two native steps. What no native step can check is checked by one call of Python's.
"""

import operator
import threading
from itertools import repeat
from typing import Any

from tenfold.frontend.capture.inputs import is_run_time_scalar
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.capture.tracing import CapturingTrace
from tenfold.frontend.observation import objects
from tenfold.frontend.observation.objects import Reference, is_a
from tenfold.frontend.observation.reads import Reads
from tenfold.runtime import plan
from tenfold.runtime.plan import Accessor, Constant


def fetch(trace: CapturingTrace, place: Reference, name: str) -> Origin:
    return trace.recorder.fetch(
        place.accessor, Origin.pinned(place.holder, name), place.key, place.get(), name
    )


def guard(trace: CapturingTrace, reads: Reads) -> "Residue":
    recorder, residue = trace.recorder, Residue()
    for place, (_, route) in reads.places.items():
        _guard_value(trace, fetch(trace, place, route.name))
    for table in reads.tables.values():
        recorder.guard(
            plan.Equals(Constant(table), Constant(dict(table) if is_a(table, dict) else list(table)))
        )
    for value, name in reads.states.values():
        if is_a(value, list) or (is_a(value, dict | set) and not value):
            recorder.guard(plan.HasLength(Constant(value), len(value)))
        elif is_a(value, dict | set):
            keys = recorder.keys(Origin.pinned(value, name))
            recorder.guard(plan.Equals(keys.operand, Constant(keys.value)))
        else:
            residue.add_state(value)
    for owner, names in reads.namespaces:
        attributes = objects.namespace(owner)
        assert attributes is not None
        residue.add_namespace(attributes, names)
        if not is_a(owner, type):
            recorder.guard(plan.HasType(Constant(owner), Constant(type(owner))))
            accessor = Accessor.CLASS_ATTRIBUTE if is_a(owner, threading.local) else Accessor.ATTRIBUTE
            pinned = Origin.pinned(owner, type(owner).__name__)
            recorder.guard_identity(recorder.fetch(accessor, pinned, "__dict__", attributes, pinned.name))
    recorder.guard(plan.Is(recorder.call(residue.holds), Constant(True)))
    return residue


def guard_against_reuse(trace: CapturingTrace) -> None:
    """Only the call that was traced may run this plan."""
    trace.recorder.guard(
        plan.Is(trace.recorder.call(next, Constant(iter([True])), Constant(False)), Constant(True))
    )


def _guard_value(trace: CapturingTrace, origin: Origin) -> None:
    value = origin.value
    if not objects.is_plain(value) or value is None or type(value) is bool:
        trace.recorder.guard_identity(origin)
    elif is_run_time_scalar(value):
        trace.inputs.guard_value(origin)
    elif type(value) is tuple and len(value) <= 8 and not set(map(type, value)) <= {str}:
        trace.recorder.guard_type(origin)
        for item in trace.recorder.items(origin):
            _guard_value(trace, item)
    else:
        trace.recorder.guard_equality(origin)


class Residue:
    """The contents of arrays, the members of collections, and the attributes that objects do not have."""

    def __init__(self) -> None:
        self._memories: dict[int, tuple[Any, Any, bytearray]] = {}
        self._collections: list[tuple[Any, Any]] = []
        self._namespaces: list[dict[str, Any]] = []
        self._keys: list[list[str]] = []
        self._ends: list[Any] = []
        self._forbidden: list[frozenset[str] | None] = []

    def add_state(self, value: Any) -> None:
        if objects.is_memory(value):
            self._memories[id(value)] = value, objects.layout(value), bytearray(objects.raw(value))
        else:
            self._collections.append((value, objects.members(value)))

    def add_namespace(self, attributes: dict[str, Any], forbidden: frozenset[str] | None) -> None:
        self._namespaces.append(attributes)
        self._keys.append(list(attributes))
        self._forbidden.append(forbidden)

    def is_unchanged(self, array: Any) -> bool:
        if id(array) not in self._memories:
            return True
        _, layout, contents = self._memories[id(array)]
        return objects.layout(array) == layout and contents == objects.raw(array)

    def holds(self) -> bool:
        for value, _, _ in self._memories.values():
            if not self.is_unchanged(value):
                return False
        for value, members in self._collections:
            now: Any = objects.members(value)
            if len(now) != len(members) or not all(map(operator.is_, now, members)):
                return False
        # A dictionary that has gained a key is longer, or else ends in another one.
        ends = [*map(len, self._namespaces), *map(next, map(reversed, self._namespaces), repeat(None))]
        if ends != self._ends:
            for now, before, forbidden in zip(self._namespaces, self._keys, self._forbidden, strict=True):
                gained = now.keys() - before
                if gained if forbidden is None else gained & forbidden:
                    return False
            self._ends = ends
        return True
