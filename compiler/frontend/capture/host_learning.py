"""Learns what a host call gives from the running program, without doing anything twice.

A host call that gives something for which it was not compiled notes that as a *lesson*, and stops the
program. The written arrays and the generators are put back, and the call starts again with a program that
knows better. The host calls that were made already are not repeated: a *journal* has their outcomes. This is
record and replay, as durable workflow engines use it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tenfold.dialects.dtypes import DType
from tenfold.errors import CompileError, Line
from tenfold.frontend.capture.host_session import Lease, Session, set_state, state_of
from tenfold.frontend.trees import map_nested
from tenfold.runtime.tracebacks import hide_own_frame

if TYPE_CHECKING:
    from tenfold.frontend.capture.host_forms import ResultForm

_LONGEST_PROBATION = 1000
"""So many host calls are recorded in case a guess is wrong. Past that, a wrong one is an error."""


@dataclass
class Lesson:
    """What one host call has been seen to do. An argument is known by its position among the arrays."""

    forms: tuple[ResultForm, ...] = ()
    written: frozenset[int] = frozenset()
    held: frozenset[int] = frozenset()
    """The arguments of which the result keeps the memory."""
    changed: frozenset[DType] = frozenset()
    """The dtypes of the arrays that it writes, among those that its objects share with the program."""
    is_guess: bool = False
    """It comes from an example, and no real call has borne it out."""
    is_pure: bool = False


class Lessons(dict[Hashable, Lesson]):
    """Those of one compiled function."""

    def __init__(self) -> None:
        self.surprises: list[None] = []
        """Grows when a program meets one. Plans guard its length."""


class Surprise(Exception):
    """Stops a program whose call is to start again."""


class CallOutcome(NamedTuple):
    """Of one host call."""

    result: Any
    arrays: Sequence[Any]
    """Those that it was given, as it has left them."""
    written: frozenset[int] = frozenset()
    held: frozenset[int] = frozenset()
    changed: frozenset[DType] = frozenset()
    error: Exception | None = None


class Journal:
    """Lasts through all the attempts of one call."""

    def __init__(self) -> None:
        self._entries: list[tuple[str, CallOutcome, list[tuple[Any, Any]]]] = []
        self._position = 0
        self._arrays: dict[int, tuple[Any, Any]] = {}
        self._states: dict[int, tuple[Any, Any]] = {}
        self.may_give_up = self.is_needless = False
        self.is_complete = True

    def begin(self, session: Session, written: Sequence[Any]) -> None:
        self._position = 0
        for array in written:
            self._arrays.setdefault(id(array), (array, array.copy()))
        for key, generator in session.generators.items():
            self._states.setdefault(key, (generator, state_of(generator)))

    def roll_back(self) -> None:
        for array, before in self._arrays.values():
            array[...] = before
        for generator, state in self._states.values():
            set_state(generator, state)

    def outcome(self, label: str, session: Session | None, perform: Callable[[], CallOutcome]) -> CallOutcome:
        """That of the next host call, which `perform` makes unless an earlier attempt has."""
        if self._position < len(self._entries):
            recorded, outcome, states = self._entries[self._position]
            if recorded != label:
                raise CompileError(
                    f"Tenfold cannot learn what {recorded} gives, since the function has changed meanwhile.",
                    "Tell tenfold.host_call the result's type, with result=.",
                )
            self._position += 1
            for generator, state in states:
                set_state(generator, state)
            return outcome
        with _journaling(None):
            outcome = perform()
        if self.may_give_up and len(self._entries) >= _LONGEST_PROBATION:
            self.is_complete = False
        if self.is_complete and not self.is_needless:
            generators = {
                **(session.generators if session else {}),
                **{k: x for k, (x, _) in self._states.items()},
            }
            states = [(x, state_of(x)) for x in generators.values()]
            self._entries.append((label, _lasting(outcome), states))
            self._position += 1
        return outcome


def _lasting(outcome: CallOutcome) -> CallOutcome:
    """A function may give the same buffer again, with other contents."""

    def copy(x: Any) -> Any:
        is_own = type(x) is np.ndarray and not any(np.may_share_memory(x, y) for y in outcome.arrays)
        return x.copy("K") if is_own else x

    return outcome._replace(result=map_nested(copy, outcome.result))


_journal: ContextVar[Journal | None] = ContextVar("journal", default=None)
current_journal = _journal.get
is_rehearsal: ContextVar[bool] = ContextVar("rehearsal", default=False)
"""Set while code runs for an example or a measurement. Host calls then leave out their effects."""


@contextmanager
def _journaling(journal: Journal | None) -> Iterator[None]:
    token = _journal.set(journal)
    try:
        yield
    finally:
        _journal.reset(token)


@contextmanager
def rehearsing() -> Iterator[None]:
    token = is_rehearsal.set(True)
    try:
        with _journaling(None):
            yield
    finally:
        is_rehearsal.reset(token)


def once(label: str, effect: Callable[[], Any]) -> None:
    """For an effect that gives nothing."""
    if (journal := _journal.get()) is None:
        effect()
    else:
        journal.outcome(label, None, lambda: CallOutcome(effect(), ()))


def open_session(context: Sequence[Any], generators: Sequence[Any], written: Sequence[Any]) -> Lease:
    """A step of the plan, just before the program."""
    lease = Lease(session := Session(context, generators))
    if (journal := _journal.get()) is not None:
        journal.begin(session, written)
    return lease


def surprise(lessons: Lessons, label: str, what: str, line: Line | None) -> Exception:
    """What a host call raises when it has changed its lesson."""
    lessons.surprises.append(None)
    if (journal := _journal.get()) is not None and journal.is_complete:
        return Surprise()
    return CompileError(
        f"{label} {what}, which the program was not compiled for, after effects that cannot be undone.",
        "The next call compiles for this too. To have one type, convert the result in a host_call.",
        line,
    )


class Attempts:
    """Runs a plan that may be surprised, and then calls the function again."""

    def __init__(
        self, run: Callable[..., Any], again: Callable[..., Any], *, has_holes: bool, is_pure: bool
    ) -> None:
        """A *hole* is a host call of which nothing is known. A plan that `is_pure` needs nothing undone."""
        self._run, self._again, self._has_holes, self._is_pure = run, again, has_holes, is_pure
        self._is_proven = False

    def __call__(self, args: tuple[Any, ...], names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
        keywords, journal = dict(zip(names, values, strict=True)), _journal.get()
        if journal is None and (self._has_holes or self._is_pure or not self._is_proven):
            journal = Journal()
        if journal is not None:
            journal.may_give_up, journal.is_needless = not self._has_holes, self._is_pure
        token = _journal.set(journal)
        try:
            try:
                result = self._run(*args, **keywords)
            except Surprise:
                assert journal is not None
                journal.roll_back()
            else:
                self._is_proven = True
                return result
            return self._again(*args, **keywords)
        except Exception as error:
            hide_own_frame(error)
            raise
        finally:
            _journal.reset(token)
