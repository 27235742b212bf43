"""Tells whether a trace read something that the next call will find changed: a counter, a generator, a clock.

Such a trace holds for one call only. State that is written but never read, as a log is, does not count.
"""

from typing import Any, NamedTuple

from tenfold.frontend import kinds
from tenfold.frontend.observation import objects
from tenfold.frontend.observation.bytecode import LookupScope
from tenfold.frontend.observation.objects import Author, is_a
from tenfold.frontend.observation.observer import GLOBAL_GENERATOR, Observer
from tenfold.frontend.observation.routes import Route
from tenfold.frontend.tracer import Tracer
from tenfold.runtime.plan import MISSING

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
_LOOKS_OUTSIDE = {
    "time": (*_CLOCKS, *(f"{name}_ns" for name in _CLOCKS), "localtime", "gmtime"),
    "datetime": ("now", "utcnow", "today"),
    "posix": ("urandom", "stat", "listdir", "scandir", "read"),
    "numpy": ("load", "loadtxt", "genfromtxt", "fromfile"),
    **dict.fromkeys(("io", "_io", "builtins"), ("open", "input")),
}
"""Functions, by package, whose results do not follow from their arguments."""
_RUNS_FOR = {
    "SystemRandom.getrandbits": ("default_rng", "RandomState", "SeedSequence", "PCG64", "secrets"),
    "uuid4": ("uuid4",),
    "Path.open": ("open", "read_text", "read_bytes"),
}
"""More of them, which are noticed when they run, with the names by which the user's code sets them off."""


class Effect(NamedTuple):
    name: str
    is_in_block: bool
    """It was read in a loop, a branch or a batch, where not even a trace for each call would be right."""


class Effects(list[Effect]):
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        if observer.snapshot.has_changed(GLOBAL_GENERATOR):
            # The framework may have been the one to draw.
            self._note(Route("np.random"))
        for code, _, author in observer.codes.values():
            if author is Author.LIBRARY:
                self._note_if_named(code.co_qualname, _RUNS_FOR.get(code.co_qualname, ()))

    def _note(self, route: Route, *, is_lazy: bool = False) -> None:
        """What `is_lazy` fills a gap, as a cache does, and comes to the same however often that is tried."""
        self.append(Effect(route.name, not is_lazy and any(x.is_in_block for x in route.events)))

    def _note_if_named(self, label: str, names: tuple[str, ...]) -> None:
        events = [
            x for name in names for space in LookupScope for x in self._observer.events.get((space, name), ())
        ]
        if events:
            self._note(Route(label, tuple(events)))

    def check_change(self, earlier: Any, value: Any, route: Route) -> None:
        """A place holds `value` in place of `earlier`."""
        # A tracer from an earlier trace cannot be used, so to read it was only to see that it is there.
        if not route.reads or route.is_set_up or _tracers(earlier):
            return
        kept, was_empty = _tracers(value), earlier is MISSING or earlier is None
        if not (was_empty and kept and all(map(self._is_constant, kept))):
            self._note(route, is_lazy=was_empty and not kept)

    def _is_constant(self, tracer: Tracer) -> bool:
        return self._observer.trace.sources(tracer.storage.value) == frozenset()

    def check_object(self, value: Any, route: Route) -> None:
        if is_a(value, type):
            names = _LOOKS_OUTSIDE.get(kinds.package(str(value.__module__)), ())
            self._note_if_named(value.__name__, tuple(filter(vars(value).__contains__, names)))
        elif route.reads and (objects.is_consumed(value) or _looks_outside(value)):
            self._note(route)
        elif route.reads and not route.is_set_up and self._observer.snapshot.has_changed(value):
            is_refilled = route.is_scratch and is_a(value, (list, dict, set))
            if not is_refilled:
                self._note(route, is_lazy=is_a(value, (dict, set)) or route.is_scratch)


def _tracers(value: Any) -> list[Tracer]:
    """Those that it is or directly holds."""
    if is_a(value, (list, tuple, dict)):
        return [x for x in (dict.values(value) if is_a(value, dict) else value) if is_a(x, Tracer)]
    return [value] if is_a(value, Tracer) else []


def _looks_outside(value: Any) -> bool:
    if not callable(value) or kinds.is_user_class(type(value)):
        return False
    module = getattr(value, "__module__", None)
    return getattr(value, "__name__", "") in _LOOKS_OUTSIDE.get(kinds.package(str(module)), ())
