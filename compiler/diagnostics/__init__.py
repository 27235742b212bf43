"""What Tenfold says about its compilations: `TENFOLD_DEBUG`, a warning about repeats, and progress.

Each compilation passes through this file. The others are imported only when there is something to say.
"""

from __future__ import annotations

import sys
import time
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Protocol

from tenfold.errors import user_line
from tenfold.frontend import kinds
from tenfold.frontend.capture import Inlined
from tenfold.runtime.tracebacks import debug_level

if TYPE_CHECKING:
    from tenfold.explain.study import Study
    from tenfold.frontend.capture.specialisation import Signature, Specialisation
    from tenfold.pipeline import Compilation

WARN_AT = 10
"""The compilation of one function that brings the warning."""
_REMEMBERED = 8


class RecompilationWarning(UserWarning):
    """A function keeps being compiled again. The message says what changed."""

    __module__ = "tenfold"


class Subject(Protocol):
    """What is asked of a traced function, to tell of it. `api.Lowered` is one."""

    _specialisation: Specialisation
    _compilation: Compilation

    @property
    def _is_for_cpu(self) -> bool: ...
    def _study(self, *, measure: bool) -> Study: ...
    def ir(self, stage: str) -> str: ...


class CompileHistory:
    """The compilations of one function."""

    def __init__(self, function: Any, capacity: int) -> None:
        self._function, self._capacity = function, capacity
        self._recent: deque[Signature] = deque(maxlen=min(capacity, _REMEMBERED))
        self._count, self._has_warned = 0, False

    def clear(self) -> None:
        self._recent.clear()
        self._count = 0

    def name(self, args: Sequence[Any] = ()) -> str:
        return self._users_name(args) or getattr(self._function, "__name__", "a function")

    def _users_name(self, args: Sequence[Any]) -> str | None:
        # A transform that compiles by itself is one of Tenfold's functions, with the user's as an argument.
        return next(filter(None, map(_users_name, (self._function, *args))), None)

    @contextmanager
    def compiling(self, args: Sequence[Any] = ()) -> Iterator[CompilationRecord]:
        """Surrounds a compilation, which tells the entry when it has been traced."""
        entry = CompilationRecord(self.name(args))
        with _progress(entry.name):
            yield entry
        if entry.lowered is None:
            return
        self._count += 1
        signature = entry.lowered._specialisation.signature
        must_warn = self._count >= WARN_AT and not self._has_warned and bool(self._users_name(args))
        if must_warn or entry.level:
            from tenfold.diagnostics.reasons import reason

            why = reason(signature, self._recent)
            if self._count > self._capacity:
                why += f" (the cache is full, with max_cache={self._capacity})"
            if entry.level:
                from tenfold.diagnostics.ladder import report

                report(entry, entry.lowered, why)
            if must_warn:
                self._has_warned = True
                _warn(entry.name, self._count, why)
        self._recent.append(signature)


class CompilationRecord:
    def __init__(self, name: str) -> None:
        self.name, self.level = name, debug_level()
        self.began = self.traced_at = time.perf_counter()
        self.lowered: Subject | None = None

    def traced(self, lowered: Subject) -> None:
        self.lowered, self.traced_at = lowered, time.perf_counter()
        if self.level and (calls := lowered._specialisation.host_calls):
            from tenfold.diagnostics.ladder import report_host_calls

            lowered._specialisation.after_each_run = cache(partial(report_host_calls, self.name, calls))


def _users_name(function: Any) -> str | None:
    while isinstance(function, Inlined | partial) and not hasattr(function, "__qualname__"):
        function = function.func if isinstance(function, partial) else function.__wrapped__
    if not callable(function) or isinstance(function, type):
        return None
    if not isinstance(function, Inlined) and kinds.is_library(kinds.home(function)):
        return None
    return getattr(function, "__qualname__", type(function).__qualname__).rpartition("<locals>.")[2]


def _progress(name: str) -> AbstractContextManager[object]:
    try:
        is_watched = sys.stderr.isatty()
    except (AttributeError, ValueError):
        is_watched = False
    if not is_watched:
        return nullcontext()
    from tenfold.diagnostics.progress import showing_progress

    return showing_progress(name, sys.stderr)


def _warn(name: str, count: int, why: str) -> None:
    message = (
        f"{name} has been compiled {count} times, now because {why}. Each new shape, dtype or constant "
        "compiles again, so pad arrays to a few sizes. TENFOLD_DEBUG=1 shows every reason."
    )
    warnings.warn_explicit(message, RecompilationWarning, *(user_line() or ("<unknown>", 0)))
