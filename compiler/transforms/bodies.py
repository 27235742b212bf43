"""Traces a function that is differentiated or batched into a block of its own, inside the running trace.

The block is pure. Whatever the function writes outside it is undone when the block ends, and leaves as a
result of the op, which writes it again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.regions import splice
from tenfold.dialects.types import array_type
from tenfold.errors import CompileError
from tenfold.frontend.blocks import TracedBlock
from tenfold.frontend.capture import call
from tenfold.frontend.flow.heap import tracers_in
from tenfold.frontend.isolation import isolate
from tenfold.frontend.storage import Storage
from tenfold.frontend.tracer import Scalar, Tracer
from tenfold.transforms.leaves import Form
from tenfold.transforms.standalone import capturing_trace
from tenfold.transforms.stores import keeping_containers, refusing_stores


class Runs(Enum):
    """How often a block runs each time that its op does."""

    ONCE = auto()
    SEVERAL_TIMES = auto()
    PERHAPS_NEVER = auto()


class EscapingWrite(NamedTuple):
    """A value that must leave the block, and what to do with it outside."""

    value: Value
    commit: Callable[[Value], None]


class TracedBody(TracedBlock):
    def __init__(self, role: str, runs: Runs, order: int | None = None) -> None:
        """`role` names the function in messages. `order` is the scope's, by default as around it."""
        self.trace, self.role, self.runs = capturing_trace(), role, runs
        # This also holds for the checks that the transform itself may add.
        self.trace.frames.declare()
        super().__init__(self.trace, certain=runs is not Runs.PERHAPS_NEVER, order=order)
        self._lent: list[tuple[Tracer, Tracer, int | None]] = []

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """Surrounds the calls of the user's function."""
        around = self.trace.scope
        try:
            try:
                with self.entered():
                    yield
            finally:
                if self.scope.state != around.state:
                    # The block may come to be inlined, with its frame states.
                    around.state = None
        except Exception as error:
            is_lost = self.written or any(inner.storage.written for _, inner, _ in self._lent)
            if is_lost or self.runs is Runs.PERHAPS_NEVER:
                self.trace.uncatchable.append(error)
            if self.runs is Runs.ONCE and not isinstance(error, CompileError):
                self._run_as_far_as_traced()
            raise

    def _run_as_far_as_traced(self) -> None:
        """The function has raised, so no op will hold the block. What it did before still happens."""
        builder, equals = self.trace.builder, self.scope.equals
        if all(x in equals for x in self.block.args):
            operands, writes = [builder.wrap(equals[x]) for x in self.block.args], self.writes()
            block = self.finish(x.value for x in writes)
            commit(writes, iter(splice(builder, block, [*operands, *captures([self])])))

    # Inside the block

    def like(self, x: Tracer, axis: int | None = None) -> Tracer:
        """A new parameter, laid out as `x` is, or as each of its slices along `axis`."""
        kept = [each for each in range(x.ndim) if each != axis]
        value = self.parameter(array_type((x.shape[each] for each in kept), x.dtype))
        if isinstance(x, Scalar) or (x.ndim and not kept):
            return (type(x) if isinstance(x, Scalar) else Scalar).holding(value)
        return Tracer.of(Storage(value, (x.strides[each] for each in kept), x.writeable))

    def lend(self, x: Tracer, value: Value, axis: int | None = None) -> Tracer:
        """Like `like`, and `writes` hands the function's writes on to `x`, whose contents are `value`."""
        inner = self.like(x, axis)
        if axis is None:
            self.scope.equals[inner.read().handle] = value.handle
        if not isinstance(inner, Scalar):
            self._lent.append((x, inner, axis))
            self.scope.lent += [(x, inner)] if axis is None else []
        return inner

    def call(
        self, function: Any, args: Sequence[Any], keywords: Any = None, *, copies: Any = (), shared: Any = ()
    ) -> Any:
        """Trace `function`. Of its arguments, `copies` are in new containers, and `shared` the caller's."""
        with keeping_containers(self.role, copies):
            if self.runs is Runs.ONCE:
                return call(function, *args, **(keywords or {}))
            how_often = "for each example" if self.runs is Runs.SEVERAL_TIMES else "any number of times"
            with refusing_stores(self.role, how_often, function, *shared):
                return call(function, *args, **(keywords or {}))

    def owns(self, leaf: Any) -> Tracer | None:
        """`leaf`, if it is a tracer that would not outlast the block."""
        is_inner = isinstance(leaf, Tracer) and (leaf.storage.scope is self.scope or bool(leaf.window.moves))
        return leaf if is_inner else None

    # After the block

    def writes(self) -> list[EscapingWrite]:
        """All that a function which runs once has written or stored for its caller."""
        writes = self.argument_writes()
        writes += [EscapingWrite(value, storage.write) for storage, value in self.written.items()]
        # A tracer that is stored outside the compiled function is wanted when the program ends.
        stored = (x.storage for x in tracers_in(x.arguments for x in self.trace.outside.stores()))
        kept = dict.fromkeys(x for x in stored if x.scope is self.scope)
        return writes + [EscapingWrite(x.value, partial(x.reset, scope=self.scope.parent)) for x in kept]

    def argument_writes(self) -> list[EscapingWrite]:
        lenders = Counter(x.storage for x, _, _ in self._lent)
        writes = []
        for x, inner, axis in self._lent:
            is_shared = lenders[x.storage] > 1 or x.storage in self.scope.touched
            if x.storage in self.written or (inner.storage.written and is_shared):
                raise CompileError(
                    f"{self.role} writes a {Form.of(x)} array that it reaches in two ways: as an argument "
                    "that is transformed, and as another argument or through a variable.",
                    "Pass a copy of the array.",
                )
            if inner.storage.written:
                writes.append(EscapingWrite(inner.storage.value, partial(_hand_back, x, axis)))
        return writes


def captures(bodies: Sequence[TracedBody], position: int | None = None) -> list[Value]:
    """Isolate finished bodies, and give the operands that their op needs for that."""
    return [bodies[0].trace.builder.wrap(x) for x in isolate([body.block for body in bodies], position)]


def commit(writes: Sequence[EscapingWrite], values: Iterator[Value]) -> None:
    for write in writes:
        write.commit(next(values))


def _hand_back(x: Tracer, axis: int | None, value: Value) -> None:
    x.write(value if axis is None else value.move_axis(0, axis))
