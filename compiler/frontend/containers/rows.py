"""The contents of a container as a structure of arrays: one column for each field of its items."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import Flag, auto
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from tenfold.dialects.affine.sizes import ENDLESS, LARGEST_SIZE, endless_axis, is_exactly
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value, WhileOp
from tenfold.dialects.ten.packing import pack
from tenfold.errors import CompileError, user_line
from tenfold.frontend import layout
from tenfold.frontend.affine import assume_between, linear
from tenfold.frontend.blocks import TracedBlock
from tenfold.frontend.flow.retries import SHARED_INNER, Obstacle, Suspect
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.isolation import isolate
from tenfold.frontend.masks import flat_positions
from tenfold.frontend.registry import Function
from tenfold.frontend.sizes import size_for
from tenfold.frontend.stand_ins import Marker
from tenfold.frontend.steps import Range, Selection
from tenfold.frontend.storage import Storage
from tenfold.frontend.subscript import gather
from tenfold.frontend.tracer import Tracer

if TYPE_CHECKING:
    from tenfold.frontend.containers.encoding import ItemKind

Field: TypeAlias = tuple[Hashable, ...]
"""The way from a row to one part of it."""

Fields: TypeAlias = dict[Field, Value]

ITEM: Field = ("item",)
"""A list's item, a set's member, or a dictionary's key."""

VALUE: Field = ("value",)
HOLE: Field = ("hole",)
"""Whether a table's entry has been removed."""

SLOTS: Field = ("slots",)
"""The pool that is a table's index."""

_USUAL_LENGTH = 1000


class Fact(Flag):
    """What is true of some rows on every path."""

    NONE = 0
    NOT_EMPTY = auto()
    UNCHANGED = auto()
    """They are what the ordinary container held."""
    NO_HOLES = auto()
    INDEXED = auto()
    OWNS_POOLS = auto()
    """No other container has the same inner ones."""


