"""Primitives whose results come from outside the program: calls into Python, and NumPy's random draws."""

from typing import Any, TypeAlias

from numpy.typing import NDArray
from xdsl.ir import Block, Operation, OpTraits
from xdsl.traits import MemoryWriteEffect

from tenfold.dialects.base import Parameter, require
from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten.debugging import Callback
from tenfold.dialects.ten.external import Into, LibraryOp, StatefulOp
from tenfold.dialects.ten.primitive import Primitive
from tenfold.dialects.ten.routines import ROUTINES, is_draw
from tenfold.dialects.traits import MayFail
from tenfold.dialects.types import ArrayType, Shape, array_type

Gives: TypeAlias = tuple[tuple[DType, Shape], ...]


class HostCallOp(StatefulOp):
    """Calls `target`, a Python function of its operands, which gives arrays of these dtypes and shapes.

    If that raises, the op fails. A target that was parsed is only a label, and cannot give anything.
    """

    name = "ten.host_call"
    traits = OpTraits(lambda: (MemoryWriteEffect(), MayFail()))
    reads_outside = True
    target = Parameter[Callback | str]()
    gives = Parameter[Gives](())

    @classmethod
    def infer(
        cls,
        *operands: ArrayType,
        target: Callback | str,
        gives: Gives = (),
        into: Into = (),
        state: int | None = None,
    ) -> tuple[ArrayType, ...]:
        require(len(into) <= len(operands), "needs an operand for each entry in `into`")
        require(isinstance(target, Callback | str), "the target must be a string")
        return tuple(array_type(shape, dtype) for dtype, shape in gives)

    @classmethod
    def evaluate(
        cls,
        *operands: NDArray[Any],
        target: Callback | str,
        gives: Gives = (),
        into: Into = (),
        state: int | None = None,
    ) -> Any:
        arrays = operands[: len(operands) - len(into)]
        if isinstance(target, Callback):
            return target.function(*arrays)
        require(not gives, f"the text form does not hold the function behind the host call {target!r}")
        print(target, *arrays)
        return ()


class DrawOp(LibraryOp):
    """Runs one of the routines that draw random numbers, and so advances a generator."""

    name = "ten.draw"
    traits = OpTraits(lambda: (MemoryWriteEffect(),))
    reads_outside = True

    @classmethod
    def infer(cls, *operands: ArrayType, routine: str) -> tuple[ArrayType, ...]:
        require(is_draw(routine) and routine in ROUTINES, f"there is no sampler {routine!r}")
        return ROUTINES[routine].infer(*operands)


class OpaqueOp(Primitive):
    """Gives its first operand, which depends on the others in a way that has no derivative."""

    name = "ten.opaque"
    cause = Parameter[str]()

    @classmethod
    def infer(cls, x: ArrayType, *causes: ArrayType, cause: str) -> ArrayType:
        return x

    @classmethod
    def evaluate(cls, x: NDArray[Any], *causes: NDArray[Any], cause: str) -> Any:
        return x


def reaches_outside(code: Operation | Block) -> bool:
    """Whether it holds a host call or a draw."""
    return any(isinstance(op, Primitive) and op.reads_outside for op in code.walk())
