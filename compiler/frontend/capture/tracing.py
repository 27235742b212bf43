"""One run of a Python callable on stand-ins."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from types import FrameType, FunctionType, MethodType
from typing import Any, Self

from numpy.typing import NDArray
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, SSAValue

from tenfold.dialects.affine.sizes import Size, Symbol, is_from_data, oracle
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import CallbackOp, CastOp, CheckOp, DrawOp, HostCallOp, Primitive, SizeOp, Value
from tenfold.errors import CompileError, Line, collecting_refusals, user_line
from tenfold.frontend.capture import progress
from tenfold.frontend.capture.aliasing import Sharing, find_groups
from tenfold.frontend.capture.dynamic_sizes import CallSizes
from tenfold.frontend.capture.escaped_objects import EscapedObjects
from tenfold.frontend.capture.foreign_arrays import HIGHEST_ORDER
from tenfold.frontend.capture.frames import Frames
from tenfold.frontend.capture.functions import Namespace
from tenfold.frontend.capture.hooks import Hooks
from tenfold.frontend.capture.host_calls import HostCalls
from tenfold.frontend.capture.host_learning import Lessons
from tenfold.frontend.capture.inputs import Inputs
from tenfold.frontend.capture.outside import Outside, Store
from tenfold.frontend.capture.proxies import usable
from tenfold.frontend.capture.recorder import Origin, Recorder
from tenfold.frontend.capture.settings import Settings
from tenfold.frontend.capture.traps import Traps
from tenfold.frontend.capture.unfollowed import Unfollowed
from tenfold.frontend.capture.unwinding import Unwinder, wrongly_caught
from tenfold.frontend.containers import builtins
from tenfold.frontend.containers.tracking import Containers
from tenfold.frontend.data_sizes.oracle import SizeOracle
from tenfold.frontend.data_sizes.splitting import CaseSplit
from tenfold.frontend.data_sizes.stretching import stretched_operands
from tenfold.frontend.flow.control import Flow
from tenfold.frontend.flow.lineage import Lineage
from tenfold.frontend.flow.retries import Obstacle, Retries
from tenfold.frontend.flow.trace import FlowTrace
from tenfold.frontend.foreign import ForeignArray
from tenfold.frontend.kinds import is_library
from tenfold.frontend.partial_evaluation import ScalarSources
from tenfold.frontend.scope import FrameState, Scope
from tenfold.frontend.sizes import shown
from tenfold.frontend.storage import Storage
from tenfold.frontend.trace import TracingBuilder, active_trace
from tenfold.frontend.tracer import PythonScalar, Tracer, array_problem
from tenfold.runtime import plan


class _WatchfulBuilder(TracingBuilder):
    """Refuses ops from the user's code where it runs with its real globals, whose reads nothing guards.

    It also lets the trace see each op that may raise.
    """

    is_watching = True

    def __init__(self, trace: CapturingTrace) -> None:
        super().__init__(Block())
        self._trace = trace

    def emit(self, op: type[Primitive], operands: Sequence[Value], **parameters: Any) -> tuple[Value, ...]:
        if op is CheckOp:
            self._trace.unwinder.check(operands[0], operands[1:], parameters["error"], parameters["message"])
            return ()
        if op is CallbackOp:
            self._trace.frames.declare()
        if self._trace.evaluator.has_data_sizes:
            operands = stretched_operands(self._trace.data_sizes, op, operands, parameters)
        if op not in (CallbackOp, HostCallOp) and self.is_watching:
            self._trace.traps.notice(op, operands, parameters)
        return super().emit(op, operands, **parameters)

    emit_as_it_is = TracingBuilder.emit

    def constant(self, value: Any, dtype: Any = None) -> Value:
        if type(value) is Size and is_from_data(value):
            return self._trace.data_sizes.value(value).cast(INDEX if dtype is None else dtype)
        return super().constant(value, dtype)

    def locate(self) -> LocationAttr:
        frame: FrameType | None = sys._getframe(1) if self.is_watching else None
        while frame is not None and type(frame.f_globals) is not Namespace:
            module = frame.f_globals.get("__name__") or ""
            if module == "tenfold.frontend.capture.specialisation":
                # Every trace begins there. Beyond is the caller of the compiled function.
                break
            if not is_library(module):
                raise CompileError(
                    f"Python has called {frame.f_code.co_qualname} by a route that Tenfold cannot follow.",
                    "Call it by name from the compiled function.",
                )
            frame = frame.f_back
        return super().locate()


class CapturingTrace(FlowTrace):
    builder: _WatchfulBuilder
    data_sizes: SizeOracle

    def __init__(
        self,
        function: Callable[..., Any],
        sharing: Sharing,
        retries: Retries,
        escaped_objects: EscapedObjects,
        sizes: CallSizes,
        lessons: Lessons,
        device: str,
    ) -> None:
        super().__init__(_WatchfulBuilder(self))
        self.scope.order = HIGHEST_ORDER if sharing.has_tensors else 0
        self._outermost = self.scope, self.builder.block
        self.function = function
        self.device = device
        """Where the program runs, unless its inputs lie elsewhere."""
        self.recorder = Recorder()
        self.sizes, self.inputs = sizes, Inputs(self.builder, self.recorder, sharing, sizes)
        self.data_sizes = SizeOracle(self, sizes)
        self.evaluator.sizes = sizes.examples
        self.evaluator.just_asked = self.builder.just_asked
        self.flow, self.lineage = Flow(self, retries), Lineage(lambda x: self.outside.origin_of(x))
        self.containers = Containers(self)
        self.frames, self.unwinder, self.traps = Frames(self), Unwinder(self), Traps(self)
        self.unfollowed = Unfollowed()
        self.settings = Settings(self)
        self.hooks, self.host = Hooks(self), HostCalls(self, lessons)
        self.outside = Outside(self, escaped_objects)
        self.specialised: set[Origin] = set()
        self.outcomes: dict[SSAValue, NDArray[Any]] = {}
        self.stores: list[Store] = []
        self.uncatchable: list[Exception] = []
        """Errors that left a block which might not have run, or whose writes they undid."""
        self.result: Any = None
        self._copies: dict[FunctionType, Any] = {}

    def __enter__(self) -> Self:
        self.sizes.begin_trace()
        self._oracle_token = oracle.set(self.data_sizes)
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        oracle.reset(self._oracle_token)

    @property
    def definition(self) -> Line | None:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return code and Line(code.co_filename, code.co_firstlineno)

    @property
    def has_effects(self) -> bool:
        """Whether an error must wait for the program, which may write something or raise another first."""
        writes = any(x.written for x in self.inputs.buffers)
        may_raise = any(
            isinstance(op, CheckOp | CallbackOp | HostCallOp | DrawOp) for op in self.builder.block.walk()
        )
        return bool(self.stores) or writes or self.flow.has_regions or may_raise

    # What tracers ask of their trace

    def adopt(self, array: NDArray[Any]) -> Tracer:
        """Outside arrays are tracers before the function sees them, so this one was made while tracing."""
        if problem := array_problem(usable(array)):
            raise CompileError(f"This array {problem[0]}.", problem[1])
        return super().adopt(array)

    def call_method(self, owner: Any, name: str, /, *args: Any, **keywords: Any) -> Any:
        if not self.builder.is_watching:
            return super().call_method(owner, name, *args, **keywords)
        return self.call(getattr(self.hooks.owner(owner), name), *args, **keywords)

    def acts_as_tensor(self, x: Tracer) -> bool:
        if origin := self.outside.origin_of(x):
            return isinstance(origin.value, ForeignArray)
        return bool(self.inputs.tensors) and not isinstance(x, PythonScalar)

    def note_reshaped(self, x: Tracer, shape: tuple[int, ...]) -> None:
        if x.storage.scope is not self.scope or x.storage.links:
            cause = (
                "This assigns to the shape of an array that is older than the loop or the branch around it."
            )
            raise Obstacle(cause, "Make a new view instead, as with x = x.reshape(shape).", user_line())
        if origin := self.outside.origin_of(x):
            self.outside.watch(origin, [], lambda: iter([(setattr, "shape", shown(shape))]))

    def is_hidden_by_loops(self, value: Value) -> bool:
        return self.sources(value) is None and bool(self.flow.loops_behind(value))

    def specialise(self, sources: ScalarSources) -> None:
        self.specialised |= sources
        self._need_sizes(sources)

    def decide(self, value: Value) -> Any:
        is_truth = isinstance(cast := value.handle.owner, CastOp) and value.dtype == bool
        if is_truth and isinstance(size := cast.operands[0].owner, SizeOp):
            return bool(size.value)
        # The guards are computed from the function's own block.
        scope = self.scope
        with self.outermost():
            return super().decide(scope.hoist(value, self.builder))

    def specialise_value(self, value: Value, sources: ScalarSources) -> None:
        known = self.peek(value)
        assert known is not None
        self.outcomes[value.handle] = known.array
        if value.dtype != bool:
            # A number, unlike a condition, is likely to be a length, and to change with its sources.
            self._need_sizes(sources)

    def _need_sizes(self, sources: ScalarSources) -> None:
        for source in sources:
            if isinstance(source, Symbol):
                self.sizes.value_of(Size.of(source))
            elif type(source.value) is int:
                self.sizes.needs_integer(source.name, source.value)

    def library_call(self, function: Callable[..., Any], args: Any, keywords: Any) -> Any:
        """Only the outermost call of a scope is split into cases, and only one that can be repeated."""
        if self.data_sizes.splits_in is self.scope or any(map(_is_used_up, (*args, *keywords.values()))):
            return function(*args, **keywords)
        return CaseSplit(self.data_sizes, partial(function, *args, **keywords)).run()

    # What loops and branches ask of their trace

    def operand(self, x: Any) -> Any:
        return self.hooks.operand(x)

    def owner(self, x: Any) -> Any:
        return self.hooks.owner(x)

    def subscripted(self, x: Any) -> Any:
        return self.hooks.table(x)

    def consume(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        is_known = any(function is x for x in builtins.FUNCTIONS)
        return builtins.call(function, args, keywords) if is_known else NotImplemented

    def shows_progress(self, function: Any) -> bool:
        return progress.class_behind(function) is not None

    def outer_arrays(self) -> list[Tracer]:
        return [x for origin, x in self.inputs.arrays if self.outside.origin_of(x) is origin]

    def host_positions(self, function: Callable[[Any], Any], argument: Any, size: int) -> Value:
        return self.host.positions(function, argument, size)

    def permute(self, items: list[Any], order: Callable[[Any], Tracer]) -> None:
        view = self.containers.converted(items)
        view.rearrange(order(shown(view.rows.size)).read())

    def is_outside(self, x: object) -> bool:
        return self.outside.origin_of(x) is not None

    def made_classes(self) -> Iterable[type]:
        return self.outside.made_classes

    def array_parameters(self) -> dict[Storage, SSAValue]:
        return {storage: buffer.parameter for storage, buffer in self.inputs.buffers.items()}

    def catching(self, handled: tuple[Any, ...], *, can_resume: bool) -> AbstractContextManager[None]:
        return self.unwinder.catching(*handled, can_resume=can_resume)

    def open_pads(self) -> int:
        return len(self.unwinder.pads)

    def unwinding(self, first_pad: int) -> tuple[Callable[[Exception], Exception], list[Any]]:
        return self.unwinder.from_pad(first_pad)

    def declare_state(self, state: FrameState) -> None:
        self.frames.emit(state)

    def raise_from_host(
        self, holds: Value, kind: type[Exception], make: Callable[..., Exception], args: Any
    ) -> None:
        self.host.raise_unless(holds, kind, make, args)

    def loop_steps(self, roots: Callable[[], list[Any]]) -> Callable[[], AbstractContextManager[None]]:
        return self.host.loop_steps(roots)

    # Blocks

    @contextmanager
    def inside(self, scope: Scope, block: Block) -> Iterator[None]:
        around = self.scope, self.memo
        self.scope, self.memo = scope, dict(self.memo)
        try:
            with self.builder.inside(block):
                yield
        finally:
            self.scope, self.memo = around

    def outermost(self) -> AbstractContextManager[None]:
        """For what belongs to the whole function, although a nested block is the first to need it."""
        return nullcontext() if self.scope.parent is None else self.inside(*self._outermost)

    # Running

    def call(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        return self.hooks.callee(function)(*args, **keywords)

    def traced_copy(self, function: FunctionType) -> Any:
        """For a library's Python code that is to be traced as the user's is."""
        if function not in self._copies:
            with self.outermost():
                self._copies[function] = self.outside.functions.copy(
                    Origin.pinned(function, function.__name__)
                )
        return self._copies[function]

    def run(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        with self.unfollowed, self.settings, collecting_refusals() as refusals:
            self._run(args, keywords)
        for error in (*refusals, *self.uncatchable):
            if _was_swallowed(error):
                raise error if isinstance(error, CompileError) else wrongly_caught(error)
        self.unfollowed.guard(self)

    def _run(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        names = [*_parameter_names(self.function, len(args)), *keywords]
        values = zip((*args, *keywords.values()), names, strict=True)
        origins = [self.recorder.origin(value, name) for value, name in values]
        if keywords:
            self.recorder.guard(plan.Equals(plan.KEYWORDS, plan.Constant(tuple(keywords))))
        stand_ins = [self.outside.reach(origin) for origin in origins]
        self.inputs.reaches_arguments = False
        function = self.outside.reach(Origin.pinned(self.function, "function"))
        code = getattr(function, "__code__", None) if inspect.isfunction(function) else None
        stand_ins = [self.hooks.for_code(x, code) if code else x for x in stand_ins]
        try:
            by_keyword = dict(zip(keywords, stand_ins[len(args) :], strict=True))
            self.result = self.call(function, *stand_ins[: len(args)], **by_keyword)
        except CompileError:
            raise
        except Exception as error:
            self.error = error
        self.flow.conclude()
        try:
            self.stores = self.outside.stores()
        except Obstacle:
            raise
        except CompileError as error:
            raise CompileError(error.cause, error.way_out, self.definition) from None

    def actual_sharing(self) -> Sharing:
        arrays = [id(origin.value) for origin, _ in self.inputs.arrays]
        repeats = self.outside.observes_identities and len(set(arrays)) < len(arrays)
        assumed = self.inputs.sharing
        return Sharing(
            assumed.groups | find_groups(self.inputs.footprints()),
            assumed.keeps_identities or repeats,
            assumed.device_views,
            assumed.has_tensors or bool(self.inputs.tensors),
        )


def call(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Call a function of the user's from library code: through the hooks, if a trace is running."""
    if not isinstance(trace := active_trace(), CapturingTrace) or not trace.builder.is_watching:
        return function(*args, **keywords)
    if type(function := trace.hooks.callee(function)) is FunctionType:
        args = tuple(trace.hooks.for_code(x, function.__code__) for x in args)
    return function(*args, **keywords)


def _was_swallowed(error: Exception) -> bool:
    """Whether the user's code stopped it: an `__exit__`, a `finally`, or an `except` without hooks."""
    return error.__traceback__ is not None and type(error.__traceback__.tb_frame.f_globals) is Namespace


def _is_used_up(argument: Any) -> bool:
    """Whether a second call with it might see or do something else."""
    kind = type(argument)
    return kind in (FunctionType, MethodType, partial) or hasattr(kind, "__next__")


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return [f"args[{position}]" for position in range(count)]
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"args[{position}]" for position in range(count))][:count]