class Rows(Marker):
    """Once it is in a container it does not change: work on a `draft`, and put that in its place.

    A column is endless, or as long as the container was when it was made. One that is missing is all zeros.
    """

    def __init__(self, cls: type, *suspects: Suspect) -> None:
        self.cls, self.suspects = cls, suspects
        self.counters: dict[str, Value] = {}
        """`length`, the row `start` of the first item, and what a table counts. One that is missing is 0."""
        self.columns: Fields = {}
        self.arrays: dict[Field, Storage] = {}
        """The columns whose rows are the user's arrays. Those are views, and so may be written."""
        self.kinds: dict[Field, tuple[ItemKind, ...]] = {}
        """All that each part of an item may be."""
        self.pools: dict[Field, Rows] = {}
        self.facts = Fact.NO_HOLES | Fact.OWNS_POOLS
        self.recipe: Any = None
        """What the constructor takes besides the items: a deque's `maxlen`, or a `default_factory`."""

    def draft(self) -> Rows:
        made = copy.copy(self)
        for name in "counters", "columns", "arrays", "kinds", "pools":
            setattr(made, name, dict(getattr(self, name)))
        return made

    def emptied(self) -> Rows:
        made = Rows(self.cls, *self.suspects)
        made.recipe = self.recipe
        return made

    def without_index(self) -> Rows:
        """A draft for a second container, with just the rows that are in use."""
        made = self.draft()
        made.facts &= ~Fact.UNCHANGED
        made.compact()
        made.fill(made.block(index(0), made.size), made.length)
        made.pools.pop(SLOTS, None)
        return made

    def as_list(self) -> Rows:
        made = self.without_index()
        made.cls, made.recipe = list, None
        return made

    def known_to_be_filled(self) -> Rows:
        (made := self.draft()).facts |= Fact.NOT_EMPTY
        return made

    def include_kinds(self, other: Rows) -> None:
        for at, kinds in other.kinds.items():
            self.kinds[at] = tuple(
                sorted({*kinds, *self.kinds.get(at, ())}, key=flow_trace().containers.code)
            )

    def pool(self, field: Field) -> Rows:
        """A draft, which has taken the place of that pool in this draft."""
        self.pools[field] = self.pools[field].draft() if field in self.pools else Rows(list, *self.suspects)
        return self.pools[field]

    def counter(self, name: str) -> Value:
        return self.counters[name] if name in self.counters else index(0)

    @property
    def length(self) -> Value:
        return self.counter("length")

    @length.setter
    def length(self, value: Value) -> None:
        self.counters["length"] = value

    @property
    def size(self) -> int:
        """The length, for a shape."""
        return as_extent(self.length)

    def obstacle(self, cause: str, way_out: str = "Keep the numbers in an array instead.") -> Obstacle:
        return Obstacle(cause, way_out, user_line(), *self.suspects)

    # Columns

    def column(self, field: Field) -> Value | None:
        return self.arrays[field].current() if field in self.arrays else self.columns.get(field)

    def all_columns(self) -> Fields:
        return self.columns | {field: x.current() for field, x in self.arrays.items()}

    def replace_columns(self, columns: Mapping[Field, Value]) -> None:
        """Views of the old ones keep what they show."""
        for field, value in columns.items():
            if field in self.arrays:
                self.arrays[field] = successor(self.arrays[field], value, self.aliasing_obstacle())
            else:
                self.columns[field] = value

    def detach(self) -> None:
        """Comes before rows are overwritten or dropped."""
        flow_trace().containers.forget_reads()
        self.replace_columns({field: x.current() for field, x in self.arrays.items()})

    def aliasing_obstacle(self) -> Obstacle:
        obstacle = self.obstacle(
            f"This array is also in a {self.cls.__name__} that the program fills, and is written in place. "
            "The other would have to change with it.",
            "Store a copy, as with x.copy().",
        )
        obstacle.suspects = (*[SHARED_INNER] * (Fact.UNCHANGED in self.facts), *obstacle.suspects)
        return obstacle

    def make_endless(self) -> None:
        flow_trace().evaluator.has_data_sizes = True
        self.replace_columns({k: pack(x, 1) for k, x in self.all_columns().items() if not is_endless(x)})

    def cut(self, position: Value, count: int, row: Sequence[int]) -> Selection:
        """Selects so many rows of a column."""
        first = linear(self.counter("start") + position)
        if first.terms and first.low < 0:
            first = assume_between(first.value() + 0, 0, LARGEST_SIZE)
        rows = Range(0, count, 1, first.value()) if first.terms else Range(first.constant, count)
        return Selection((rows, *(Range(0, n) for n in row)), tuple(range(1 + len(row))))

    def read(self, field: Field, position: Value, count: int = 1, dtype: Any = INDEX) -> Value:
        if (column := self.column(field)) is None:
            return flow_trace().builder.full((count,), 0, dtype)
        return self.cut(position, count, column.shape[1:]).read(column)

    def scalar(self, field: Field, position: Value, dtype: Any = INDEX) -> Value:
        return self.read(field, position, 1, dtype).reshape(())

    def whole(self, field: Field, dtype: Any = INDEX) -> Value:
        return self.read(field, index(0), self.size, dtype)

    def block(self, position: Value, count: int = 1) -> Fields:
        """So many rows of every column."""
        return {field: self.read(field, position, count) for field in (*self.columns, *self.arrays)}

    def write(self, position: Value, fields: Mapping[Field, Value]) -> None:
        """Each has the rows for its column. No view may show the old ones: see `detach`."""
        for field, new in fields.items():
            if is_exactly(new.shape[0], 0):
                continue
            if (column := self.column(field)) is None:
                flow_trace().evaluator.has_data_sizes = True
                column = new.like(0).broadcast((ENDLESS, *new.shape[1:]))
            column = self.cut(position, new.shape[0], new.shape[1:]).write(column, new)
            if field in self.arrays:
                self.arrays[field].assign(column)
            else:
                self._add(field, column)

    def _add(self, field: Field, column: Value) -> None:
        if field[-1] is ARRAY:
            self.arrays[field] = _storage_of(column)
        else:
            self.columns[field] = column

    def append(self, fields: Mapping[Field, Value], count: Value) -> None:
        self.make_endless()
        self.write(self.length, fields)
        self.length += count
        self.facts |= Fact.NOT_EMPTY if linear(count).low > 0 else Fact.NONE

    def fill(self, fields: Mapping[Field, Value], count: Value) -> None:
        """These are all its rows from now on."""
        flow_trace().containers.forget_reads()
        self.counters = {"length": count}
        self.facts &= ~(Fact.NOT_EMPTY | Fact.INDEXED)
        self.facts |= Fact.NOT_EMPTY if linear(count).low > 0 else Fact.NONE
        self.columns = {}
        self.arrays = {field: x for field, x in self.arrays.items() if field in fields}
        for field, column in fields.items():
            if field in self.arrays:
                self.replace_columns({field: column})
            else:
                self._add(field, column)

    def take(self, positions: Value) -> None:
        """Keep the rows at these valid positions."""
        count = flow_trace().builder.constant(positions.shape[0], INDEX)
        self.fill({k: gather(x, positions) for k, x in self.block(index(0), self.size).items()}, count)

    def compact(self) -> None:
        """Drop a table's holes, and with them its index."""
        if HOLE in self.columns:
            kept = flat_positions(~self.whole(HOLE, BOOL))
            del self.columns[HOLE]
            self.take(kept)
        self.facts |= Fact.NO_HOLES

    def repeat(
        self, starts: Value, state: Sequence[Value], step: Callable[..., tuple[Value, Sequence[Value]]]
    ) -> list[Value]:
        """Like the function `repeat`.

        A step is also given a draft of these rows, and may write its columns.
        """
        columns = self.all_columns()

        def with_columns(*carried: Value) -> tuple[Value, list[Value]]:
            inner = self.draft()
            inner.replace_columns(dict(zip(columns, carried[len(state) :], strict=True)))
            goes_on, following = step(inner, *carried[: len(state)])
            return goes_on, [*following, *map(inner.all_columns().__getitem__, columns)]

        results = repeat(starts, [*state, *columns.values()], with_columns)
        self.replace_columns(dict(zip(columns, results[len(state) :], strict=True)))
        return results[: len(state)]

    # As a marker

    def rows(self) -> Rows:
        return self

    @property
    def _type(self) -> type:
        return self.cls

    @property
    def _members(self) -> tuple[Any, ...]:
        constants = (x.members() for kinds in self.kinds.values() for x in kinds)
        return *(x for each in constants for x in each), *self.pools.values(), self.recipe

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        return flow_trace().containers.exported(self)

    def __deepcopy__(self, memo: object) -> NoReturn:
        raise self.obstacle(f"Tenfold cannot copy this {self.cls.__name__} in that way.", "Use its copy().")


