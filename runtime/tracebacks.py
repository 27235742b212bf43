"""`TENFOLD_DEBUG`, and tracebacks that show only the user's code unless it is set."""

import os
from types import TracebackType

MOST_VERBOSE = 4
_HIDDEN = ("tenfold", "xdsl", "contextlib")


def debug_level() -> int:
    """0 is off. A setting that is no number, such as `true`, counts as 1."""
    setting = os.environ.get("TENFOLD_DEBUG", "").strip().lower()
    if setting.isdecimal():
        return min(int(setting), MOST_VERBOSE)
    return int(setting not in ("", "false", "no", "off"))


def hide_frames(error: BaseException) -> None:
    """Take Tenfold's frames out of `error` and of its causes. A bare `raise` then adds none back."""
    if debug_level():
        return
    pending, seen = [error], set()
    while pending:
        if id(error := pending.pop()) not in seen:
            seen.add(id(error))
            error.__traceback__ = _shown(error.__traceback__)
            pending += (x for x in (error.__cause__, error.__context__) if x is not None)


def hide_own_frame(error: BaseException) -> None:
    """For a function that only passes a call on: take the frame that has caught `error` out of it."""
    if error.__traceback__ is not None and not debug_level():
        error.__traceback__ = error.__traceback__.tb_next


def _shown(entry: TracebackType | None) -> TracebackType | None:
    kept = []
    while entry is not None:
        # A traced function's globals are a dictionary that would answer by tracing.
        module = str(dict.get(entry.tb_frame.f_globals, "__name__"))
        if module.partition(".")[0] not in _HIDDEN:
            kept.append(entry)
        entry = entry.tb_next
    for each in reversed(kept):
        entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return entry
