"""Exceptions that only the program will raise, and the `try` and `with` statements that they pass through.

Python would run each `finally`, each `except` that raises again and each `__exit__` on the way out. As in a
C++ compiler, such code is a *landing pad*. For each check, the open statements' pads are traced into a block
that runs only if the check fails, and whose own failure carries the frame state that they leave.

No pad can resume the function. For a `try` that does, the check becomes a jump: see flow/exceptions.py.
Whatever else would swallow the error, or cannot be traced, is refused by the call that gets there, and by no
other.
"""

from __future__ import annotations

import contextlib
import contextvars
import dis
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from tenfold.dialects.ten import CheckOp, Value
from tenfold.dialects.ten.external import ERRORS
from tenfold.errors import CompileError, Line, user_line
from tenfold.frontend import kinds
from tenfold.frontend.capture.endings import DeferredRefusal
from tenfold.frontend.capture.functions import Namespace
from tenfold.frontend.capture.proxies import handler_of
from tenfold.frontend.capture.source import has_hooks
from tenfold.frontend.flow import failures
from tenfold.frontend.flow.branches import emit_raising_path
from tenfold.frontend.flow.exceptions import Catcher
from tenfold.frontend.flow.failures import emit_failure, stand_in
from tenfold.frontend.flow.paths import BlockPath
from tenfold.frontend.flow.retries import Obstacle, Suspect
from tenfold.frontend.integers.expressions import LIMITS
from tenfold.frontend.trace import Unlearnt
from tenfold.frontend.trees import leaves, map_nested
from tenfold.frontend.wrappers import is_proxy, unwrapped

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_CATCH_OUTSIDE = "Catch the error outside the compiled function, or test for it with `if`."
_GENERATOR_MANAGER: Any = contextlib._GeneratorContextManager


@dataclass(eq=False)
class Pad:
    run: Callable[[], Any] | None
    """Is called while the exception is being handled. Returns to swallow it. None if it cannot be traced."""
    reach: Callable[[], list[Any]]
    """Gives the objects through which it can change anything."""
    frame: FrameType
    line: Line | None

    def __post_init__(self) -> None:
        caller = self.frame.f_back
        self._is_managers = caller is not None and caller.f_code is _GENERATOR_MANAGER.__enter__.__code__

    @property
    def is_aside(self) -> bool:
        """It lies in a suspended generator, which is closed and does not see the exception."""
        is_generator = bool(self.frame.f_code.co_flags & inspect.CO_GENERATOR)
        return is_generator and self.frame.f_back is None and not self._is_managers


