"""`compile`, and the objects that it gives."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

from tenfold import pickling
from tenfold.diagnostics import CompileHistory
from tenfold.dialects.binding import symbols_in
from tenfold.dialects.ten import FuncOp
from tenfold.errors import CompileError, Line
from tenfold.frontend.capture import CapturingTrace, Inlined, Spec, Specialisation, capture, reloading
from tenfold.frontend.capture.dynamic_sizes import CallSizes, Retrace, SizeHistory
from tenfold.frontend.capture.host_learning import Lessons
from tenfold.frontend.capture.host_target import HostCallReport
from tenfold.frontend.capture.specialisation import cause_of
from tenfold.frontend.kinds import is_user_class, is_user_function
from tenfold.frontend.registry import load_providers
from tenfold.frontend.trace import active_trace
from tenfold.masked_errors import raise_if_masked
from tenfold.pipeline import Compilation, compile_function
from tenfold.placement import choose_device
from tenfold.runtime import plan
from tenfold.runtime.collector import seldom_collecting
from tenfold.runtime.devices import registry
from tenfold.runtime.entry import Dispatcher, method_binder
from tenfold.runtime.loader import LoadedProgram, load
from tenfold.runtime.native import require_memory
from tenfold.runtime.plan import Plan
from tenfold.runtime.stacks import on_deep_stack
from tenfold.runtime.tracebacks import hide_frames

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from tenfold.explain.page import Report
    from tenfold.explain.study import Study

__all__ = ["CacheInfo", "CompiledFunction", "Lowered", "Spec", "compile"]

P = ParamSpec("P")
R = TypeVar("R")

DEFAULT_MAX_CACHE = 128


@overload
def compile(
    function: Callable[P, R],
    *,
    device: str | None = ...,
    fastmath: bool = ...,
    max_cache: int = ...,
    autotune: bool = ...,
    passes: Iterable[ModulePass] = ...,
    dynamic: bool | None = ...,
) -> CompiledFunction[P, R]: ...
@overload
def compile(
    *,
    device: str | None = ...,
    fastmath: bool = ...,
    max_cache: int = ...,
    autotune: bool = ...,
    passes: Iterable[ModulePass] = ...,
    dynamic: bool | None = ...,
) -> Callable[[Callable[P, R]], CompiledFunction[P, R]]: ...
def compile(
    function: Callable[..., Any] | None = None,
    *,
    device: str | None = None,
    fastmath: bool = False,
    max_cache: int = DEFAULT_MAX_CACHE,
    autotune: bool = False,
    passes: Iterable[ModulePass] = (),
    dynamic: bool | None = None,
) -> Any:
    """Compile a NumPy function or method to machine code, once for each signature that it is called with.

    Use it as a decorator, with or without parentheses. The result gives what `function` gives, or raises
    `CompileError`. Arrays and numbers that `function` reaches through globals, closures or attributes are
    read on each call. Its stores into them are repeated after each call.
    With `TENFOLD_DISABLE=1` in the environment, `function` runs as plain Python instead.

    Args:
        device: `"cpu"`, `"cuda"`, `"cuda:1"` or `"triton-interpreter"`, or None to follow the arguments.
        fastmath: Allow rewrites that are not exact in IEEE arithmetic. A compiled function that is called
            from another takes the setting of its caller.
        max_cache: How many signatures to keep code for. The one that was used longest ago goes first.
        autotune: On a GPU, time each kernel's configurations on the first call, and remember the fastest.
        passes: Passes of your own, which run in order on the optimized `ten` IR. See `tenfold.extend`.
        dynamic: By default a size is a constant until it changes, and is then symbolic, so that the code
            serves all later sizes. With True, the arguments' long axes are symbolic from the first call.
            With False, each shape gets code of its own.
    """
    device = None if device is None else registry.canonical(device)
    if operator.index(max_cache) < 1:
        raise ValueError(f"max_cache must be at least 1, not {max_cache}.")
    for each in (passes := tuple(passes)):
        if isinstance(each, type) or not callable(getattr(each, "apply", None)):
            raise TypeError(f"passes takes instances of passes, as in passes=[MyPass()], not {each!r}.")
    decorate = functools.partial(
        compile,
        device=device,
        fastmath=fastmath,
        max_cache=max_cache,
        autotune=autotune,
        passes=passes,
        dynamic=dynamic,
    )
    if function is None:
        return decorate
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(function.__func__))
    if not callable(function):
        raise TypeError(f"compile takes a function, not {type(function).__name__!r}. Options go by keyword.")
    return CompiledFunction(function, fastmath, max_cache, device, autotune, passes, dynamic)


class CacheInfo(NamedTuple):
    hits: int
    misses: int
    maxsize: int
    currsize: int


class CompiledFunction(Inlined, Generic[P, R]):
    """What `compile` gives. The original function is `__wrapped__`, and the two share their attributes."""

    # `__call__` is a slot that holds a builtin, so that a call reaches native code without a Python frame.
    __slots__ = (
        "__call__",
        "__dict__",
        "__weakref__",
        "_autotune",
        "_device",
        "_dispatcher",
        "_fastmath",
        "_history",
        "_lessons",
        "_passes",
        "_sizes",
    )
    __call__: Callable[P, R]

    @on_deep_stack
    def __init__(
        self,
        function: Callable[P, R],
        fastmath: bool,
        max_cache: int,
        device: str | None = None,
        autotune: bool = False,
        passes: Sequence[ModulePass] = (),
        dynamic: bool | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._fastmath, self._device, self._autotune, self._passes = fastmath, device, autotune, passes
        self._dispatcher, self._history = (
            Dispatcher(self._specialise, max_cache),
            CompileHistory(function, max_cache),
        )
        self._sizes, self._lessons = SizeHistory(dynamic), Lessons()
        disabled = os.environ.get("TENFOLD_DISABLE", "") not in ("", "0")
        self.__call__ = function if disabled else self._dispatcher.call
        _start_up()
        reloading.enlist()

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type | None = None) -> Any: ...

    def __getattr__(self, name: str) -> Any:
        if not _is_shared(name):
            raise AttributeError(f"'CompiledFunction' object has no attribute {name!r}")
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._hands_on(name):
            setattr(self.__wrapped__, name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if self._hands_on(name):
            delattr(self.__wrapped__, name)
        else:
            super().__delattr__(name)

    def _hands_on(self, name: str) -> bool:
        """A bound method takes no attributes, and a library's function is not ours to mark."""
        function = self.__wrapped__ if _is_shared(name) else None
        return isinstance(function, Inlined) or is_user_function(function) or is_user_class(type(function))

    def _become(self, other: CompiledFunction[..., Any]) -> None:
        super()._become(other)
        self._fastmath, self._device, self._autotune = other._fastmath, other._device, other._autotune
        self._passes, self._sizes = other._passes, other._sizes
        if other.__call__ is other.__wrapped__:
            self.__call__ = other.__call__
        self.cache_clear()

    def __repr__(self) -> str:
        return f"<compiled {getattr(self, '__qualname__', self.__wrapped__)}>"

    def __reduce__(self) -> Any:
        options = self._fastmath, self._dispatcher.capacity, self._device, self._autotune, self._passes
        return pickling.reduce(self, CompiledFunction, (self.__wrapped__, *options, self._sizes.dynamic))

    def _capture(self, args: tuple[Any, ...], keywords: dict[str, Any], sizes: CallSizes) -> Specialisation:
        return capture(
            self.__wrapped__, args, keywords, sizes, self._lessons, choose_device(self._device, {})
        )

    @on_deep_stack
    def lower(self, /, *args: Any, **keywords: Any) -> Lowered:
        """Trace for these arguments without running anything. A `Spec` may stand for any array."""
        with _users_errors():
            sizes = CallSizes(SizeHistory(self._sizes.dynamic))
            specialisation = self._capture(args, keywords, sizes)
            if specialisation.error is not None:
                raise specialisation.error
        return Lowered(self, specialisation)

    def cache_info(self) -> CacheInfo:
        dispatcher = self._dispatcher
        return CacheInfo(dispatcher.hits, dispatcher.misses, dispatcher.capacity, len(dispatcher))

    def cache_clear(self) -> None:
        self._dispatcher.clear()
        self._history.clear()
        self._sizes, self._lessons = SizeHistory(self._sizes.dynamic), Lessons()

    def _call_again(self, /, *args: Any, **keywords: Any) -> Any:
        """After a host call has surprised the program. To the user, this is the same compilation."""
        self._dispatcher.misses -= 1
        return self._dispatcher.call(*args, **keywords)

    def _specialise(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Plan, bool]:
        if isinstance(trace := active_trace(), CapturingTrace):
            # Code that the trace does not follow has called this function with tracers.
            result = plan.Return(plan.Constant(trace.call(self, *args, **keywords)))
            return Plan(len(args), len(keywords), 1 + len(args) + len(keywords), (result,)), False
        require_memory()
        # Any other error from the passes or the back ends is a fault of Tenfold's, and keeps its frames.
        with _users_errors(CompileError), self._history.compiling(args) as entry:
            sizes = CallSizes(self._sizes)
            while True:
                with _users_errors():
                    specialisation = self._capture(args, keywords, sizes)
                if specialisation.has_specs:
                    raise CompileError(
                        "A Spec has no data to compute with.", "Pass it to `lower`, or pass an array."
                    )
                lowered = Lowered(self, specialisation)
                if specialisation.error is not None:
                    return lowered._plan(), False
                entry.traced(lowered)
                try:
                    steps = lowered._plan()
                except Retrace:
                    continue
                except Exception as error:
                    # Symbolic sizes only save time, so no failure of theirs may cost the user a result.
                    if not sizes.give_up(cause_of(error)):
                        raise
                else:
                    self._sizes.record(sizes)
                    return steps, True


