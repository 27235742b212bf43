"""Abstract interpretation of a rolled loop, in which each scalar is a known number or unknown.

It runs the first steps, to see if Python's numbers outgrow the program's.
A factorial is exact in an unrolled loop, where Python computes it, but an error in a rolled one.
Numbers that grow at all pass 64 bits within about a hundred steps.
"""

from typing import Any

import numpy as np
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import CheckOp, CondOp, Primitive, RegionOp, ScanOp, Value, WhileOp
from tenfold.dialects.ten.primitive import as_tuple
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.dialects.types import type_of
from tenfold.frontend.integers.expressions import LIMITS, TOO_WIDE
from tenfold.frontend.trace import Trace

_MOST_STEPS = 128
_MOST_OPS = 6000
_WIDE_EFFORT = 3
"""An int of two limbs takes more steps to outgrow them, and more ops for each."""


class _Stop(Exception):
    def __init__(self, failed: Operation | None = None) -> None:
        self.failed = failed


def exceeded_limit(trace: Trace, loop: Any) -> Operation | None:
    """A check in `loop` that would fail although Python would not."""
    messages = {op.message for op in loop.walk() if isinstance(op, CheckOp)}
    if messages.isdisjoint(LIMITS):
        return None
    effort = _WIDE_EFFORT if TOO_WIDE in messages else 1
    operands = [Value(trace.builder, x, type_of(x)) for x in loop.operands]
    known = [None if x.ndim else trace.peek(x) for x in operands]
    if failed := _Interpreter(effort).failure(loop, [x and x.array for x in known]):
        return failed
    _guard_length(trace, loop, operands, effort)
    return None


def _guard_length(trace: Trace, loop: Any, operands: list[Value], effort: int) -> None:
    """A factorial over `range(n)` may fit on this call and not on the next, which must then trace again."""
    test = returned(loop.blocks[0])[0].owner if isinstance(loop, WhileOp) else None
    if not isinstance(test, Primitive) or test.name not in ("ten.less", "ten.less_equal"):
        return
    counter, bound = test.operands
    if not isinstance(bound, BlockArgument) or bound.index < loop.carries or type_of(bound).dtype != INDEX:
        return
    if not trace.sources(stop := operands[1 + bound.index]):
        return
    endless = [None if x.ndim else trace.constant(x) for x in operands]
    endless[0], endless[1 + bound.index] = np.array(True), np.array(np.iinfo(INDEX).max)
    interpreter = _Interpreter(effort, watched=counter)
    if interpreter.failure(loop, endless) and interpreter.last_seen is not None:
        goes_on = trace.builder.constant(interpreter.last_seen).apply(test.name.removeprefix("ten."), stop)
        trace.decide(goes_on)


class _Interpreter:
    """An interpreter in which None is a value that is not known."""

    def __init__(self, effort: int, watched: SSAValue | None = None) -> None:
        self._watched, self.last_seen = watched, None
        self._steps, self._ops_left = _MOST_STEPS * effort, _MOST_OPS * effort
        self._plans: dict[Block, list[tuple[Primitive, tuple[SSAValue, ...], dict[str, Any]]]] = {}

    def failure(self, loop: RegionOp, operands: list[Any]) -> Operation | None:
        try:
            with np.errstate(all="ignore"):
                self.region(loop, operands)
        except _Stop as stop:
            return stop.failed
        return None

    def region(self, op: RegionOp, operands: list[Any]) -> list[Any]:
        unknown = [None] * len(op.results)
        if isinstance(op, CondOp):
            return unknown if operands[0] is None else self._block(op.blocks[bool(operands[0])], operands[1:])
        if not isinstance(op, WhileOp) and not (isinstance(op, ScanOp) and len(op.results) == op.carries):
            return unknown
        goes_on, *state = operands if isinstance(op, WhileOp) else (op.length > 0, *operands)
        for step in range(self._steps):
            if goes_on is not None and not goes_on:
                return state[: op.carries]
            if goes_on is None:
                break
            results = self._block(op.blocks[0], state)
            goes_on = results.pop(0) if isinstance(op, WhileOp) else step + 1 < op.length
            state[: op.carries] = results
        return unknown

    def _block(self, block: Block, arguments: list[Any]) -> list[Any]:
        if block not in self._plans:
            self._plans[block] = _needed(block)
        values: dict[SSAValue, Any] = dict(zip(block.args, arguments, strict=True))
        for op, sources, parameters in self._plans[block]:
            operands = [values.get(x) for x in sources]
            self._ops_left -= 1
            if self._ops_left < 0:
                raise _Stop
            if isinstance(op, RegionOp):
                values.update(zip(op.results, self.region(op, operands), strict=True))
            elif isinstance(op, CheckOp):
                if operands[0] is not None and not operands[0]:
                    raise _Stop(op)
            elif not (op.reads_outside or any(x is None for x in operands)):
                results = as_tuple(op.evaluate(*operands, **parameters))
                values.update(zip(op.results, map(np.asarray, results), strict=True))
        self.last_seen = values.get(self._watched, self.last_seen)  # type: ignore[arg-type]
        return [values.get(x) for x in returned(block)]


def _needed(block: Block) -> list[tuple[Primitive, tuple[SSAValue, ...], dict[str, Any]]]:
    """The scalar ops that lead to a check of a limit, or to the next step."""
    needed, plan = set(returned(block)), []
    for op in reversed(primitives(block)):
        is_scalar = not any(type_of(x).ndim for x in (*op.operands, *op.results))
        is_limit = isinstance(op, CheckOp) and op.message in LIMITS
        if isinstance(op, RegionOp) or is_limit or (is_scalar and needed.intersection(op.results)):
            needed.update(op.operands)
            plan.append((op, tuple(op.operands), op.parameters))
    return plan[::-1]
