"""Finds what an observed trace may have read.

The search starts from the function and from the globals that ran. From an object it follows the attributes
that some code has named, so it never meets what the trace made and dropped, nor data that only lies nearby.
"""

import builtins
import gc
import sys
from collections import deque
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from tenfold.frontend import kinds
from tenfold.frontend.capture.source import nested_codes
from tenfold.frontend.observation import bytecode, objects
from tenfold.frontend.observation.bytecode import WHOLE, LookupScope
from tenfold.frontend.observation.effects import Effects
from tenfold.frontend.observation.objects import Author, Reference, is_a
from tenfold.frontend.observation.observer import Observer
from tenfold.frontend.observation.routes import UNSEEN_READ, Route
from tenfold.frontend.tracer import Tracer
from tenfold.runtime.plan import Accessor

LONGEST_ITEMISED = 64
"""A longer list or dictionary of plain values is compared as a whole."""


class Reads:
    def __init__(self, observer: Observer, function: Any) -> None:
        self.places: dict[Reference, tuple[Any, Route]] = {}
        self.namespaces: list[tuple[Any, frozenset[str] | None]] = []
        """Objects and classes, with the attributes that they must not gain. None stands for any."""
        self.states: dict[int, tuple[Any, str]] = {}
        """Arrays and collections, with their names."""
        self.tables: dict[int, Any] = {}
        """Those collections whose entries are not among the places."""
        self.effects = Effects(observer)
        self._observer, self._framework = observer, observer.framework
        self._opened: set[int] = set()
        self._searched: set[tuple[int, bool]] = set()
        self._visited_entries: set[tuple[Reference, bool]] = set()
        self._found_codes: set[int] = set()
        self._pending: deque[tuple[Any, Route]] = deque([(function, Route("the function"))])

        self._users_names, self._frameworks_names = self._names(Author.USER), self._names(Author.FRAMEWORK)
        self._bookkeeping = self._framework.bookkeeping - {name for _, name in observer.events}
        self._all_names = (self._users_names | self._frameworks_names) - self._bookkeeping
        self._start_from_users_globals()
        self._start_from_frameworks_globals()
        self._search()
        self._start_from_hidden_functions()
        self._search()

    def _names(self, author: Author) -> frozenset[str]:
        codes = (code for code, _, by in self._observer.codes.values() if by is author)
        return frozenset().union(*map(bytecode.names_in, codes))

    def _search(self) -> None:
        while self._pending:
            self._visit(*self._pending.popleft())

    # Roots

    def _start_from_users_globals(self) -> None:
        observer = self._observer
        named = {name for space, name in observer.events if space is LookupScope.GLOBAL}
        is_listed = not named.isdisjoint(("globals", "eval"))
        for namespace in observer.namespaces.values():
            for name in sorted(named | (self._users_names & namespace.keys()) if is_listed else named):
                route = Route.by_name(observer, LookupScope.GLOBAL, name, namespace, name)._replace(
                    is_whole=is_listed
                )
                self._follow(Reference(Accessor.ENTRY, namespace, name), route)
                if name not in namespace:
                    self._follow(Reference(Accessor.ENTRY, vars(builtins), name), route)
        self._pending += [(sys.modules.get(name), Route(name)) for name in observer.modules]

    def _start_from_frameworks_globals(self) -> None:
        """Its settings are plain values. Those that the trace assigns are its counters."""
        codes = self._observer.codes.values()
        ran = [
            (bytecode.globals_of(code), namespace) for code, namespace, by in codes if by is Author.FRAMEWORK
        ]
        stored = {(id(namespace), name) for (_, names), namespace in ran for name in names}
        for (loaded, _), namespace in ran:
            for name in loaded & namespace.keys():
                if objects.is_plain(namespace[name]) and (id(namespace), name) not in stored:
                    self.places[Reference(Accessor.ENTRY, namespace, name)] = namespace[name], Route(name)

    def _start_from_hidden_functions(self) -> None:
        """A closure may have been called from somewhere that the search does not enter."""
        ran = [code for code, _, by in self._observer.codes.values() if by is Author.USER]
        made = {id(inner) for code in ran for inner in nested_codes(code) if inner is not code}
        closures = (x for x in ran if set(x.co_freevars) - {"__class__"})
        if hidden := [x for x in closures if id(x) not in made and id(x) not in self._found_codes]:
            self._pending += [
                (x, Route(x.__name__)) for x in gc.get_referrers(*hidden) if type(x) is FunctionType
            ]

    # Places

    def _follow(self, place: Reference, route: Route) -> None:
        if route.is_assigned_first or not (route.is_whole or route.reads or _reaches_inside(route)):
            return
        value, earlier = place.get(), self._observer.snapshot.earlier(place)
        if not objects.is_same(value, earlier):
            if route.is_scratch:
                return
            self.effects.check_change(earlier, value, route)
        if not is_a(value, Tracer):
            self.places.setdefault(place, (value, route))
            self._pending.append((value, route))

    def _follow_attributes(
        self, owner: Any, names: Iterable[str], label: str, via: Route | None = None
    ) -> None:
        """`via` is the route to an owner all of whose attributes may have been read."""
        attributes, slots = objects.namespace(owner), {x.key: x for x in objects.slots(owner)}
        cls = owner if is_a(owner, type) else None
        is_frameworks = Author.FRAMEWORK in self._framework.authors(cls or type(owner))
        for name in sorted(set(names) - (self._bookkeeping if is_frameworks else set()), key=str):
            route = Route.by_name(self._observer, LookupScope.ATTRIBUTE, name, owner, f"{label}.{name}")
            if via is not None and not is_frameworks:
                route = route._replace(events=route.events + via.reads)
            is_whole = (
                via is not None or not route.events or (is_frameworks and name in self._frameworks_names)
            )
            place = slots.get(name) or Reference(Accessor.ENTRY, attributes, name, cls)
            self._follow(place, route._replace(is_whole=is_whole))

    # Objects

    def _visit(self, value: Any, route: Route) -> None:
        if objects.is_inert(value):
            return
        self.effects.check_object(value, route)
        self._visit_contents(value, route)
        if (id(value), bool(route.reads)) in self._searched:
            return
        self._searched.add((id(value), bool(route.reads)))
        self._pending += [(x, route.whole) for x in objects.fixed_parts(value)]
        if type(value) is FunctionType:
            self._visit_function(value, route)
        elif not is_a(value, (type, ModuleType)):
            self._visit_instance(value, route)
        elif id(value) not in self._opened:
            self._visit_class(value) if is_a(value, type) else self._visit_module(value)
        self._opened.add(id(value))

    def _visit_contents(self, value: Any, route: Route) -> None:
        keys = [x.access.key for x in route.reads]
        is_whole = route.is_whole or WHOLE in keys or Author.USER in self._framework.authors(type(value))
        is_keyed = is_a(value, dict) or (is_a(value, list) and all(type(x) is int and x >= 0 for x in keys))
        if not is_whole and is_keyed:
            accessor = Accessor.ENTRY if is_a(value, dict) else Accessor.LIST_ITEM
            self._visit_entries([Reference(accessor, value, key) for key in keys], route)
        elif (is_whole or keys) and (id(value) not in self.states or route.reads):
            self._visit_all_contents(value, route)

    def _visit_all_contents(self, value: Any, route: Route) -> None:
        members = objects.members(value)
        is_new = id(value) not in self.states
        if members is not None or objects.is_memory(value):
            self.states.setdefault(id(value), (value, route.name))
        if members is not None and is_a(value, (dict, list)) and len(members) > LONGEST_ITEMISED:
            items = (*members, *dict.values(value)) if is_a(value, dict) else members
            if set(map(type, items)) <= objects.PLAIN_TYPES and self._observer.snapshot.has_same_entries(
                value
            ):
                self.tables[id(value)] = value
                return
        if is_new and not is_a(value, list):
            self._pending += [(x, route.whole) for x in members or ()]
        self._visit_entries(objects.entries(value), route)

    def _visit_entries(self, places: list[Reference], route: Route) -> None:
        for place in places:
            if (visit := (place, bool(route.reads))) not in self._visited_entries:
                self._visited_entries.add(visit)
                self._follow(place, route.to_entry(place.key))

    def _visit_function(self, function: FunctionType, route: Route) -> None:
        code, author = function.__code__, self._framework.author(kinds.home(function))
        self._found_codes.add(id(code))
        self._follow_attributes(function, self._users_names & vars(function).keys(), function.__name__)
        if id(code) not in self._observer.codes:
            return
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            by_user = Route.by_name(self._observer, LookupScope.CELL, name, cell, name)
            if name != "__class__":
                self._follow(
                    Reference(Accessor.CELL_CONTENTS, cell), by_user if author is Author.USER else Route(name)
                )
        for place in objects.slots(function) if author is Author.USER else ():
            self._follow(place, Route(f"{function.__name__}.{place.key}", (UNSEEN_READ,)))

    def _visit_module(self, module: ModuleType) -> None:
        attributes, author = vars(module), self._framework.author(module.__name__)
        if author is Author.USER:
            via = Route(module.__name__) if self._is_reflected(module) else None
            names = [x for x in attributes if not x.startswith("__") and (via or x in self._users_names)]
            self._follow_attributes(module, names, module.__name__, via)
            self.namespaces.append((module, self._users_names))
            return
        # A library's functions are taken to stay, but may lead to state, as `np.random.rand` does.
        for name in attributes.keys() & self._users_names:
            label, value = f"{module.__name__}.{name}", attributes[name]
            route = Route.by_name(self._observer, LookupScope.ATTRIBUTE, name, module, label)
            if not any(x.holder in (None, id(module)) for x in route.events):
                continue
            if objects.is_plain(value) or objects.is_memory(value):
                self._follow(Reference(Accessor.ENTRY, attributes, name), route)
            elif author is Author.LIBRARY or callable(value) or is_a(value, ModuleType):
                self._pending.append((attributes["environ"] if label == "os.getenv" else value, route))

    def _visit_class(self, cls: type) -> None:
        if self._framework.authors(cls) == {Author.LIBRARY}:
            return
        self._pending += [(x, Route(x.__name__)) for x in (*cls.__bases__, type(cls))]
        reflected = self._observer.reflected.values()
        is_reflected = self._is_reflected(cls) or any(cls in type(x).__mro__ for x in reflected)

        def is_used(name: str, member: Any) -> bool:
            if name.startswith("__"):
                # Python calls these without naming them.
                return callable(member)
            return name in self._all_names or (is_reflected and not name.startswith("_abc"))

        names = [name for name, x in vars(cls).items() if is_used(name, x) and not self._is_idle(x)]
        self._follow_attributes(cls, names, cls.__name__, Route(cls.__name__) if is_reflected else None)
        self.namespaces.append((cls, self._all_names))

    def _is_idle(self, member: Any) -> bool:
        """A method of the framework's that has not run."""
        function = member.fget if type(member) is property else member
        if type(function) is not FunctionType or id(function.__code__) in self._observer.codes:
            return False
        return self._framework.author(kinds.home(function)) is Author.FRAMEWORK

    def _visit_instance(self, value: Any, route: Route) -> None:
        cls, authors = type(value), self._framework.authors(type(value))
        self._pending.append((cls, Route(cls.__name__)))
        attributes, is_frameworks = objects.namespace(value), Author.FRAMEWORK in authors
        # A library's code is not examined, so all that its objects hold may matter, unless they only hold.
        is_opaque = authors == {Author.LIBRARY} and cls.__name__ not in (
            "SimpleNamespace",
            "Namespace",
            "_local",
        )
        is_opaque |= any(kinds.package(x.__module__) in ("collections", "scipy") for x in cls.__mro__[1:])
        is_whole = is_opaque or self._is_reflected(value)
        names = self._all_names if is_frameworks else self._users_names
        present = {*(attributes or ()), *(x.key for x in objects.slots(value))}
        label = cls.__name__ if is_frameworks else route.name
        self._follow_attributes(
            value, present if is_whole else present & names, label, route if is_whole else None
        )
        if attributes is not None and id(value) not in self._opened and not (is_opaque and len(authors) == 1):
            self.namespaces.append((value, None if is_whole and not is_frameworks else names))

    def _is_reflected(self, value: Any) -> bool:
        return self._observer.reflects_on_anything or id(value) in self._observer.reflected


def _reaches_inside(route: Route) -> bool:
    """As `optimizer.add(x)` does, where the object's own code may read its attributes."""
    return any(not x.access.rebinds for x in route.events)