def _is_shared(name: str) -> bool:
    """Whether a compiled function and the plain one have this attribute in common."""
    is_special = name.startswith("__") and name not in ("__code__", "__defaults__", "__kwdefaults__")
    return not (is_special or hasattr(CompiledFunction, name))


class _users_errors:
    """Hides the compiler's frames from errors of this kind, the frame of the `with` statement included."""

    def __init__(self, kind: type[Exception] = Exception) -> None:
        self._kind = kind

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        raise_if_masked(error)
        if isinstance(error, self._kind):
            hide_frames(error)


def always_compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Like `compile`, even where `TENFOLD_DISABLE` is set: a derivative has no plain form."""
    return compile(function)._dispatcher.call


class BoundFunction(functools.partial[Any]):
    """A compiled method, taken from an instance. All instances share one cache."""

    func: CompiledFunction[..., Any]

    def lower(self, /, *args: Any, **keywords: Any) -> Lowered:
        lowered = self.func.lower(*self.args, *args, **keywords)
        lowered._callable = self
        return lowered

    @property
    def __self__(self) -> Any:
        return self.args[0]

    def __eq__(self, other: object) -> bool:
        return type(other) is BoundFunction and other.func is self.func and other.__self__ is self.__self__

    def __hash__(self) -> int:
        return hash((self.func, id(self.__self__)))

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":
            return self.func.__wrapped__.__get__(self.__self__)
        return getattr(self.func, name)


@functools.cache
@seldom_collecting()
def _start_up() -> None:
    """What every program needs. It waits for the first `compile`, so that importing generates no code."""
    load_providers()
    CompiledFunction.__get__ = method_binder(BoundFunction)  # type: ignore[method-assign]


class Lowered:
    """A function that has been traced for one signature. Later stages run when they are asked for."""

    def __init__(self, compiled: CompiledFunction[..., Any], specialisation: Specialisation) -> None:
        self.function: FuncOp = specialisation.function
        self._callable: Callable[..., Any] = compiled
        self._compiled, self._specialisation = compiled, specialisation
        self._compilation = self._compile(self.function)

    @property
    def sizes(self) -> tuple[str, ...]:
        """The names of the sizes that are symbolic."""
        return tuple(symbol.name for symbol in symbols_in(self.function))

    @property
    def host_calls(self) -> tuple[HostCallReport, ...]:
        """What the program leaves to Python: each with its `name` and `line`.

        `calls` and `seconds` count the runs of what `compile` has made of it.
        """
        return tuple(x.report() for x in self._specialisation.host_calls)

    @property
    @on_deep_stack
    def kernels(self) -> Sequence[Any]:
        return self._compilation.kernels

    @on_deep_stack
    def ir(self, stage: str = "optimized") -> str:
        """A stage: `traced`, `optimized`, `kernels`, `scheduled`, `llvm`, `asm`, `triton` or `ptx`."""
        return self._compilation.ir(stage, for_gpu=stage == "scheduled" and not self._is_for_cpu)

    @on_deep_stack
    def compile(self) -> Callable[..., Any]:
        """Generate the code now, and give the compiled function with this signature in its cache."""
        with _users_errors(CompileError), self._compiled._history.compiling() as entry:
            entry.traced(self)
            self._compiled._dispatcher.add(self._plan())
        return self._callable

    @on_deep_stack
    def explain(self, *, measure: bool = True) -> Report:
        """A web page on what the compiler did. A notebook displays it, and `save(path)` writes it.

        To `measure` the kernels, it runs them on copies of the arguments, or on made-up data for a `Spec`.
        """
        from tenfold.diagnostics.reasons import arguments
        from tenfold.explain.page import report

        study, traced = self._study(measure=measure), self._specialisation
        study.place_on_roofline()
        return report(study, self._compiled._history.name(), arguments(traced.signature), traced.definition)

    def _study(self, *, measure: bool) -> Study:
        from tenfold.explain.study import Study

        parameters = self._specialisation.parameters()
        study = Study(
            self._compilation,
            [name for name, _ in parameters],
            self._caller,
            for_gpu=not self._is_for_cpu,
            sizes=self._specialisation.sizes.examples_by_name,
        )
        study.host_calls = self._specialisation.host_calls
        if measure:
            with self._specialisation.host.rehearsal() as given:
                study.measure([value for _, value in self._specialisation.parameters(given)])
        return study

    @property
    def _caller(self) -> Line | None:
        """The line that asked for the trace, unless the function is written on it."""
        line = Line.of(self.function.body.last_op and self.function.body.last_op.location)
        return None if line == self._specialisation.definition else line

    @property
    def _is_for_cpu(self) -> bool:
        return choose_device(self._compiled._device, self._specialisation.residences) == registry.CPU

    def _plan(self) -> Plan:
        return self._specialisation.restartable(self._plan_on_device(), self._compiled._call_again)

    def _plan_on_device(self) -> Plan:
        name = choose_device(self._compiled._device, self._specialisation.residences)
        if name == registry.CPU:
            return self._specialisation.plan(load(self._compilation.program), self._load)
        from tenfold.runtime.devices.calls import DeviceProgram

        device, autotune = registry.open_device(name), self._compiled._autotune
        program = functools.partial(DeviceProgram, self._compilation.launch_plan, device, autotune=autotune)
        return self._specialisation.plan(program, self._load)

    def _load(self, function: FuncOp) -> LoadedProgram:
        return load(self._compile(function, exact=True).program)

    def _compile(self, function: FuncOp, *, exact: bool = False) -> Compilation:
        if exact:
            return compile_function(function)
        return compile_function(function, fastmath=self._compiled._fastmath, passes=self._compiled._passes)
