"""What the user's code acts on in place of a container that holds a marker."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.ten import Value
from tenfold.frontend.containers.decoding import Decoder, empty_like
from tenfold.frontend.containers.encoding import Encoder
from tenfold.frontend.containers.pools import Handle
from tenfold.frontend.containers.rows import HOLE, ITEM, Fact, Field, Rows, constant_of, index
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.sequences import Steps, as_python
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.registry import Function, Interceptor
from tenfold.frontend.sizes import shown
from tenfold.frontend.stand_ins import Marker
from tenfold.frontend.tracer import PythonScalar, Scalar
from tenfold.frontend.trees import map_nested
from tenfold.frontend.wrappers import Wrapper

MOST_UNPACKED = 2000
"""So many items may be taken out one by one, for Python code that needs them all."""


class ContainerView(Wrapper, Interceptor):
    """It has no state but its `target`, so any number of them may look at one container."""

    is_outer, precedence = False, Marker.precedence
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, holder: Any) -> None:
        self.target, self.handler, self._trace = holder, self, flow_trace()

    def intercept(self, names: Sequence[Any], function: Function, args: Any, keywords: Any) -> Any:
        return self._trace.containers.call_library(names, function, args, keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.target, name):
            raise AttributeError(f"{type(self.target).__name__!r} object has no attribute {name!r}")
        raise self.rows.obstacle(
            f"Tenfold cannot compile {type(self.target).__name__}.{name} where data decides the contents.",
            "Write it as a loop.",
        )

    # The rows

    @property
    def handle(self) -> Handle | None:
        return marker if isinstance(marker := heap.marker_of(self.target), Handle) else None

    @property
    def rows(self) -> Rows:
        return self._trace.containers.rows_of(heap.marker_of(self.target))

    @property
    def place(self) -> tuple[Any, tuple[Field, ...]]:
        """The outermost container, and the way from there to the pool that has these rows."""
        return (self.target, ()) if (handle := self.handle) is None else (handle.root, handle.fields)

    def draft(self) -> Rows:
        rows = self.rows.draft()
        rows.facts &= ~Fact.UNCHANGED
        return rows

    def commit(self, rows: Rows) -> None:
        """For a draft whose rows have stayed in their room."""
        if (handle := self.handle) is None:
            heap.mark(self.target, rows)
        else:
            handle.commit(rows)

    def replace(self, rows: Rows) -> None:
        """For a draft that has been filled anew."""
        if self.handle is None:
            self.commit(rows)
        else:
            self._move(rows, rows.length)

    def _move(self, rows: Rows, room: Value) -> None:
        """To the end of the pool."""
        moved, handle = self.draft(), self.handle
        assert handle is not None
        fields = rows.block(index(0), rows.size)
        moved.counters = {"start": handle.pool_length(), "length": rows.length}
        moved.make_endless()
        moved.detach()
        moved.write(index(0), fields)
        handle.commit(moved, room)

    def reserve(self, more: Value) -> None:
        """An inner container may have to move before it grows."""
        if (handle := self.handle) is not None:
            needed = self.rows.length + more
            self.when(needed > handle.room(), lambda: self._move(self.rows, needed * 2))

    def store(self, rows: Rows, position: Value | None, parts: Mapping[Field, Any]) -> None:
        """Commit this draft with one row overwritten, or without a position with one more."""
        encoder = Encoder(rows, *self.place)
        fields = {k: x for at, part in parts.items() for k, x in encoder.fields([part], at).items()}
        if position is None:
            rows.append(fields, index(1))
        else:
            rows.detach()
            rows.write(position, fields)
        encoder.link()
        self.commit(rows)
        for holder, marker in encoder.moved:
            heap.mark(holder, marker)

    def item(self, position: Value, at: Field = ITEM) -> Any:
        return Decoder(self.rows, position, *self.place).item(at)

    def made_of(self, rows: Rows, cls: type | None = None) -> Any:
        """A new container, from a draft of these rows that has been filled anew."""
        if cls is not None:
            rows.cls, rows.recipe = cls, None
        if rows.pools and self._trace.containers.shares_inner:
            rows.facts &= ~Fact.OWNS_POOLS
            Handle(*self.place, index(0)).disown()
        heap.mark(made := empty_like(rows.cls, rows.recipe), rows)
        return made

    # Control flow

    def when(self, holds: Value, chosen: Function, otherwise: Function = lambda: None) -> Any:
        return self._trace.branch(PythonScalar.holding(holds), chosen, otherwise, roots=[self.target, chosen])

    def for_each(self, iterable: Any, body: Callable[[Any], Any]) -> None:
        self._trace.flow.for_each(iterable, body)

    # What every container does

    def count_of_items(self) -> Value:
        return self.rows.length

    def traced_length(self) -> Any:
        length = self.count_of_items()
        return as_python(length) if (known := constant_of(length)) is None else shown(known)

    def __len__(self) -> int:
        return int(self.traced_length())

    def truth(self) -> Any:
        return Fact.NOT_EMPTY in self.rows.facts or self.traced_length() > 0

    def __bool__(self) -> bool:
        return bool(self.truth())

    def contains(self, item: Any) -> Any:
        raise NotImplementedError

    def __contains__(self, item: Any) -> bool:
        return bool(self.contains(item))

    def steps(self) -> Steps:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        return unpacked(self.steps(), self.rows)

    def copy(self) -> Any:
        return self.made_of(self.rows.without_index())

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if self.rows.arrays or self.rows.pools:
            made: list[Any] = []
            self.for_each(
                self.target, lambda x: self._trace.call(made.append, self._trace.call(copy.deepcopy, x))
            )
            if type(self.target) is not list:
                raise self.rows.obstacle("Tenfold cannot make a deep copy of this container.", "Use a loop.")
            return made
        return self.copy()

    def clear(self) -> None:
        rows = self.draft()
        rows.detach()
        rows.counters = {"start": rows.counter("start")} if self.handle else {}
        rows.facts = rows.facts & ~(Fact.NOT_EMPTY | Fact.INDEXED) | Fact.NO_HOLES
        rows.columns.pop(HOLE, None)
        # Inner containers that may change outlive their rows.
        self.commit(rows if self._trace.containers.shares_inner else rows.emptied())


def unpacked(steps: Steps, rows: Rows) -> Iterator[Any]:
    """The items one by one, for Python's own iteration. Their number must be known."""
    trace = flow_trace()
    for position in count():
        length = steps.current_length()
        if isinstance(length, Value):
            if trace.sources(length) is None:
                trace.refusal = rows.obstacle(
                    f"Python needs each item of this {rows.cls.__name__} here, and array data decides how "
                    "many there are.",
                    "Go through it with a `for` loop or a comprehension.",
                )
                raise trace.refusal
            length = trace.decide(length)
        if int(length) > MOST_UNPACKED:
            raise rows.obstacle(
                f"Python needs each item of this {rows.cls.__name__} here, and it is too long."
            )
        if position >= length:
            return
        yield map_nested(_literal, steps.at(position))


def _literal(x: Any) -> Any:
    is_constant = isinstance(x, Scalar) and type(x) in (Scalar, PythonScalar) and not is_symbolic(*x.shape)
    return x.concrete() if is_constant and flow_trace().constant(x.read()) is not None else x
