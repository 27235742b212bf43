"""Closes a trace into a `ten` function and a plan."""

import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.affine.sizes import Symbol
from tenfold.dialects.binding import bind_by_argument
from tenfold.dialects.ten import FuncOp, IRBuilder, ReturnOp
from tenfold.dialects.types import type_of
from tenfold.errors import CompileError, NestingError, UnrollingWarning
from tenfold.frontend.capture import foreign_arrays
from tenfold.frontend.capture.aliasing import Sharing, guard_overlaps, write_back
from tenfold.frontend.capture.conditions import EMPTY_SLOT, Conditions, run_step
from tenfold.frontend.capture.dynamic_sizes import CallSizes, Retrace
from tenfold.frontend.capture.endings import FailureHandler, runner
from tenfold.frontend.capture.escaped_objects import EscapedObjects
from tenfold.frontend.capture.host_learning import Attempts, Lessons
from tenfold.frontend.capture.host_target import host_calls_in
from tenfold.frontend.capture.inputs import ParameterMemory, scalar_slot
from tenfold.frontend.capture.purity import Impure
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.capture.results import Results
from tenfold.frontend.capture.tracing import CapturingTrace
from tenfold.frontend.flow.failures import line_of
from tenfold.frontend.flow.retries import STATIC_STRUCTURE, Obstacle, Retries
from tenfold.frontend.foreign import ForeignArray
from tenfold.frontend.kinds import Spec
from tenfold.frontend.registry import Unsupported
from tenfold.frontend.trace import Unlearnt
from tenfold.runtime import plan
from tenfold.runtime.loader import LoadedProgram
from tenfold.runtime.plan import Constant, Operand, Passing, Plan, Register, Slot
from tenfold.runtime.tracebacks import hide_frames

_MOST_TRACES = 24

DeviceLoader: TypeAlias = Callable[..., Callable[..., Any]]
"""Makes a `DeviceProgram`, given its `offsets` and `resident`."""


def capture(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    keywords: dict[str, Any],
    sizes: CallSizes,
    lessons: Lessons,
    device: str,
) -> "Specialisation":
    """Trace a call. Tracing changes nothing outside, so it can be repeated with better assumptions."""
    for attempt in count(1):
        if attempt == _MOST_TRACES:
            sizes.give_up(f"{_MOST_TRACES} traces have not settled how they are related")
        try:
            if (specialisation := _capture(function, args, keywords, sizes, lessons, device)) is not None:
                return specialisation
        except Retrace:
            continue
        except Exception as error:
            # With constants, the error is either gone, or is NumPy's own with its usual message.
            if not (sizes.has_news or sizes.give_up(cause_of(error))):
                raise
    raise AssertionError("each repetition defines one of finitely many sizes")


def cause_of(error: Exception) -> str:
    return f"tracing or compiling them raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"


def _capture(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    keywords: dict[str, Any],
    sizes: CallSizes,
    lessons: Lessons,
    device: str,
) -> "Specialisation | None":
    """None if there is news about the sizes."""
    # A Tensor that lies deeper than this costs a second trace.
    given = (y for x in args for y in (x.values() if type(x) is dict else x if type(x) is list else [x]))
    sharing, retries = Sharing(has_tensors=any(isinstance(x, ForeignArray) for x in given)), Retries()
    escaped_objects = EscapedObjects()
    refusal: CompileError | None = None
    while True:
        with CapturingTrace(function, sharing, retries, escaped_objects, sizes, lessons, device) as trace:
            try:
                trace.run(args, keywords)
                if trace.error is not None and not isinstance(trace.error, Unlearnt):
                    sizes.give_up(cause_of(trace.error))
                if sizes.has_news:
                    return None
                if escaped_objects.take_news():
                    continue
                if (actual := trace.actual_sharing()) == sharing:
                    if isinstance(trace.error, RecursionError) or (
                        trace.error is not None and not trace.has_effects
                    ):
                        raise trace.error
                    specialisation = Specialisation(trace, len(args), len(keywords))
                    if sizes.has_news:
                        return None
                    _warn_of_unrolling(trace)
                    return specialisation
                sharing = actual
            except CompileError as error:
                if sizes.has_news:
                    return None
                # What stands in the way of the last resort would only mislead.
                refusal = refusal if retries.is_treated(STATIC_STRUCTURE) else error
                if trace.builder.is_too_long or not (escaped_objects.take_news() or trace.flow.retry(error)):
                    error = refusal or error
                    if isinstance(error, Obstacle | Unsupported | Impure):
                        raise error._as_refusal() from None
                    raise error from error.__cause__
            except RecursionError:
                raise NestingError from None


