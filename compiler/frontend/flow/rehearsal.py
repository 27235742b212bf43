"""Runs a rolled loop's first steps on its known scalars, to see if Python's numbers outgrow the program's.

A factorial or `10**-k` is exact in an unrolled loop, where Python computes it, but an error in a rolled one.
Numbers that grow at all pass 64 bits within about a hundred steps.
"""

from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects.ten import CheckOp, CondOp, Primitive, RegionOp, ScanOp, Value, WhileOp
from tenfold.dialects.ten.primitive import as_tuple
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.dialects.types import type_of
from tenfold.frontend.python_numbers import LIMITS
from tenfold.frontend.trace import Trace

_MOST_STEPS = 128
_MOST_OPS = 6000


class _Stop(Exception):
    def __init__(self, failed: Operation | None = None) -> None:
        self.failed = failed


def exceeded_limit(trace: Trace, loop: Any) -> Operation | None:
    """A check in `loop` that would fail although Python would not."""
    if not any(isinstance(op, CheckOp) and op.message in LIMITS for op in loop.walk()):
        return None
    operands = [Value(trace.builder, x, type_of(x)) for x in loop.operands]
    known = [None if x.ndim else trace.peek(x) for x in operands]
    try:
        with np.errstate(all="ignore"):
            _Rehearsal().region(loop, [None if x is None else x.array for x in known])
    except _Stop as stop:
        return stop.failed
    return None


class _Rehearsal:
    """An interpreter in which None is a value that is not known."""

    def __init__(self) -> None:
        self._ops = 0
        self._plans: dict[Block, list[tuple[Primitive, tuple[SSAValue, ...], dict[str, Any]]]] = {}

    def region(self, op: RegionOp, operands: list[Any]) -> list[Any]:
        unknown = [None] * len(op.results)
        if isinstance(op, CondOp):
            return unknown if operands[0] is None else self._block(op.blocks[bool(operands[0])], operands[1:])
        if not isinstance(op, WhileOp) and not (isinstance(op, ScanOp) and len(op.results) == op.carries):
            return unknown
        goes_on, *state = operands if isinstance(op, WhileOp) else (op.length > 0, *operands)
        for step in range(_MOST_STEPS):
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
            self._ops += 1
            if self._ops > _MOST_OPS:
                raise _Stop
            if isinstance(op, RegionOp):
                values.update(zip(op.results, self.region(op, operands), strict=True))
            elif isinstance(op, CheckOp):
                if operands[0] is not None and not operands[0]:
                    raise _Stop(op)
            elif not any(x is None for x in operands):
                results = as_tuple(op.evaluate(*operands, **parameters))
                values.update(zip(op.results, map(np.asarray, results), strict=True))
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
