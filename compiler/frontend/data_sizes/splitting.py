"""Case splitting: a library call that asks about a size from data is traced once for each answer.

Mostly one answer ends in an error, as for the maximum of nothing. That becomes a check, and the other answer
is assumed from there on. Otherwise the two become the arms of a branch. So a function that is right for every
constant size is right for a size from data, and its author need only care where a question costs a branch.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.external import ERRORS, MOST_DETAILS
from tenfold.errors import CompileError
from tenfold.frontend.blocks import TracedBlock
from tenfold.frontend.data_sizes.questions import Question, Undecided
from tenfold.frontend.flow.failures import UNKNOWN_DETAIL, emit_failure
from tenfold.frontend.storage import Storage
from tenfold.frontend.tracer import PythonScalar

if TYPE_CHECKING:
    from tenfold.frontend.data_sizes.oracle import SizeOracle

_MOST_QUESTIONS = 64
_BLANK = re.compile("\1(\\d+)\1")


class CaseSplit:
    """One library call, which can be repeated."""

    def __init__(self, sizes: SizeOracle, call: Callable[[], Any]) -> None:
        self._sizes, self._trace, self._call, self._questions = sizes, sizes.trace, call, 0

    def run(self) -> Any:
        while True:
            try:
                return self._attempt()
            except Undecided as undecided:
                question = undecided.question
            self._count()
            holds = question.holds(self._sizes)
            for answer in False, True:
                if failure := self._trial(question, answer):
                    self._require(~holds if answer else holds, *failure)
                    self._sizes.assume(question, not answer)
                    break
            else:
                ways = (partial(self._assuming, question, answer) for answer in (True, False))
                return self._trace.branch(PythonScalar.holding(holds), next(ways), next(ways))

    def _count(self) -> None:
        self._questions += 1
        if self._questions > _MOST_QUESTIONS:
            raise CompileError(
                "This function has too many cases for an array whose size depends on array data.",
                "Move this step out of the compiled function.",
            )

    def _attempt(self) -> Any:
        """If it ends in a question, it has written nothing."""
        trace, sizes = self._trace, self._sizes
        around, regions = (sizes.splits_in, trace.journal), len(trace.flow.open)
        sizes.splits_in, trace.journal = trace.scope, (journal := list[tuple[Storage, Value]]())
        try:
            return self._call()
        except Undecided:
            for storage, before in reversed(journal):
                storage.reset(before, storage.scope)
            del trace.flow.open[regions:]
            raise
        finally:
            sizes.splits_in, trace.journal = around
            if trace.journal is not None:
                trace.journal += journal

    def _assuming(self, question: Question, answer: bool) -> Any:
        self._sizes.assume(question, answer)
        return self.run()

    def _trial(self, question: Question, answer: bool) -> tuple[Exception, list[int]] | None:
        """The error that this answer leads straight to, with the sizes in its message."""
        sizes, trial = self._sizes, TracedBlock(self._trace)
        around, sizes.blanks = sizes.blanks, (blanks := list[int]())
        try:
            with trial.entered():
                sizes.assume(question, answer)
                self._attempt()
        except (CompileError, AssertionError, RecursionError):
            raise
        except Exception as error:
            return None if trial.written else (error, blanks)
        except Undecided:
            pass
        finally:
            sizes.blanks = around
        return None

    def _require(self, holds: Value, error: Exception, blanks: list[int]) -> None:
        details: list[Value] = []

        def filled(blank: re.Match[str]) -> str:
            if len(details) == MOST_DETAILS or not self._sizes.is_visible(size := blanks[int(blank[1])]):
                return UNKNOWN_DETAIL
            details.append(self._sizes.value(size))
            return "{}"

        if ERRORS.get(type(error).__name__) is type(error):
            message = _BLANK.sub(filled, str(error).replace("{", "(").replace("}", ")"))
            self._trace.require(holds, type(error), message, *details)
        else:
            error.args = tuple(_BLANK.sub(UNKNOWN_DETAIL, x) if type(x) is str else x for x in error.args)
            emit_failure(self._trace, holds, error)
