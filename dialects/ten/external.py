"""Primitives that reach outside generated code: library calls and run-time checks."""

from collections.abc import Sequence
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import OpTraits, SSAValue

from tenfold.dialects.base import Parameter, require
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten.primitive import Primitive
from tenfold.dialects.ten.routines import ROUTINES
from tenfold.dialects.traits import MayFail, SetsFrameState
from tenfold.dialects.types import ArrayType, array_type


class LibraryOp(Primitive):
    name = "ten.library"
    routine = Parameter[str]()

    @classmethod
    def infer(cls, *operands: ArrayType, routine: str) -> tuple[ArrayType, ...]:
        require(routine in ROUTINES, f"there is no routine {routine!r}")
        return ROUTINES[routine].infer(*operands)

    @classmethod
    def evaluate(cls, *operands: NDArray[Any], routine: str) -> Any:
        return ROUTINES[routine].run(*operands)


ERRORS: WeakValueDictionary[str, type[Exception]] = WeakValueDictionary(
    (error.__name__, error)
    for error in (
        *(IndexError, ValueError, OverflowError, ZeroDivisionError, np.linalg.LinAlgError),
        *(AssertionError, RuntimeError, TypeError, FloatingPointError, MemoryError),
        *(KeyError, RecursionError),
    )
)
"""The front end adds an entry for each other exception that a traced branch raises."""
MOST_DETAILS = 4

Into: TypeAlias = tuple[int | None, ...]


class StatefulOp(Primitive):
    """Its last operands are a *frame state*: what a failure leaves behind, as in a JIT's deoptimisation.

    Each is stored over the function's argument that its entry in `into` names. Where that is None, it is
    saved for the caller, who learns from the number `state` what to do with it.
    """

    into = Parameter[Into](())
    state = Parameter[int | None](None)

    @property
    def own_operands(self) -> Sequence[SSAValue]:
        return self.operands[: len(self.operands) - len(self.into)]

    @property
    def frame(self) -> Sequence[SSAValue]:
        return self.operands[len(self.operands) - len(self.into) :]

    @property
    def sets_state(self) -> bool:
        """Whether it has a state of its own, and does not take the one that is in force."""
        return bool(self.into) or self.state is not None

    def set_frame(self, frame: Sequence[SSAValue], into: Sequence[int | None], state: int | None) -> None:
        self.operands = [*self.own_operands, *frame]
        self.into, self.state = tuple(into), state


class FrameStateOp(StatefulOp):
    """Declares the state for the checks that follow it in its block, and in the blocks inside that.

    It holds until the next one. Transforms can thus add, repeat and batch checks without knowing of states,
    which `attach-states` hands to the checks afterwards.
    """

    name = "ten.frame_state"
    traits = OpTraits(lambda: (SetsFrameState(),))

    @property
    def sets_state(self) -> bool:
        return True

    @classmethod
    def infer(cls, *frame: ArrayType, into: Into, state: int | None) -> tuple[()]:
        require(len(frame) == len(into), "needs an entry in `into` for each operand")
        return ()

    @classmethod
    def evaluate(cls, *frame: NDArray[Any], into: Into, state: int | None) -> Any:
        return ()


class CheckOp(StatefulOp):
    """Raises `error` unless its first operand is true. The next, i64 scalars, fill the message's `{}`."""

    name = "ten.check"
    traits = OpTraits(lambda: (MayFail(),))
    error = Parameter[str]()
    message = Parameter[str]()
    stateless = Parameter[bool](False)
    """It is given no state, and leaves the written arguments unspecified: for a limit that Python lacks."""

    @classmethod
    def infer(
        cls,
        holds: ArrayType,
        *others: ArrayType,
        error: str,
        message: str,
        into: Into = (),
        state: int | None = None,
        stateless: bool = False,
    ) -> tuple[()]:
        require(holds == array_type((), BOOL), "the condition must be a bool scalar")
        require(len(into) <= len(others), "needs an operand for each entry in `into`")
        details = others[: len(others) - len(into)]
        require(all(detail == array_type((), INDEX) for detail in details), "details must be i64 scalars")
        require(error in ERRORS, f"the error must be one of {', '.join(ERRORS)}")
        require(message.count("{}") == len(details) <= MOST_DETAILS, "needs one {} for each detail")
        return ()

    @classmethod
    def evaluate(cls, holds: NDArray[Any], *others: NDArray[Any], error: str, message: str, **_: Any) -> Any:
        if not holds:
            for detail in others[: message.count("{}")]:
                message = message.replace("{}", str(int(detail)), 1)
            raise ERRORS[error](message)
        return ()


def mask_behind(index: SSAValue) -> SSAValue | None:
    """The mask whose positions these are. They rise, and lie within it."""
    is_positions = isinstance(op := index.owner, LibraryOp) and op.routine == "nonzero"
    return op.operands[0] if is_positions else None  # type: ignore[union-attr]
