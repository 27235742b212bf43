"""Turns an exception that a branch raises while it is traced into one that the program raises."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from itertools import count, islice
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.external import ERRORS, MOST_DETAILS, CheckOp
from tenfold.errors import CompileError, Line, is_library_file
from tenfold.frontend import kinds
from tenfold.frontend.integers.expressions import bounded, from_words, limbs_of, room_for
from tenfold.frontend.integers.limbs import as_signed
from tenfold.frontend.integers.tracer import WideInteger
from tenfold.frontend.integers.widths import limb_count
from tenfold.frontend.scalars import concrete, is_known
from tenfold.frontend.trace import Trace
from tenfold.frontend.tracer import UNKNOWN_CONTENTS, Scalar, Tracer

UNKNOWN_DETAIL = "?"
_BLANK = re.compile("\0(\\d+)\0")
_serials = count(1)


class Shown:
    """A run-time scalar in an f-string. It leaves a blank in the text, to be filled when that is raised."""

    def __init__(self, scalar: Scalar, blanks: list[tuple[Scalar, Callable[[Any], str]]]) -> None:
        self._scalar, self._blanks = scalar, blanks

    def _blank(self, show: Callable[[Any], str]) -> str:
        self._blanks.append((self._scalar, show))
        return f"\0{len(self._blanks) - 1}\0"

    def __format__(self, specification: str) -> str:
        return self._blank(lambda x: format(x, specification))

    def __str__(self) -> str:
        return self._blank(str)

    def __repr__(self) -> str:
        return self._blank(repr)


class _ErrorName(str):
    """Keeps its class in `ERRORS` for as long as an op names it."""

    error: type[Exception]


def has_blanks(error: BaseException) -> bool:
    return any(isinstance(x, str) and _BLANK.search(x) for x in (*error.args, *vars(error).values()))


def line_of(error: BaseException) -> Line | None:
    line, entry = None, error.__traceback__
    while entry is not None:
        if not is_library_file(file := entry.tb_frame.f_code.co_filename):
            line = Line(file, entry.tb_lineno)
        entry = entry.tb_next
    return line


def unknown_message(error: BaseException) -> CompileError:
    return CompileError(
        f"This {type(error).__name__} holds values that depend on array data, in a way that compiled code "
        "cannot show.",
        f"Put at most {MOST_DETAILS} real scalars in an f-string, inside the `raise` or `assert` statement.",
        line_of(error),
    )


def stand_in(error: str, message: str) -> Exception:
    """Like the exception that a check raises, but without its details."""
    return ERRORS[error](message.replace("{}", UNKNOWN_DETAIL))


def emit_failure(trace: Trace, holds: Value, error: Exception, blanks: list[tuple[Scalar, Any]]) -> None:
    """The program raises `error` unless `holds`."""
    parts = [*error.args, *vars(error).values()]
    texts = [x for x in parts if isinstance(x, str)]
    numbers = list(dict.fromkeys(int(number) for text in texts for number in _BLANK.findall(text)))
    is_unknown = any(isinstance(x, Tracer) and not is_known(x) for x in parts)
    words = {number: _words(blanks[number][0]) for number in numbers}
    details = [word for each in words.values() for word in each]
    if len(details) > MOST_DETAILS or is_unknown or any(UNKNOWN_CONTENTS in x for x in texts):
        raise unknown_message(error)
    args, attributes = concrete(error.args), concrete(vars(error))
    kind, text = type(error), _BLANK.sub(UNKNOWN_DETAIL, texts[0]).replace("{}", "{ }") if texts else ""
    if ERRORS.get(kind.__name__) is kind and args == (text,) and not attributes:
        trace.builder.check(holds, kind, text)
        return

    counts = {number: len(each) for number, each in words.items()}
    showers = {number: _shower(*blanks[number]) for number in numbers}

    def make(_: type, message: str) -> Exception:
        given = iter(message.split()[-sum(counts.values()) :])
        shown = {number: showers[number](list(islice(given, size))) for number, size in counts.items()}

        def filled(x: Any) -> Any:
            if not isinstance(x, str):
                return copy.copy(x)
            return _BLANK.sub(lambda found: shown[int(found[1])], x)

        made = next(x for x in kind.__mro__ if not kinds.is_user_class(x))
        rebuilt: Any = made.__new__(kind)  # type: ignore[call-overload]
        made.__init__(rebuilt, *map(filled, args))  # type: ignore[misc]
        vars(rebuilt).update({name: filled(x) for name, x in attributes.items()})
        return rebuilt

    # The IR names an error by a class, and calls that with the message. This one makes the user's exception.
    name = _ErrorName(f"{kind.__name__}.{next(_serials)}")
    ERRORS[str(name)] = name.error = type.__new__(type(kind), str(name), (kind,), {"__new__": make})
    trace.builder.emit(CheckOp, (holds, *details), error=name, message=text + " {}" * len(details))


def _words(scalar: Scalar) -> list[Value]:
    """Its bits, as i64."""
    if isinstance(scalar, WideInteger) and (x := scalar.expression).is_wide:
        return list(map(as_signed, limbs_of(bounded(x), limb_count(room_for(x)))))
    value = scalar.read()
    return [value.cast(INDEX) if value.dtype.kind in "biu" else value.cast(np.float64).bitcast(INDEX)]


def _shower(scalar: Scalar, show: Callable[[Any], str]) -> Callable[[list[str]], str]:
    kind, dtype = scalar.python_type, scalar.dtype
    is_signed = not isinstance(scalar, WideInteger) or scalar.expression.interval.is_signed

    def text(words: list[str]) -> str:
        if UNKNOWN_DETAIL in words:
            return UNKNOWN_DETAIL
        if kind is int:
            return show(from_words(is_signed, *map(int, words)))
        word = np.array(int(words[0]), INDEX)
        return show(kind((word if dtype.kind in "biu" else word.view(np.float64)).astype(dtype)[()]))

    return text
