"""The trace in progress: where ops go, and which of their values are known before the program runs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import NDArray
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects.ten import Builder, EagerBuilder, IRBuilder, Value
from tenfold.errors import SHORTER, CompileError, Line, user_line
from tenfold.frontend.partial_evaluation import Formula, PartialEvaluator, PartialValue, ScalarSources
from tenfold.frontend.scope import Scope, home_of

if TYPE_CHECKING:
    from tenfold.frontend.size_scope import DataSizes
    from tenfold.frontend.storage import Storage
    from tenfold.frontend.tracer import Tracer

_WAYS_OUT = {
    "b": "It cannot steer a comprehension's `if` or `sorted`: use a mask or np.argsort there. ",
    **dict.fromkeys("iu", "It can index or slice an array, and index a list of numbers of one type. "),
}

MOST_OPS = 200_000
"""A longer program would take many minutes and gigabytes to compile."""

_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def active_trace() -> Trace | None:
    return _current.get()


def current_trace() -> Trace:
    if (trace := _current.get()) is None:
        raise escaped()
    return trace


@contextmanager
def untraced() -> Iterator[None]:
    """Runs its block as if no trace were in progress."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


def escaped(what: object = "array") -> CompileError:
    return CompileError(
        f"A traced {what} was used outside the trace that made it: it escaped from a compiled function, "
        "or from one that was given to grad, vmap, cond, scan or the like.",
        "Return the array from that function instead of keeping it elsewhere.",
    )


@lru_cache(maxsize=4096)
def location_of(line: Line) -> LocationAttr:
    return FileLineColLoc(StringAttr(line.file), IntAttr(line.number), IntAttr(0))


class Unlearnt(Exception):
    """Ends a path at a host call whose result nobody has seen. The program stops there, and learns it."""


