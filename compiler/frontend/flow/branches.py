"""A choice that depends on array data: both ways are traced, and become the blocks of a `ten.cond`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import CheckOp, CondOp, Value
from tenfold.errors import CompileError
from tenfold.frontend.flow.failures import emit_failure, line_of
from tenfold.frontend.flow.joins import Join
from tenfold.frontend.flow.paths import BlockPath, Closure, Dead, Exit
from tenfold.frontend.isolation import isolate
from tenfold.frontend.trace import location_of

if TYPE_CHECKING:
    from tenfold.frontend.flow.control import Flow


class Branch:
    """Trace the first way, then the second, then `join` them, unless the first one always raises."""

    def __init__(self, flow: Flow, condition: Value, closures: list[Closure | None]) -> None:
        self._flow, self._condition, self._builder = flow, condition, flow.trace.builder
        self._snapshot, self._own = flow.snapshot(closures, condition)
        self._paths: list[BlockPath] = []

    def trace(self, run: Callable[[], Exit]) -> Exit | None:
        """How one way ends. None if it raises."""
        flow, path = self._flow, BlockPath(self._flow.trace)
        self._paths.append(path)
        before = len(replays := flow.trace.replays)
        with flow.region(self._condition), path.entered():
            try:
                path.exit = run()
            except Exception as raised:
                if isinstance(error := flow.explained(raised), CompileError):
                    raise error from None
                path.exit = None
                emit_failure(flow.trace, self._builder.constant(False), error, flow.blanks)
                if (line := line_of(error)) and (check := path.block.last_op):
                    check.location = location_of(line)
        path.state = self._snapshot.undo()
        path.replays, replays[before:] = replays[before:], []
        return path.exit

    def raise_if_chosen(self) -> None:
        """Ends a branch whose first way raises. The second needs no block then."""
        (path,) = self._paths
        *others, check = path.block.ops
        if any(op.has_effect for op in others) or len(check.operands) > 1:  # type: ignore[attr-defined]
            self._emit([BlockPath(self._flow.trace), path], [[], []])
        else:
            assert isinstance(check, CheckOp)
            self._builder.emit(CheckOp, [~self._condition], **check.parameters)
            self._builder.block.ops.last.location = check.location  # type: ignore[union-attr]

    def join(self, dead: Dead) -> Exit:
        for path in self._paths:
            if path.exit:
                path.end(path.exit, dead)
        join = Join(self._flow, self._snapshot, self._paths, self._own, lambda _: self._condition)
        join.merges.bind(self._emit(self._paths[::-1], [join.merges.values(side) for side in (1, 0)]))
        join.freeze_containers()
        join.apply()
        return join.exit

    def _emit(self, paths: list[BlockPath], results: list[list[Value]]) -> list[Value]:
        blocks = list(map(BlockPath.finish, paths, results))
        operands = [self._condition.cast(INDEX), *map(self._builder.wrap, isolate(blocks))]
        return CondOp.emit(self._builder, operands, blocks)
