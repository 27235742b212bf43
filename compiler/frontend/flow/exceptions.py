"""An error that only the program can raise, and that a `try` catches, is a jump like `break`.

A check becomes a branch. Its first arm ends at once, by the jump `RAISE`. Its second arm is all that follows,
so it stays open while Python goes on, until the `try`'s body ends or the arm or step that the check is in.
There the branches are joined, and a `RAISE` that comes out of a whole branch or loop is thrown again one
level up.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

from tenfold.dialects.ten import Value
from tenfold.errors import CompileError
from tenfold.frontend.flow import failures
from tenfold.frontend.flow.paths import Exit, Jump
from tenfold.frontend.flow.variants import Variant, switch

if TYPE_CHECKING:
    from tenfold.frontend.flow.branches import Branch
    from tenfold.frontend.flow.control import Flow


class Catcher(NamedTuple):
    """An open `try`."""

    handled: tuple[type[BaseException], ...]
    can_resume: bool


class Thrown(Exception):
    """Every path has raised, and not all the same kind of exception. Its argument is the variant."""


class Level:
    """A block, inside a `try` that can resume."""

    def __init__(self, flow: Flow, closures: list[Any]) -> None:
        self._flow, self._closures = flow, closures
        self.scope, self._pads = flow.trace.scope, flow.trace.open_pads()
        self._open: list[tuple[Branch, ExitStack]] = []

    def run(self, body: Callable[[], Exit]) -> Exit:
        flow = self._flow
        flow.levels.append(self)
        try:
            exit: Exit | None = body()
        except BaseException as raised:
            if (
                not self._open
                or not isinstance(raised, Exception)
                or isinstance(flow.explained(raised), CompileError)
            ):
                for _, contexts in reversed(self._open):
                    contexts.close()
                raise
            exit = ending(flow, flow.explained(raised), may_jump=True)
        finally:
            flow.levels.pop()
        for branch, contexts in reversed(self._open):
            contexts.close()
            exit = branch.close(exit)
        assert exit is not None
        return exit

    def throw(self, holds: Value, error: Any) -> None:
        """Unless `holds`, the jump is taken."""
        trace = self._flow.trace
        unwind, reach = trace.unwinding(self._pads)
        branch = self._flow.new_branch(~holds, [*self._closures, *reach])
        is_open = type(error) is Variant
        branch.trace(
            lambda: Exit.raising(switch(error._options, unwind, reach) if is_open else unwind(error))
        )
        self._open.append((branch, branch.open()))
        self.scope = trace.scope


def ending(flow: Flow, error: Exception, *, may_jump: bool) -> Exit | None:
    """How a path ends that has raised: by a jump if a `try` will catch that, and otherwise in a failure."""
    if may_jump and (type(error) is Thrown or flow.catches(type(error))):
        return Exit.raising(payload(flow, error))
    for each in error.args[0]._members if type(error) is Thrown else [error]:
        failures.emit_at_its_line(flow.trace, each)
    return None


def payload(flow: Flow, error: Exception) -> Any:
    return error.args[0] if type(error) is Thrown else failures.with_texts(error, flow.blanks)


def thrown_again(flow: Flow, exit: Exit) -> Exit:
    """For the exit of a whole branch or loop."""
    if Jump.RAISE not in exit.jumps:
        return exit
    if not (others := exit.jumps - {Jump.RAISE}):
        raise Thrown(exit.error) if type(exit.error) is Variant else exit.error
    flow.levels[-1].throw(exit.jump.read().not_equal(int(Jump.RAISE)), exit.error)
    return Exit.among(others, exit.jump, exit.value)
