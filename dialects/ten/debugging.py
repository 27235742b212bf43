"""Primitives that let the user look into a running program. None of them changes what it computes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import OpTraits
from xdsl.traits import MemoryWriteEffect

from tenfold.dialects.base import Parameter, format_parameter, require
from tenfold.dialects.dtypes import BOOL
from tenfold.dialects.ten.external import Into, StatefulOp
from tenfold.dialects.ten.primitive import Primitive
from tenfold.dialects.traits import MayFail
from tenfold.dialects.types import ArrayType


@dataclass(frozen=True, eq=False)
class Callback:
    """A Python function of arrays. The text form keeps only its label."""

    label: str
    function: Callable[..., object]

    def __str__(self) -> str:
        return format_parameter(self.label)


class CallbackOp(StatefulOp):
    """Calls `target` for each true element of its first operand, in order, on copies of the others.

    Those begin with the first operand's axes, which is how `vmap` batches and masks the call.
    A target that was parsed is only a label, and is printed with the arrays. If it raises, the op fails.
    """

    name = "ten.callback"
    traits = OpTraits(lambda: (MemoryWriteEffect(), MayFail()))
    target = Parameter[Callback | str]()

    @classmethod
    def infer(
        cls,
        wanted: ArrayType,
        *others: ArrayType,
        target: Callback | str,
        into: Into = (),
        state: int | None = None,
    ) -> tuple[()]:
        require(len(into) <= len(others), "needs an operand for each entry in `into`")
        arrays = others[: len(others) - len(into)]
        require(isinstance(target, Callback | str), "the target must be a string")
        require(wanted.dtype == BOOL, "the first operand must be bool")
        fits = all(x.shape[: wanted.ndim] == wanted.shape for x in arrays)
        require(fits, f"each operand must begin with the axes of {wanted}")
        return ()

    @classmethod
    def evaluate(
        cls,
        wanted: NDArray[Any],
        *others: NDArray[Any],
        target: Callback | str,
        into: Into = (),
        state: int | None = None,
    ) -> Any:
        arrays = others[: len(others) - len(into)]
        for index in np.argwhere(wanted):
            copies = [x[(*index, ...)].copy() for x in arrays]
            if isinstance(target, str):
                print(target, *copies)
            else:
                target.function(*copies)
        return ()


class LabelOp(Primitive):
    """Gives its operand a name, for `intermediates` and `graph`. To every pass it is dead."""

    name = "ten.label"
    path = Parameter[str]()

    @classmethod
    def infer(cls, x: ArrayType, *, path: str) -> tuple[()]:
        return ()

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, path: str) -> Any:
        return ()


class WatchOp(Primitive):
    """Gives its operand. A derivative that passes through it must be finite, or raises with `message`."""

    name = "ten.watch"
    message = Parameter[str]()

    @classmethod
    def infer(cls, x: ArrayType, *, message: str) -> ArrayType:
        return x

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, message: str) -> Any:
        return x