class Unwinder:
    def __init__(self, trace: CapturingTrace) -> None:
        self._trace = trace
        self.pads: list[Pad] = []
        self._interrupted: Pad | None = None
        """While a pad is traced, the next one out."""

    # For rewritten code

    def caught(self) -> None:
        """Begins each `except` block. A handler must not turn Tenfold's refusal into another answer."""
        if isinstance(error := sys.exception(), Unlearnt):
            raise error
        if isinstance(error, Exception):
            # It may have come of a symbolic size where some library wants a real int.
            if not self._trace.flow.is_resuming:
                self._trace.sizes.give_up(f"the function catches a {type(error).__name__}")
            self._trace.flow.require_catchable(error)
        if any(error is x for x in self._trace.uncatchable):
            raise wrongly_caught(error) from error

    @contextmanager
    def catching(self, *handled: Any, can_resume: bool = False) -> Iterator[None]:
        """Surrounds the body of a `try` whose handlers go on.

        The checks that it would catch must be jumps.
        """
        trace, block = self._trace, self._trace.builder.block
        before, handled = block.last_op, tuple(leaves(map_nested(unwrapped, handled)))
        trace.flow.catchers.append(Catcher(handled, can_resume))
        try:
            with trace.traps.handling(handled):
                yield
        finally:
            trace.flow.catchers.pop()
            op = block.first_op if before is None else before.next_op
            while op is not None:
                for check in op.walk():
                    if isinstance(check, CheckOp) and _is_caught(check.error, check.message, handled):
                        holds = trace.builder.wrap(check.operands[0])
                        if check is not op or not trace.scope.certain or trace.peek(holds) is None:
                            raise _uncatchable(check.error, *trace.flow.loops_around(check), holds)
                        trace.decide(holds)
                op = op.next_op

    def landing(self, pad: Callable[[], Any] | None) -> contextlib.AbstractContextManager[None]:
        """Surrounds the code whose exceptions go to `pad`."""
        return self._open(Pad(pad, lambda: [pad], sys._getframe(1), user_line()))

    def managed(self, manager: Any, has_target: bool) -> Any:
        """What a `with` statement enters in place of `manager`."""
        if has_target and type(manager) is warnings.catch_warnings and vars(manager)["_record"]:
            return _Entered(manager, self._trace.traps.recording())
        if not (hasattr(type(manager), "__enter__") and hasattr(type(manager), "__exit__")):
            return manager
        run, reach = partial(self._exit, manager), partial(_reach, manager)
        if isinstance(manager, contextlib.ExitStack) or _has_cleanup(manager):
            return _Entered(manager, self._open(Pad(run, reach, sys._getframe(1), user_line())))
        return manager

    @contextmanager
    def _open(self, pad: Pad) -> Iterator[None]:
        (pads := self.pads).append(pad)
        try:
            yield
        finally:
            pads.remove(pad)

    def _exit(self, manager: Any) -> None:
        """The pad of a `with`."""
        exits = _callbacks(manager) if isinstance(manager, contextlib.ExitStack) else [manager.__exit__]
        for callback in reversed(exits):
            if self._trace.flow.truth(self._trace.call(callback, *sys.exc_info())) is not False:
                return
        raise

    def errors_that_matter(self) -> tuple[type[Exception], ...]:
        """The kinds of exception that a host call must tell apart, for the open statements to see them."""
        handled = (x for catcher in reversed(self._trace.flow.catchers) for x in catcher.handled)
        kinds = [x if issubclass(x, Exception) else Exception for x in handled if x is not KeyboardInterrupt]
        return tuple(dict.fromkeys([*kinds, *[Exception] * bool(self.pads)]))

    def from_pad(self, first: int) -> tuple[Callable[[Exception], Exception], list[Any]]:
        """For a jump to a handler."""
        pads = self.pads[first:]

        def unwind(error: Exception) -> Exception:
            around, self.pads = self.pads, self.pads[:first]
            try:
                return self._through(pads, error)
            finally:
                self.pads, self._interrupted = around, None

        return unwind, [x for pad in pads for x in pad.reach()]

    # For the builder

    def check(self, holds: Value, details: Sequence[Value], error: str, message: str) -> None:
        """The program unwinds and raises, unless `holds`."""
        trace = self._trace
        emit = partial(self._emit, details=details, error=error, message=message)
        if trace.frames.is_planning:
            emit(holds)
        elif self._jumps(holds, error, message):
            trace.flow.levels[-1].throw(holds, failures.of_check(error, message, details))
        elif (refusal := self._refusal_ahead()) or not self.pads:
            emit(holds, refusal)
        elif refusal := self._unwind(holds, stand_in(error, message), emit):
            if trace.scope.certain and trace.peek(holds) is not None:
                # A call on which it fails is traced anew, and then Python itself handles the error.
                trace.decide(holds)
            emit(holds, refusal)

    def _jumps(self, holds: Value, error: str, message: str) -> bool:
        trace, flow = self._trace, self._trace.flow
        if not (flow.can_throw and flow.catches(ERRORS[error]) and _is_caught(error, message, (Exception,))):
            return False
        # What follows from scalars alone is guarded, and Python handles it.
        return not (self._refusal_ahead() or (trace.scope.certain and trace.peek(holds) is not None))

    def _emit(
        self,
        holds: Value,
        refusal: DeferredRefusal | None = None,
        *,
        details: Sequence[Value],
        **parameters: str,
    ) -> None:
        self._trace.frames.declare(refusal)
        self._trace.builder.emit_as_it_is(CheckOp, (holds, *details), **parameters)

    def _refusal_ahead(self) -> DeferredRefusal | None:
        if self._interrupted is not None:
            cause = "It comes from the cleanup after another error, and this statement has yet to clean up."
            return DeferredRefusal(
                cause, "Keep what may fail out of `finally` and `__exit__`.", self._interrupted.line
            )
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if type(frame.f_globals) is Namespace and frame.f_lasti in _hidden_trys(frame.f_code):
                line = Line(frame.f_code.co_filename, frame.f_lineno)
                return DeferredRefusal(
                    "It is inside a `try` whose source is missing.", "Define it in a file.", line
                )
            frame = frame.f_back
        return None

    def _unwind(
        self, holds: Value, error: Exception, emit: Callable[[Value], None]
    ) -> DeferredRefusal | None:
        """Trace the failure of `holds` through the pads, or tell why that cannot be done."""
        trace, path = self._trace, BlockPath(self._trace)
        if trace.predicate is not None:
            holds |= ~trace.predicate
        try:
            with self._aside(error, holds) as pads, path.entered():
                for storage, value in trace.frames.deferred_writes().items():
                    storage.assign(value)
                path.scope.dormant, path.scope.lent = set(), []
                before = error.args, dict(vars(error))
                raised = contextvars.copy_context().run(self._through, pads, error)
                if raised is error and before == (error.args, vars(error)):
                    emit(trace.builder.constant(False))
                else:
                    emit_failure(trace, trace.builder.constant(False), raised)
                # The function does not go on from here, so what the pads have read matters to no loop.
                path.scope.touched.clear()
        except CompileError as refusal:
            return DeferredRefusal.of(refusal)
        emit_raising_path(trace, path, ~holds)
        return None

    @contextmanager
    def _aside(self, error: Exception, suspect: Suspect) -> Iterator[list[Pad]]:
        """Gives the open pads, and undoes whatever tracing them does to Python's objects."""
        trace, flow = self._trace, self._trace.flow
        snapshot, _ = flow.snapshot([x for pad in self.pads for x in pad.reach()], suspect)
        around = self.pads, trace.refusal, trace.predicate, trace.frames.error
        regions = len(flow.open)
        self.pads, trace.predicate, trace.frames.error = [], None, error
        try:
            yield around[0]
        finally:
            snapshot.undo()
            del flow.open[regions:]
            self.pads, trace.refusal, trace.predicate, trace.frames.error = around
            self._interrupted = None

    def _through(self, pads: list[Pad], error: Exception) -> Exception:
        """The exception that comes out of the last pad."""
        for position, pad in reversed(list(enumerate(pads))):
            self._interrupted = pads[position - 1] if position else None
            if pad.is_aside:
                self._land(pad, GeneratorExit())
            elif isinstance(raised := self._land(pad, error), Exception):
                error = raised
            else:
                cause = "This statement would stop the exception, and compiled code cannot resume after one."
                raise CompileError(cause, _CATCH_OUTSIDE, pad.line)
        return error

    def _land(self, pad: Pad, error: BaseException) -> BaseException | None:
        if pad.run is None:
            raise CompileError("Tenfold cannot trace this statement's cleanup.", _CATCH_OUTSIDE, pad.line)
        try:
            try:
                raise error
            except BaseException:
                pad.run()
        except (Exception, GeneratorExit) as raised:
            if raised is error or not isinstance(raised, Exception):
                return raised
            if isinstance(explained := self._trace.flow.explained(raised), CompileError):
                raise explained from None
            if not _comes_from_user(raised):
                raise CompileError(f"Its cleanup raises {raised!r}.", _CATCH_OUTSIDE, pad.line) from None
            return explained
        return None