ARRAY = "array"
"""The last step of a field whose column is among the `arrays`."""


def index(number: int) -> Value:
    return flow_trace().builder.constant(number, INDEX)


def constant_of(count: Value) -> int | None:
    """A number, or a symbolic size of the arguments."""
    return None if (form := linear(count)).terms else form.constant


def as_extent(count: Value) -> int:
    form = linear(count)
    return size_for(form if form.low >= 0 else form.maximum(0), LARGEST_SIZE, _USUAL_LENGTH)


def is_endless(column: Value) -> bool:
    return endless_axis(column.shape) == 0


def _storage_of(column: Value) -> Storage:
    row = column.shape[1:]
    return Storage(column, layout.dense((1, *row), column.dtype.itemsize, range(column.ndim)))


def successor(old: Storage, column: Value, loose: CompileError) -> Storage:
    new = _storage_of(column)
    share(new, [old], loose)
    return new


def share(storage: Storage, others: Iterable[Storage], loose: CompileError) -> None:
    """It holds copies of parts of the others, which are one memory to Python.

    A write to one spoils the rest.
    """
    for other in others:
        storage.exported |= other.exported
        for linked in other, *list(other.links):
            # A link to itself says that it has some array twice.
            is_repeated = linked is other and other in other.links
            storage.links |= {storage: loose} if is_repeated or linked is storage else {}
            if linked is not storage and not linked.stale:
                storage.links[linked] = linked.links[storage] = loose


def row_view(rows: Rows, field: Field, position: Value) -> Tracer:
    whole = Tracer.of(rows.arrays[field])
    cut = rows.cut(position, 1, whole.window.shape[1:])
    return whole.through(whole.window.select(Selection(cut.ranges, cut.axes[1:])))


def repeat(
    starts: Value, state: Sequence[Value], step: Callable[..., tuple[Value, Sequence[Value]]]
) -> list[Value]:
    """A `ten.while` whose types are fixed. A step gives whether another follows, and the next state."""
    trace = flow_trace()
    body = TracedBlock(trace)
    parameters = [body.parameter(x.type) for x in state]
    with body.entered():
        goes_on, following = step(*parameters)
    block = body.finish([goes_on, *following])
    operands = [starts, *state, *map(trace.builder.wrap, isolate([block]))]
    return WhileOp.emit(trace.builder, operands, [block], carries=len(state))
