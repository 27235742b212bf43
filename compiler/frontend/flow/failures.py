"""Turns an exception that a branch raises while it is traced into one that the program raises.

A text that shows run-time values leaves a *blank* in the exception's message. A check hands on a few scalars
to fill those. For anything more, a host call makes the exception, and the check only raises it.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import CheckOp, Value
from tenfold.dialects.ten.external import ERRORS, MOST_DETAILS
from tenfold.errors import CompileError, Line, is_library_file
from tenfold.frontend import kinds
from tenfold.frontend.choices.choice import Choice
from tenfold.frontend.integers.expressions import bounded, from_words, limbs_of, room_for
from tenfold.frontend.integers.limbs import as_signed
from tenfold.frontend.integers.tracer import WideInteger
from tenfold.frontend.integers.widths import limb_count
from tenfold.frontend.texts import DeferredText, joined
from tenfold.frontend.trace import location_of
from tenfold.frontend.tracer import UNKNOWN_CONTENTS, Scalar, Tracer

if TYPE_CHECKING:
    from tenfold.frontend.flow.trace import FlowTrace

UNKNOWN_DETAIL = "?"
_BLANK = re.compile("\0(\\d+)\0")
_serials = count(1)
_Rebuild = Callable[[Iterator[str]], Any]
"""Makes a part of an exception from as many of a check's details as it needs."""


class _ErrorName(str):
    """Keeps its class in `ERRORS` for as long as an op names it."""

    error: type[Exception]


class _TooMuch(Exception):
    """A check cannot hand that on."""


def error_name(kind: type[Exception], make: Callable[[str], Exception]) -> str:
    """The IR names an error by a class, and calls that with the message. This one's call is `make`."""
    name = _ErrorName(f"{kind.__name__}.{next(_serials)}")
    members = {"__new__": lambda _, message: make(message)}
    ERRORS[str(name)] = name.error = type.__new__(type(kind), str(name), (kind,), members)
    return name


def blank(text: DeferredText, blanks: list[DeferredText]) -> str:
    blanks.append(text)
    return f"\0{len(blanks) - 1}\0"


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
        "Build its message in the `raise` or `assert`, and catch it outside the compiled function.",
        line_of(error),
    )


def stand_in(error: str, message: str) -> Exception:
    """Like the exception that a check raises, but without its details."""
    return ERRORS[error](message.replace("{}", UNKNOWN_DETAIL))


def emit_failure(trace: FlowTrace, holds: Value, error: Exception) -> None:
    """The program raises `error` unless `holds`."""
    kind, texts = type(error), [x for x in (*error.args, *vars(error).values()) if isinstance(x, str)]
    if error.args and type(first := error.args[0]) is DeferredText and first._make is _message:
        # The exception that the check itself raises may be of a subclass.
        trace.raise_from_host(holds, kind, _raised, first._parts)
        return
    if any(UNKNOWN_CONTENTS in x for x in texts):
        raise unknown_message(error)
    text = _BLANK.sub(UNKNOWN_DETAIL, texts[0]).replace("{}", "{ }") if texts else ""
    if ERRORS.get(kind.__name__) is kind and texts == [text] and len(error.args) == 1 and not vars(error):
        trace.builder.check(holds, kind, text)
        return
    filled = partial(_filled, blanks=trace.flow.blanks)
    parts = tuple(map(filled, error.args)), tuple(vars(error)), tuple(map(filled, vars(error).values()))
    details: list[Value] = []
    try:
        rebuild = _taken_apart(parts, details)
    except _TooMuch:
        trace.raise_from_host(holds, kind, partial(rebuilt, kind), parts)
        return
    wanted = len(details)

    def make(message: str) -> Exception:
        return rebuilt(kind, *rebuild(iter(message.split()[-wanted:])))

    trace.builder.emit(
        CheckOp, (holds, *details), error=error_name(kind, make), message=text + " {}" * wanted
    )