def _warn_of_unrolling(trace: CapturingTrace) -> None:
    """Of the innermost such loop: the others are long because of that."""
    for line, reason in list(trace.flow.unrolled_far.items())[:1]:
        why = f" {reason.cause}" if reason else " Loop over a range or an array, to keep it a loop."
        message = f"This loop is unrolled into very many operations, so it compiles slowly.{why}"
        warnings.warn_explicit(message, UnrollingWarning, *(line or ("<unknown>", 0)))


def _raise(error: Exception) -> NoReturn:
    try:
        raise error
    except Exception:
        hide_frames(error)
        raise


class Signature(NamedTuple):
    """What a call must be like to use a specialisation, kept to explain why another one was needed."""

    counts: tuple[int, int]
    guards: list[plan.Step]
    names: dict[Operand, str]
    conditions: list[str]
    """The scalars that guarded conditions depend on."""


class Specialisation:
    """A function for one signature.

    If the trace ended in `error`, this stands for the part before it: its plan makes the writes that NumPy
    would have made, and then raises.
    """

    def __init__(self, trace: CapturingTrace, positional: int, keywords: int) -> None:
        self.error, self.definition, self.host = trace.error, trace.definition, trace.host
        if isinstance(self.error, Unlearnt):
            self.error = CompileError(
                "Tenfold must make this host call to tell what it gives, and here it cannot.",
                "Use tenfold.host_call, and give its result as a Spec.",
                line_of(self.error),
            )
        self.has_specs = any(isinstance(origin.value, Spec) for origin, _ in trace.inputs.arrays)
        self.residences = foreign_arrays.residences(trace.inputs)
        self._counts = positional, keywords
        self._inputs, self._recorder = trace.inputs, trace.recorder
        self.sizes = trace.sizes
        self._first_late_guard = len(trace.recorder.steps)
        self._add_guards(trace)

        # The steps after the program are planned now, and put in their place by `plan`.
        guards, self._recorder.steps = self._recorder.steps, []
        results = Results(trace, self._recorder)
        self._plan_ending(trace, results)
        self._ending, self._recorder.steps = [*results.arrays(), *self._recorder.steps], guards
        self._outputs = results.outputs

        body, scalars = trace.builder.block, self._inputs.scalars
        # A condition on scalars that are all specialised holds anyway.
        outcomes = {
            value: outcome
            for value, outcome in trace.outcomes.items()
            if not trace.specialised.issuperset(trace.evaluator.sources(value) or ())
        }
        self._conditions = Conditions(body, outcomes, scalars) if outcomes else None
        self.function = self._close(trace)
        self.host_calls = host_calls_in(self.function)
        self.after_each_run: Callable[[], object] | None = None
        self._allocations = [x.allocation() for x in self._outputs]
        # Only now has the last question about the sizes been asked.
        guards[self._first_late_guard : self._first_late_guard] = self._inputs.size_guards.steps()

    @property
    def signature(self) -> Signature:
        scalars = [origin.name for origin in self._conditions.sources] if self._conditions else []
        # Symbolic sizes read better than the expressions that they have become.
        symbolic = {x.subject: x for x in self._inputs.size_guards.arrays}
        guards = [symbolic.get(x.subject, x) if type(x) is plan.IsArray else x for x in self._recorder.steps]
        guards += [plan.Equals(x, Constant(size)) for x, size in self._inputs.size_guards.integers]
        return Signature(self._counts, guards, self._recorder.names, scalars)

    def parameters(self, rehearsal: Mapping[Origin, int] = {}) -> list[tuple[str, NDArray[Any] | None]]:
        """The name of each parameter of `function`, and its value in the traced call if that is at hand.

        A program with host calls or draws can only run on them with what `host.rehearsal` gives.
        """
        found: list[tuple[str, NDArray[Any] | None]] = []
        for source, parameter in zip(self._parameters, self.function.body.args, strict=True):
            if isinstance(source, Symbol):
                found.append((source.name, None))
                continue
            origin = source.origin if isinstance(source, ParameterMemory) else source
            if origin in rehearsal:
                found.append((origin.name, np.asarray(rehearsal[origin], type_of(parameter).dtype)))
                continue
            is_data = isinstance(origin.value, np.ndarray | np.generic | int | float | complex)
            fits = is_data and np.shape(origin.value) == tuple(
                map(self.sizes.example, type_of(parameter).shape)
            )
            found.append((origin.name, np.asarray(origin.value) if fits else None))
        return found

    def _add_guards(self, trace: CapturingTrace) -> None:
        for origin in self._inputs.scalars:
            if origin in trace.specialised:
                self._inputs.guard_value(origin)
        distinct = [store.target for store in trace.stores]
        if trace.outside.observes_identities:
            arrays = [origin for origin, _ in self._inputs.arrays if isinstance(origin.value, np.ndarray)]
            distinct += [*trace.outside.mutable_origins(), *arrays]
        for origin in distinct:
            self._recorder.guard_aliases(origin)
        guard_overlaps(self._recorder, self._inputs.footprints())
        trace.traps.guard()
        trace.host.guard()

    def _plan_ending(self, trace: CapturingTrace, results: Results) -> None:
        recorder = self._recorder
        for store in trace.stores:
            results.store(store)
        result = (
            results.operand(trace.result)
            if self.error is None
            else recorder.call(_raise, Constant(self.error))
        )
        recorder.steps.append(plan.Return(result))

    def _close(self, trace: CapturingTrace) -> FuncOp:
        body = trace.builder.block
        written = [buffer for buffer in self._inputs.buffers.values() if buffer.storage.written]
        values = [*(output.value for output in self._outputs), *(buffer.storage.value for buffer in written)]
        trace.builder.insert(ReturnOp.make([value.handle for value in values]))

        trace.data_sizes.conclude(body)
        front = IRBuilder(body, before=body.first_op)
        for origin, parameter in self._inputs.scalars.items():
            if origin in trace.specialised and parameter.uses:
                parameter.replace_all_uses_with(front.constant(origin.value, type_of(parameter).dtype).handle)
        unused = {parameter for parameter in self._inputs.scalars.values() if not parameter.uses}
        parameters = body.args
        for parameter in reversed(parameters):
            if parameter in unused:
                body.erase_arg(parameter)
        self._endings = trace.frames.finish(parameters)
        self._context = list(trace.frames.context)

        sources: dict[Any, Origin | ParameterMemory | Symbol] = {
            x: origin for origin, x in self._inputs.scalars.items()
        }
        sources |= {buffer.parameter: buffer for buffer in self._inputs.buffers.values()}
        for symbol in self._inputs.size_guards.in_no_shape():
            sources[bind_by_argument(body, symbol)] = symbol
        self._parameters = [sources[parameter] for parameter in body.args]
        return FuncOp.around(
            re.sub(r"\W", "", getattr(trace.function, "__name__", ""), flags=re.ASCII) or "function",
            body,
            [x.element_strides if isinstance(x, ParameterMemory) else None for x in self._parameters],
            [
                *(None if x.value.type.is_empty else x.strides(1) for x in self._outputs),
                *(None for _ in written),
            ],
            [*(None for _ in self._outputs), *(buffer.parameter.index for buffer in written)],
        )

    def _slot(self, source: Origin | ParameterMemory | Symbol, *, is_native: bool) -> Slot:
        if isinstance(source, ParameterMemory):
            return Slot(Passing.DATA, self._inputs.memory(source), source.offset)
        if isinstance(source, Symbol):
            return EMPTY_SLOT if is_native else Slot(Passing.DATA, self._recorder.carrier(source.name))
        return scalar_slot(source)

    def plan(self, program: LoadedProgram | DeviceLoader, load: Callable[[FuncOp], LoadedProgram]) -> Plan:
        """`program` is this function's. `load` compiles and loads any other that the guards need."""
        recorder = self._recorder
        guards = list(recorder.steps)
        if isinstance(program, LoadedProgram):
            recorder.steps += self._inputs.size_guards.on_memory(program.program.scratch_bytes)
        if self._conditions is not None:
            self._conditions.guard(self._inputs, load)

        self._checked = tuple(recorder.steps)
        self.host.open_session()
        is_native = isinstance(program, LoadedProgram) and not self._inputs.gives_tensors
        slots = [self._slot(x, is_native=is_native) for x in self._parameters]
        arguments, outputs = [slot.subject for slot in slots], [x.register for x in self._outputs]
        tensors = None
        if self._inputs.gives_tensors:
            seen = {x.register: x.is_seen for x in self._outputs}
            tensors = foreign_arrays.TensorSteps(self._inputs, self.function, seen)
            started, outputs = tensors.before(arguments), [recorder.register() for _ in outputs]

        copies = [
            (source.origin.operand, slot.subject, recorder.call(np.copy, slot.subject))
            for source, slot in zip(self._parameters, slots, strict=True)
            if isinstance(source, ParameterMemory) and source.copied and source.storage.written
        ]
        handler = FailureHandler(self._endings, len(copies)) if self._endings or copies else None
        context = (*self._context, *chain.from_iterable(copies))
        if isinstance(program, LoadedProgram):
            recorder.steps += [
                x._replace(into=into) for x, into in zip(self._allocations, outputs, strict=True)
            ]
            recorder.steps += [plan.OnFailure(Constant(handler), context)] if handler else []
            ways = (Passing.REFERENCE if x.is_made_by_program else Passing.DATA for x in self._outputs)
            recorder.steps.append(run_step(program, [*slots, *map(Slot, ways, outputs)]))
        else:
            # If any input lives on the device, new arrays stay there too.
            resident = [bool(self.residences) and not x.is_scalar for x in self._outputs]
            loaded = program(offsets=[slot.offset for slot in slots], resident=resident)
            if handler:
                loaded, arguments = partial(handler.around, loaded), [recorder.pack(context), *arguments]
            foreign_arrays.run_on_device(recorder, loaded, arguments, outputs)
        for operands in copies:
            recorder.call(write_back, *operands)
        if self.after_each_run:
            recorder.call(self.after_each_run)

        if tensors is None:
            recorder.steps += self._ending
        else:
            tensors.after(started, outputs, self._ending)
        steps, recorder.steps = tuple(recorder.steps), guards
        return Plan(*self._counts, recorder.registers, steps)

    def restartable(self, steps: Plan, again: Callable[..., Any]) -> Plan:
        """`steps`, from `plan`, in a form that calls `again` if a host call surprises it."""
        if not self.host.may_be_surprised:
            return steps
        recorder, (positional, keywords) = self._recorder, self._counts
        attempts = Attempts(runner(steps), again, has_holes=self.host.has_holes, is_pure=self.host.is_pure)
        guards, recorder.steps = recorder.steps, list(self._checked)
        given = [Register(plan.KEYWORDS.number + 1 + n) for n in range(positional + keywords)]
        names = plan.KEYWORDS if keywords else Constant(())
        result = recorder.call(
            attempts, recorder.pack(given[:positional]), names, recorder.pack(given[positional:])
        )
        outer, recorder.steps = (*recorder.steps, plan.Return(result)), guards
        return Plan(*self._counts, recorder.registers, outer)