class TracingBuilder(IRBuilder):
    """Stamps each op with the line of the user's code that caused it."""

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self._visible = [block]
        self.emitted = 0
        self.just_asked: list[SSAValue] = []
        """The values that were found to be unknown since the last op. An error now is probably about them."""

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Emit into `block` for a while. Its ops may use the values of the blocks that are open already."""
        around, self.block = self.block, block
        self._visible.append(block)
        try:
            yield
        finally:
            self.block = around
            self._visible.pop()

    def sees(self, block: Block | None) -> bool:
        """Whether the next op may use the values of `block`."""
        return block in self._visible

    def insert(self, op: Operation) -> None:
        for operand in op.operands:
            if home_of(operand) not in self._visible:
                raise escaped(operand.type)
        super().insert(op)
        self.emitted += 1
        if self.is_too_long:
            raise CompileError(
                f"With its loops unrolled, the function has over {MOST_OPS:,} operations.", SHORTER
            )
        self.just_asked.clear()

    @property
    def is_too_long(self) -> bool:
        return self.emitted > MOST_OPS

    def locate(self) -> LocationAttr:
        line = user_line()
        return self.location if line is None else location_of(line)


class Trace:
    """One run of a Python function on tracers. It is current inside its `with` block."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.scope = Scope()
        self.evaluator = PartialEvaluator()
        self.specialised: set[Any] = set()
        """The run-time scalars on whose values the trace relies."""
        self.refusal: CompileError | None = None
        """The last demand for a value that could not be met."""
        self.size_readers: frozenset[str] = frozenset()
        """The packages of a framework that takes symbolic sizes, while its code is observed."""
        self.shows_arrays = False
        """Whether an array has become text, in the way that NumPy's print options say."""
        self.memo: dict[Hashable, Value] = {}
        """Values that must not be emitted twice, because views compare them by identity."""
        self.data_sizes: DataSizes | None = None
        """Without these, a size from data must be known at once."""
        self.journal: list[tuple[Storage, Value]] | None = None
        """While writes may have to be undone, what each has overwritten."""
        self.predicate: Value | None = None
        """While ops are emitted that run whether they are wanted or not: whether they are."""

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
        self.scope.ended = True

    # The outside world. A trace that can reach it on each call overrides these.

    def adopt(self, array: NDArray[Any]) -> Tracer:
        """The tracer that stands for a NumPy array which the function reads."""
        from tenfold.frontend.tracer import Tracer

        return Tracer.constant(array)

    def adopt_for_writing(self, array: NDArray[Any]) -> Tracer:
        """The tracer whose writes will reach a NumPy array."""
        raise CompileError(
            "A traced value cannot be written into a NumPy array that the trace does not follow.",
            "Pass that array to the compiled function, or create it inside.",
        )

    def call_method(self, owner: Any, name: str, /, *args: Any, **keywords: Any) -> Any:
        """Call a method by which one of the user's objects takes part in NumPy's protocols."""
        return getattr(owner, name)(*args, **keywords)

    def note_reshaped(self, x: Tracer, shape: tuple[int, ...]) -> None:
        """Comes before an assignment to its shape."""

    def acts_as_tensor(self, x: Tracer) -> bool:
        """Whether `x` stands for a Tensor: one from outside, or a result in a call that has any."""
        return False

    def is_hidden_by_loops(self, value: Value) -> bool:
        """Whether `value` might be known if some loops were unrolled, as an error now would have them be."""
        return False

    def specialise(self, sources: ScalarSources) -> None:
        """Note that the trace holds only while these run-time scalars keep their values."""

    def specialise_value(self, value: Value, sources: ScalarSources) -> None:
        """Note that the trace holds only while the scalar `value`, made from `sources`, stays the same."""
        self.specialise(sources)

    # Control flow. Only a trace that makes IR can nest blocks.

    def inside(self, scope: Scope, block: Block) -> AbstractContextManager[None]:
        """Trace into `block` for a while."""
        raise NotImplementedError

    def branch(
        self,
        condition: Any,
        chosen: Callable[[], Any],
        otherwise: Callable[[], Any],
        roots: Sequence[Any] = (),
    ) -> Any:
        """`chosen() if condition else otherwise()`, in a `ten.cond`.

        They change only what the roots lead to.
        """
        raise NotImplementedError

    def fail_unless(self, condition: Tracer, fail: Callable[[], Any]) -> None:
        """Unless `condition` holds, the program raises what `fail` raises."""
        raise NotImplementedError

    def permute(self, items: list[Any], order: Callable[[Any], Tracer]) -> None:
        """Rearrange a list in place. `order` takes its length, and gives the old position of each item."""
        raise NotImplementedError

    def library_call(self, function: Callable[..., Any], args: Any, keywords: Any) -> Any:
        """Call a function that may ask about the sizes of its arguments."""
        return function(*args, **keywords)

    # Values before the program runs

    def needed_size(self, value: Value) -> int:
        return int(self.decide(value))

    def sources(self, value: Value) -> ScalarSources | None:
        """The run-time scalars on which `value` depends, or None if it depends on array data."""
        return (
            frozenset() if isinstance(value.builder, EagerBuilder) else self.evaluator.sources(value.handle)
        )

    def constant(self, value: Value) -> NDArray[Any] | None:
        """The contents of `value`, if they are the same on every call."""
        return self._known(value).array if self.sources(value) == frozenset() else None

    def peek(self, value: Value) -> PartialValue | None:
        """What `value` is on the call being traced, unless it depends on array data. Commits to nothing."""
        if isinstance(value.builder, EagerBuilder):
            return PartialValue(value.handle, frozenset())
        return self.evaluator.evaluate(value.handle)

    def formula(self, value: Value) -> Formula:
        """Computes the known scalar `value` from other values of its sources."""
        return self.evaluator.formula(value.handle)

    def demand(self, value: Value) -> NDArray[Any]:
        """The contents of `value`, which Python needs now."""
        array, sources = self._known(value)
        if sources:
            self.specialise(sources)
        return array

    def decide(self, value: Value) -> Any:
        """Like `demand`, for a scalar that stays the same over many values of its sources: a condition."""
        array, sources = self._known(value)
        if sources:
            self.specialise_value(value, sources)
        return array.item()

    def _known(self, value: Value) -> PartialValue:
        if (known := self.peek(value)) is None:
            self.refusal = CompileError(
                f"Python needs the value of a traced {value.type} here, but it depends on array data, "
                "which is not known while compiling.",
                _WAYS_OUT.get(value.dtype.kind, "")
                + "Choose with `if` or np.where, or compute it outside and pass it in as a scalar.",
            )
            raise self.refusal
        return known

    def require(self, holds: Value, error: type[Exception], message: str, *details: Value) -> None:
        """Raise `error` unless `holds`: at once if it is known to fail, else when the program runs."""
        known = self.peek(holds)
        if known is not None and not known.array and self.scope.certain:
            shown = [self.peek(detail) for detail in details]
            if None not in shown:
                # The function may catch this error, and then its path depends on the condition.
                self.decide(holds)
                raise error(message.format(*(detail.array for detail in shown if detail is not None)))
        if known is None or known.sources or not known.array:
            self.builder.check(holds, error, message, *details)
