"""The reference interpreter: runs `ten` functions with NumPy, to fold constants and to check passes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.ir import Block, SSAValue

from tenfold.dialects.ten.function import FuncOp
from tenfold.dialects.ten.primitive import Primitive, as_tuple
from tenfold.dialects.ten.regions import Arrays, RegionOp, primitives, returned
from tenfold.dialects.types import array_type


def evaluate(op: Primitive, operands: Sequence[NDArray[Any]]) -> Arrays:
    if isinstance(op, RegionOp):
        return op.run(list(operands), _run_block)
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in as_tuple(op.evaluate(*operands, **op.parameters))]


def _run_block(block: Block, arguments: Arrays) -> Arrays:
    known: dict[SSAValue, NDArray[Any]] = dict(zip(block.args, arguments, strict=True))
    for op in primitives(block):
        known.update(zip(op.results, evaluate(op, [known[x] for x in op.operands]), strict=True))
    return [known[result] for result in returned(block)]


def interpret(function: FuncOp, arguments: Sequence[ArrayLike]) -> Arrays:
    """Give every result, those marked `into` included. The arguments are left as they are."""
    arrays = [np.asarray(argument) for argument in arguments]
    for parameter, array in zip(function.body.args, arrays, strict=True):
        if (given := array_type(array.shape, array.dtype)) != parameter.type:
            raise TypeError(f"argument {parameter.index} must be {parameter.type}, not {given}")
    return [np.array(result) for result in _run_block(function.body, arrays)]
