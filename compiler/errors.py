"""Errors that point at the user's code."""

import contextlib
import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

import tenfold.dialects
import tenfold.runtime


class Line(NamedTuple):
    file: str
    number: int

    @classmethod
    def of(cls, location: Any) -> "Line | None":
        """The line that an op's location names, if any."""
        is_known = hasattr(location, "filename") and location.line.data
        return cls(location.filename.data, location.line.data) if is_known else None

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.number).strip()
        return f'File "{self.file}", line {self.number}' + (f"\n    {source}" if source else "")


_FOLDERS = [os.path.dirname(x.__file__ or "") for x in (tenfold, tenfold.dialects, np, tenfold.runtime)]
# The command's folder lies beside the runtime's, in a checkout as in a wheel.
_LIBRARY_FOLDERS = tuple(
    x + os.sep for x in (*_FOLDERS, os.path.join(os.path.dirname(_FOLDERS[-1]), "tools"))
)


def is_library_file(path: str) -> bool:
    return path.startswith(_LIBRARY_FOLDERS) or path == contextlib.__file__


def user_line() -> Line | None:
    """The innermost line that is running outside Tenfold and NumPy."""
    frame = sys._getframe(1)
    while is_library_file(frame.f_code.co_filename):
        if frame.f_back is None:
            return None
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


class CompileError(Exception):
    """Tenfold cannot compile this code. The message gives the cause, the user's line and the way out."""

    __module__ = "tenfold"

    def __init__(self, cause: str, way_out: str, line: Line | None = None) -> None:
        self.cause, self.way_out, self.line = cause, way_out, line or user_line()
        super().__init__(cause, way_out, self.line)
        if (made := _made.get()) is not None:
            made.append(self)

    def _as_refusal(self) -> "CompileError":
        """What the user gets once no trace is left to try: the public class, which keeps no IR alive."""
        return CompileError(self.cause, self.way_out, self.line).with_traceback(self.__traceback__)

    def __str__(self) -> str:
        return "\n".join([self.cause, *([f"  {self.line}"] if self.line else []), self.way_out])


SHORTER = "Loop with `for ... in range(...)` or `scan` over stacked arrays, or compile it in several parts."
"""The way out for a program that is too long."""


class NestingError(CompileError, RecursionError):
    """Where a recursion never ends, plain Python raises `RecursionError` too."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "Calls, containers or expressions nest too deeply here, or a recursion does not end.",
            "Write it as a loop or in several statements, or raise the limit with sys.setrecursionlimit.",
        )


_made: ContextVar[list[CompileError] | None] = ContextVar("refusals", default=None)


@contextmanager
def collecting_refusals() -> Iterator[list[CompileError]]:
    """Gives a list of each `CompileError` that is made inside the block, whoever catches it."""
    made: list[CompileError] = []
    token = _made.set(made)
    try:
        yield made
    finally:
        _made.reset(token)


class UnrollingWarning(UserWarning):
    """A loop could not stay a loop, and is slow to compile. The message says why."""

    __module__ = "tenfold"