class _Entered:
    """Enters `manager`, and keeps `inner` open for as long as the block runs."""

    def __init__(self, manager: Any, inner: contextlib.AbstractContextManager[None]) -> None:
        self._manager, self._inner = manager, inner

    def __enter__(self) -> Any:
        value = type(self._manager).__enter__(self._manager)
        self._inner.__enter__()
        return value

    def __exit__(self, *exception: Any) -> Any:
        self._inner.__exit__(None, None, None)
        return type(self._manager).__exit__(self._manager, *exception)


def _has_cleanup(manager: Any) -> bool:
    """A library's manager only restores some setting. A generator's own statements have pads."""
    if isinstance(manager, _GENERATOR_MANAGER):
        frame = manager.gen.gi_frame
        return type(frame.f_globals) is Namespace and not has_hooks(frame.f_code)
    cls = type(handler_of(manager).target if is_proxy(manager) else manager)
    return kinds.is_user_class(cls) or cls is contextlib.closing


def _callbacks(stack: Any) -> list[Any]:
    """Those of an `ExitStack` that count, in the order in which they were added."""
    found, follows_generator = [], False
    for _, callback in stack._exit_callbacks:
        manager = getattr(callback, "__self__", None)
        if manager is None or _has_cleanup(manager):
            if follows_generator:
                raise CompileError(
                    "Tenfold cannot put the cleanups of this ExitStack in order.",
                    "Nest `with` statements.",
                )
            found.append(callback)
        follows_generator |= isinstance(manager, _GENERATOR_MANAGER)
    return found


def _reach(manager: Any) -> list[Any]:
    if isinstance(manager, contextlib.ExitStack):
        return _callbacks(manager)
    return [manager.thing if type(manager) is contextlib.closing else manager]  # type: ignore[attr-defined]


@lru_cache(maxsize=4096)
def _hidden_trys(code: CodeType) -> frozenset[int]:
    """The offsets that lie inside a `try`, if `code` has no source and so no pads."""
    entries = [] if has_hooks(code) else dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    names = {x.offset: x.opname for x in dis.get_instructions(code)} if entries else {}
    handled = (
        range(x.start, x.end)
        for x in entries
        if names[x.target] == "PUSH_EXC_INFO" and names.get(x.target + 2) != "WITH_EXCEPT_START"
    )
    return frozenset().union(*handled)


def _comes_from_user(error: BaseException) -> bool:
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        entry = entry.tb_next
    return entry is not None and type(entry.tb_frame.f_globals) is Namespace


def wrongly_caught(error: BaseException | None) -> CompileError:
    return CompileError(
        f"A handler would catch {error!r}, which came up while tracing a branch, a loop's body "
        "or a function that had written to arrays.",
        "Catch the error inside that function, or outside the compiled one.",
    )


def _uncatchable(error: str, *suspects: Suspect) -> CompileError:
    return Obstacle(
        f"This `try` would catch an {error} that depends on array data, "
        "and compiled code cannot get from there to its handler.",
        _CATCH_OUTSIDE,
        None,
        *suspects,
    )


def _is_caught(error: str, message: str, handled: tuple[Any, ...]) -> bool:
    """Where the program passes a limit of Tenfold's own, Python would have raised nothing."""
    is_limit = message in LIMITS or error == "MemoryError" or message.startswith("Tenfold compiled")
    return issubclass(ERRORS[error], handled) and not is_limit
