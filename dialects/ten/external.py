"""Primitives that reach outside generated code: library calls and run-time checks."""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.base import Parameter, require
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten.primitive import Primitive
from tenfold.dialects.ten.routines import ROUTINES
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
        *(AssertionError, RuntimeError, TypeError, FloatingPointError),
    )
)
"""The front end adds an entry for each other exception that a traced branch raises."""
MOST_DETAILS = 4


class CheckOp(Primitive):
    """Raises `error` unless its first operand is true. The others, i64 scalars, fill the message's `{}`."""

    name = "ten.check"
    has_effect = True
    error = Parameter[str]()
    message = Parameter[str]()

    @classmethod
    def infer(cls, holds: ArrayType, *details: ArrayType, error: str, message: str) -> tuple[()]:
        require(holds == array_type((), BOOL), "the condition must be a bool scalar")
        require(all(detail == array_type((), INDEX) for detail in details), "details must be i64 scalars")
        require(error in ERRORS, f"the error must be one of {', '.join(ERRORS)}")
        require(message.count("{}") == len(details) <= MOST_DETAILS, "needs one {} for each detail")
        return ()

    @classmethod
    def evaluate(cls, holds: NDArray[Any], *details: NDArray[Any], error: str, message: str) -> Any:
        if not holds:
            for detail in details:
                message = message.replace("{}", str(int(detail)), 1)
            raise ERRORS[error](message)
        return ()
