"""The reference interpreter: runs `ten` functions with NumPy, to fold constants and to check passes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.ir import SSAValue

from tenfold.dialects.ten.function import FuncOp
from tenfold.dialects.ten.primitive import Primitive, as_tuple
from tenfold.dialects.types import array_type


def evaluate(op: Primitive, operands: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in as_tuple(op.evaluate(*operands, **op.parameters))]


def interpret(function: FuncOp, arguments: Sequence[ArrayLike]) -> list[NDArray[Any]]:
    """Give every result, those marked `into` included. The arguments are left as they are."""
    known: dict[SSAValue, NDArray[Any]] = {}
    for parameter, argument in zip(function.body.args, map(np.asarray, arguments), strict=True):
        given = array_type(argument.shape, argument.dtype)
        if given != parameter.type:
            raise TypeError(f"argument {parameter.index} must be {parameter.type}, not {given}")
        known[parameter] = argument
    for op in function.body.ops:
        if isinstance(op, Primitive):
            known.update(zip(op.results, evaluate(op, [known[x] for x in op.operands]), strict=True))
    return [np.array(known[result]) for result in function.terminator.operands]
