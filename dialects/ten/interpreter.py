"""The reference interpreter: runs `ten` functions with NumPy, to fold constants and to check passes."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.ir import Block, SSAValue

from tenfold.dialects.affine.sizes import endless_axis, is_symbolic
from tenfold.dialects.data_sizes import BrokenPromiseError, Rebinder, binders_in, private_copy, with_values
from tenfold.dialects.ten.calls import CallOp
from tenfold.dialects.ten.external import FrameStateOp, StatefulOp
from tenfold.dialects.ten.function import FuncOp
from tenfold.dialects.ten.primitive import Primitive, as_tuple
from tenfold.dialects.ten.regions import Arrays, RegionOp, primitives, returned, types_of
from tenfold.dialects.ten.sizing import BindSizeOp, extended
from tenfold.dialects.ten.views import SliceOp, WindowOp
from tenfold.dialects.types import ArrayType, array_type, type_of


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
        if any(binders_in(op)):
            op = op.clone()
        return op.run(list(operands), partial(_run_block, Rebinder(op), []))
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in as_tuple(op.evaluate(*operands, **op.parameters))]


def _evaluate_endless(op: Primitive, operands: Arrays) -> Arrays:
    """An endless axis is as long here as the longest operand has it, or as a window needs it."""
    axes = [endless_axis(x.shape) for x in types_of(op.operands)]
    lengths = [x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None]
    if isinstance(op, WindowOp) and (axis := axes[0]) is not None:
        size = type_of(op.result if isinstance(op, SliceOp) else op.operands[1]).shape[axis]
        lengths += [] if is_symbolic(size) else [op.starts[axis] + max(op.steps[axis], 0) * size + 1]
    length = max([1, *lengths])
    operands = [x if n is None else extended(x, n, length) for x, n in zip(operands, axes, strict=True)]
    parameters = with_values(tuple(op.parameters.values()), lambda _: length)
    return evaluate(op.make(**dict(zip(op.declared, parameters, strict=True))), operands)


def _run_block(sizes: Rebinder, frames: list[_Frame], block: Block, arguments: Arrays) -> Arrays:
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
        elif isinstance(op, BindSizeOp):
            sizes.bind(op.size, int(operands[0]))
        elif isinstance(op, RegionOp):
            known.update(zip(op.results, op.run(operands, partial(_run_block, sizes, frames)), strict=True))
        elif isinstance(op, CallOp):
            known.update(zip(op.results, _run_block(sizes, frames, op.callee.body, operands), strict=True))
        elif op in sizes.endless:
            known.update(zip(op.results, _evaluate_endless(op, operands), strict=True))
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
    function = private_copy(function)
    try:
        results = [np.array(x) for x in _run_block(Rebinder(function), frames, function.body, arrays)]
    except BrokenPromiseError:
        raise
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
