"""How an object was reached, and what the user's code did with the name that led to it."""

from typing import Any, NamedTuple

from tenfold.frontend.observation import objects
from tenfold.frontend.observation.bytecode import WHOLE, LookupScope, NameAccess, NameUse
from tenfold.frontend.observation.observer import Event, Observer

UNSEEN_READ = Event(NameAccess(LookupScope.LOCAL, "", NameUse.READ), None, is_in_block=False, is_set_up=False)
"""Stands for the read of a local variable, such as a default, which is not observed."""


class Route(NamedTuple):
    name: str
    """As the user would write it."""
    events: tuple[Event, ...] = ()
    is_whole: bool = True
    """Whether code that was not followed may have read all of the object's contents."""

    @classmethod
    def by_name(cls, observer: Observer, space: LookupScope, name: str, holder: Any, label: str) -> "Route":
        events = observer.events.get((space, name), ())
        own = [x for x in events if x.holder in (None, id(holder))]
        # A read of another object's attribute may have been passed on, to its class or by `__getattr__`.
        others = (x for x in events if x.holder not in (None, id(holder)) and not _assigns(x))
        return cls(label, (*own, *(others if space is LookupScope.ATTRIBUTE else ())), is_whole=False)

    def to_entry(self, key: Any) -> "Route":
        events = tuple(x for x in self.events if x.access.key is WHOLE or x.access.key == key)
        return Route(f"{self.name}[{key!r}]" if objects.is_plain(key) else self.name, events)

    @property
    def whole(self) -> "Route":
        return self._replace(is_whole=True)

    @property
    def reads(self) -> tuple[Event, ...]:
        """Those of the user's code."""
        return tuple(x for x in self.events if x.access.use is NameUse.READ)

    @property
    def is_scratch(self) -> bool:
        """The trace stored here before it read, so what was here earlier is of no account."""
        return bool(self.events) and self.events[0].access.use is NameUse.STORE and not self.is_set_up

    @property
    def is_assigned_first(self) -> bool:
        """It is scratch, and this is known of the very place, not only of some place of its name."""
        return self.is_scratch and _assigns(self.events[0]) and self.events[0].holder is not None

    @property
    def is_set_up(self) -> bool:
        return any(x.is_set_up and x.access.use is not NameUse.READ for x in self.events)


def _assigns(event: Event) -> bool:
    return event.access.rebinds and event.access.use is NameUse.STORE
