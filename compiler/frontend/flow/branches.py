"""A choice that depends on array data: both ways are traced, and become the blocks of a `ten.cond`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tenfold.dialects.ten import CheckOp, FrameStateOp, Value
from tenfold.errors import CompileError
from tenfold.frontend.flow import exceptions
from tenfold.frontend.flow.exceptions import Level
from tenfold.frontend.flow.joins import HeapJoin
from tenfold.frontend.flow.paths import BlockPath, Dead, Exit, LiftedBlock
from tenfold.frontend.flow.regions import emit_branches, emit_cond
from tenfold.frontend.scope import FrameState, home_of
from tenfold.frontend.trace import TracingBuilder

if TYPE_CHECKING:
    from tenfold.frontend.flow.control import Flow
    from tenfold.frontend.flow.trace import FlowTrace


class Branch:
    """Trace the first way, then the second, then `join` them, unless the first one always raises."""

    def __init__(self, flow: Flow, condition: Value, closures: list[LiftedBlock | None]) -> None:
        self._flow, self._condition, self._builder = flow, condition, flow.trace.builder
        self._snapshot, self._own = flow.snapshot(closures, condition)
        self._paths: list[BlockPath] = []
        self._closures, self._may_jump = closures, flow.can_throw

    def trace(self, run: Callable[[], Exit]) -> Exit | None:
        """How one way ends. None if it ends the program."""
        flow, path = self._flow, BlockPath(self._flow.trace)
        self._paths.append(path)
        with flow.region(self._condition), path.entered():
            try:
                path.exit = Level(flow, self._closures).run(run) if self._may_jump else run()
            except Exception as raised:
                if isinstance(error := flow.explained(raised), CompileError):
                    raise error from None
                path.exit = exceptions.ending(flow, error, may_jump=self._may_jump)
        path.state = self._snapshot.undo()
        return path.exit

    def open(self) -> ExitStack:
        """Enters the second way, until what this gives is closed. Then comes `close`."""
        self._paths.append(path := BlockPath(self._flow.trace))
        (contexts := ExitStack()).enter_context(path.entered())
        return contexts

    def close(self, exit: Exit | None) -> Exit:
        self._paths[-1].exit, self._paths[-1].state = exit, self._snapshot.undo()
        return self._joined({})

    def raise_if_chosen(self) -> None:
        """Ends a branch whose first way raises. The second needs no block then."""
        (path,) = self._paths
        emit_raising_path(self._flow.trace, path, self._condition)

    def join(self, dead: Dead) -> Exit:
        return exceptions.thrown_again(self._flow, self._joined(dead))

    def _joined(self, dead: Dead) -> Exit:
        for path in self._paths:
            if path.exit:
                path.end(path.exit, dead)
        join = HeapJoin(self._flow, self._snapshot, self._paths, self._own, lambda _: self._condition)
        emit_branches(self._condition, join, (1, 0))
        return join.exit


def emit_raising_path(trace: FlowTrace, path: BlockPath, taken: Value) -> None:
    """The program runs `path`, which ends in a failure, if `taken`. Mostly that needs just a check."""
    *others, check = path.block.ops
    states = [op for op in others if isinstance(op, FrameStateOp)]
    needed = [*check.operands[1:], *(x for op in states[-1:] for x in op.operands)]
    if (
        not isinstance(check, CheckOp)
        or any(op.has_effect for op in others if not isinstance(op, FrameStateOp))  # type: ignore[attr-defined]
        or any(home_of(x) is path.block for x in needed)
    ):
        emit_cond(taken, [BlockPath(trace), path], [[], []])
        return
    for op in states[-1:]:
        trace.declare_state(FrameState(tuple(op.operands), op.into, op.state))
    builder = trace.builder
    # Not through the trace's own builder, which has unwound this check already.
    TracingBuilder.emit(
        builder, CheckOp, [~taken, *map(builder.wrap, check.operands[1:])], **check.parameters
    )
    builder.block.ops.last.location = check.location  # type: ignore[union-attr]
