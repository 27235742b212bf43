"""What a call does between its program's failure and the `raise`: the stores that came before.

They are planned as on success, by `Results`, but into a small plan of its own, a recipe, which takes what
the failing check has saved. So the call's own plan does not grow, and a call that succeeds pays nothing.
A recipe also makes the arguments of a host call.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.affine.sizes import Size
from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.errors import CompileError, Line
from tenfold.frontend import layout
from tenfold.frontend.capture import foreign_arrays
from tenfold.frontend.capture.aliasing import write_back
from tenfold.frontend.capture.host_learning import Surprise
from tenfold.frontend.capture.recorder import Origin, Recorder
from tenfold.frontend.capture.results import Results
from tenfold.frontend.foreign import adapter
from tenfold.runtime import plan
from tenfold.runtime.devices.memory import DeviceView
from tenfold.runtime.entry import Dispatcher
from tenfold.runtime.plan import Accessor, Operand, Plan, Register
from tenfold.runtime.program import Stopped
from tenfold.runtime.sizes import NamedSize
from tenfold.runtime.tracebacks import hide_frames

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

Context = tuple[Any, ...]
"""The outside objects that recipes name, as the call's guards have fetched them."""


class Saved(NamedTuple):
    """How a recipe wants one of the saved arrays."""

    axes: Shape
    """From the outermost in memory to the innermost."""
    is_tensor: bool

    def arranged(self, array: NDArray[Any]) -> Any:
        if array.ndim < 2:
            made = array.copy()
        else:
            strides = layout.dense(array.shape, array.itemsize, self.axes)
            made = np.ndarray(array.shape, array.dtype, strides=strides if array.size else None)
            made[...] = array
        return adapter().wrap(made) if self.is_tensor else made


@dataclass(frozen=True)
class Recipe:
    plan: Plan
    """Takes the context, the saved arrays and the error."""
    saved: tuple[Saved, ...]
    sizes: int
    """The first so many saved arrays hold the symbolic sizes, which the plan takes as ints."""

    @cached_property
    def _call(self) -> Callable[..., Any]:
        return runner(self.plan)

    def run(
        self, context: Context, arrays: Sequence[NDArray[Any]], error: BaseException | None = None
    ) -> Any:
        arranged = map(Saved.arranged, self.saved[self.sizes :], arrays[self.sizes :])
        return self._call(context, (*map(int, arrays[: self.sizes]), *arranged), error)


def runner(steps: Plan) -> Callable[..., Any]:
    """A function that carries out a plan whose guards are sure to hold."""
    return Dispatcher(lambda *_: (steps, True), 1).call


class DeferredRefusal(NamedTuple):
    """Stands for what Python would do after a failure and compiled code cannot. Other calls go on."""

    cause: str
    way_out: str
    line: Line | None

    @classmethod
    def of(cls, error: CompileError) -> DeferredRefusal:
        return cls(error.cause, error.way_out, error.line)

    def run(self, context: Context, arrays: Sequence[NDArray[Any]], error: BaseException) -> None:
        cause = f"Tenfold cannot finish this call as Python would after the {type(error).__name__}."
        raise CompileError(f"{cause}\n{self.cause}", self.way_out, self.line) from error


Ending: TypeAlias = tuple[Recipe | DeferredRefusal, ...]


class RecipePlanner(Results):
    """Call `store` or `operand`, and then `finish`."""

    def __init__(self, trace: CapturingTrace, error: object = None, *, for_tensors: bool = True) -> None:
        """`error` stands for the exception."""
        super().__init__(trace, Recorder())
        self._gives_tensors = for_tensors and (self._gives_tensors or trace.inputs.sharing.has_tensors)
        self._fetches = dict[Operand, plan.FetchAt]()
        self._context, self._saved, raised = (self._recorder.register() for _ in range(3))
        if error is not None:
            self._built[id(error)] = error, raised

    def _outer(self, origin: Origin) -> Operand:
        if (operand := origin.operand) not in self._fetches:
            position = self._trace.frames.position_of(origin)
            self._fetches[operand] = _item(self._recorder.register(), self._context, position)
        return self._fetches[operand].into

    def finish(self, result: Operand) -> tuple[Recipe, list[Value]]:
        """The recipe, and the values that must be saved for it."""
        recorder, inputs = self._recorder, self._trace.inputs
        steps, recorder.steps = [*self.arrays(), *recorder.steps], []
        bases: dict[Operand, Operand] = {}
        if self._gives_tensors:
            bases = {x.register: x.register for x in self.outputs}
            for origin, _ in inputs.arrays:
                if origin.operand in self._fetches and (
                    origin in inputs.tensors or isinstance(origin.value, DeviceView)
                ):
                    bases[self._outer(origin)] = self._outer(inputs.tensors.get(origin, origin))
        foreign_arrays.add_steps(recorder, steps, bases)
        symbols = tuple(self._trace.sizes.in_use)
        names, numbers = tuple(x.name for x in symbols), [recorder.register() for _ in symbols]
        with self._trace.outermost():
            sizes = [self._trace.builder.constant(Size.of(x)) for x in symbols]
        registers = *numbers, *(x.register for x in self.outputs)
        steps = [
            *self._fetches.values(),
            *(_item(register, self._saved, n) for n, register in enumerate(registers)),
            *(plan.MeasureInteger(NamedSize(name), x, 0, 1) for name, x in zip(names, numbers, strict=True)),
            *recorder.steps,
            plan.Return(result),
        ]
        saved = [Saved((), False)] * len(symbols) + [
            Saved(x.axes, self._gives_tensors and x.is_seen) for x in self.outputs
        ]
        recipe = Recipe(Plan(3, 0, recorder.registers, tuple(steps)), tuple(saved), len(names))
        return recipe, [*sizes, *(x.value for x in self.outputs)]


def _item(into: Register, items: Register, position: int) -> plan.FetchAt:
    return plan.FetchAt(into, Accessor.TUPLE_ITEM, items, position)


class FailureHandler(NamedTuple):
    endings: Sequence[Ending]
    """By the number of the frame state."""
    copies: int
    """The context ends in the arguments for so many calls of `write_back`."""

    def __call__(
        self, context: Context, error: BaseException, state: int | None, saved: Sequence[NDArray[Any]]
    ) -> None:
        for start in range(len(context) - 3 * self.copies, len(context), 3):
            write_back(*context[start : start + 3])
        for recipe in () if state is None or isinstance(error, Surprise) else self.endings[state]:
            recipe.run(context, saved, error)

    def around(self, program: Callable[..., Any], context: Context, /, *arguments: Any) -> Any:
        """Call a program on a device."""
        failure: tuple[Exception, int | None, Sequence[NDArray[Any]]]
        try:
            return program(*arguments)
        except Stopped as stopped:
            failure = stopped.error, stopped.state, stopped.saved
        except Exception as error:
            failure = error, None, ()
        try:
            self(context, *failure)
            raise failure[0]
        except Exception as error:
            hide_frames(error)
            raise
