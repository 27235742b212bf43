"""The process's settings that code reads while it is being traced, such as the precision of `Decimal`.

They are outside state like any global. One that the trace has read is guarded. One that it has changed is put
back when it ends, and changed again after each call.
"""

from __future__ import annotations

import decimal
import operator
from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tenfold.frontend import kinds
from tenfold.frontend.capture.recorder import Origin

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_DECIMAL_FIELDS = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
_decimal_fields = operator.attrgetter(*_DECIMAL_FIELDS)


class Setting(NamedTuple):
    name: str
    read: Callable[[], Any]
    write: Callable[[Any], Any]


def _read_decimal_context() -> tuple[Any, ...]:
    context = decimal.getcontext()
    return _decimal_fields(context), dict(context.traps)


def _write_decimal_context(value: tuple[Any, ...]) -> None:
    context, (fields, traps) = decimal.getcontext(), value
    for name, field in zip((*_DECIMAL_FIELDS, "traps"), (*fields, traps), strict=True):
        setattr(context, name, field)


def _write_print_options(options: dict[str, Any]) -> None:
    np.set_printoptions(**options)


DECIMAL_CONTEXT = Setting("the decimal context", _read_decimal_context, _write_decimal_context)
PRINT_OPTIONS = Setting("NumPy's print options", np.get_printoptions, _write_print_options)
_SETTINGS = (DECIMAL_CONTEXT, PRINT_OPTIONS)
_SHOWING_ARRAYS = (np.get_printoptions, np.array2string, np.array_repr, np.array_str)


def current() -> dict[Setting, Any]:
    return {setting: setting.read() for setting in _SETTINGS}


class Settings:
    """Its `with` block is the run of the traced function."""

    def __init__(self, trace: CapturingTrace) -> None:
        self._trace, self._first = trace, current()
        self._guarded: set[Setting] = set()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        if self._trace.shows_arrays:
            self.rely_on(PRINT_OPTIONS)
        for setting, last in current().items():
            if last != self._first[setting]:
                setting.write(self._first[setting])
                self.rely_on(setting)
                self._trace.replay(partial(setting.write, last))

    def rely_on(self, setting: Setting) -> None:
        """The trace holds only for calls that begin with `setting` as this one did."""
        if setting not in self._guarded:
            self._guarded.add(setting)
            recorder = self._trace.recorder
            recorder.names[found := recorder.call(setting.read)] = setting.name
            recorder.guard_equality(Origin(found, self._first[setting], setting.name))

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
