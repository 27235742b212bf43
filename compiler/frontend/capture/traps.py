"""Settings that make an exception of what is usually a warning: `np.errstate` and the warning filters.

Compiled code does not watch the floating-point flags. That loses only warnings, unless NumPy is told to trap
them, or the function is written to catch them. Then its arithmetic is refused. A `warnings.warn` under an
"error" filter is simply a `raise`.
"""

from __future__ import annotations

import contextvars
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tenfold.dialects import ten
from tenfold.dialects.dtypes import kind
from tenfold.errors import CompileError, user_line
from tenfold.frontend.capture.functions import Namespace, cell_contents
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.flow.heap import MARK
from tenfold.runtime import plan
from tenfold.runtime.plan import Constant

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_ERRSTATE: contextvars.ContextVar[Any] = np._core._ufunc_config._extobj_contextvar  # type: ignore[attr-defined]
"""Holds a new capsule after each change of NumPy's error handling."""
_DEFAULT_ERRSTATE = contextvars.Context().run(_ERRSTATE.get)
_TRAPPING = frozenset(("raise", "call", "log"))
_MOST_REMEMBERED = 64
_TEST_INSTEAD = "Test the result with np.isfinite instead."

_EXACT = frozenset((
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "select", "bitcast"),
    *("maximum", "minimum", "fmax", "fmin", "negative", "sign", "copysign", "signbit"),
    *("isnan", "isinf", "isfinite", "floor", "ceil", "trunc", "rint", "real", "imag", "complex", "conjugate"),
))  # fmt: skip
_WRAPPING = frozenset(("add", "subtract", "multiply", "power", "negative", "absolute"))


class _Trapping(dict[Any, bool]):
    """Whether NumPy traps anything, by the capsule that is current. Holding it keeps its identity unique."""

    def __missing__(self, capsule: Any) -> bool:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        self[capsule] = traps = not _TRAPPING.isdisjoint(np.geterr().values())
        return traps


_TRAPS = _Trapping()


def _is_trapping() -> bool:
    return _TRAPS[_ERRSTATE.get()]


def errstate(**settings: Any) -> np.errstate:
    """`np.errstate` for the traced function."""
    if any(action in _TRAPPING for action in settings.values() if isinstance(action, str)):
        raise _asks_for_traps()
    return np.errstate(**settings)


def require_no_traps(decorated: FunctionType) -> None:
    """For a function that `np.errstate` has decorated."""
    for state in map(cell_contents, decorated.__closure__ or ()):
        if isinstance(state, np.errstate) and contextvars.Context().run(state(_is_trapping)):
            raise _asks_for_traps()


def _asks_for_traps() -> CompileError:
    return CompileError(
        "Compiled code does not trap floating-point errors, as this setting asks it to.", _TEST_INSTEAD
    )


class _Warning(NamedTuple):
    category: type[Warning]
    text: str | None
    """None if it may be any."""
    module: str
    line: int

    def first_filter(self) -> Any:
        for entry in _filters():
            _, text, category, module, line = entry
            is_from_there = _matches(module, self.module) and line in (0, self.line)
            if is_from_there and issubclass(self.category, category):
                if self.text is None and text is not None and entry[0] != "error":
                    continue
                if self.text is None or _matches(text, self.text):
                    return entry
        return None

    def is_error(self) -> bool:
        entry = self.first_filter()
        return entry is not None and entry[0] == "error"


def _filters() -> Any:
    """Since Python 3.14, a context may have filters of its own."""
    return warnings._get_filters() if hasattr(warnings, "_get_filters") else warnings.filters


def _matches(pattern: Any, text: str) -> bool:
    return pattern is None or (pattern == text if isinstance(pattern, str) else bool(pattern.match(text)))


def _warning_here(category: type[Warning], text: str | None) -> _Warning:
    frame = sys._getframe(1)
    while type(frame.f_globals) is not Namespace and frame.f_back is not None:
        frame = frame.f_back
    return _Warning(category, text, str(dict.get(frame.f_globals, "__name__")), frame.f_lineno)


def _warn_at(action: Any, place: tuple[str, int, dict[str, Any]], message: Any, category: Any) -> None:
    """With an `action`, the traced function has set a filter of its own."""
    file, line, namespace = place
    registry = namespace.setdefault("__warningregistry__", {})
    with warnings.catch_warnings(action=action) if action else nullcontext():
        warnings.warn_explicit(message, category, file, line, namespace.get("__name__"), registry)


def _place(level: int) -> tuple[str, int, dict[str, Any]]:
    """Of the user's frame that `stacklevel` names, or of the outermost that is traced."""
    frame: FrameType | None = sys._getframe(1)
    frames: list[FrameType] = []
    while frame is not None:
        is_part = bool(frames) and MARK in frames[-1].f_code.co_varnames
        if type(frame.f_globals) is Namespace:
            level += is_part
            frames.append(frame)
            if len(frames) >= level:
                break
        frame = frame.f_back
    found: Any = frames[-1]
    return found.f_code.co_filename, found.f_lineno, found.f_globals.real


