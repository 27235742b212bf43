"""Notes which code runs while a function is traced, with a trace function as a debugger has.

Of a framework's code it notes only that it ran. In the user's code it follows each instruction, and so learns
which names were read, and which of them were assigned first. Before the user's code can change an object, the
object goes into a snapshot, from which the effects of the trace can be told afterwards.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import resolve_name
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from tenfold.frontend.observation import bytecode, objects
from tenfold.frontend.observation.bytecode import AttributeChain, LookupScope, NameAccess, Reflection
from tenfold.frontend.observation.objects import Author, Framework, Reference, is_a
from tenfold.frontend.observation.snapshot import ReferenceSnapshot
from tenfold.frontend.trace import Trace, active_trace
from tenfold.runtime.plan import MISSING, Accessor

GLOBAL_GENERATOR = np.random.mtrand._rand
_REFLECTING_MODULES = ("copy", "copyreg", "dataclasses", "string")

_is_mapped: ContextVar[bool] = ContextVar("is_mapped", default=False)


@contextmanager
def for_each_example() -> Iterator[None]:
    """Surrounds code that is traced once to stand for all the examples of a batch."""
    token = _is_mapped.set(True)
    try:
        yield
    finally:
        _is_mapped.reset(token)


class Event(NamedTuple):
    """An access that took place."""

    access: NameAccess
    holder: int | None
    """The identity of the attribute's owner or of the globals, if known."""
    is_in_block: bool
    """In a loop, a branch or a batch, which does not run exactly once for being traced once."""
    is_set_up: bool
    """While the trace was suspended, as for a layer's `build`, which is meant to run once."""


class Observer:
    """Observes its thread inside a `with` block."""

    def __init__(self, framework: Framework, trace: Trace, function: Any) -> None:
        self.framework, self.trace = framework, trace
        self.snapshot = ReferenceSnapshot(framework)
        for root in (function, GLOBAL_GENERATOR, random.seed):
            self.snapshot.take(root)
        self.codes: dict[int, tuple[CodeType, dict[str, Any], Author]] = {}
        """All that ran, by identity, with its globals."""
        self.events: defaultdict[tuple[LookupScope, str], dict[Event, None]] = defaultdict(dict)
        """Those of the user's code, in the order of their first occurrence."""
        self.namespaces: dict[int, dict[str, Any]] = {}
        """The globals of the user's code."""
        self.modules: dict[str, None] = {}
        """Those that it imported."""
        self.reflected: dict[int, Any] = {}
        """The objects of which it may have read any attribute."""
        self.reflects_on_anything = False
        self.was_displaced = False
        """A debugger took over, so that some code went unobserved."""
        self._quiet: set[int] = set()
        self._listings: dict[int, dict[int, list[NameAccess | Reflection]]] = {}

    @property
    def inspects_types(self) -> bool:
        """Whether the user's code might tell a tracer from the number or array that it stands for."""
        by_name = (
            (LookupScope.GLOBAL, "isinstance"),
            (LookupScope.GLOBAL, "type"),
            (LookupScope.ATTRIBUTE, "isscalar"),
        )
        return any(x in self.events for x in (*by_name, (LookupScope.ATTRIBUTE, "is_tensor")))

    def __enter__(self) -> "Observer":
        self._previous = sys.gettrace()
        # Python 3.12 reports instructions only if some frame has asked for that beforehand.
        sys._getframe().f_trace_opcodes = True
        self._installed = self._hook() if self._previous is None else self._on_call_for_two
        sys.settrace(self._installed)
        return self

    def __exit__(self, *exception: object) -> None:
        self.was_displaced = sys.gettrace() is not self._installed
        if not self.was_displaced:
            sys.settrace(self._previous)

    def _hook(self) -> Any:
        quiet, on_call = self._quiet, self._on_call
        # This runs for each of the compiler's own calls too.
        return lambda frame, event, argument: None if id(frame.f_code) in quiet else on_call(frame)

    def _on_call_for_two(self, frame: FrameType, event: Any, argument: Any) -> Any:
        """Keeps a debugger or a coverage tool informed."""
        assert self._previous is not None
        theirs, ours = self._previous(frame, event, argument), self._on_call(frame)
        sys.settrace(self._installed)
        if ours is None or theirs is None:
            return ours or theirs

        def both(frame: FrameType, event: Any, argument: Any) -> Any:
            (ours if event == "opcode" else theirs)(frame, event, argument)
            return both

        frame.f_trace_lines = True
        return both

    def _on_call(self, frame: FrameType) -> Any:
        code, namespace = frame.f_code, frame.f_globals
        # Code whose globals are a stand-in has hooks, and guards itself.
        module = str(namespace.get("__name__")) if type(namespace) is dict else "tenfold"
        author = self.framework.author(module)
        self.codes.setdefault(id(code), (code, namespace, author))
        if author is Author.USER:
            if id(code) not in self._listings:
                self._listings[id(code)] = bytecode.accesses(code)
            self.namespaces[id(namespace)] = namespace
            frame.f_trace = self._on_instruction
            frame.f_trace_lines, frame.f_trace_opcodes = False, True
            return self._on_instruction
        if module in _REFLECTING_MODULES:
            self.reflected |= {id(x): x for x in frame.f_locals.values()}
        else:
            self._quiet.add(id(code))
        return None

    def _on_instruction(self, frame: FrameType, event: str, argument: Any) -> Any:
        for found in self._listings[id(frame.f_code)].get(frame.f_lasti, ()) if event == "opcode" else ():
            if isinstance(found, NameAccess):
                self._note(found, frame)
            elif (subject := _evaluate(found.subject, frame)) is MISSING:
                self.reflects_on_anything = True
            else:
                self.reflected[id(subject)] = subject
        return self._on_instruction

    def _note(self, access: NameAccess, frame: FrameType) -> None:
        holder = frame.f_globals if access.space is LookupScope.GLOBAL else _evaluate(access.owner, frame)
        if access.space is LookupScope.GLOBAL or is_a(holder, ModuleType):
            self.snapshot.take_entry(
                holder if access.space is LookupScope.GLOBAL else vars(holder), access.name
            )
        elif access.space is LookupScope.MODULE:
            package = frame.f_globals.get("__package__")
            relative = [resolve_name(f".{access.name}", package)] if package else []
            self.modules |= dict.fromkeys([access.name, access.name.partition(".")[0], *relative])
        is_in_block = _is_mapped.get() or not self.trace.scope.certain
        is_set_up = active_trace() is not self.trace
        event = Event(access, None if holder is MISSING else id(holder), is_in_block, is_set_up)
        self.events[access.space, access.name][event] = None


def _evaluate(path: AttributeChain | None, frame: FrameType) -> Any:
    """`MISSING` unless that takes nothing but lookups."""
    if path is None:
        return MISSING
    value = (frame.f_globals if path.space is LookupScope.GLOBAL else frame.f_locals).get(path.name, MISSING)
    for name in path.attributes:
        attributes = objects.namespace(value)
        value = MISSING if attributes is None else Reference(Accessor.ENTRY, attributes, name).get()
    return value