def emit_at_its_line(trace: FlowTrace, error: Exception) -> None:
    """Ends a path."""
    emit_failure(trace, trace.builder.constant(False), error)
    if (line := line_of(error)) and (last := trace.builder.block.last_op):
        for check in [op for op in last.walk() if isinstance(op, CheckOp)][-1:]:
            check.location = location_of(line)


def with_texts(error: Exception, blanks: list[DeferredText]) -> Exception:
    """For a handler: deferred texts take the place of its messages with blanks."""
    error.args = tuple(_filled(x, blanks) for x in error.args)
    vars(error).update({name: _filled(x, blanks) for name, x in vars(error).items()})
    return error


def of_check(error: str, message: str, details: Sequence[Value]) -> Exception:
    """What a handler gets for a check."""
    kind = ERRORS[error] if "." not in error else ERRORS[error].__mro__[1]
    if not details:
        return ERRORS[error](message)
    return rebuilt(kind, (DeferredText(_message, error, message, *map(Scalar.holding, details)),), (), ())


def _raised(error: str, message: str, *details: Any) -> Exception:
    return ERRORS[error](message.format(*details))


def _message(*check: Any) -> str:
    return str(_raised(*check))


def _filled(x: Any, blanks: list[DeferredText]) -> Any:
    if not isinstance(x, str) or not _BLANK.search(x):
        return x
    pieces = [blanks[int(piece)] if n % 2 else piece for n, piece in enumerate(_BLANK.split(x))]
    return DeferredText(joined, *pieces)


def rebuilt(kind: Any, args: tuple[Any, ...], names: tuple[str, ...], values: tuple[Any, ...]) -> Exception:
    """Without running the user's constructor again."""
    base = next(x for x in kind.__mro__ if not kinds.is_user_class(x))
    error = base.__new__(kind)
    base.__init__(error, *args)
    vars(error).update(zip(names, values, strict=True))
    return error


def _taken_apart(x: Any, details: list[Value]) -> _Rebuild:
    if type(x) is tuple:
        items = [_taken_apart(item, details) for item in x]
        return lambda words: tuple([item(words) for item in items])
    if type(x) is DeferredText:
        function, arguments = x.decompose()
        return partial(_text, function, _taken_apart(arguments, details))
    if not isinstance(x, Tracer):
        if not kinds.is_immutable(x):
            raise _TooMuch
        return lambda words: copy.copy(x)
    x = x.promoted() if isinstance(x, Choice) else x
    if (
        not isinstance(x, Scalar)
        or x.dtype.kind == "c"
        or len(details) + len(own := _words(x)) > MOST_DETAILS
    ):
        raise _TooMuch
    details += own
    is_signed = not isinstance(x, WideInteger) or x.expression.interval.is_signed
    return partial(_number, x.python_type, x.dtype, is_signed, len(own))


def _text(function: Callable[..., str], arguments: _Rebuild, words: Iterator[str]) -> str:
    given = arguments(words)
    try:
        return function(*given)
    except (TypeError, ValueError):
        if UNKNOWN_DETAIL not in repr(given):
            raise
        return UNKNOWN_DETAIL


def _words(scalar: Scalar) -> list[Value]:
    """Its bits, as i64."""
    if isinstance(scalar, WideInteger) and (x := scalar.expression).is_wide:
        return list(map(as_signed, limbs_of(bounded(x), limb_count(room_for(x)))))
    value = scalar.read()
    return [value.cast(INDEX) if value.dtype.kind in "biu" else value.cast(np.float64).bitcast(INDEX)]


def _number(kind: type, dtype: Any, is_signed: bool, length: int, words: Iterator[str]) -> Any:
    if UNKNOWN_DETAIL in (own := list(islice(words, length))):
        return UNKNOWN_DETAIL
    if kind is int:
        return from_words(is_signed, *map(int, own))
    word = np.array(int(own[0]), INDEX)
    return kind((word if dtype.kind in "biu" else word.view(np.float64)).astype(dtype)[()])