class Traps:
    def __init__(self, trace: CapturingTrace) -> None:
        self._trace, self._first_errstate = trace, _ERRSTATE.get()
        self._first_filters, self._was_trapping = list(_filters()), _is_trapping()
        self._first_modes = np.geterr()
        self._guarded: set[_Warning] = set()
        self._handlers = 0
        """How many of the open `try` statements would catch a RuntimeWarning."""
        self._recorders = 0
        """How many lists of warnings are being filled, for the function to read."""

    def guard(self) -> None:
        """No call that differs from this one in whether NumPy traps may use the trace."""
        if self._was_trapping:
            self._guard_answer(_is_trapping, True, "whether NumPy traps floating-point errors")
        else:
            constants = map(Constant, (_ERRSTATE, _DEFAULT_ERRSTATE, _TRAPS, False))
            self._trace.recorder.guard(plan.HasSetting(*constants))

    def _guard_answer(self, question: Callable[[], Any], answer: Any, name: str) -> None:
        recorder = self._trace.recorder
        recorder.names[found := recorder.call(question)] = name
        recorder.guard_equality(Origin(found, answer, name))

    # Floating-point errors

    def geterr(self) -> Any:
        """`np.geterr` for the traced function."""
        self._guard_answer(np.geterr, self._first_modes, "NumPy's error handling")
        return np.geterr()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Surrounds the body of `with warnings.catch_warnings(record=True) as caught`."""
        self._recorders += 1
        try:
            yield
        finally:
            self._recorders -= 1

    def _require_unrecorded(self) -> None:
        if self._recorders:
            raise CompileError(
                "The function records warnings, and compiled code cannot give any while it runs.",
                "Record them outside the compiled function, or test the result with np.isfinite.",
            )

    @contextmanager
    def handling(self, handled: tuple[Any, ...]) -> Iterator[None]:
        """Surrounds the body of a `try`."""
        catches = issubclass(RuntimeWarning, handled)
        self._handlers += catches
        try:
            yield
        finally:
            self._handlers -= catches

    def notice(
        self, op: type[ten.Primitive], operands: Sequence[ten.Value], parameters: dict[str, Any]
    ) -> None:
        """Comes before each op."""
        is_watched = (
            self._handlers or self._recorders or self._was_trapping or _filters() != self._first_filters
        )
        if not is_watched or not _may_set_flags(op, operands, parameters):
            return
        if _is_trapping():
            raise CompileError(
                "NumPy is set to trap floating-point errors, and compiled code does not trap them.",
                "Call the function under np.errstate(all='ignore'), and test its result with np.isfinite.",
            )
        modes = {mode for name, mode in np.geterr().items() if name != "under"}
        if _ERRSTATE.get() is not self._first_errstate and modes == {"ignore"}:
            return
        self._require_unrecorded()
        warning = _warning_here(RuntimeWarning, None)._replace(line=0)
        if (self._handlers or self._is_own(warning.first_filter())) and self._is_error(warning):
            raise CompileError(
                "A filter makes errors of floating-point warnings here, and compiled code gives none.",
                _TEST_INSTEAD,
                user_line(),
            )

    # Warnings

    def _is_own(self, entry: Any) -> bool:
        """Whether the traced function has added this filter."""
        return entry is not None and not any(entry is x for x in self._first_filters)

    def _is_error(self, warning: _Warning) -> bool:
        is_error = warning.is_error()
        if not self._is_own(warning.first_filter()) and warning not in self._guarded:
            self._guarded.add(warning)
            self._guard_answer(
                warning.is_error, is_error, f"whether a {warning.category.__name__} is an error"
            )
        return is_error

    def warn(self, message: Any, category: Any = None, stacklevel: int = 1, *args: Any, **more: Any) -> None:
        """`warnings.warn` for the traced function."""
        cls = type(message) if isinstance(message, Warning) else category or UserWarning
        if not (isinstance(cls, type) and issubclass(cls, Warning)):
            raise TypeError(f"category must be a Warning subclass, not {type(cls).__name__!r}")
        warning = _warning_here(cls, str(message) if isinstance(message, str | Warning) else None)
        if self._is_error(warning):
            raise message if isinstance(message, Warning) else cls(message)
        self._require_unrecorded()
        action = entry[0] if self._is_own(entry := warning.first_filter()) else None
        if action != "ignore":
            self._trace.host.show(
                partial(_warn_at, action, _place(stacklevel)), message, cls, label="warnings.warn"
            )


def _may_set_flags(
    op: type[ten.Primitive], operands: Sequence[ten.Value], parameters: dict[str, Any]
) -> bool:
    is_inexact = any(kind(x.dtype) in "fc" for x in operands)
    if op is ten.CastOp:
        return parameters["dtype"].kind != "b" and not np.can_cast(operands[0].dtype, parameters["dtype"])
    if issubclass(op, ten.ElementwiseOp):
        if is_inexact:
            return op.function not in _EXACT
        # Integers overflow in silence, except as scalars.
        is_scalar = not any(x.ndim for x in operands)
        return op.function in ("floor_divide", "remainder", "fmod") or (
            is_scalar and op.function in _WRAPPING
        )
    return is_inexact and (
        op in (ten.ContractOp, ten.ConvolveOp) or parameters.get("combine") not in (None, *_EXACT)
    )
