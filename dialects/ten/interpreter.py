"""The reference interpreter: runs `ten` functions with NumPy, to fold constants and to check passes."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.ir import Block, SSAValue

from tenfold.dialects.ten.calls import CallOp
from tenfold.dialects.ten.external import FrameStateOp, StatefulOp
from tenfold.dialects.ten.function import FuncOp
from tenfold.dialects.ten.primitive import Primitive, as_tuple
from tenfold.dialects.ten.regions import Arrays, RegionOp, primitives, returned, types_of
from tenfold.dialects.types import ArrayType, array_type


class Outcome(NamedTuple):
    """How a call ended. After an error there are no results, and the rest is its frame state."""

    results: Arrays
    written: dict[int, NDArray[Any]]
    """What each argument that the function writes is left with, by position."""
    error: Exception | None = None
    state: int | None = None
    saved: Sequence[NDArray[Any]] = ()


class _Frame(NamedTuple):
    op: StatefulOp
    values: Arrays


def evaluate(op: Primitive, operands: Sequence[NDArray[Any]]) -> Arrays:
    if isinstance(op, RegionOp):
        return op.run(list(operands), partial(_run_block, []))
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in as_tuple(op.evaluate(*operands, **op.parameters))]


def _run_block(frames: list[_Frame], block: Block, arguments: Arrays) -> Arrays:
    """An exception leaves its state last in `frames`."""
    known: dict[SSAValue, NDArray[Any]] = dict(zip(block.args, arguments, strict=True))
    outer = len(frames)
    for op in primitives(block):
        operands = [known[x] for x in op.operands]
        if isinstance(op, FrameStateOp):
            frames[outer:] = [_Frame(op, operands)]
        elif isinstance(op, StatefulOp) and op.sets_state:
            frames.append(_Frame(op, [known[x] for x in op.frame]))
            evaluate(op, operands)
            frames.pop()
        elif isinstance(op, RegionOp):
            known.update(zip(op.results, op.run(operands, partial(_run_block, frames)), strict=True))
        elif isinstance(op, CallOp):
            known.update(zip(op.results, _run_block(frames, op.callee.body, operands), strict=True))
        else:
            known.update(zip(op.results, evaluate(op, operands), strict=True))
    del frames[outer:]
    return [known[result] for result in returned(block)]


def checked_arguments(arguments: Sequence[ArrayLike], types: Sequence[ArrayType]) -> Arrays:
    arrays = [np.asarray(argument) for argument in arguments]
    for position, (wanted, array) in enumerate(zip(types, arrays, strict=True)):
        if (given := array_type(array.shape, array.dtype)) != wanted:
            raise TypeError(f"argument {position} must be {wanted}, not {given}")
    return arrays


def execute(function: FuncOp, arguments: Sequence[ArrayLike]) -> Outcome:
    """Run a function to its end or its first error. The arguments are left as they are."""
    arrays = checked_arguments(arguments, types_of(function.body.args))
    frames: list[_Frame] = []
    try:
        results = [np.array(result) for result in _run_block(frames, function.body, arrays)]
    except Exception as error:
        written = {n: arrays[n].copy() for n in function.into if n is not None}
        if not frames:
            return Outcome([], written, error)
        op, values = frames[-1]
        left = list(zip(op.into, map(np.array, values), strict=True))
        written |= {n: x for n, x in left if n is not None}
        return Outcome([], written, error, op.state, [x for n, x in left if n is None])
    return Outcome(results, {n: x for n, x in zip(function.into, results, strict=True) if n is not None})


def interpret(function: FuncOp, arguments: Sequence[ArrayLike]) -> Arrays:
    """Give every result, those marked `into` included, or raise the function's error."""
    outcome = execute(function, arguments)
    if outcome.error is not None:
        raise outcome.error
    return outcome.results
