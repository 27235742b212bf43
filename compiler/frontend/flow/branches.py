"""A choice that depends on array data: both ways are traced, and become the blocks of a `ten.cond`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tenfold.dialects.ten import CheckOp, FrameStateOp, Value
from tenfold.errors import CompileError
from tenfold.frontend.flow.failures import emit_failure, line_of
from tenfold.frontend.flow.joins import HeapJoin
from tenfold.frontend.flow.paths import BlockPath, Dead, Exit, LiftedBlock
from tenfold.frontend.flow.regions import emit_branches, emit_cond
from tenfold.frontend.scope import FrameState, home_of
from tenfold.frontend.trace import TracingBuilder, location_of

if TYPE_CHECKING:
    from tenfold.frontend.flow.control import Flow
    from tenfold.frontend.flow.trace import FlowTrace


class Branch:
    """Trace the first way, then the second, then `join` them, unless the first one always raises."""

    def __init__(self, flow: Flow, condition: Value, closures: list[LiftedBlock | None]) -> None:
        self._flow, self._condition, self._builder = flow, condition, flow.trace.builder
        self._snapshot, self._own = flow.snapshot(closures, condition)
        self._paths: list[BlockPath] = []

    def trace(self, run: Callable[[], Exit]) -> Exit | None:
        """How one way ends. None if it raises."""
        flow, path = self._flow, BlockPath(self._flow.trace)
        self._paths.append(path)
        with flow.region(self._condition), path.entered():
            try:
                path.exit = run()
            except Exception as raised:
                if isinstance(error := flow.explained(raised), CompileError):
                    raise error from None
                path.exit = None
                emit_failure(flow.trace, self._builder.constant(False), error)
                if (line := line_of(error)) and (last := path.block.last_op):
                    *_, check = (op for op in last.walk() if isinstance(op, CheckOp))
                    check.location = location_of(line)
        path.state = self._snapshot.undo()
        return path.exit

    def raise_if_chosen(self) -> None:
        """Ends a branch whose first way raises. The second needs no block then."""
        (path,) = self._paths
        emit_raising_path(self._flow.trace, path, self._condition)

    def join(self, dead: Dead) -> Exit:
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
