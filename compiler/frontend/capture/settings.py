"""Follows the process's settings through a trace.

They are outside state like any global. One that the trace has read is guarded. One that it has changed is put
back when it ends, and changed again after each call.
"""

from __future__ import annotations

import decimal
from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.errors import CompileError, Line, user_line
from tenfold.frontend import kinds
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.capture.traps import errstate
from tenfold.frontend.process_settings import DECIMAL_CONTEXT, ERROR_MODES, PRINT_OPTIONS, Setting, current

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_ERROR_KINDS = ("all", "divide", "over", "under", "invalid")
_SHOWING_ARRAYS = (np.get_printoptions, np.array2string, np.array_repr, np.array_str)


class Settings:
    """Its `with` block is the run of the traced function."""

    def __init__(self, trace: CapturingTrace) -> None:
        self._trace, self._first = trace, current()
        self._guarded: set[Setting] = set()
        self._last_seterr: Line | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        if self._trace.shows_arrays:
            self.rely_on(PRINT_OPTIONS)
        for setting, last in current().items():
            if last != self._first[setting]:
                setting.write(self._first[setting])
                if setting is ERROR_MODES and exception[0] is None:
                    # A host call could not repeat it: those run under error modes of their own.
                    raise CompileError(
                        "The function does not undo this np.seterr.",
                        "Use `with np.errstate(...)`, or move it out of the compiled function.",
                        self._last_seterr,
                    )
                self.rely_on(setting)
                self._trace.host.show(partial(setting.write, last))

    def rely_on(self, setting: Setting) -> None:
        """The trace holds only for calls that begin with `setting` as this one did."""
        if setting not in self._guarded:
            self._guarded.add(setting)
            recorder = self._trace.recorder
            recorder.names[found := recorder.call(setting.read)] = setting.name
            recorder.guard_equality(Origin(found, self._first[setting], setting.name))

    def seterr(self, *args: Any, **modes: Any) -> Any:
        """`np.seterr` for the traced function."""
        self.rely_on(ERROR_MODES)
        errstate(**dict(zip(_ERROR_KINDS, args, strict=False)), **modes)  # Refuses to trap.
        self._last_seterr = user_line()
        return np.seterr(*args, **modes)

    def rely_on_what_shapes(self, function: Any, result: Any) -> None:
        """For a call of a library. Operators have no hooks, so having a `Decimal` counts as using it."""
        if isinstance(result, decimal.Decimal | decimal.Context) or "decimal" in kinds.home(function):
            self.rely_on(DECIMAL_CONTEXT)
        if any(function is x for x in _SHOWING_ARRAYS):
            self.rely_on(PRINT_OPTIONS)

    def as_now(self, printer: Callable[..., Any]) -> Callable[..., Any]:
        """`printer`, to be called later under the print options that are in force now."""
        if (options := PRINT_OPTIONS.read()) == self._first[PRINT_OPTIONS]:
            return printer
        self.rely_on(PRINT_OPTIONS)

        @wraps(printer)
        def later(*args: Any, **keywords: Any) -> None:
            with np.printoptions(**options):
                printer(*args, **keywords)

        return later
