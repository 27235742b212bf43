"""The function behind a `ten.host_call`: it makes the arguments, calls, and turns the result into arrays."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten.debugging import Callback
from tenfold.dialects.ten.host import HostCallOp
from tenfold.errors import CompileError, Line
from tenfold.frontend.capture import host_forms as forms
from tenfold.frontend.capture.borrowing import arrays_in
from tenfold.frontend.capture.endings import Recipe
from tenfold.frontend.capture.host_learning import (
    CallOutcome,
    Lesson,
    Lessons,
    Surprise,
    current_journal,
    is_rehearsal,
    surprise,
)
from tenfold.frontend.capture.host_session import Session
from tenfold.frontend.flow import heap

Arrays = tuple[NDArray[Any], ...]

_shared: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()
"""The memory that a library's object holds, and of which a program has a copy."""


@dataclass(eq=False)
class HostCall:
    """The op's operands are the session's number and what the recipe takes. Its results are, in this order:

    which of the `catches` was raised, if it has any; the arrays that were written; and the result. If that
    has several forms, it leaves as the number of its form and a handle.
    """

    label: str
    line: Line | None
    recipe: Recipe
    """Makes the function, its arguments and keywords, and tuples of the containers and arrays in those."""
    is_pure: bool
    watches_arrays: bool = True
    lessons: Lessons | None = None
    """None if the form is a promise."""
    lesson: Lesson = field(default_factory=Lesson)
    catches: tuple[type[Exception], ...] = ()
    extras: int = 0
    """So many further operands and results only show differentiation what objects have been given."""
    opens_compounds: bool = True
    objects: tuple[int, ...] = ()
    """The positions of the library's objects among the arguments."""
    objects_share: bool = False
    """Whether the program has arrays that stand for the memory of those objects."""
    calls: int = 0
    seconds: float = 0.0

    def __post_init__(self) -> None:
        self.callback = Callback(self.label, self)
        self.settle(self.lesson)

    def settle(self, lesson: Lesson) -> None:
        """The lesson may change later. The program stays compiled for it as it is now."""
        self.lesson, self.forms, self.written = lesson, lesson.forms, sorted(lesson.written)
        self._held, self._changed = lesson.held, lesson.changed

    @property
    def gives_arrays(self) -> bool:
        """Or may, as far as is known."""
        return not self.forms or bool(self.result_types())

    def report(self) -> HostCallReport:
        return HostCallReport(self.label, self.line, self.calls, self.seconds)

    def result_types(self) -> forms.Types:
        return self.forms[0].types() if len(self.forms) == 1 else [(INDEX, ()), (forms.HANDLE, ())]

    def __call__(self, number: NDArray[Any], *operands: NDArray[Any]) -> Arrays:
        session, journal = Session.numbered(int(number)), current_journal()
        call = self.recipe.run(session.context, operands[: len(operands) - self.extras])
        if is_rehearsal.get() and not self.is_pure:
            if not self.forms:
                raise RuntimeError(f"it is not known yet what {self.label} gives")
            outcome = CallOutcome(self.forms[0].example(), call[-1])
        elif journal is None:
            outcome = self.perform(*call)
        else:
            outcome = journal.outcome(self.label, session, lambda: self.perform(*call))
        return (*self._results(outcome, session), *operands[len(operands) - self.extras :])

    def perform(
        self, function: Callable[..., Any], args: Any, keywords: Any, containers: Any, arrays: Arrays
    ) -> CallOutcome:
        watched = arrays if self.watches_arrays else ()
        before, references = [x.tobytes() for x in watched], _references(watched)
        contents = [heap.contents_of(x) or {} for x in containers] if self.watches_arrays else []
        shared = self._shared_in((args, *keywords.values()))
        began = time.perf_counter()
        try:
            result = function(*args, **keywords)
        except Exception as error:
            if self.line and not isinstance(error, CompileError | Surprise):
                # Compiled code has no frame to say where the call came from.
                error.add_note(f"  {self.line}")
            return CallOutcome(None, arrays, error=error)
        finally:
            self.calls, self.seconds = self.calls + 1, self.seconds + time.perf_counter() - began
        for container, old in zip(containers, contents, strict=False):
            if not heap.is_same(heap.contents_of(container) or {}, old):
                cause = f"{self.label} has changed a {type(container).__name__}, of which it is given a copy."
                return CallOutcome(
                    None, arrays, error=CompileError(cause, "Let it return the new one.", self.line)
                )
        held = [
            n for n, (old, new) in enumerate(zip(references, _references(watched), strict=True)) if new > old
        ]
        written = [n for n, (x, old) in enumerate(zip(watched, before, strict=True)) if x.tobytes() != old]
        changed = [x.dtype for x, old in shared if x.tobytes() != old]
        parts = [result] if self.objects and type(result) is np.ndarray else []
        for memory in map(_memory_of, (*parts, *(watched[n] for n in held))):
            _shared[id(memory)] = memory
        result = next((forms.SameObject(n) for n in self.objects if result is args[n]), result)
        return CallOutcome(result, arrays, frozenset(written), frozenset(held), frozenset(changed))

    def _shared_in(self, args: Sequence[Any]) -> list[tuple[NDArray[Any], bytes]]:
        """With its contents. A call that gives numbers may be a cheap query, and is watched just once."""
        numbers = forms.ArrayForm, forms.NumberForm, forms.TreeForm
        if not self.objects_share or (self.calls and all(isinstance(x, numbers) for x in self.forms)):
            return []
        return [(x, x.tobytes()) for x in arrays_in(args, 5) if id(_memory_of(x)) in _shared]

    def _results(self, outcome: CallOutcome, session: Session) -> Arrays:
        written = [outcome.arrays[n] for n in self.written]
        if (error := outcome.error) is not None:
            caught = (n for n, cls in enumerate(self.catches, 1) if isinstance(error, cls))
            if isinstance(error, CompileError) or not (status := next(caught, 0)):
                raise error
            session.raised = error
            return (
                np.array(status),
                *written,
                *(np.zeros(shape, dtype) for dtype, shape in self.result_types()),
            )
        position = next((n for n, x in enumerate(self.forms) if x.fits(outcome.result, outcome.arrays)), None)
        if position is None or not (
            outcome.written.issubset(self.written) and outcome.changed <= self._changed
        ):
            raise self._learn(outcome, fits=position is not None)
        self.lesson.is_guess = False
        if len(self.forms) == 1:
            results = self.forms[0].arrays(outcome.result, session)
        else:
            results = iter((np.array(position), np.array(session.add(outcome.result))))
        return *[np.array(0)] * bool(self.catches), *written, *results

    def form_of(self, outcome: CallOutcome, *, is_real: bool) -> forms.ResultForm:
        return forms.form_of(
            outcome.result, outcome.arrays, is_real=is_real, opens_compounds=self.opens_compounds
        )

    def _learn(self, outcome: CallOutcome, *, fits: bool) -> Exception:
        lesson, result = self.lesson, forms.describe(outcome.result)
        if self.lessons is None:
            what = "has written to an array that it was given" if fits else f"has given {result}"
            error = TypeError(f"{self.label} {what}, which its `result` does not allow.")
            error.add_note(f"  {self.line}")
            return error
        if not fits:
            form = self.form_of(outcome, is_real=True)
            lesson.forms = tuple(dict.fromkeys((*(() if lesson.is_guess else lesson.forms), form)))
        lesson.written, lesson.held = lesson.written | outcome.written, lesson.held | outcome.held
        lesson.changed, lesson.is_guess = lesson.changed | outcome.changed, False
        what = "writes to an array that it is given" if fits else f"has given {result}"
        return surprise(self.lessons, self.label, what, self.line)


class HostCallReport(NamedTuple):
    """One place where a program calls into Python, and what that has cost so far."""

    name: str
    line: Line | None
    calls: int
    seconds: float


def host_calls_in(function: Operation) -> list[HostCall]:
    callbacks = (op.target for op in function.walk() if isinstance(op, HostCallOp))
    targets = (x.function for x in callbacks if isinstance(x, Callback))
    return list(dict.fromkeys(x for x in targets if isinstance(x, HostCall)))


def _memory_of(array: NDArray[Any]) -> NDArray[Any]:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _references(arrays: Sequence[Any]) -> list[int]:
    """Whatever keeps an array, or a view of it, adds one."""
    return [sys.getrefcount(x) for x in arrays]
