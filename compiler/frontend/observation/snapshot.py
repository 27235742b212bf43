"""A record of objects as they were before a trace could change them."""

import operator
from types import FunctionType, ModuleType
from typing import Any

from tenfold.frontend.observation import objects
from tenfold.frontend.observation.objects import Author, Framework, Reference, is_a
from tenfold.runtime.plan import MISSING


class ReferenceSnapshot:
    """What the places of some objects held, and of all that those lead to, short of modules."""

    def __init__(self, framework: Framework) -> None:
        self._framework = framework
        self._seen: dict[int, Any] = {}
        self._held: dict[int, dict[Any, Any]] = {}
        self._fingerprints: dict[int, Any] = {}

    def take(self, root: Any) -> None:
        pending = [root]
        while pending:
            if id(value := pending.pop()) not in self._seen and not objects.is_inert(value):
                self._seen[id(value)] = value
                pending += self._parts(value)

    def take_entry(self, namespace: dict[str, Any], name: str) -> None:
        """Of a module's globals, whose other entries lead too far."""
        if id(namespace) not in self._held:
            self._held[id(namespace)] = dict(namespace)
        self.take(namespace.get(name))

    def _parts(self, value: Any) -> list[Any]:
        authors = self._framework.authors(value if is_a(value, type) else type(value))
        if is_a(value, ModuleType) or (is_a(value, type) and Author.USER not in authors):
            return []
        parts = [*objects.fixed_parts(value), *(value.__bases__ if is_a(value, type) else [type(value)])]
        if (state := objects.fingerprint(value)) is not None:
            self._fingerprints[id(value)] = state
            parts.append(objects.members(value))
        if (attributes := objects.namespace(value)) is not None:
            self._held.setdefault(id(attributes), dict(attributes))
            ignored = self._framework.bookkeeping if Author.FRAMEWORK in authors else ()
            parts += [x for name, x in attributes.items() if name not in ignored]
        if type(value) is FunctionType:
            parts.append(value.__closure__)
        held = {place.key: place.get() for place in objects.slots(value)}
        if is_a(value, (dict, list)):
            held |= dict.items(value) if is_a(value, dict) else enumerate(list.__iter__(value))
        else:
            held |= {place.key: place.get() for place in objects.entries(value)}
        return [*parts, *self._held.setdefault(id(value), held).values()]

    def earlier(self, place: Reference) -> Any:
        """What it held. That is what it holds now, if its holder was never seen."""
        held = self._held.get(id(place.holder))
        return place.get() if held is None else held.get(place.key, MISSING)

    def has_changed(self, value: Any) -> bool:
        """In the state that it keeps outside any place."""
        before = self._fingerprints.get(id(value))
        return before is not None and before != objects.fingerprint(value)

    def has_same_entries(self, container: Any) -> bool:
        held = self._held.get(id(container), {})
        now = dict.values(container) if is_a(container, dict) else container
        return all(map(operator.is_, held.values(), now))
